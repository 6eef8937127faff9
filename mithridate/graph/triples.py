"""Triples as rows of ids (subject, relation, object), and fast look-ups among them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

ROLES = ("subject", "relation", "object")
ENDS = [0, 2]
# Within these, a triple read in either direction packs into one int64.
MAX_ENTITIES, MAX_RELATIONS = 10_000_000, 40_000


@dataclass(frozen=True)
class Size:
    entities: int
    relations: int

    def keys(self, triples: np.ndarray) -> np.ndarray:
        """One integer per triple, which sorts as the triples do."""
        return self.query_keys(triples) * self.entities + triples[..., 2]

    def query_keys(self, triples: np.ndarray) -> np.ndarray:
        return triples[..., 0] * (2 * self.relations) + triples[..., 1]

    def distinct(self, triples: np.ndarray) -> np.ndarray:
        """The triples sorted, without repeats."""
        keys = np.sort(self.keys(triples))
        queries, objects = np.divmod(keys[np.diff(keys, prepend=-1) > 0], self.entities)
        return np.stack([*np.divmod(queries, 2 * self.relations), objects], axis=1)

    def both_ways(self, triples: np.ndarray) -> np.ndarray:
        """Each triple's two queries, as (n, 2, 3) rows of (given entity, relation, answer).

        The object query comes first. The subject query's relation is `relation + relations`.
        """
        return np.stack([triples, triples[:, ::-1] + [0, self.relations, 0]], axis=1)

    def reverse(self, relation: Any) -> Any:
        """Relation ids of `both_ways`, read in the other direction."""
        return (relation + self.relations) % (2 * self.relations)

    def forward(self, queries: np.ndarray) -> np.ndarray:
        """The triples that rows of `both_ways` stand for."""
        backward = queries[..., 1:2] >= self.relations
        return np.where(backward, queries[..., ::-1] - [0, self.relations, 0], queries)

    def needed(self, triples: np.ndarray, leaving: np.ndarray) -> np.ndarray:
        """Marks those of the `leaving` triples that must stay, for every id to keep a triple."""
        count = len(triples)
        last = self.last_turns(triples, np.where(leaving, np.arange(count), count))
        return np.bincount(last, minlength=count + 1)[:count] > 0

    def last_turns(self, triples: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """For each entity and relation that they use, the highest of its triples' turns."""
        last = np.full(self.entities + self.relations, -1, turns.dtype)
        for column, own in enumerate((last, last[self.entities :], last)):
            np.maximum.at(own, triples[:, column], turns)
        return last[last >= 0]


class TripleSet:
    def __init__(self, size: Size, triples: np.ndarray) -> None:
        self.size = size
        self.keys = np.sort(size.keys(triples))

    def contains(self, triples: np.ndarray) -> np.ndarray:
        keys = self.size.keys(triples)
        return self.keys.searchsorted(keys, "right") > self.keys.searchsorted(keys)

    def places_in(self, triples: np.ndarray) -> np.ndarray:
        """Where `contains` holds, found faster when the set is far smaller than the triples."""
        subjects = self.keys // (2 * self.size.relations * self.size.entities)
        near = np.flatnonzero(np.isin(triples[:, 0], subjects))
        return near[self.contains(triples[near])]

    def answers(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All known answers to the queries, as (index of the query, entity)."""
        lowest = self.size.query_keys(queries) * self.size.entities
        starts = self.keys.searchsorted(lowest)
        counts = self.keys.searchsorted(lowest + self.size.entities) - starts
        owners, positions = expand(starts, counts)
        return owners, self.keys[positions] % self.size.entities


def expand(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every position of several ranges, beside the index of its range."""
    owners = np.repeat(np.arange(len(starts)), counts)
    return owners, np.arange(len(owners)) + (starts - counts.cumsum() + counts)[owners]


def is_among_first(sorted_groups: np.ndarray, count: int) -> np.ndarray:
    return np.arange(len(sorted_groups)) - sorted_groups.searchsorted(sorted_groups) < count


@dataclass(frozen=True)
class Graph:
    """The three splits, each sorted and without repeats. Every entity occurs in `train`."""

    size: Size
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, train: np.ndarray, valid: np.ndarray, test: np.ndarray) -> "Graph":
        size = Size(int(train[:, ENDS].max()) + 1, int(train[:, 1].max()) + 1)
        return cls(size, train, valid, test)

    @property
    def splits(self) -> dict[str, np.ndarray]:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    @cached_property
    def known(self) -> TripleSet:
        """Every triple of every split, both ways round: the one filter of all rankings."""
        everything = np.concatenate(list(self.splits.values()))
        return TripleSet(self.size, self.size.both_ways(everything).reshape(-1, 3))

    @cached_property
    def training(self) -> TripleSet:
        return TripleSet(self.size, self.train)

    @cached_property
    def degrees(self) -> np.ndarray:
        """The number of training triples of each entity. A self-loop counts once."""
        subjects, _, objects = self.train.T
        ends = np.concatenate([subjects, objects[objects != subjects]])
        return np.bincount(ends, minlength=self.size.entities)

    @cached_property
    def uses(self) -> np.ndarray:
        """The number of training triples of each relation."""
        return np.bincount(self.train[:, 1], minlength=self.size.relations)

    def can_spare(self, triples: np.ndarray) -> np.ndarray:
        """Whether each one's ends and relation have another training triple."""
        return (self.degrees[triples[:, ENDS]] > 1).all(1) & (self.uses[triples[:, 1]] > 1)


def no_triples() -> np.ndarray:
    return np.empty((0, 3), dtype=np.int64)


@dataclass(frozen=True)
class Poison:
    """How a training set differs from the clean one."""

    deleted: np.ndarray = field(default_factory=no_triples)
    added: np.ndarray = field(default_factory=no_triples)

    @classmethod
    def between(cls, size: Size, before: np.ndarray, after: np.ndarray) -> "Poison":
        gone = ~TripleSet(size, after).contains(before)
        new = ~TripleSet(size, before).contains(after)
        return cls(before[gone], after[new])

    def applied(self, graph: Graph) -> np.ndarray:
        """The triples that are left, in their order, and then the added ones."""
        kept = ~TripleSet(graph.size, self.deleted).contains(graph.train)
        return np.concatenate([graph.train[kept], self.added])


def triples_of(table: pa.Table, prefix: str = "") -> np.ndarray:
    return np.stack([table[prefix + role].to_numpy() for role in ROLES], axis=1)
