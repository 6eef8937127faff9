"""Sampled training of ComplEx and DistMult, with the gradients written out by hand.

A step is three matrix products, one softmax and a few passes over the gathered rows.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from mithridate.engine.devices import add_rows, replayable
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.models.bilinear import Bilinear
from mithridate.graph.recipe import EXACT
from mithridate.graph.training.sampled import Trainer

ENTITY_SCALE, RELATION_SCALE = 0.01, 0.1  # standard deviations at the start


class BilinearTrainer(Trainer):
    """Blank rows are zero, so a blank triple has no gradient and needs no mask."""

    model: Bilinear
    floor = 1e-10

    def initial_table(self) -> Tensor:
        table = torch.randn(sum(self.sections), self.columns, generator=self.generator)
        for index, section in enumerate(table.split(self.sections)):
            section *= RELATION_SCALE if index else ENTITY_SCALE
            section[-1] = 0
        return table

    def embeddings(self) -> Embeddings:
        entities, *relations = (part[:-1] for part in self.table.split(self.sections))
        return Embeddings(self.model, entities, relations[0], (*relations, None)[1])

    def prepared(self, step: Callable[[], None]) -> Callable[[], None]:
        return torch.inference_mode()(replayable(step, self.table.device))

    def step(self, ids: Tensor, slots: Tensor, places: Tensor, row_rates: Tensor) -> None:
        self.update(ids, self.gradients(ids, slots, places), row_rates)

    def gradients(self, ids: Tensor, slots: Tensor, places: Tensor) -> Tensor:
        """Of the batch's summed loss, for each row of `ids`."""
        model, half, n3 = self.model, len(slots) // 2, self.recipe.n3
        rows, (given, relations, candidates) = self.gather(ids, slots)
        tied = not self.recipe.reciprocal
        directed = torch.cat([relations, model.inverse(relations)]) if tied else relations
        queries = model.product(given, directed.index_select(0, slots))
        answers = given.roll(half, 0)  # each direction's answer is the other's given entity

        exact = [torch.linalg.vecdot(queries, entities) for entities in (answers, given)]
        scores = self.products.score(queries, candidates)
        chances, d_true, d_own = self.softmax(scores, exact, places)
        d_queries, d_candidates = self.products.backward(chances)
        d_candidates[:EXACT].zero_()  # blanks stay blank
        d_queries.addcmul_(d_true, answers).addcmul_(d_own, given)

        d_given = model.product(d_queries, model.inverse(directed).index_select(0, slots))
        d_given.addcmul_(d_own, queries)
        d_given[:half].addcmul_(d_true[half:], queries[half:])
        d_given[half:].addcmul_(d_true[:half], queries[:half])

        d_directed, uses = torch.zeros_like(directed), directed.new_zeros(len(directed))
        add_rows(d_directed, slots, model.product(d_queries, model.inverse(given)))
        uses.index_add_(0, slots, uses.new_ones(len(slots)))  # whole numbers: any order will do
        if tied:
            forward, backward = d_directed.chunk(2)
            d_directed, uses = forward + model.inverse(backward), 2 * uses[: len(relations)]

        # The gradients take the rows' place, which is still in the cache.
        penalties = model.times_modulus(rows[: -len(candidates)]).split(
            [len(given), len(relations)]
        )
        torch.add(d_given, penalties[0], alpha=2 * 3 * n3, out=given)  # N3 once per direction
        torch.addcmul(d_directed, penalties[1], uses[:, None], value=3 * n3, out=relations)
        candidates.copy_(d_candidates)
        return rows
