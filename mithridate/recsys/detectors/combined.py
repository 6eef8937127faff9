"""The default: colluding groups, and lone profiles whose items seem drawn by lot."""

from dataclasses import dataclass

import numpy as np

from mithridate.engine.specs import number
from mithridate.recsys.detectors.base import Detector, Verdict
from mithridate.recsys.detectors.groups import Groups
from mithridate.recsys.detectors.traits import centre_and_spread, fame, user_means
from mithridate.recsys.ratings import Ratings

SLACK = 0.01  # a profile's own ratings and its target lift its items' ranks a little


def blindness(ratings: Ratings, mean_fame: np.ndarray) -> np.ndarray:
    """The log odds that a user's items are an even draw from the catalogue, and not a person's."""
    counts = ratings.counts.clip(min=1)
    variance = (1 - counts / ratings.item_count) / (12 * counts) + SLACK**2
    centre, spread = centre_and_spread(mean_fame[ratings.counts > 0])
    usual = np.maximum(spread**2, variance)
    odds = (mean_fame - centre) ** 2 / usual - (mean_fame - 0.5) ** 2 / variance
    return np.where(ratings.counts > 0, (odds + np.log(usual / variance)) / 2, 0.0)


@dataclass(frozen=True)
class Combined(Detector):
    name = "combined"
    summary = "Colluding groups, and profiles whose items seem drawn by lot"

    evidence: float = number(30.0, float, 1, 10**6)
    odds: float = number(8.0, float, 1, 10**6)

    def judge(self, ratings: Ratings) -> Verdict:
        together = Groups(self.evidence).judge(ratings)
        mean_fame = user_means(ratings, fame(ratings))
        odds = blindness(ratings, mean_fame)
        flagged = together.flagged | (odds >= self.odds)
        reasons = dict.fromkeys(np.flatnonzero(flagged).tolist(), "") | dict(together.reasons)
        return Verdict(odds + together.scores, flagged, reasons, together.groups, together.alarms)
