"""The default: colluding groups, lone profiles whose items seem drawn by lot, and item monitors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from mithridate.engine.specs import number, switch
from mithridate.recsys.detectors.base import Detector, Verdict, explained
from mithridate.recsys.detectors.groups import (
    MIN_MEMBERS,
    Groups,
    Ring,
    as_verdict,
    distinct,
    find_rings,
    sides,
)
from mithridate.recsys.detectors.items import Items
from mithridate.recsys.detectors.traits import blindness, fame, user_means
from mithridate.recsys.ratings import Ratings

CROWD = 0.01  # a share of the users


def drawn_by_lot(ratings: Ratings, threshold: float) -> Verdict:
    mean_fame = user_means(ratings, fame(ratings))
    odds, usual = blindness(ratings, mean_fame), np.median(mean_fame[ratings.counts > 0])

    def reason(user: int) -> str:
        return (
            f"Its {ratings.counts[user]:,} items seem drawn by lot: their mean percentile of "
            f"popularity is {100 * mean_fame[user]:.0f}, against {100 * usual:.0f} for most users"
        )

    return Verdict(odds, odds >= threshold, explained(odds >= threshold, reason))


def mingled_rings(ratings: Ratings, suspects: np.ndarray, threshold: float) -> Iterator[Ring]:
    """Items on which the suspects agree far more often than their lots or a shared taste explain.

    Several rings from one generator stand mixed in every ordering, so `groups` sees none of them.
    """
    theirs, among = ratings.take(suspects), len(suspects)
    for side in sides(ratings):
        is_vote = side.holds(theirs.values)
        votes = np.bincount(theirs.items[is_vote], minlength=ratings.item_count)
        everyone = np.bincount(ratings.items, side.holds(ratings.values), ratings.item_count)
        usual = (everyone - votes) / max(1, ratings.user_count - among)
        expected = len(theirs.items) / ratings.item_count + among * usual
        evidence = special.kl_div(votes, expected) * (votes > np.maximum(expected, MIN_MEMBERS - 1))
        for item in np.flatnonzero(evidence >= threshold).tolist():
            users = suspects[theirs.users[is_vote & (theirs.items == item)]]
            yield Ring(float(evidence[item]), users, item, side, among, "items drawn as if by lot")


def all_rings(ratings: Ratings, lone: Verdict, threshold: float) -> list[Ring]:
    rings = find_rings(ratings, threshold)
    is_stray = lone.flagged & ~members(ratings, rings)
    if rings and is_stray.mean() > CROWD:  # their fillers make a hit's real fans look like a ring
        rings = find_rings(ratings.keep(~is_stray[ratings.users]), threshold)
    suspects = np.flatnonzero((lone.scores > 0) & ~members(ratings, rings))
    return rings + distinct(ratings, mingled_rings(ratings, suspects, threshold))


def members(ratings: Ratings, rings: list[Ring]) -> np.ndarray:
    is_member = np.zeros(ratings.user_count, bool)
    for ring in rings:
        is_member[ring.users] = True
    return is_member


def join(first: Verdict, second: Verdict) -> Verdict:
    """Where both give a reason, or an alarm on one item, the first one's stands."""
    alarmed = {alarm.item for alarm in first.alarms}
    return Verdict(
        first.scores + second.scores,
        first.flagged | second.flagged,
        {**second.reasons, **first.reasons},
        [*first.groups, *second.groups],
        [*first.alarms, *(each for each in second.alarms if each.item not in alarmed)],
    )


@dataclass(frozen=True)
class Combined(Detector):
    name = "combined"
    summary = "Colluding groups, profiles whose items seem drawn by lot, and item monitors"

    evidence: float = number(Groups.evidence, float, 1, 10**6)
    odds: float = number(12.0, float, 1, 10**6)
    monitors: bool = switch(True)

    def judge(self, ratings: Ratings) -> Verdict:
        lone = drawn_by_lot(ratings, self.odds)
        found = as_verdict(ratings, all_rings(ratings, lone, self.evidence))
        if self.monitors and ratings.times is not None:
            # Known fakes would raise an alarm on every filler, and so on the people who rated it.
            is_suspect = found.flagged | lone.flagged
            found = join(found, Items().judge(ratings.keep(~is_suspect[ratings.users])))
        # A member of a group outranks every unflagged user, however natural its items are.
        scores = np.where(found.flagged, lone.scores.clip(min=self.odds), lone.scores)
        return join(found, Verdict(scores, lone.flagged, lone.reasons))
