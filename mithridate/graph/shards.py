"""The training graph cut into DGL shards, which find the neighbours of targets.

A triple lives in one shard: that of its end with fewer triples (degree-based hashing, Xie et al.,
2014). A leaf's triples stay together and a hub's spread over all shards, so no shard is left
alone with a hub.
"""

import functools
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import torch

from mithridate.graph.triples import ENDS, Graph

CHUNK_PAIRS = 2048
SHARD_TRIPLES, MAX_SHARDS = 2**16, 64


@functools.cache
def load_dgl() -> ModuleType:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or DGL prints, and writes to ~/.dgl
    # DGL 2.1 imports GraphBolt, whose binaries exist for no current torch. Nothing here uses it.
    sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))
    import dgl

    return dgl


def shard_count(graph: Graph) -> int:
    """Set by the graph alone, so that no figure depends on the workers, not even by rounding."""
    return min(MAX_SHARDS, math.ceil(len(graph.train) / SHARD_TRIPLES))


def owners(graph: Graph, count: int) -> np.ndarray:
    """The shard of each training triple."""
    subjects, objects = graph.train[:, 0], graph.train[:, 2]
    return np.where(graph.degrees[subjects] <= graph.degrees[objects], subjects, objects) % count


def parts(graph: Graph, count: int) -> Iterator[dict[str, np.ndarray]]:
    """What each shard is made from."""
    owned = owners(graph, count).astype(np.uint8)
    order, ends = owned.argsort(kind="stable"), np.bincount(owned, minlength=count).cumsum()
    for rows in np.split(order, ends[:-1]):
        triples = graph.train[rows]
        yield {"triples": triples, "deletable": graph.can_spare(triples)}


def loads(graph: Graph, targets: np.ndarray, count: int) -> np.ndarray:
    """(shards, targets): about how many of each target's neighbours each shard holds."""
    ends, ends_of_targets = np.unique(targets[:, ENDS], return_inverse=True)
    places = np.full(graph.size.entities, len(ends))  # the last place takes all other entities
    places[ends] = np.arange(len(ends))
    touched = places[graph.train[:, ENDS]]
    rows, sides = np.nonzero(touched < len(ends))
    cells = touched[rows, sides] * count + owners(graph, count)[rows]
    held = np.bincount(cells, minlength=len(ends) * count).reshape(-1, count)
    return held[ends_of_targets].sum(1).T


@dataclass(frozen=True)
class Neighbourhoods:
    """Pairs of a target and a training triple that shares an entity with it, sorted by target."""

    targets: np.ndarray  # (targets, 3)
    triples: np.ndarray  # (distinct neighbours, 3), sorted
    target_of: np.ndarray  # (pairs,), indices into `targets`
    triple_of: np.ndarray  # (pairs,), indices into `triples`
    deletable: np.ndarray  # (distinct neighbours,)

    def in_chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The pairs, a cache-sized few at a time: indices into `targets`, and neighbours."""
        for start in range(0, len(self.target_of), CHUNK_PAIRS):
            chunk = slice(start, start + CHUNK_PAIRS)
            yield self.target_of[chunk], self.triples[self.triple_of[chunk]]

    def by_target(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each target with its neighbours."""
        edges = self.target_of.searchsorted(np.arange(1, len(self.targets)))
        return zip(self.targets, np.split(self.triples[self.triple_of], edges), strict=True)


class Shard:
    """One homogeneous DGL graph of only its own triples and their ends. It stays on the CPU."""

    def __init__(self, triples: np.ndarray, deletable: np.ndarray) -> None:
        self.triples, self.deletable = triples, deletable  # by DGL's edge id
        self.entities, nodes = np.unique(triples[:, ENDS].T, return_inverse=True)
        # The last node has no edge, and stands for every entity that the shard lacks.
        self.graph = load_dgl().graph(
            tuple(torch.from_numpy(nodes)), num_nodes=len(self.entities) + 1
        )

    @classmethod
    def whole(cls, graph: Graph) -> "Shard":
        return cls(graph.train, graph.can_spare(graph.train))

    def nodes(self, entities: np.ndarray) -> torch.Tensor:
        places = self.entities.searchsorted(entities)
        is_here = self.entities.searchsorted(entities, "right") > places
        return torch.from_numpy(np.where(is_here, places, len(self.entities)))

    def neighbourhoods(self, targets: np.ndarray) -> Neighbourhoods:
        ends, edges = self.nodes(targets[:, ENDS].ravel()), max(len(self.triples), 1)
        first_keys = torch.arange(len(targets)).repeat_interleave(2) * edges
        keys = [
            first_keys.repeat_interleave(degrees(ends)) + find(ends, form="eid")
            for degrees, find in (
                (self.graph.out_degrees, self.graph.out_edges),
                (self.graph.in_degrees, self.graph.in_edges),
            )
        ]
        pairs = torch.cat(keys).unique().numpy()  # a triple that joins both ends is found twice
        found, triple_of = np.unique(pairs % edges, return_inverse=True)
        triples, deletable = self.triples[found], self.deletable[found]
        return Neighbourhoods(targets, triples, pairs // edges, triple_of, deletable)
