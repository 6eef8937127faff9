"""The training graph cut into DGL shards, which find the neighbours of targets.

A triple lives in one shard: that of its end with fewer triples (degree-based hashing, Xie et al.,
2014). A leaf's triples stay together and a hub's spread over all shards, so no shard is left
alone with a hub.
"""

import functools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import torch

from mithridate.graph.triples import ENDS, Graph

CHUNK_PAIRS = 2048


@functools.cache
def load_dgl() -> ModuleType:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or DGL prints, and writes to ~/.dgl
    # DGL 2.1 imports GraphBolt, whose binaries exist for no current torch. Nothing here uses it.
    sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))
    import dgl

    return dgl


def owners(graph: Graph, count: int) -> np.ndarray:
    """The shard of each training triple."""
    subjects, objects = graph.train[:, 0], graph.train[:, 2]
    return np.where(graph.degrees[subjects] <= graph.degrees[objects], subjects, objects) % count


def loads(graph: Graph, targets: np.ndarray, count: int) -> np.ndarray:
    """(shards, targets): about how many of each target's neighbours each shard holds."""
    ends, ends_of_targets = np.unique(targets[:, ENDS], return_inverse=True)
    places = np.full(graph.size.entities, len(ends))  # the last place takes all other entities
    places[ends] = np.arange(len(ends))
    cells = places[graph.train[:, ENDS]] * count + owners(graph, count)[:, None]
    held = np.bincount(cells.ravel(), minlength=(len(ends) + 1) * count).reshape(-1, count)
    return held[ends_of_targets].sum(1).T


@dataclass(frozen=True)
class Neighbourhoods:
    """Pairs of a target and a training triple that shares an entity with it, sorted by target."""

    targets: np.ndarray  # (targets, 3)
    triples: np.ndarray  # (distinct neighbours, 3), sorted
    target_of: np.ndarray  # (pairs,), indices into `targets`
    triple_of: np.ndarray  # (pairs,), indices into `triples`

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
    """One homogeneous DGL graph, with the relation as edge data. It stays on the CPU."""

    def __init__(self, graph: Graph, index: int, count: int) -> None:
        triples = graph.train[owners(graph, count) == index]
        subjects, relations, objects = torch.from_numpy(triples.T.copy())
        self.graph = load_dgl().graph((subjects, objects), num_nodes=graph.size.entities)
        self.graph.edata["relation"] = relations

    def neighbourhoods(self, targets: np.ndarray) -> Neighbourhoods:
        ends, edges = torch.from_numpy(targets[:, ENDS].ravel()), max(self.graph.num_edges(), 1)
        first_keys = torch.arange(len(targets)).repeat_interleave(2) * edges
        keys = [
            first_keys.repeat_interleave(degrees(ends)) + find(ends, form="eid")
            for degrees, find in (
                (self.graph.out_degrees, self.graph.out_edges),
                (self.graph.in_degrees, self.graph.in_edges),
            )
        ]
        pairs = torch.cat(keys).unique()  # a triple that joins both ends is found twice
        found, triple_of = (pairs % edges).unique(return_inverse=True)
        subjects, objects = self.graph.find_edges(found)
        triples = torch.stack([subjects, self.graph.edata["relation"][found], objects], dim=1)
        return Neighbourhoods(targets, triples.numpy(), (pairs // edges).numpy(), triple_of.numpy())
