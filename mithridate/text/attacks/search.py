"""Our own attack, which knows only probabilities: break the text cheaply, then with less.

1. Hide each word, and from the most telling down keep the best of a few substitutes.
2. If the text stands, go on changing any word, swapped or not, and shake up dead ends.
3. Once it falls, undo the swaps that are not needed, and look for a shorter way with a beam.

The best result so far is always in `case.draft`, so a budget may end it anywhere.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mithridate.engine.specs import number
from mithridate.text.attacks.walk import Move, Walk, code, rank
from mithridate.text.case import Asking, Case, Draft, Swaps
from mithridate.text.variants import MASK

MAX_COUNTED_MOVES = 500  # so that a long text's effort stays bounded
MOVES_PER_SLOT = 3  # on the beam's shortlist


@dataclass(frozen=True)
class Search:
    first: int = number(4, int, 1, 1000)  # substitutes tried on each word in step 1
    effort: int = number(20, int, 0, 10_000)  # step 2's queries, per substitute in the text
    beam: int = number(3, int, 0, 100)
    shortlist: int = number(24, int, 1, 10_000)
    shake: float = number(0.5, float, 0, 1)

    def __call__(self, case: Case) -> Asking[None]:
        walk = Walk(case)
        hidden = yield from case.ask(case.clean, dict.fromkeys(case.open, (MASK,)))
        order = hidden.slots[np.argsort(hidden.margins, kind="stable")].tolist()
        yield from descend(walk, case.clean, order, self.first)
        is_capped = len(case.draft.swaps) >= case.max_swaps
        if is_capped and not case.draft.fools:
            yield from self.shorten(walk, order)
        yield from self.persist(walk, order)
        if case.draft.fools:
            yield from prune(walk)
            yield from self.shorten(walk, order)
            yield from prune(walk)

    def persist(self, walk: Walk, order: list[int]) -> Asking[None]:
        case, draft = walk.case, walk.case.draft
        sizes = [len(words) for words in case.open.values()]
        limit = case.queries + self.effort * min(sum(sizes), MAX_COUNTED_MOVES)
        space, shakes = math.prod(size + 1 for size in sizes[:64]), 0
        while case.queries + shakes < limit and len(walk.seen) < space and not case.draft.fools:
            better = yield from descend(walk, draft, order, None)
            if better.margin < draft.margin:
                draft = better
                continue
            draft, shakes = (yield from walk.visit(self.shaken(case))), shakes + len(order)
            order = case.rng.permutation(order).tolist()

    def shaken(self, case: Case) -> Swaps:
        swaps = case.draft.swaps
        for slot, words in case.open.items():
            if case.rng.random() < self.shake:
                word = (*words, case.original(slot))[case.rng.integers(len(words) + 1)]
                swaps = case.changed(swaps, slot, word)
        kept = case.rng.permutation(len(swaps)) < case.max_swaps
        return {slot: swaps[slot] for slot, keep in zip(swaps, kept, strict=True) if keep}

    def shorten(self, walk: Walk, order: list[int]) -> Asking[None]:
        """From the clean text again, with the swaps found so far and the best single ones."""
        case = walk.case

        def longest() -> float:
            return len(case.draft.swaps) - 1 if case.draft.fools else case.max_swaps

        if not self.beam or longest() < 1:
            return
        moves = walk.moves(case.clean, order)
        beam = yield from walk.best(case.clean, moves, self.beam)
        margins = [scores[1] for scores in (yield from walk.scores(case.clean, moves))]
        ranked = varied([moves[i] for i in np.argsort(margins, kind="stable")])
        while beam and (size := len(beam[0].swaps)) < longest():
            listed = dict.fromkeys(
                [*case.draft.swaps.items(), *ranked[: self.shortlist + 3 * size]]
            )
            found = []
            for draft in beam:
                fresh = [move for move in listed if move[0] not in draft.swaps]
                found += (yield from walk.best(draft, fresh, self.beam)) if size < longest() else []
            beam = sorted({code(d.swaps): d for d in found}.values(), key=rank)[: self.beam]


def descend(walk: Walk, draft: Draft, order: Sequence[int], first: int | None) -> Asking[Draft]:
    """One pass, in which each slot in turn takes the best of its first words, if that helps."""
    for slot in order:
        if walk.case.draft.fools:
            break
        found = yield from walk.best(draft, walk.moves(draft, [slot])[:first])
        draft = min([draft, *found], key=rank)
    return draft


def prune(walk: Walk) -> Asking[None]:
    case, before = walk.case, None
    while case.draft is not before and len(case.draft.swaps) > 1:
        before = case.draft
        yield from walk.best(before, [(slot, case.original(slot)) for slot in before.swaps])


def varied(moves: Sequence[Move]) -> list[Move]:
    taken: Counter[int] = Counter()
    kept = []
    for move in moves:
        taken[move[0]] += 1
        kept += [move] * (taken[move[0]] <= MOVES_PER_SLOT)
    return kept
