"""Figures about each profile that take one pass over the ratings, and how far out they lie."""

import numpy as np
from scipy import stats

from mithridate.recsys.ratings import Ratings

MAD_TO_DEVIATION = 1.4826


def user_means(ratings: Ratings, values: np.ndarray) -> np.ndarray:
    """Each user's mean of one value per rating, or 0 for a user with none."""
    return np.bincount(ratings.users, values, ratings.user_count) / ratings.counts.clip(min=1)


def item_counts(ratings: Ratings) -> np.ndarray:
    return np.bincount(ratings.items, minlength=ratings.item_count)


def residuals(ratings: Ratings) -> np.ndarray:
    """Each rating minus its item's mean."""
    sums = np.bincount(ratings.items, ratings.values, ratings.item_count)
    return ratings.values - (sums / item_counts(ratings).clip(min=1))[ratings.items]


def fame(ratings: Ratings) -> np.ndarray:
    """For each rating, the share of the catalogue that is rated less often than its item.

    Fillers drawn evenly raise every count alike, so unlike the counts these ranks survive an attack.
    """
    return ((stats.rankdata(item_counts(ratings)) - 0.5) / ratings.item_count)[ratings.items]


def centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The median and a robust deviation, which is never 0."""
    if not len(values):
        return 0.0, 1.0
    centre = float(np.median(values))
    spread = MAD_TO_DEVIATION * float(np.median(np.abs(values - centre)))
    return centre, next(each for each in (spread, float(values.std()), 1.0) if each > 1e-12)


def robust_z(ratings: Ratings, values: np.ndarray) -> np.ndarray:
    """Deviations above the median user. A user with no rating gets 0."""
    is_active = ratings.counts > 0
    centre, spread = centre_and_spread(values[is_active])
    return np.where(is_active, (values - centre) / spread, 0.0)
