"""Our own attack, which knows only probabilities: break the text cheaply, then with less.

1. Hide each word, and from the most telling down keep the best of a few substitutes.
2. If the text stands, go on changing any word, swapped or not, and shake up dead ends.
   Where there are few ways to swap, try them all, which proves the text unbreakable.
3. Once it falls, undo the swaps that are not needed, and look for a shorter way with a beam.

The best result so far is always in `case.draft`, so a budget may end it anywhere.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from mithridate.engine.specs import number
from mithridate.text.attacks.walk import Move, Walk, code, rank
from mithridate.text.case import TIE, Asking, Case, Draft, Swaps
from mithridate.text.variants import MASK

MAX_COUNTED_MOVES = 500  # so that a long text's effort stays bounded
ALONE = 8  # the first slots of a pass, which are tried one at a time
MOVES_PER_SLOT = 3  # on the beam's shortlist


@dataclass(frozen=True)
class Search:
    first: int = number(4, int, 1, 1000)  # substitutes tried on each word in step 1
    effort: int = number(20, int, 0, 10_000)  # step 2's queries, per substitute in the text
    beam: int = number(3, int, 0, 100)
    shortlist: int = number(24, int, 1, 10_000)
    patience: int = number(3, int, 0, 1000)  # times that step 2 may end where it has ended before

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
        returns = 0  # dead ends that are no new one, but the best so far again
        while case.queries < limit and returns <= self.patience and not case.draft.fools:
            better = yield from descend(walk, draft, order, None)
            if better.margin < draft.margin:
                draft = better
            elif math.prod(size + 1 for size in sizes[:64]) <= limit:
                return (yield from exhaust(walk))
            else:
                returns += draft.margin <= case.draft.margin + TIE
                draft = yield from walk.visit(self.shaken(case))
                order, limit = case.rng.permutation(order).tolist(), limit - 1

    @staticmethod
    def shaken(case: Case) -> Swaps:
        swaps = case.draft.swaps
        for slot, words in case.open.items():
            if case.rng.random() < 0.5:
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
    """One pass, in which each slot takes the best of its first words, if that helps.

    Far down a long text's order a word does little, so the slots go in ever larger groups.
    """
    done = 0
    while done < len(order) and not walk.case.draft.fools:
        slots = order[done : (done := done + 1 + done // ALONE)]
        moves = [move for slot in slots for move in walk.moves(draft, [slot])[:first]]
        found = yield from walk.best(draft, moves)
        if len(slots) > 1 and not walk.case.draft.fools:
            found.append((yield from walk.visit((yield from together(walk, draft, moves)))))
        draft = min([draft, *found], key=rank)
    return draft


def together(walk: Walk, draft: Draft, moves: Sequence[Move]) -> Asking[Swaps]:
    """The draft's swaps after each slot's best helpful move."""
    margins = [scores[1] for scores in (yield from walk.scores(draft, moves))]
    helpful = (
        moves[i] for i in np.argsort(margins, kind="stable")[::-1] if margins[i] < draft.margin
    )
    swaps = draft.swaps
    for move in dict(helpful).items():
        swaps = walk.case.changed(swaps, *move)
    return swaps


def exhaust(walk: Walk) -> Asking[None]:
    """Try every permitted set of swaps, with its neighbours in the same batch."""
    case = walk.case
    for words in product(*((None, *words) for words in case.open.values())):
        swaps = {slot: word for slot, word in zip(case.open, words, strict=True) if word}
        if len(swaps) <= case.max_swaps and code(swaps) not in walk.seen:
            draft = yield from walk.visit(swaps)
            yield from walk.best(draft, walk.moves(draft, case.open))
        if case.draft.fools:
            return
    case.is_unbreakable = not case.is_similar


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
