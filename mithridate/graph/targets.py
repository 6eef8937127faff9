"""Which predictions are attacked."""

import numpy as np

from mithridate.engine import seeds
from mithridate.graph.triples import Graph


def best_ranked(graph: Graph, test_ranks: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Up to `count` test triples that the victim ranks first both ways, and was not trained on.

    A larger count keeps the targets of a smaller one.
    """
    eligible = graph.test[(test_ranks == 1).all(1) & ~graph.training.contains(graph.test)]
    return eligible[seeds.lots(seeds.derive(seed, "targets"), eligible).argsort()[:count]]
