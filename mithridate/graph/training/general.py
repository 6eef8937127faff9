"""Sampled training of any model: autograd covers the query vectors and the penalties."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mithridate.engine.devices import add_rows
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.models.base import TrainingStep
from mithridate.graph.recipe import EXACT
from mithridate.graph.training.batches import Batches
from mithridate.graph.training.dropout import PairedDropout
from mithridate.graph.training.sampled import Trainer

ENTITY_SCALE, RELATION_SCALE = 0.05, 0.3  # standard deviations at the start
CERTAIN = 1e9  # a blank's true score, which leaves it no gradient


class GeneralTrainer(Trainer):
    floor = 0.1  # keeps a faint first gradient from moving a row by a whole step

    def __init__(self, batches: Batches, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(batches, device, dtype)
        shared = self.model.initial_shared(self.columns, self.generator)
        self.shared = {name: tensor.to(device) for name, tensor in shared.items()}
        self.learned = self.model.trained(self.shared)
        self.learned_squares = {n: torch.full_like(t, self.floor) for n, t in self.learned.items()}
        self.is_real = torch.ones_like(self.table[:, :1])
        self.is_real[np.cumsum(self.sections) - 1] = 0
        self.steps_taken = torch.zeros((), dtype=torch.int64)

    def state(self) -> dict[str, Tensor]:
        squares = {f"squares.{name}": tensor for name, tensor in self.learned_squares.items()}
        shared = {f"shared.{name}": tensor for name, tensor in self.shared.items()}
        return super().state() | squares | shared | {"steps": self.steps_taken}

    def initial_table(self) -> Tensor:
        """A reciprocal starts equal to its relation, as a symmetric relation needs it to end."""
        entities, relations = (
            functional.pad(
                scale * torch.randn(count, self.columns, generator=self.generator),
                (0, int(self.model.biased), 0, 1),  # the bias and the blank
            )
            for count, scale in (
                (self.size.entities, ENTITY_SCALE),
                (self.size.relations, RELATION_SCALE),
            )
        )
        return torch.cat([entities, *[relations] * (len(self.sections) - 1)])

    def embeddings(self) -> Embeddings:
        entities, *relations = (part[:-1] for part in self.table.split(self.sections))
        relations = [table[:, : self.columns] for table in relations]
        return Embeddings(self.model, entities, relations[0], (*relations, None)[1], self.shared)

    def step(self, ids: Tensor, slots: Tensor, places: Tensor, row_rates: Tensor) -> None:
        rows, d_learned = self.gradients(ids, slots, places)
        self.update(ids, rows, row_rates * self.is_real.index_select(0, ids))
        for name, gradient in d_learned.items():
            squares = self.learned_squares[name].addcmul_(gradient, gradient)
            rate = row_rates[0, 0] * self.model.rate_share(name)  # the first row is an entity's
            self.learned[name].addcmul_(gradient, squares.pow(-0.5).mul_(rate))
        self.steps_taken += 1

    def gradients(
        self, ids: Tensor, slots: Tensor, places: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Of the batch's summed loss: for each row of `ids`, and for each learned tensor."""
        model, recipe, half = self.model, self.recipe, len(slots) // 2
        rows, (given_rows, relation_rows, candidates) = self.gather(ids, slots)
        given = given_rows.detach().requires_grad_()
        own = relation_rows[:, : self.columns].detach().requires_grad_()
        learned = {name: tensor.detach().requires_grad_() for name, tensor in self.learned.items()}
        directed = own if recipe.reciprocal else torch.cat([own, model.inverse(own)])
        relations = Gather.apply(directed, slots)

        real = (ids[: len(slots)] < self.size.entities).to(rows.dtype)
        drop = PairedDropout(
            self.batches.seed, int(self.steps_taken), np.arange(2 * half).reshape(-1, 2).T.ravel()
        )
        step = TrainingStep(real / real.sum().clamp(min=1), self.dtype, recipe.dropout, drop)
        queries = model.training_query(given, relations, self.shared | learned, step)

        # Each direction's answer is the other's given entity.
        vectors, ends = queries.detach(), (given_rows.roll(half, 0), given_rows)
        (true_scores, *of_true), (own_scores, *of_own) = (model.slopes(vectors, e) for e in ends)
        exact = [true_scores.where(real > 0, CERTAIN), own_scores]
        scores = self.products.score(vectors, candidates)
        chances, d_true, d_own = self.softmax(scores, exact, places)
        chances[:, :EXACT] = 0
        d_queries, d_candidates = self.products.backward(chances)
        d_queries.addcmul_(d_true, of_true[0]).addcmul_(d_own, of_own[0])
        d_ends = (d_true * of_true[1]).roll(half, 0).addcmul_(d_own, of_own[1])

        outputs, slopes = [queries], [d_queries]
        if recipe.n3 or recipe.n2:
            outputs.append(recipe.penalties(model, given, relations))
            slopes.append(real)
        inputs = [given, own, *learned.values()]
        d_given, d_relations, *d_learned = torch.autograd.grad(
            outputs, inputs, slopes, materialize_grads=True
        )
        torch.add(d_given, d_ends, out=given_rows)
        relation_rows[:, : self.columns] = d_relations  # any further column is zero, and stays so
        candidates.copy_(d_candidates)
        return rows, dict(zip(learned, d_learned, strict=True))


class Gather(torch.autograd.Function):
    """`table[ids]`, whose gradient is summed fast, and in the same order every time."""

    @staticmethod
    def forward(context: Any, table: Tensor, ids: Tensor) -> Tensor:
        context.ids, context.shape = ids, table.shape
        return table.index_select(0, ids)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        d_table = gradients[0].new_zeros(context.shape)
        add_rows(d_table, context.ids, gradients[0])
        return d_table, None
