"""What a detector is, and what it finds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from mithridate.recsys.ratings import Ratings


class Alarm(NamedTuple):
    """A suspect item. With times, the suspect ratings lie from `start` to `end`."""

    item: int
    score: float  # higher is more suspect
    reason: str
    start: float | None = None
    end: float | None = None


class Group(NamedTuple):
    """Users who seem to act together, on these items."""

    users: np.ndarray
    items: np.ndarray
    reason: str


@dataclass(frozen=True)
class Verdict:
    scores: np.ndarray  # (users,), finite; higher is more suspect
    flagged: np.ndarray  # (users,), bool
    reasons: Mapping[int, str] = field(default_factory=dict)  # by flagged user
    groups: Sequence[Group] = ()  # the most suspect first
    alarms: Sequence[Alarm] = ()  # likewise


@dataclass(frozen=True)
class Briefing:
    """What a detector that learns may learn from."""

    ratings: Ratings  # its users are the first ones of all that the detector will be shown
    seed: int
    spared: np.ndarray  # items that are about to be attacked, and so are no training targets
    labels: np.ndarray | None = None  # by user: 1 for a known fake, 0 for a real one, else -1


@dataclass(frozen=True)
class Detector:
    """A detector's parameters. A subclass declares them with `specs.number` and its kin."""

    name: ClassVar[str] = "own"
    summary: ClassVar[str] = "Your own detector"
    needs_times: ClassVar[bool] = False
    uses_labels: ClassVar[bool] = False

    def prepare(self, briefing: Briefing) -> Callable[[Ratings], Verdict]:
        """Most learn nothing. One that does must judge no user by a model that learnt from them."""
        return self.judge

    def judge(self, ratings: Ratings) -> Verdict:
        """It is told neither which users are fake nor how many."""
        raise NotImplementedError


def explained(flagged: np.ndarray, reason: Callable[[int], str]) -> dict[int, str]:
    return {user: reason(user) for user in np.flatnonzero(flagged).tolist()}
