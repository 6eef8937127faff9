"""Training by sampled softmax in both directions, with N3 and Adagrad on the touched rows.

A query's loss is -log(exp f(answer) / Z). Two terms of Z are exact: the answer's, and that of the
query's own entity, which is the hardest rival under a symmetric relation. The others are estimated
without bias from negatives that the batch shares. Gradients are written out by hand, so a step is
three matrix products, one softmax and a few passes over the gathered rows.
"""

import math

import numpy as np
import torch
from torch import Tensor

from mithridate.engine import seeds
from mithridate.engine.devices import add_rows, fast_dtype, inner, replayable
from mithridate.engine.errors import RunError
from mithridate.graph.batches import Batches, Poison
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.recipe import EXACT, Recipe
from mithridate.graph.triples import Graph

ENTITY_SCALE, RELATION_SCALE = 0.01, 0.1  # standard deviations at the start
RELATION_RATE = 0.3  # of the entities' rate
DECAY_FRACTION = 0.6  # the rate falls linearly to zero over this last part of training
ADAGRAD_FLOOR = 1e-10
MAX_SHARED_RELATIONS = 1024  # up to here a step updates the whole relation table at once


def fit(
    graph: Graph, recipe: Recipe, seed: int, device: torch.device, poison: Poison | None = None
) -> Embeddings:
    """Train from scratch. The seed alone decides the initial values, order and negatives."""
    trainer = Trainer(Batches(graph, poison or Poison(), recipe, seed), device, fast_dtype(device))
    trainer.run()
    if not trainer.table.sum().isfinite():
        raise RunError(f"training {recipe.name} diverged; lower its lr")
    return trainer.embeddings()


