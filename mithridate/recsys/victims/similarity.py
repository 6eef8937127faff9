"""Similarity of one profile to many, from sums over what they have both rated.

"Profile" is a user's ratings for user kNN, and an item's for item kNN. A weight is kept as an
integer, in units of 1 / ONE, so that similarities which are equal but for rounding do tie.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from mithridate.recsys.ratings import Ratings

ONE = 2**30
CO_RATED, SURPRISE, COSINE = range(3)
DEFINITIONS = {"paper": CO_RATED, "surprise": SURPRISE, "cosine": COSINE}
kernel = njit(cache=True, nogil=True, error_model="numpy")


class Rows(NamedTuple):
    """A sparse matrix as the kernels take it."""

    starts: np.ndarray
    ids: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, ratings: Ratings, values: np.ndarray | None = None) -> "Rows":
        arrays = ratings.starts, ratings.items, ratings.values if values is None else values
        kinds = np.uint64, np.uint32, np.float64  # unsigned indices need no test for wrapping
        return cls(
            *(np.require(a, kind, ["C", "W"]) for a, kind in zip(arrays, kinds, strict=True))
        )


class Formula(NamedTuple):
    definition: int
    significance: float  # fewer co-ratings than this weigh less; 1 for no such rule
    share: float = 1.0


@kernel
def add_pairs(sums: np.ndarray, rows: np.ndarray, ratings: np.ndarray, crossing: Rows) -> None:
    """Add to `sums` (others, 6) what a profile's ratings share with these rows of `crossing`."""
    starts, ids, values = crossing.starts, crossing.ids, crossing.values
    for number in range(len(rows)):
        x = ratings[number]
        for place in range(starts[rows[number]], starts[rows[number] + 1]):
            other, y = ids[place], values[place]
            sums[other, 0] += 1
            sums[other, 1] += x
            sums[other, 2] += y
            sums[other, 3] += x * x
            sums[other, 4] += y * y
            sums[other, 5] += x * y


@kernel
def gather(sums: np.ndarray, profiles: Rows, profile: int, crossing: Rows) -> None:
    first, last = profiles.starts[profile], profiles.starts[profile + 1]
    sums[:] = 0
    add_pairs(sums, profiles.ids[first:last], profiles.values[first:last], crossing)


@kernel
def weigh(
    weights: np.ndarray,
    others: np.ndarray,
    sums: np.ndarray,
    formula: Formula,
    own: tuple[float, float],
    moments: np.ndarray,
    prior: np.ndarray,
) -> None:
    """Set the weights of some others. `own` and `moments` (2, others) are centres and norms.

    Each weight is `formula.share` of the similarity, plus the other's `prior`.
    """
    definition, significance, share = formula
    for other in others:
        n, x, y = sums[other, 0], sums[other, 1], sums[other, 2]
        xx, yy, xy = sums[other, 3], sums[other, 4], sums[other, 5]
        a, b = (x / n, y / n) if definition == SURPRISE else (own[0], moments[0, other])
        if definition == COSINE:
            norms = own[1] * moments[1, other]
        else:
            left, right = xx - a * (2 * x - n * a), yy - b * (2 * y - n * b)
            varies = (left > 1e-12 * xx + 1e-18) & (right > 1e-12 * yy + 1e-18)
            norms = np.sqrt(left * right) if varies else 0.0
        found = (xy - b * x - a * y + n * a * b) * min(n, significance) / (norms * significance)
        mixed = prior[other] + (share * found if norms > 1e-12 else 0.0)
        weights[other] = max(mixed, 0.0) * ONE + 0.5
