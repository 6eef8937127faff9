"""The bookkeeping of a local search over a text's swaps: nothing is asked twice."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from mithridate.text.case import Asking, Case, Draft, Swaps

Move = tuple[int, str]  # a slot, and the word for it: a substitute, or its original
Scores = tuple[float, float, bool]  # a draft's, without its swaps
MAX_REFUSED = 8  # drafts that may prove too dissimilar in one step


def code(swaps: Swaps) -> int:
    """A 64-bit name for a set of swaps, which one move changes by a sum."""
    return sum(hash(f"{slot} {word}") for slot, word in swaps.items())


def rank(draft: Draft) -> tuple[float, float]:
    """Lower is better: any draft that fools, the fewer swaps the better; then the least margin."""
    return len(draft.swaps) if draft.fools else np.inf, draft.margin


class Walk:
    """Keeps the best permitted draft that it has met in `case.draft`."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.seen: dict[int, Scores] = {0: case.clean[1:]}

    def moves(self, draft: Draft, slots: Iterable[int]) -> list[Move]:
        case, is_full = self.case, len(draft.swaps) >= self.case.max_swaps
        return [
            (slot, word)
            for slot in slots
            if slot in draft.swaps or not is_full
            for word in (
                *case.slots[slot].substitutes,
                *[case.original(slot)] * (slot in draft.swaps),
            )
            if word != draft.swaps.get(slot)
        ]

    def scores(self, draft: Draft, moves: Sequence[Move]) -> Asking[list[Scores]]:
        """Of the draft after each move alone. A move past the budget counts as useless."""
        codes, options = [], dict[int, dict[str, int]]()
        base, swaps = code(draft.swaps), draft.swaps
        for slot, word in moves:
            after = base + hash(f"{slot} {word}")
            if slot in swaps:
                undone = word == self.case.original(slot)
                after = (base if undone else after) - hash(f"{slot} {swaps[slot]}")
            codes.append(after)
            if after not in self.seen:
                options.setdefault(slot, {})[word] = after
        if options:
            answers = yield from self.case.ask(draft, {s: tuple(w) for s, w in options.items()})
            found = zip(
                answers.odds.tolist(), answers.margins.tolist(), answers.fools.tolist(), strict=True
            )
            asked = (after for words in options.values() for after in words.values())
            self.seen.update(zip(asked, found, strict=False))
        return [self.seen.get(after, (np.inf, np.inf, False)) for after in codes]

    def best(self, draft: Draft, moves: Sequence[Move], count: int = 1) -> Asking[list[Draft]]:
        """The `count` best permitted drafts that one of these moves makes of `draft`."""
        case, scores = self.case, (yield from self.scores(draft, moves))
        order = sorted(range(len(moves)), key=lambda i: scores[i][1])
        drafts = (Draft(case.changed(draft.swaps, *moves[i]), *scores[i]) for i in order)
        permitted = (d for d in islice(drafts, count + MAX_REFUSED) if case.permits(d.swaps))
        found = list(islice(permitted, count))
        case.draft = min([case.draft, *found], key=rank)
        return found

    def visit(self, swaps: Swaps) -> Asking[Draft]:
        """The draft with just these swaps, or the clean text if they are not permitted."""
        if not swaps or len(swaps) > self.case.max_swaps:
            return self.case.clean
        *rest, move = swaps.items()
        found = yield from self.best(Draft(dict(rest), np.nan, np.nan, False), [move])
        return found[0] if found else self.case.clean
