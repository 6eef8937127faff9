"""Where a few entities would lie if the training set changed, without training again.

Copies of their rows descend an imitation of the training loss, while all other rows stay fixed.
Triples are directed here, as in `Size.both_ways`: (given entity, directed relation, answer).
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, softplus

from mithridate.graph.embeddings import Embeddings
from mithridate.graph.recipe import Recipe
from mithridate.graph.triples import Graph, expand

OWN, NEGATIVES, ASKERS = 12, 128, 1024  # samples that stand in for the training set
STEPS, STRIDE = 6, 0.25  # the longest step is this share of a typical row's norm

Loss = Callable[[Tensor], Tensor]


class Sample:
    """The training triples by given entity, and the draws that all refits share."""

    def __init__(self, graph: Graph, recipe: Recipe, rng: np.random.Generator) -> None:
        size = self.size = graph.size
        triples = rng.permutation(size.both_ways(graph.train).reshape(-1, 3))
        self.askers, self.negatives = triples[:ASKERS], rng.permutation(size.entities)[:NEGATIVES]
        # The chance that a query meets a given entity as a negative.
        self.exposure = recipe.negatives / size.entities if recipe.loss == "sampled" else 1
        self.triples = triples[triples[:, 0].argsort(kind="stable")]
        self.degrees = np.bincount(triples[:, 0], minlength=size.entities)
        self.starts = self.degrees.cumsum() - self.degrees

    def of(self, entities: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `most` triples of each entity, as (index of the entity, triple)."""
        owners, positions = expand(self.starts[entities], self.degrees[entities].clip(max=most))
        return owners, self.triples[positions]


class Refitter:
    """For one trained model. Its methods take the entity `table`, which earlier edits change."""

    def __init__(self, trained: Embeddings, recipe: Recipe, sample: Sample) -> None:
        self.trained, self.model, self.recipe, self.sample = trained, trained.model, recipe, sample
        self.ids, table, askers = trained.ids, trained.entities, trained.ids(sample.askers)
        self.stride = STRIDE * table.norm(dim=1).mean()
        self.negatives = table[self.ids(sample.negatives)]
        self.askers = trained.query_vectors(askers)
        rest = self.log_rest(self.askers, table[askers[:, 0]])
        totals = rest.logaddexp(self.model.score(self.askers, table[askers[:, 2]]))
        self.thresholds = totals[:, None] + math.log(sample.exposure)

    def query(self, given: Tensor, relations: Tensor) -> Tensor:
        return self.trained.query(given, embedding(relations, self.trained.directed_relations))

    def log_rest(self, vectors: Tensor, given: Tensor) -> Tensor:
        """log Z without the answer. The query's own entity is exact, as in training."""
        weight = math.log(self.sample.size.entities / len(self.negatives))
        sampled = self.model.scores(vectors, self.negatives).logsumexp(1) + weight
        return sampled.logaddexp(self.model.score(vectors, given))

    def one_way(self, given: Tensor, relations: Tensor, answers: Tensor) -> Tensor:
        vectors = self.query(given, relations)
        return softplus(self.log_rest(vectors, given) - self.model.score(vectors, answers))

    def penalty(self, rows: Tensor) -> Tensor:
        """What each entity pays for one triple."""
        return 2 * self.model.penalty(rows, self.recipe.n3, self.recipe.n2)

    def loss(self, given: Tensor, relations: Tensor, answers: Tensor) -> Tensor:
        """Of each triple, in both directions."""
        rows = torch.cat([given, answers])
        both = torch.cat([relations, self.sample.size.reverse(relations)])
        losses = self.one_way(rows, both, rows.roll(len(given), 0)) + self.penalty(rows)
        return losses.view(2, -1).sum(0)

    def clean_loss(self, table: Tensor, entities: np.ndarray) -> Loss:
        """The terms of the training loss in which these entities are given, answer or negative."""
        model, sample = self.model, self.sample
        owners, triples = map(self.ids, sample.of(entities, OWN))
        degrees = self.ids(sample.degrees[entities])
        weights, others = (degrees / OWN).clamp(min=1)[owners], table[triples[:, 2]]
        asked = self.query(others, sample.size.reverse(triples[:, 1]))
        rest = self.log_rest(asked, others)
        meetings = sample.exposure * len(sample.triples) / len(self.askers)

        def loss(rows: Tensor) -> Tensor:
            own = embedding(owners, rows)
            fit = self.one_way(own, triples[:, 1], others) + softplus(
                rest - model.score(asked, own)
            )
            as_negative = meetings * softplus(model.scores(self.askers, rows) - self.thresholds)
            return weights @ fit + as_negative.sum() + (degrees * self.penalty(rows)).sum()

        return loss

    def refit(self, table: Tensor, entities: np.ndarray, edit: Loss) -> Tensor:
        """A copy of each entity's row, after descending the clean loss plus the sum of `edit`.

        The clean loss's first gradient is subtracted throughout, so that without an edit nothing
        moves. Each row's rate is the inverse of the curvature that its last step met.
        """
        clean, rows = self.clean_loss(table, entities), table[self.ids(entities)]
        drift, slope = gradient(clean, rows), gradient(edit, rows)
        step = self.stride * slope / lengths(slope) / self.ids(self.sample.degrees[entities, None])
        for _ in range(STEPS - 1):
            rows, earlier = rows - step, slope
            slope = gradient(lambda rows: clean(rows) + edit(rows).sum(), rows) - drift
            rates = lengths(step) / lengths(slope - earlier)
            step = slope * rates.minimum(self.stride / lengths(slope))
        return rows - step


def gradient(function: Loss, rows: Tensor) -> Tensor:
    rows = rows.detach().requires_grad_()
    return torch.autograd.grad(function(rows).sum(), rows)[0]


def lengths(rows: Tensor) -> Tensor:
    return rows.norm(dim=1, keepdim=True).clamp(min=1e-12)
