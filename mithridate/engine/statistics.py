"""Intervals: for shares, and for effects measured on several targets under several seeds."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float | None  # None when a single measurement allows no interval
    high: float | None


def as_columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    """As a row of results holds it, with nulls if nothing was measured."""
    values = astuple(estimate) if estimate else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def spell_interval(row: Mapping[str, Any], name: str, form: str) -> str | None:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return None if low is None else f"{CONFIDENCE:.0%} interval {low:{form}} to {high:{form}}"


def share_estimate(count: int, total: int) -> Estimate:
    """`count / total`, with Wilson's interval, which is sound at 0 and 1 too."""
    share, spread = count / total, float(ndtri((1 + CONFIDENCE) / 2)) ** 2 / total
    centre = (share + spread / 2) / (1 + spread)
    margin = (spread * share * (1 - share) + spread**2 / 4) ** 0.5 / (1 + spread)
    return Estimate(
        share, max(0.0, min(share, centre - margin)), min(1.0, max(share, centre + margin))
    )


def paired_estimate(differences: np.ndarray, bound: float = np.inf) -> Estimate:
    """The mean of `differences` (targets, seeds), with an interval clipped to ±`bound`.

    Targets and seeds are both samples, and they are crossed: one unlucky seed moves every target.
    So the variance is that of a two-way random-effects model, in which no component may be
    negative, and the t distribution takes Satterthwaite's degrees of freedom.
    """
    mean = float(differences.mean())
    if differences.size == 1:
        return Estimate(mean, None, None)
    squares = mean_squares(differences)
    total = sum(value for value, _ in squares)
    if total <= 0:
        return Estimate(mean, mean, mean)
    freedom = total**2 / sum(value**2 / degrees for value, degrees in squares)
    margin = float(stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(total / differences.size))
    return Estimate(mean, max(mean - margin, -bound), min(mean + margin, bound))


def mean_squares(values: np.ndarray) -> list[tuple[float, int]]:
    """Signed mean squares, with their degrees of freedom, that sum to size x Var(mean)."""
    targets, seeds = values.shape
    if targets == 1 or seeds == 1:
        return [(values.var(ddof=1), values.size - 1)]
    by_target, by_seed = values.mean(1, keepdims=True), values.mean(0, keepdims=True)
    degrees = (targets - 1) * (seeds - 1)
    noise = ((values - by_target - by_seed + values.mean()) ** 2).sum() / degrees
    effects = [
        (seeds * by_target.var(ddof=1), targets - 1),
        (targets * by_seed.var(ddof=1), seeds - 1),
    ]
    effects = [effect for effect in effects if effect[0] > noise]
    return [*effects, ((1 - len(effects)) * noise, degrees)]
