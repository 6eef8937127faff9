"""Which predictions are attacked."""

import re

import numpy as np

from mithridate.engine import seeds
from mithridate.engine.errors import InputError
from mithridate.graph.triples import Graph

Ranks = tuple[int, int]  # the best and the worst that a target may have


def parse_ranks(rule: int | str) -> Ranks:
    """`10` is the top ten, and `11-100` a band."""
    if match := re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,9})", str(rule)):
        best, worst = int(match[1] or 1), int(match[2])
        if 1 <= best <= worst:
            return best, worst
    raise InputError(f"target_rank is {rule!r}; give a rank such as 1 or 10, or a band, as 11-100")


def spell_ranks(ranks: Ranks) -> str:
    best, worst = ranks
    return "first" if worst == 1 else f"in the top {worst}" if best == 1 else f"{best} to {worst}"


def best_ranked(
    graph: Graph, test_ranks: np.ndarray, count: int, seed: int, ranks: Ranks
) -> np.ndarray:
    """Up to `count` test triples that have such ranks both ways, and were not trained on.

    A larger count keeps the targets of a smaller one.
    """
    ranked = ((ranks[0] <= test_ranks) & (test_ranks <= ranks[1])).all(1)
    eligible = graph.test[ranked & ~graph.training.contains(graph.test)]
    return eligible[seeds.lots(seeds.derive(seed, "targets"), eligible).argsort()[:count]]
