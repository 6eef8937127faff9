"""The classic profile features (Chirita et al., 2005; Burke et al., 2006), and outliers in them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mithridate.engine.specs import number
from mithridate.recsys.detectors.base import Briefing, Detector, Verdict, explained
from mithridate.recsys.detectors.similarity import degree_of_similarity
from mithridate.recsys.detectors.traits import (
    item_counts,
    residuals,
    robust_z,
    user_maxima,
    user_means,
)
from mithridate.recsys.ratings import Ratings

NEIGHBOURS = 100


def profile_features(ratings: Ratings, sample: int, seed: int) -> dict[str, np.ndarray]:
    errors, raters = residuals(ratings), item_counts(ratings)[ratings.items]
    lengths = ratings.counts - ratings.counts.mean()
    found = {
        "RDMA": user_means(ratings, np.abs(errors) / raters),
        "WDMA": user_means(ratings, np.abs(errors) / raters**2),
        "DegSim": degree_of_similarity(ratings, NEIGHBOURS, sample, seed),
        "LengthVar": np.abs(lengths) / ((lengths**2).sum() or 1),
    }
    for goal, extreme in (("push", ratings.scale.high), ("nuke", ratings.scale.low)):
        model = model_features(ratings, errors, np.isclose(ratings.values, extreme))
        found |= {f"{name} ({goal})": values for name, values in model.items()}
    return found


def model_features(
    ratings: Ratings, errors: np.ndarray, is_extreme: np.ndarray
) -> dict[str, np.ndarray]:
    """How a profile looks if its target is the extreme rating furthest from its item's mean."""

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(ratings.users, values, ratings.user_count)

    extremes, fillers = total(is_extreme), (ratings.counts - 1).clip(min=1)
    others, target_error = ratings.counts - extremes, user_maxima(ratings, abs(errors) * is_extreme)
    gap = total(ratings.values * is_extreme) / extremes.clip(min=1)
    gap -= total(ratings.values * ~is_extreme) / others.clip(min=1)
    focus = np.bincount(ratings.items, is_extreme, ratings.item_count) / max(1, is_extreme.sum())
    return {
        "FMV": (extremes > 0) * (total(errors**2) - target_error**2) / fillers,
        "FMD": (extremes > 0) * (total(np.abs(errors)) - target_error) / fillers,
        "FMTD": (extremes > 0) * (others > 0) * np.abs(gap),
        "TMF": user_maxima(ratings, focus[ratings.items] * is_extreme),
    }


def oddness(ratings: Ratings, values: np.ndarray) -> np.ndarray:
    """Robust deviations from the median, on a scale that tames the features' long upper tails."""
    return robust_z(ratings, np.cbrt(values))


@dataclass(frozen=True)
class Features(Detector):
    name = "features"
    summary = "Outliers in RDMA, WDMA, DegSim, LengthVar and the model features"

    z: float = number(3.5, float, 0, 1000)
    sample: int = number(1000, int, 2, 10**6)  # the users that DegSim compares with

    def prepare(self, briefing: Briefing) -> Callable[[Ratings], Verdict]:
        return partial(self.judge, seed=briefing.seed)

    def judge(self, ratings: Ratings, seed: int = 0) -> Verdict:
        """A user is as suspect as their second oddest feature, since one alone is often chance."""
        features = profile_features(ratings, self.sample, seed)
        names, table = list(features), np.column_stack(list(features.values()))
        odd = np.column_stack([oddness(ratings, column) for column in table.T])
        distances = np.abs(odd) * (table != 0)  # 0 stands for an empty set
        oddest = np.argsort(-distances, axis=1, kind="stable")[:, :2]
        scores = np.take_along_axis(distances, oddest, 1)[:, 1]

        def reason(user: int) -> str:
            return ", and ".join(
                f"{names[each]} is {distances[user, each]:.1f} deviations "
                f"{'above' if odd[user, each] > 0 else 'below'} the median"
                for each in oddest[user]
            )

        return Verdict(scores, scores > self.z, explained(scores > self.z, reason))
