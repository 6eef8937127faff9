"""Which edits an attacker may make."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mithridate.graph.triples import Graph, Size


class Rules:
    """Each method takes (n, 3) triples and gives n booleans. Edits are pooled over all targets."""

    def __init__(self, size: Size, targets: np.ndarray, load: Callable[[], Graph]) -> None:
        self.size, self.targets, self.load = size, targets, load
        self.target_queries = np.sort(self.size.query_keys(self.size.both_ways(targets)).ravel())

    @classmethod
    def of(cls, graph: Graph, targets: np.ndarray) -> "Rules":
        return cls(graph.size, targets, lambda: graph)

    @cached_property
    def graph(self) -> Graph:
        """Loaded when first needed, which on a shard it never is."""
        return self.load()

    def may_delete(self, triples: np.ndarray) -> np.ndarray:
        """A training triple, unless it is the only one of an entity or of its relation."""
        return self.graph.can_spare(triples) & self.graph.training.contains(triples)

    @cached_property
    def deletable(self) -> np.ndarray:
        """Indices into the training triples."""
        return np.flatnonzero(self.graph.can_spare(self.graph.train))

    def may_add(self, triples: np.ndarray) -> np.ndarray:
        """A triple that is in no split, is no self-loop, and answers no target's query."""
        answers = self.is_target_query(self.size.both_ways(triples)).any(1)
        return ~(answers | self.graph.known.contains(triples) | (triples[:, 0] == triples[:, 2]))

    def may_be_decoy(self, queries: np.ndarray) -> np.ndarray:
        """A false answer, since ranking filters out the true ones."""
        return ~self.graph.known.contains(queries)

    def is_target_query(self, queries: np.ndarray) -> np.ndarray:
        keys = self.size.query_keys(queries)
        return self.target_queries.take(self.target_queries.searchsorted(keys), mode="clip") == keys
