"""Colluding groups: users who are odd in the same way and who all back, or all sink, one item.

Profiles from one generator gather at one end of some ordering of the users. So do eccentric people,
but they do not share a target. The idea is UnRAP's (Bryan, O'Mahony and Cunningham, 2008); the
orderings and the test are ours.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mithridate.engine.specs import number
from mithridate.recsys.detectors.base import Alarm, Detector, Group, Verdict
from mithridate.recsys.detectors.traits import fame, residuals, user_means
from mithridate.recsys.ratings import Ratings

LOYALTY = 0.9  # the share of a group that is expected to rate its target
REACH = 1 / 3  # the share of each ordering that is searched
MIN_MEMBERS = 4
SHOWN_ITEMS = 25


class Side(NamedTuple):
    """The ratings from `low` to `high`."""

    low: float
    high: float

    def holds(self, values: np.ndarray) -> np.ndarray:
        return (values >= self.low - 1e-6) & (values <= self.high + 1e-6)

    def __str__(self) -> str:
        return f"{self.low:g}" if self.low == self.high else f"{self.low:g} to {self.high:g}"


class Ring(NamedTuple):
    evidence: float  # a log likelihood ratio
    users: np.ndarray
    item: int
    side: Side
    among: int  # the ring lies within this many users at the head of an ordering
    trait: str

    def describe(self) -> str:
        return f"{len(self.users):,} of the {self.among:,} users with {self.trait}"


def sides(ratings: Ratings) -> list[Side]:
    """Both extremes; and on a scale that has room, each with the step next to it."""
    low, high, step = ratings.scale
    near = [Side(high - step, high), Side(low, low + step)] if high - low > 3.5 * step else []
    return [Side(high, high), Side(low, low), *near]


def orderings(ratings: Ratings) -> dict[str, np.ndarray]:
    """For each trait, a figure by user that is lowest for those who have the most of it."""
    known, errors = fame(ratings), residuals(ratings)
    mean_fame, squared = user_means(ratings, known), user_means(ratings, errors**2)
    sureness = np.sqrt(ratings.counts)
    fame_spread = user_means(ratings, np.abs(known - mean_fame[ratings.users]))
    scatter = np.sqrt((squared - user_means(ratings, errors) ** 2).clip(min=0))
    return {
        "the most obscure items": mean_fame,
        "the ratings furthest from the items' means": -squared,
        "the ratings that follow the items' means most closely": surely(scatter, sureness),
        "the narrowest range of popularity among their items": surely(fame_spread, sureness),
        "the most alike profile lengths": -np.bincount(ratings.counts)[ratings.counts]
        * (ratings.counts + 1.0),
    }


def surely(values: np.ndarray, sureness: np.ndarray) -> np.ndarray:
    """Short profiles reach extremes by chance, so they count for less."""
    return (values - np.median(values)) * sureness


def places_in(ratings: Ratings, figures: np.ndarray) -> np.ndarray:
    """How many users stand before or level with each, so that ties are never split."""
    figures = np.where(ratings.counts > 0, figures.round(9), np.inf)
    return np.searchsorted(np.sort(figures), figures, side="right")


def surprises(votes: Ratings) -> np.ndarray:
    """How much likelier each vote is in a ring than if users spread theirs as everyone does."""
    shares = np.bincount(votes.items, minlength=votes.item_count) / max(1, len(votes.items))
    chances = -np.expm1(-votes.counts[votes.users] * shares[votes.items])
    return np.log(LOYALTY / chances).clip(min=0)


def scan(
    votes: Ratings, weights: np.ndarray, places: np.ndarray, threshold: float
) -> Iterator[tuple[float, np.ndarray, int, int]]:
    """Per item, the head of the ordering that looks most like its ring: a one-sided CUSUM."""
    head = np.flatnonzero(places <= REACH * len(places))
    head = head[np.argsort(places[head], kind="stable")]
    table = votes.matrix(weights)[head].tocsc()
    voters, counts = head[table.indices], np.diff(table.indptr)
    firsts = table.indptr[:-1].repeat(counts)
    totals = np.concatenate([[0], table.data.cumsum()])
    hits = np.arange(1, len(voters) + 1) - firsts
    evidence = totals[1:] - totals[firsts] + (places[voters] - hits) * np.log(1 - LOYALTY)
    evidence[hits < MIN_MEMBERS] = 0
    for first in np.unique(firsts[evidence >= threshold]):
        item = int(np.searchsorted(table.indptr, first, side="right")) - 1
        span = slice(first, table.indptr[item + 1])
        among = int(places[voters[span][evidence[span].argmax()]])
        members = voters[span][places[voters[span]] <= among]
        yield round(float(evidence[span].max()), 6), np.sort(members), item, among


def find_rings(ratings: Ratings, threshold: float) -> list[Ring]:
    """The strongest first. One that mostly repeats stronger ones is dropped."""
    places = {trait: places_in(ratings, each) for trait, each in orderings(ratings).items()}
    found = []
    for side in sides(ratings):
        votes = ratings.keep(side.holds(ratings.values))
        weights = surprises(votes)
        for trait, each in places.items():
            for evidence, users, item, among in scan(votes, weights, each, threshold):
                found.append(Ring(evidence, users, item, side, among, trait))
    rings, is_taken = [], np.zeros(ratings.user_count, bool)
    for ring in sorted(found, key=lambda ring: -ring.evidence):
        if is_taken[ring.users].mean() < 0.5:
            rings.append(ring._replace(users=ring.users))
            is_taken[ring.users] = True
    return rings


def as_group(ratings: Ratings, ring: Ring) -> Group:
    """Its items are its target, then others on which nearly all of it takes the same side."""
    theirs = ratings.take(ring.users)
    votes = np.bincount(theirs.items[ring.side.holds(theirs.values)], minlength=ratings.item_count)
    shared = np.flatnonzero(votes >= LOYALTY * len(ring.users))
    items = np.concatenate([[ring.item], shared[shared != ring.item]])[:SHOWN_ITEMS]
    return Group(ring.users, items, f"{ring.describe()} rated the same item {ring.side}")


def as_alarm(ratings: Ratings, ring: Ring) -> Alarm:
    reason = f"Rated {ring.side} by {ring.describe()}"
    if ratings.times is None:
        return Alarm(ring.item, ring.evidence, reason)
    theirs = ratings.take(ring.users)
    assert theirs.times is not None
    times = theirs.times[theirs.items == ring.item]
    return Alarm(ring.item, ring.evidence, reason, float(times.min()), float(times.max()))


@dataclass(frozen=True)
class Groups(Detector):
    name = "groups"
    summary = "Users who are odd in the same way and share a target"

    evidence: float = number(30.0, float, 1, 10**6)

    def judge(self, ratings: Ratings) -> Verdict:
        rings = find_rings(ratings, self.evidence)
        scores, reasons = np.zeros(ratings.user_count), {}
        for ring in reversed(rings):
            scores[ring.users] = ring.evidence
            reason = f"One of {ring.describe()} who rated the same item {ring.side}"
            reasons |= dict.fromkeys(ring.users.tolist(), reason)
        groups = [as_group(ratings, ring) for ring in rings]
        alarms = [as_alarm(ratings, ring) for ring in rings]
        return Verdict(scores, scores > 0, reasons, groups, alarms)
