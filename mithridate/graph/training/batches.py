"""The order of training, which edits do not disturb.

Batches and negatives are drawn from the seed and the clean graph alone. A deleted triple leaves a
blank in its place, and an added one joins a batch that its own ids pick. So two retrains with one
seed differ by their edits and nothing else.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mithridate.engine import seeds
from mithridate.graph.recipe import EXACT, Recipe
from mithridate.graph.triples import Graph, Poison, TripleSet, expand

Step = tuple[np.ndarray, Callable[[], None]]  # a batch's triples, and the call that learns them


class Batches:
    """Batches of one fixed shape. The blank entity and relation have the ids after the last."""

    def __init__(self, graph: Graph, poison: Poison, recipe: Recipe, seed: int) -> None:
        self.size, self.recipe, self.seed, self.added = graph.size, recipe, seed, poison.added
        self.count = math.ceil(len(graph.train) / recipe.batch)
        self.blank = [graph.size.entities, graph.size.relations, graph.size.entities]
        filling = np.full((self.count * recipe.batch - len(graph.train), 3), self.blank)
        self.slots = np.vstack([graph.train, filling, self.added, self.blank])
        self.slots[TripleSet(graph.size, poison.deleted).places_in(graph.train)] = self.blank
        fullest = max(np.bincount(self.homes(e), minlength=1).max() for e in range(recipe.epochs))
        self.width = recipe.batch + int(fullest)

    def homes(self, epoch: int) -> np.ndarray:
        """The batch of each added triple."""
        lots = seeds.lots(seeds.derive(self.seed, "homes", epoch), self.added)
        return (lots * self.count).astype(np.int64)

    def triples(self, epoch: int) -> np.ndarray:
        """(batches, width, 3)"""
        clean, homes = self.count * self.recipe.batch, self.homes(epoch)
        rows = np.full((self.count, self.width), -1)
        order = seeds.generator(self.seed, "order", epoch).permutation(clean)
        rows[:, : self.recipe.batch] = order.reshape(self.count, -1)
        loads = np.bincount(homes, minlength=self.count)
        places = expand(np.full_like(loads, self.recipe.batch), loads)
        rows[places] = clean + homes.argsort(kind="stable")
        return self.slots.take(rows, axis=0)

    def negatives(self, epoch: int) -> "Negatives":
        shuffle = seeds.generator(self.seed, "negatives", epoch).permutation(self.size.entities)
        positions = np.zeros(len(shuffle) + 1, dtype=np.int32)
        positions[shuffle] = np.arange(len(shuffle))
        return Negatives(self.recipe.negatives, shuffle, positions)


class Negatives(NamedTuple):
    """An epoch's batches take so many each, in turn, from one shuffle of all entities."""

    each: int
    shuffle: np.ndarray
    positions: np.ndarray  # of each entity in the shuffle

    def candidates(self, first: int, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the batches from `first` on, and the column among them of their `entities`, or 0.

        Candidates are `EXACT` blanks and then distinct negatives.
        """
        total, count = len(self.shuffle), self.each
        starts = (first + np.arange(len(entities)))[:, None] * count % total
        negatives = self.shuffle.take(starts + np.arange(count), mode="wrap")
        offsets = self.positions.take(entities) - starts
        offsets += total * (offsets < 0)
        blanks = np.full((len(entities), EXACT), total)
        return np.hstack([blanks, negatives]), (offsets + EXACT) * (offsets < count)
