"""From each user's standings to sums that shards add up, and from flags to a detector's marks."""

import numpy as np

from mithridate.recsys.roc import ROC_RATES
from mithridate.recsys.victims.base import ABOVE, COVERED, RANK, SCORE, TIED

SUMMED = (
    "users",
    "prediction_before",
    "prediction_after",
    "hit_ratio_before",
    "hit_ratio_after",
    "hit_ratio_best_tie",
    "hit_ratio_worst_tie",
    "rank_before",
    "rank_after",
    "coverage",
)
MARKS = ("precision", "recall", "f1", "auc", "average_precision", "false_positive_rate")


def hits(standings: np.ndarray, top: int) -> np.ndarray:
    """The chance of being among the top, if ties are broken at random."""
    return ((top - standings[:, ABOVE]) / (standings[:, TIED].clip(min=0) + 1)).clip(0, 1)


def sums(
    before: np.ndarray, after: np.ndarray, groups: np.ndarray, top: int, bounds: tuple[float, float]
) -> np.ndarray:
    """(groups, SUMMED) from standings (users, 5), for `groups` (groups, users) of flags."""
    columns = (
        np.ones(len(after)),
        before[:, SCORE].clip(*bounds),
        after[:, SCORE].clip(*bounds),
        hits(before, top),
        hits(after, top),
        after[:, ABOVE] < top,
        after[:, ABOVE] + after[:, TIED] < top,
        before[:, RANK],
        after[:, RANK],
        after[:, COVERED],
    )
    table = np.stack(columns, axis=1)
    return np.stack([table[group].sum(0) for group in groups])


def marks(scores: np.ndarray, flagged: np.ndarray, is_fake: np.ndarray) -> np.ndarray:
    """MARKS, then the share of the fakes that each of ROC_RATES of false alarms would catch."""
    fakes, reals = np.sort(scores[is_fake]), np.sort(scores[~is_fake])
    caught, alarms = (flagged & is_fake).sum(), flagged.sum()
    below, not_above = (np.searchsorted(reals, fakes, side) for side in ("left", "right"))
    fakes_from = len(fakes) - np.searchsorted(fakes, fakes)
    bars = reals[::-1][(ROC_RATES * len(reals)).astype(int)]
    found = (
        caught / alarms if alarms else np.nan,
        caught / len(fakes),
        2 * caught / (alarms + len(fakes)),
        (below + not_above).mean() / (2 * len(reals)),
        (fakes_from / (fakes_from + len(reals) - below)).mean(),
        (alarms - caught) / len(reals),
    )
    return np.concatenate([found, 1 - np.searchsorted(fakes, bars, "right") / len(fakes)])