class Trainer:
    """One table holds the entities, the relations and any reciprocals, each followed by a blank.

    Blank rows are zero, so a blank triple has no gradient and needs no mask.
    """

    def __init__(self, batches: Batches, device: torch.device, dtype: torch.dtype) -> None:
        self.batches, self.recipe, self.size = batches, batches.recipe, batches.size
        self.model, self.dtype = batches.recipe.model, dtype
        self.sections = [self.size.entities + 1]
        self.sections += [self.size.relations + 1] * (1 + self.recipe.reciprocal)
        self.table = self.initial_table().to(device)
        self.squares = torch.full_like(self.table, ADAGRAD_FLOOR)

    def initial_table(self) -> Tensor:
        generator = torch.Generator().manual_seed(seeds.derive(self.batches.seed, "start"))
        table = torch.randn(sum(self.sections), self.recipe.columns, generator=generator)
        for index, section in enumerate(table.split(self.sections)):
            section *= RELATION_SCALE if index else ENTITY_SCALE
            section[-1] = 0
        return table

    def embeddings(self) -> Embeddings:
        return Embeddings(self.model, *(part[:-1] for part in self.table.split(self.sections)))

    def run(self) -> None:
        device, epochs, count = self.table.device, self.recipe.epochs, self.batches.count
        left = 1 - torch.arange(epochs * count, device=device) / (epochs * count)
        rates = (self.recipe.lr * (left / DECAY_FRACTION).clamp(max=1)).view(epochs, count)
        # The step reads fixed tensors. Their first content, a batch of blanks, changes nothing.
        blanks = np.full((count, self.batches.width, 3), self.batches.blank)
        layout = [torch.from_numpy(part[0]) for part in self.lay_out(0, blanks)]
        inputs = torch.cat(layout).to(device)
        ids, slots, places = inputs.split([len(part) for part in layout])
        shares = torch.where(ids > self.size.entities, RELATION_RATE, 1.0)[:, None]
        row_rates = torch.zeros_like(shares)
        step = replayable(lambda: self.step(ids, slots, places, row_rates), device)
        for epoch in range(epochs):
            plan = np.hstack(self.lay_out(epoch, self.batches.triples(epoch)))
            with torch.inference_mode():
                for row, rate in zip(torch.from_numpy(plan).to(device), -rates[epoch], strict=True):
                    inputs.copy_(row)
                    torch.mul(shares, rate, out=row_rates)
                    step()

    def lay_out(self, epoch: int, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
        candidates, places = self.batches.candidates(epoch, given)
        places = np.stack([np.roll(places, width, axis=1), places], axis=2)
        # In a self-loop the query's own entity is the answer, so its exact column is struck out.
        places[..., 1][np.tile(subjects == objects, 2)] = 1
        places += np.arange(2 * width)[:, None] * candidates.shape[1]
        relation_rows = [start + used for start in np.cumsum(self.sections)[:-1]]
        ids = np.hstack([given, *relation_rows, candidates])
        return ids, np.hstack([slots, slots + used.shape[1]]), places.reshape(count, -1)

    def step(self, ids: Tensor, slots: Tensor, places: Tensor, row_rates: Tensor) -> None:
        """Adagrad, in which each occurrence of a row in `ids` adds its own square."""
        gradients = self.gradients(ids, slots, places)
        work = gradients * gradients
        add_rows(self.squares, ids, work)
        torch.index_select(self.squares, 0, ids, out=work)
        add_rows(self.table, ids, gradients.mul_(work.pow_(-0.5).mul_(row_rates)))

    def gradients(self, ids: Tensor, slots: Tensor, places: Tensor) -> Tensor:
        """Of the batch's summed loss, for each row of `ids`."""
        model, half, n3 = self.model, len(slots) // 2, self.recipe.n3
        sampled = self.recipe.negatives + EXACT
        sizes = [len(slots), len(ids) - len(slots) - sampled, sampled]
        rows = self.table.index_select(0, ids)
        given, relations, candidates = rows.split(sizes)
        tied = not self.recipe.reciprocal
        directed = torch.cat([relations, model.conjugate(relations)]) if tied else relations
        queries = model.product(given, directed.index_select(0, slots))
        answers = given.roll(half, 0)  # each direction's answer is the other's given entity

        exact = [torch.linalg.vecdot(queries, entities) for entities in (answers, given)]
        d_queries, d_candidates, d_true, d_own = self.softmax(queries, candidates, exact, places)
        d_queries.addcmul_(d_true, answers).addcmul_(d_own, given)

        d_given = model.product(d_queries, model.conjugate(directed).index_select(0, slots))
        d_given.addcmul_(d_own, queries)
        d_given[:half].addcmul_(d_true[half:], queries[half:])
        d_given[half:].addcmul_(d_true[:half], queries[:half])

        d_directed, uses = torch.zeros_like(directed), directed.new_zeros(len(directed))
        add_rows(d_directed, slots, model.product(d_queries, model.conjugate(given)))
        uses.index_add_(0, slots, uses.new_ones(len(slots)))  # whole numbers: any order will do
        if tied:
            forward, backward = d_directed.chunk(2)
            d_directed, uses = forward + model.conjugate(backward), 2 * uses[: len(relations)]

        # The gradients take the rows' place, which is still in the cache.
        penalties = model.times_modulus(rows[:-sampled]).split(sizes[:2])
        torch.add(d_given, penalties[0], alpha=2 * 3 * n3, out=given)  # N3 once per direction
        torch.addcmul(d_directed, penalties[1], uses[:, None], value=3 * n3, out=relations)
        candidates.copy_(d_candidates)
        return rows

    def softmax(
        self, queries: Tensor, candidates: Tensor, exact: list[Tensor], places: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Gradients of the queries (through negatives), candidates, true scores and own scores."""
        queries, candidates = queries.to(self.dtype), candidates.to(self.dtype)
        scores = inner(queries, candidates)
        log_weight = math.log(self.size.entities / self.recipe.negatives)  # of each negative
        scores[:, 1] = exact[1] - log_weight
        scores.view(-1).index_fill_(0, places, -math.inf)  # no entity counts twice
        scores[:, 0] = exact[0] - log_weight
        chances = scores.softmax(1)
        # The answer's chance minus one would round to zero in bfloat16; its rivals' sum does not.
        d_true = chances[:, 1:].sum(1, keepdim=True).float().neg_()
        d_candidates = inner(chances.T, queries.T)
        d_candidates[:EXACT].zero_()  # blanks stay blank
        return inner(chances, candidates.T).float(), d_candidates, d_true, chances[:, 1:2].float()
