"""Default training: a sampled softmax in both directions, and Adagrad on the touched rows.

A query's loss is -log(exp f(answer) / Z). Two terms of Z are exact: the answer's, and that of the
query's own entity, which is the hardest rival under a symmetric relation. The others are estimated
without bias from negatives that the batch shares.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mithridate.engine import seeds
from mithridate.engine.devices import add_rows
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.recipe import EXACT
from mithridate.graph.training.batches import Batches, Negatives, Step
from mithridate.graph.training.products import Products

RELATION_RATE = 0.3  # of the entities' rate
DECAY_FRACTION = 0.6  # the rate falls linearly to zero over this last part of training
MAX_SHARED_RELATIONS = 1024  # up to here a step updates the whole relation table at once
PLANNED_TRIPLES = 2**15


class Trainer:
    """One table holds the entities, the relations and any reciprocals, each followed by a blank."""

    floor: float  # what Adagrad's sums start from

    def __init__(self, batches: Batches, device: torch.device, dtype: torch.dtype) -> None:
        self.batches, self.recipe, self.size = batches, batches.recipe, batches.size
        self.model, self.columns, self.dtype = self.recipe.model, self.recipe.columns, dtype
        self.sections = [self.size.entities + 1]
        self.sections += [self.size.relations + 1] * (1 + self.recipe.reciprocal)
        self.products = Products(self.model, dtype)
        self.generator = torch.Generator().manual_seed(seeds.derive(batches.seed, "start"))
        self.table = self.initial_table().to(device)
        self.squares = torch.full_like(self.table, self.floor)
        self.step_count = self.recipe.epochs * batches.count

    def state(self) -> dict[str, Tensor]:
        return {"table": self.table, "squares": self.squares}

    def initial_table(self) -> Tensor:
        raise NotImplementedError

    def embeddings(self) -> Embeddings:
        raise NotImplementedError

    def step(self, ids: Tensor, slots: Tensor, places: Tensor, row_rates: Tensor) -> None:
        """Learn one batch, as `lay_out` describes it. The rates are negative."""
        raise NotImplementedError

    def prepared(self, step: Callable[[], None]) -> Callable[[], None]:
        return step

    def steps(self) -> Iterator[Step]:
        device, epochs, count = self.table.device, self.recipe.epochs, self.batches.count
        left = 1 - torch.arange(epochs * count, device=device) / (epochs * count)
        rates = (self.recipe.lr * (left / DECAY_FRACTION).clamp(max=1)).view(epochs, count)
        # The step reads fixed tensors. Their first content, a batch of blanks, changes nothing.
        blanks = np.full((1, self.batches.width, 3), self.batches.blank)
        layout = [torch.from_numpy(p[0]) for p in self.lay_out(self.batches.negatives(0), blanks)]
        inputs = torch.cat(layout).to(device)
        ids, slots, places = inputs.split([len(part) for part in layout])
        shares = torch.where(ids > self.size.entities, RELATION_RATE, 1.0)[:, None]
        row_rates = torch.zeros_like(shares)
        step = self.prepared(lambda: self.step(ids, slots, places, row_rates))

        def take(row: Tensor, rate: Tensor) -> None:
            inputs.copy_(row)
            torch.mul(shares, rate, out=row_rates)
            step()

        for epoch in range(epochs):
            for (batch, row), rate in zip(self.planned(epoch), -rates[epoch], strict=True):
                yield batch, partial(take, row, rate)

    def planned(self, epoch: int) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Each batch with its inputs, which are too large to make for a whole epoch at once."""
        triples, negatives = self.batches.triples(epoch), self.batches.negatives(epoch)
        size = 1 + PLANNED_TRIPLES // self.batches.width
        for first in range(0, len(triples), size):
            some = triples[first : first + size].copy()  # a view would keep the epoch alive
            plan = torch.from_numpy(np.hstack(self.lay_out(negatives, some, first)))
            yield from zip(some, plan.to(self.table.device), strict=True)

    def lay_out(
        self, negatives: Negatives, triples: np.ndarray, first: int = 0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A step's inputs, for each batch. Object queries come first, then subject queries.

        ids: the table rows of the given entities, then the relations, then the candidates.
        slots: each query's place among the batch's relations, forward ones first.
        places: the cells of the scores in which a query's answer or own entity is a negative.
        """
        subjects, relations, objects = np.moveaxis(triples, 2, 0)
        count, width = subjects.shape
        if self.size.relations <= MAX_SHARED_RELATIONS:
            used, slots = np.tile(np.arange(self.size.relations + 1), (count, 1)), relations
        else:
            used, slots = relations, np.tile(np.arange(width), (count, 1))
        given = np.hstack([subjects, objects])
        candidates, places = negatives.candidates(first, given)
        places = np.stack([np.roll(places, width, axis=1), places], axis=2)
        # In a self-loop the query's own entity is the answer, so its exact column is struck out.
        places[..., 1][np.tile(subjects == objects, 2)] = 1
        places += np.arange(2 * width)[:, None] * candidates.shape[1]
        relation_rows = [start + used for start in np.cumsum(self.sections)[:-1]]
        ids = np.hstack([given, *relation_rows, candidates])
        return ids, np.hstack([slots, slots + used.shape[1]]), places.reshape(count, -1)

    def gather(self, ids: Tensor, slots: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        """A copy of the rows, and its parts: given entities, relations and candidates."""
        rows, sampled = self.table.index_select(0, ids), self.recipe.negatives + EXACT
        return rows, rows.split([len(slots), len(ids) - len(slots) - sampled, sampled])

    def softmax(
        self, scores: Tensor, exact: list[Tensor], places: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The gradients of the negatives' scores, the true scores and the own scores."""
        log_weight = math.log(self.size.entities / self.recipe.negatives)  # of each negative
        scores[:, 1] = exact[1] - log_weight
        scores.view(-1).index_fill_(0, places, -math.inf)  # no entity counts twice
        scores[:, 0] = exact[0] - log_weight
        chances = scores.softmax(1)
        # The answer's chance minus one would round to zero in bfloat16; its rivals' sum does not.
        d_true = chances[:, 1:].sum(1, keepdim=True).float().neg_()
        return chances, d_true, chances[:, 1:2].to(torch.float32, copy=True)

    def update(self, ids: Tensor, gradients: Tensor, row_rates: Tensor) -> None:
        """Adagrad, in which each occurrence of a row in `ids` adds its own square."""
        work = gradients * gradients
        add_rows(self.squares, ids, work)
        torch.index_select(self.squares, 0, ids, out=work)
        add_rows(self.table, ids, gradients.mul_(work.pow_(-0.5).mul_(row_rates)))
