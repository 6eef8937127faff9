"""Colluding groups: users who are odd in the same way and who all back, or all sink, one item.

Profiles from one generator gather at one end of some ordering of the users. So do eccentric people,
but they do not share a target. The idea is UnRAP's (Bryan, O'Mahony and Cunningham, 2008); the
orderings and the test are ours.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mithridate.engine.specs import number
from mithridate.recsys.detectors.base import Alarm, Detector, Group, Verdict
from mithridate.recsys.detectors.traits import (
    centre_and_spread,
    fame,
    item_counts,
    residuals,
    user_means,
)
from mithridate.recsys.ratings import Ratings

LOYALTY = 0.9  # the share of a group that is expected to rate its target
REACH = 1 / 3  # the share of each ordering that is searched
BANDS, ROUNDS = 10, 5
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
    unevenness = fame_spread / (1 - mean_fame)  # a half for an even draw from any top share
    scatter = np.sqrt((squared - user_means(ratings, errors) ** 2).clip(min=0))
    return {
        "the most obscure items": mean_fame,
        "the ratings furthest from the items' means": -squared,
        "the ratings that follow the items' means most closely": surely(scatter, sureness),
        "the narrowest range of popularity among their items": surely(fame_spread, sureness),
        "the most even choice among well-known items": unevenness + 0.5 / sureness.clip(min=1),
    }


def surely(values: np.ndarray, sureness: np.ndarray) -> np.ndarray:
    """Short profiles reach extremes by chance, so they count for less."""
    return (values - centre_and_spread(values[sureness > 0])[0]) * sureness


def places_in(ratings: Ratings, figures: np.ndarray) -> np.ndarray:
    """How many users stand before or level with each, so that ties are never split."""
    figures = np.where(ratings.counts > 0, figures.round(9), np.inf)
    return np.searchsorted(np.sort(figures), figures, side="right")


def popularity_bands(ratings: Ratings) -> np.ndarray:
    """Each item's band. The bands hold about as many ratings each."""
    counts = item_counts(ratings)
    ordered = np.sort(counts)
    below = np.concatenate([[0], ordered.cumsum()])[np.searchsorted(ordered, counts)]
    return below * BANDS // (len(ratings.items) + 1)


def chances(votes: Ratings, bands: np.ndarray) -> np.ndarray:
    """Of each vote, if a user spread their votes within a band as everyone does. It may pass 1.

    Without the bands, people who watch only hits would look like a ring around the greatest one.
    """
    totals, band = item_counts(votes), bands[votes.items]
    shares = totals / np.bincount(bands, totals).clip(min=1)[bands]
    cells = votes.users.astype(np.int64) * BANDS + band
    return np.bincount(cells)[cells] * shares[votes.items]


def scan(
    weights: sparse.csr_array, places: np.ndarray, threshold: float
) -> Iterator[tuple[float, np.ndarray, int, int]]:
    """Per item, the head of the ordering that looks most like its ring.

    Each voter in the head adds their vote's weight to the evidence, and each other user takes some.
    """
    head = np.flatnonzero(places <= REACH * len(places))
    head = head[np.argsort(places[head], kind="stable")]
    table = weights[head].tocsc()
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


def candidates(ratings: Ratings, threshold: float) -> Iterator[Ring]:
    places = {trait: places_in(ratings, each) for trait, each in orderings(ratings).items()}
    bands = popularity_bands(ratings)
    for side in sides(ratings):
        votes = ratings.keep(side.holds(ratings.values))
        weights = votes.matrix(np.log(LOYALTY / chances(votes, bands)).clip(min=0))
        for trait, each in places.items():
            for evidence, users, item, among in scan(weights, each, threshold):
                yield Ring(evidence, users, item, side, among, trait)


def distinct(ratings: Ratings, found: Iterable[Ring]) -> list[Ring]:
    """The strongest first. One that mostly repeats stronger ones is dropped."""
    rings, is_taken = [], np.zeros(ratings.user_count, bool)
    for ring in sorted(found, key=lambda ring: -ring.evidence):
        if is_taken[ring.users].mean() < 0.5:
            rings.append(ring)
            is_taken[ring.users] = True
    return rings


def find_rings(ratings: Ratings, threshold: float, rounds: int = ROUNDS) -> list[Ring]:
    """A large ring distorts everyone's chances, so the others are sought again without it."""
    rings = distinct(ratings, candidates(ratings, threshold))
    if len(rings) < 2 or rounds == 1:
        return rings
    rest = ratings.keep(~np.isin(ratings.users, rings[0].users))
    return [rings[0], *find_rings(rest, threshold, rounds - 1)]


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


def as_verdict(ratings: Ratings, rings: list[Ring]) -> Verdict:
    rings = sorted(rings, key=lambda ring: -ring.evidence)
    scores = np.zeros(ratings.user_count)
    reasons: dict[int, str] = {}
    for ring in reversed(rings):
        scores[ring.users] = ring.evidence
        reason = f"One of {ring.describe()} who rated the same item {ring.side}"
        reasons |= dict.fromkeys(ring.users.tolist(), reason)
    groups = [as_group(ratings, ring) for ring in rings]
    return Verdict(scores, scores > 0, reasons, groups, [as_alarm(ratings, ring) for ring in rings])


@dataclass(frozen=True)
class Groups(Detector):
    name = "groups"
    summary = "Users who are odd in the same way and share a target"

    evidence: float = number(20.0, float, 1, 10**6)

    def judge(self, ratings: Ratings) -> Verdict:
        return as_verdict(ratings, find_rings(ratings, self.evidence))
