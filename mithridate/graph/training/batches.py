"""The order of training, which edits do not disturb.

Batches and negatives are drawn from the seed and the clean graph alone. A deleted triple leaves a
blank in its place, and an added one joins a batch that its own ids pick. So two retrains with one
seed differ by their edits and nothing else.
"""

import math
from collections.abc import Callable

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
        self.slots = np.full((self.count * recipe.batch, 3), self.blank)
        kept = ~TripleSet(graph.size, poison.deleted).contains(graph.train)
        np.copyto(self.slots[: len(kept)], graph.train, where=kept[:, None])
        fullest = max(np.bincount(self.homes(e), minlength=1).max() for e in range(recipe.epochs))
        self.width = recipe.batch + int(fullest)

    def homes(self, epoch: int) -> np.ndarray:
        """The batch of each added triple."""
        lots = seeds.lots(seeds.derive(self.seed, "homes", epoch), self.added)
        return (lots * self.count).astype(np.int64)

    def triples(self, epoch: int) -> np.ndarray:
        """(batches, width, 3)"""
        order = seeds.generator(self.seed, "order", epoch).permutation(len(self.slots))
        clean = self.slots.take(order, axis=0).reshape(self.count, -1, 3)
        extra = np.full((self.count, self.width - self.recipe.batch, 3), self.blank)
        homes = self.homes(epoch)
        loads = np.bincount(homes, minlength=self.count)
        extra[expand(np.zeros_like(loads), loads)] = self.added[homes.argsort(kind="stable")]
        return np.concatenate([clean, extra], axis=1)

    def candidates(self, epoch: int, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each batch's candidates, and the column among them of each of its `entities`, or 0.

        Candidates are `EXACT` blanks and then distinct negatives, which the batches take in turn
        from one shuffle of all entities.
        """
        total, count = self.size.entities, self.recipe.negatives
        shuffle = seeds.generator(self.seed, "negatives", epoch).permutation(total)
        starts = np.arange(self.count)[:, None] * count % total
        negatives = shuffle.take(starts + np.arange(count), mode="wrap")
        positions = np.zeros(total + 1, dtype=np.int64)
        positions[shuffle] = np.arange(total)
        offsets = positions.take(entities) - starts
        offsets += total * (offsets < 0)
        blanks = np.full((self.count, EXACT), total)
        return np.hstack([blanks, negatives]), (offsets + EXACT) * (offsets < count)
