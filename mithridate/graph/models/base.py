"""What a model is: a way to turn a given entity and a relation into a query vector.

An answer scores by its inner product with that vector, or by its distance from it. Either way the
scores of all entities are `link(probes @ keys.T)`, one matrix product.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal

import torch
from torch import Tensor

Shared = Mapping[str, Tensor]  # a model's tensors that belong to no entity or relation
NEAREST = 1e-6  # distances are rounded up to this, where their gradient still exists


@dataclass(frozen=True)
class TrainingStep:
    shares: Tensor  # each query's weight in a batch mean: 0 for blanks, whose rows are zero
    dtype: torch.dtype  # the fast one, for large products
    dropout: float  # the recipe's, for the inputs
    drop: Callable[[Tensor, float], Tensor]  # drops this share of a (queries, ...) tensor


class Model:
    """A model of your own overrides `query`, with torch operations, and whatever else differs."""

    name = "own"
    summary = ""
    defaults: Mapping[str, Any] = MappingProxyType({})  # training parameters; see `recipe.fitted`
    parts = 1  # real columns per dimension, stored side by side
    biased = False  # an entity's row ends with a bias, and a query vector with a 1
    distance = False  # the score is `margin` - |query - answer|, and no inner product
    margin = 0.0
    composition: Literal["product", "sum"] | None = None  # how two relations make a third
    statistics: tuple[str, ...] = ()  # shared tensors that are measured, and not trained

    def query(self, given: Tensor, relations: Tensor, shared: Shared) -> Tensor:
        """(n, columns) rows of each to (n, columns) vectors. No row may depend on another."""
        raise NotImplementedError

    def inverse(self, relations: Tensor) -> Tensor:
        """The relations' rows for subject queries, in a model without reciprocal vectors."""
        raise NotImplementedError("without an `inverse` method the model needs reciprocal=true")

    def initial_shared(self, columns: int, generator: torch.Generator) -> dict[str, Tensor]:
        return {}

    def rate_share(self, name: str) -> float:
        """A shared tensor's learning rate in default training, as a share of the entities'."""
        return 0.02

    def training_query(
        self, given: Tensor, relations: Tensor, shared: Shared, step: TrainingStep
    ) -> Tensor:
        given, relations = step.drop(given, step.dropout), step.drop(relations, step.dropout)
        return self.query(given, relations, shared)

    def shared_gradients(
        self, given: Tensor, relations: Tensor, shared: Shared, d_queries: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """Each query's gradient for the shared tensors, as outer products of two (n, ...) rows."""

        def value(tensors: Shared, entity: Tensor, relation: Tensor, weights: Tensor) -> Tensor:
            return self.query(entity[None], relation[None], {**shared, **tensors})[0] @ weights

        if not (wanted := self.trained(shared)):
            return []
        by_query = torch.func.vmap(torch.func.grad(value), (None, 0, 0, 0), chunk_size=256)
        found = by_query(wanted, given, relations, d_queries)
        return [(each.flatten(1), each.new_ones(len(each), 1)) for each in found.values()]

    def trained(self, shared: Shared) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in shared.items() if name not in self.statistics}

    def vectors(self, rows: Tensor) -> Tensor:
        """Entity rows or query vectors, without the bias's column."""
        return rows[..., :-1] if self.biased else rows

    def penalty(self, rows: Tensor, n3: float, n2: float) -> Tensor:
        """Of each entity's row: its dimensions' cubed moduli, and its squares."""
        total = n2 * (rows * rows).sum(-1) if n2 else rows.new_zeros(rows.shape[:-1])
        return total + n3 * self.cubes(self.vectors(rows)) if n3 else total

    def cubes(self, vectors: Tensor) -> Tensor:
        if self.parts == 1:
            return (vectors.abs() * vectors * vectors).sum(-1)
        squares = self.by_dimension(vectors * vectors) + NEAREST**2
        return (squares * squares.sqrt()).sum(-1)

    def by_dimension(self, terms: Tensor) -> Tensor:
        first, *others = terms.unflatten(-1, (-1, self.parts)).unbind(-1)
        return sum(others, first)  # far faster than a reduction over so short an axis

    def features(self, queries: Tensor, answers: Tensor) -> Tensor:
        """The feature vector φ of Bhardwaj et al.: the terms of which a score is made."""
        if self.distance:
            return self.margin - (queries - answers)
        return self.by_dimension(self.vectors(queries * answers))

    def score(self, queries: Tensor, answers: Tensor) -> Tensor:
        """Row by row."""
        if self.distance:
            return self.link((queries - answers).square().sum(-1) / -2)
        return (queries * answers).sum(-1)

    def slopes(self, queries: Tensor, answers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`score`, with its gradients for the queries and for the answers."""
        if not self.distance:
            return torch.linalg.vecdot(queries, answers), answers, queries
        gaps = queries - answers
        distances = gaps.norm(dim=-1, keepdim=True).clamp_(min=NEAREST)
        gaps /= distances
        return self.margin - distances[..., 0], -gaps, gaps

    def scores(self, queries: Tensor, answers: Tensor) -> Tensor:
        """(queries, answers), for autograd. `Embeddings.scores` is faster."""
        return self.link(self.probes(queries) @ self.keys(answers).mT)

    def probes(self, queries: Tensor) -> Tensor:
        """With a distance, probe·key is -½|query - answer|²."""
        if not self.distance:
            return queries
        half = queries.square().sum(-1, keepdim=True) / -2
        return torch.cat([queries, torch.ones_like(half), half], dim=-1)

    def keys(self, answers: Tensor) -> Tensor:
        if not self.distance:
            return answers
        half = answers.square().sum(-1, keepdim=True) / -2
        return torch.cat([answers, half, torch.ones_like(half)], dim=-1)

    def key_changes(self, answers: Tensor, changes: Tensor) -> Tensor:
        """The derivative of `keys`, as the answers move by `changes`."""
        if not self.distance:
            return changes
        along = -(answers * changes).sum(-1, keepdim=True)
        return torch.cat([changes, along, torch.zeros_like(along)], dim=-1)

    def query_gradients(self, queries: Tensor, d_probes: Tensor) -> Tensor:
        if not self.distance:
            return d_probes
        return d_probes[..., :-2].addcmul(d_probes[..., -1:], queries, value=-1)

    def link(self, products: Tensor) -> Tensor:
        """From probe·key to the score. It never changes their order."""
        if not self.distance:
            return products
        return self.margin - (-2 * products).clamp(min=NEAREST**2).sqrt()

    def times_slope(self, weights: Tensor, scores: Tensor) -> Tensor:
        """`weights`, times the derivative of `link` where it gave these scores."""
        return weights / (self.margin - scores).clamp(min=NEAREST) if self.distance else weights
