"""Figures about each profile that take one pass over the ratings, and how far out they lie."""

import numpy as np

from mithridate.engine import seeds
from mithridate.recsys.ratings import Ratings

MAD_TO_DEVIATION = 1.4826
SLACK = 0.01  # a profile's own ratings and its target lift its items' ranks a little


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

    Fillers drawn evenly raise every count alike, so these ranks survive an attack.
    """
    _, levels, sizes = np.unique(item_counts(ratings), return_inverse=True, return_counts=True)
    return ((sizes.cumsum() - sizes / 2)[levels] / ratings.item_count)[ratings.items]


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


def user_maxima(ratings: Ratings, values: np.ndarray) -> np.ndarray:
    """Each user's largest of one value per rating, none negative, or 0 for a user with none."""
    largest, is_active = np.zeros(ratings.user_count), ratings.counts > 0
    largest[is_active] = np.maximum.reduceat(values, ratings.starts[:-1][is_active])
    return largest


def user_lots(ratings: Ratings, seed: int, purpose: str) -> np.ndarray:
    """A number in [0, 1) for each user that depends on their profile, and not on their place."""
    rows = np.column_stack([ratings.items, ratings.values.astype(float).view(np.int64)])
    lots = seeds.lots(seeds.derive(seed, purpose), rows)
    return np.bincount(ratings.users, lots, ratings.user_count) % 1


def blindness(ratings: Ratings, mean_fame: np.ndarray) -> np.ndarray:
    """The log odds that a user's items are an even draw from the catalogue, and not a person's."""
    counts = ratings.counts.clip(min=1)
    variance = (1 - counts / ratings.item_count) / (12 * counts) + SLACK**2
    centre, spread = centre_and_spread(mean_fame[ratings.counts > 0])
    usual = np.maximum(spread**2, variance)
    odds = (mean_fame - centre) ** 2 / usual - (mean_fame - 0.5) ** 2 / variance
    return np.where(ratings.counts > 0, (odds + np.log(usual / variance)) / 2, 0.0)
