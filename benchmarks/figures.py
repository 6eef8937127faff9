"""What a case is, and what it finds."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from benchmarks.timing import PeakMemory, timed

PEER_TARGET, RATE_TARGET = 2, 0.5


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int | None = None

    def times(self, factor: float) -> "Cost":
        return self._replace(seconds=self.seconds * factor)


def measured(function: Callable, *arguments: Any, repeats: int = 1) -> tuple[Cost, Any]:
    with PeakMemory() as memory:
        seconds, result = timed(function, *arguments, repeats=repeats)
    return Cost(seconds, memory.peak), result


class Quality(NamedTuple):
    name: str
    ours: float | None
    theirs: float | None = None
    is_matched: bool | None = None  # whether ours is as good; None where nothing is compared


@dataclass(frozen=True)
class Figure:
    """One row. Its ratio is the baseline's time over ours, so more is always better."""

    ours: Cost
    baseline: str = ""
    theirs: Cost | None = None
    target: float | None = None  # the least ratio that is good enough
    quality: Quality | None = None
    work: float | None = None
    unit: str = ""
    part: str = ""  # tells apart the rows of one case
    note: str = ""


class Case(NamedTuple):
    name: str  # domain/kind/thing, and perhaps /model
    measure: Callable[..., Iterator[Figure]]  # of the domain's bench, and then the arguments
    tiers: Collection[str]
    arguments: tuple = ()


class Unavailable(Exception):
    """The case needs something that was not given."""
