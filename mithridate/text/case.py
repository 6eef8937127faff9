"""One text under attack: what an attack may know, ask and change.

An attack is a generator, so that the queries of many texts can share a batch:

    def first_words(case: Case) -> Asking[None]:
        for slot in case.open:
            answers = yield from case.ask(case.draft, {slot: case.slots[slot].substitutes[:1]})
            case.draft = answers.draft(0)
            if case.draft.fools:
                return
"""

from bisect import bisect_left
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np

from mithridate.text.language import Slot
from mithridate.text.variants import Spot, Variants, Words, swapped

T = TypeVar("T")
Asking = Generator[Variants, np.ndarray, T]  # is sent the variants' log-probabilities
Swaps = Mapping[int, str]  # the new word, by slot
Options = Mapping[int, Words]  # the words to try, by slot
TIE = 2e-5  # of log-odds: what float32 cannot tell apart from one batch to the next


class OutOfQueries(Exception):
    """Ends the attack. Its `case.draft` stands."""


class Draft(NamedTuple):
    """The text with some swaps, and the victim's answer. Lower numbers mean more harm."""

    swaps: Swaps
    odds: float  # log(p / (1 - p)), for the probability p of the true class
    margin: float  # log(p / the likeliest other class's)
    fools: bool


def judge(answers: np.ndarray, label: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The odds, margins and verdicts of log-probabilities (texts, classes)."""
    others = np.delete(answers, label, axis=1)
    own, rest = answers[:, label], np.logaddexp.reduce(others, axis=1)
    return own - rest, own - others.max(1), answers.argmax(1) != label


@dataclass(frozen=True)
class Answers:
    """For each word tried on a draft, in the order asked. The budget may have cut them short."""

    case: "Case"
    base: Draft
    slots: np.ndarray
    words: list[str | None]
    odds: np.ndarray
    margins: np.ndarray
    fools: np.ndarray
    blur: np.ndarray  # how far the odds may be off, where the victim cuts its precision

    def swaps(self, index: int) -> Swaps:
        slot = int(self.slots[index])
        return self.case.changed(self.base.swaps, slot, str(self.words[index]))

    def draft(self, index: int) -> Draft:
        scores = float(self.odds[index]), float(self.margins[index]), bool(self.fools[index])
        return Draft(self.swaps(index), *scores)

    def sharpen(self, indices: np.ndarray) -> Asking[None]:
        """Have these answers, in rising order, repeated in full precision. It costs no query."""
        if not len(indices := indices[self.blur[indices] > 0]):
            return
        options: dict[int, Words] = {}
        for slot, index in zip(self.slots[indices].tolist(), indices, strict=True):
            options[slot] = (*options.get(slot, ()), self.words[index])
        answers = yield self.case.variants(self.base.swaps, options)._replace(exact=True)
        found = judge(answers, self.case.label)
        self.odds[indices], self.margins[indices], self.fools[indices] = found
        self.blur[indices] = 0

    def best_by_slot(self) -> np.ndarray:
        """The index of each slot's lowest odds. A tie goes to the word asked first."""
        starts = np.flatnonzero(np.diff(self.slots, prepend=-1))
        lowest = np.minimum.reduceat(self.odds, starts)
        tied = self.odds <= np.repeat(lowest, np.diff(starts, append=len(self.odds))) + TIE
        return np.minimum.reduceat(np.where(tied, np.arange(len(tied)), len(tied)), starts)


@dataclass
class Case:
    text: str
    label: int
    slots: Sequence[Slot]
    clean: Draft
    rng: np.random.Generator
    max_queries: float = np.inf
    max_swaps: float = np.inf
    is_similar: Callable[[str, str], bool] | None = None
    slopes: Callable[[Variants, int], np.ndarray] | None = None  # only for white-box attacks
    blur: Callable[[np.ndarray], np.ndarray] = np.zeros_like
    queries: int = 1  # the clean text was the first
    is_unbreakable: bool = False  # set by an attack that has tried all that is permitted
    draft: Draft = field(init=False)  # the attack's result so far

    def __post_init__(self) -> None:
        self.draft = self.clean

    @cached_property
    def open(self) -> dict[int, tuple[str, ...]]:
        """The slots that have substitutes, with them."""
        return {i: slot.substitutes for i, slot in enumerate(self.slots) if slot.substitutes}

    def original(self, slot: int) -> str:
        return self.text[self.slots[slot].start : self.slots[slot].end]

    def changed(self, swaps: Swaps, slot: int, word: str) -> Swaps:
        """With one swap more; or one fewer, if the word is the original."""
        if word == self.original(slot):
            return {other: kept for other, kept in swaps.items() if other != slot}
        return {**swaps, slot: word}

    def spelt(self, swaps: Swaps) -> str:
        return swapped(self.text, ((*self.slots[i][:2], swaps[i]) for i in sorted(swaps)))

    def permits(self, swaps: Swaps) -> bool:
        """Whether the limits on change allow these swaps. It costs no query."""
        if len(swaps) > self.max_swaps:
            return False
        return not (swaps and self.is_similar) or self.is_similar(self.text, self.spelt(swaps))

    def variants(self, swaps: Swaps, options: Options) -> Variants:
        order = sorted(swaps)
        growth = (len(swaps[i]) - len(self.original(i)) for i in order)
        shifts, spots = [0, *accumulate(growth)], []
        for slot, words in options.items():
            start, end = self.slots[slot][:2]
            before = bisect_left(order, slot)
            spots.append(
                Spot(start + shifts[before], end + shifts[before + (slot in swaps)], words)
            )
        return Variants(self.spelt(swaps), spots)

    def spend(self, queries: int) -> int:
        """Count as many of these queries as the budget has left. None left ends the attack."""
        if queries and self.queries >= self.max_queries:
            raise OutOfQueries
        granted = int(min(queries, self.max_queries - self.queries))
        self.queries += granted
        return granted

    def ask(self, draft: Draft, options: Options) -> Asking[Answers]:
        """Try each word alone on the draft. `MASK` among them hides the slot's word."""
        wanted = sum(map(len, options.values()))
        if (granted := self.spend(wanted)) < wanted:
            ends = accumulate(map(len, options.values()), initial=0)
            pairs = zip(options.items(), ends, strict=False)
            options = {slot: words[: max(0, granted - end)] for (slot, words), end in pairs}
        options = {slot: tuple(words) for slot, words in options.items() if words}
        answers = (
            (yield self.variants(draft.swaps, options))
            if options
            else np.zeros((0, self.label + 2))
        )
        odds, margins, fools = judge(answers, self.label)
        # A swap that does nothing must tie with its draft, whatever the rounding.
        same = (np.abs(odds - draft.odds) < TIE) & (np.abs(margins - draft.margin) < TIE)
        odds[same], margins[same] = draft.odds, draft.margin
        slots = np.repeat(np.array(list(options), int), [len(w) for w in options.values()])
        words = [word for words in options.values() for word in words]
        return Answers(self, draft, slots, words, odds, margins, fools, self.blur(odds))
