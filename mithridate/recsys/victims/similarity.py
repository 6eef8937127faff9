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
inlined = njit(cache=True, nogil=True, error_model="numpy", inline="always")


class Rows(NamedTuple):
    """A sparse matrix as the kernels take it."""

    starts: np.ndarray
    ids: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, ratings: Ratings, values: np.ndarray | None = None) -> "Rows":
        arrays = ratings.starts, ratings.items, ratings.values if values is None else values
        kinds = np.uint64, np.uint32, np.float64  # unsigned indices need no test for wrapping
        return cls(*(np.require(a, kind, "CW") for a, kind in zip(arrays, kinds, strict=True)))


class Formula(NamedTuple):
    definition: int
    significance: float  # fewer co-ratings than this weigh less; 1 for no such rule


@inlined
def add_pairs(sums: np.ndarray, x: float, crossing: Rows, row: int) -> None:
    """Add to `sums` (others, 6) what one rating x shares with the others in a row of `crossing`."""
    for place in range(crossing.starts[row], crossing.starts[row + 1]):
        other, y = crossing.ids[place], crossing.values[place]
        sums[other, 0] += 1
        sums[other, 1] += x
        sums[other, 2] += y
        sums[other, 3] += x * x
        sums[other, 4] += y * y
        sums[other, 5] += x * y


@kernel
def gather(sums: np.ndarray, profiles: Rows, profile: int, crossing: Rows) -> None:
    sums[:] = 0
    for place in range(profiles.starts[profile], profiles.starts[profile + 1]):
        add_pairs(sums, profiles.values[place], crossing, profiles.ids[place])


@inlined
def weight(
    sums: np.ndarray, other: int, formula: Formula, a: float, b: float, norms: float
) -> float:
    """The similarity to one other profile. `a` and `b` are the two centres, `norms` a product."""
    n, x, y = sums[other, 0], sums[other, 1], sums[other, 2]
    xx, yy, xy = sums[other, 3], sums[other, 4], sums[other, 5]
    if formula.definition == SURPRISE:
        a, b = x / n, y / n
    if formula.definition != COSINE:
        left, right = xx - a * (2 * x - n * a), yy - b * (2 * y - n * b)
        norms = (
            np.sqrt(left * right)
            if left > 1e-12 * xx + 1e-18 and right > 1e-12 * yy + 1e-18
            else 0.0
        )
    if not norms > 1e-12:
        return 0.0
    found = (xy - b * x - a * y + n * a * b) / norms
    return found if n >= formula.significance else found * n / formula.significance


@inlined
def fixed(similarity: float) -> np.int32:
    return np.int32(max(similarity, 0.0) * ONE + 0.5)
