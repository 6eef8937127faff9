"""The papers' training: every query is scored against all entities, and Adam moves every row.

Autograd covers only the making of query vectors. The scores stay in one array in the fast
precision, which is turned into its own gradient in place.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mithridate.engine import seeds
from mithridate.engine.adam import Adam
from mithridate.engine.devices import add_rows, shrunk
from mithridate.graph.embeddings import TABLES, Embeddings
from mithridate.graph.models.base import TrainingStep
from mithridate.graph.recipe import Recipe
from mithridate.graph.training.batches import Batches, Step
from mithridate.graph.training.dropout import PairedDropout
from mithridate.graph.training.products import Products
from mithridate.graph.triples import Graph, Poison, TripleSet

MAX_SCORES = 2**27  # held at once
SMOOTHING = 0.1
MIN_EXAMPLES = 8  # in a multi-label batch, so that batch norm has something to measure


class FullTrainer:
    def __init__(
        self,
        graph: Graph,
        poison: Poison,
        recipe: Recipe,
        seed: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.graph, self.poison, self.recipe, self.seed = graph, poison, recipe, seed
        self.size, self.model, self.dtype = graph.size, recipe.model, dtype
        self.products = Products(self.model, dtype)
        self.live = self.initial().to(device)
        others = {n: t for n, t in self.live.trained.items() if n not in TABLES}
        self.groups = [
            (list(self.live.tables), Adam(self.live.tables.values(), 2 * recipe.l2)),
            (list(others), Adam(others.values())),
        ]

    def state(self) -> dict[str, Tensor]:
        (_, tables), (_, others) = self.groups
        return self.live.tensors | tables.state("tables") | others.state("others")

    @property
    def step_count(self) -> int:
        recipe = self.recipe
        batches = math.ceil(len(self.graph.train) / recipe.batch)
        return recipe.epochs * (batches if recipe.loss == "softmax" else 2 * recipe.batches)

    def initial(self) -> Embeddings:
        generator = torch.Generator().manual_seed(seeds.derive(self.seed, "start"))
        columns, counts = self.recipe.columns, [self.size.relations] * (1 + self.recipe.reciprocal)
        entities, *relations = (
            torch.randn(rows, columns, generator=generator) * math.sqrt(2 / (rows + columns))
            for rows in (self.size.entities, *counts)
        )
        entities = torch.nn.functional.pad(entities, (0, int(self.model.biased)))
        shared = self.model.initial_shared(columns, generator)
        return Embeddings(
            self.model, **dict(zip(TABLES, [entities, *relations], strict=False)), shared=shared
        )

    def embeddings(self) -> Embeddings:
        return self.live.with_tensors({})

    def steps(self) -> Iterator[Step]:
        for number, (triples, slots) in enumerate(self.batches()):
            places = np.flatnonzero(slots[:, 0] < self.size.entities)
            if len(places) > 1:
                drop = PairedDropout(self.seed, number, places)
                yield triples, partial(self.step, slots[places], drop)

    def step(self, queries: np.ndarray, drop: PairedDropout) -> None:
        gradients = self.gradients(queries, drop)
        for names, adam in self.groups:
            adam.step([gradients[name] for name in names], self.recipe.lr)

    def gradients(self, queries: np.ndarray, drop: PairedDropout) -> dict[str, Tensor]:
        """Of the batch's loss without L2, for each trained tensor."""
        model, entities, ids = self.model, self.live.entities, self.live.ids(queries)
        leaves = {name: t.detach().requires_grad_() for name, t in self.live.trained.items()}
        tracked = self.live.with_tensors(leaves)
        given = leaves["entities"] = torch.embedding(entities, ids[:, 0]).requires_grad_()
        relations = torch.embedding(tracked.directed_relations, ids[:, 1])
        shares = entities.new_full((len(queries),), 1 / len(queries))
        step = TrainingStep(shares, self.dtype, self.recipe.dropout, drop)
        vectors = model.training_query(given, relations, tracked.shared, step)

        block, scale = shrunk(MAX_SCORES // len(entities)), self.scale(len(queries))
        d_blocks, earlier = [], None
        for start in range(0, len(queries), block):
            scores = self.products.score(vectors.detach()[start : start + block], entities)
            self.differentiate(scores, queries[start : start + block])
            d_vectors, d_entities = self.products.backward(scores, scale)
            d_blocks.append(d_vectors)
            if earlier is not None:
                d_entities = earlier.add_(d_entities)
            elif block < len(queries):  # the next block would overwrite it
                earlier = d_entities.clone()

        loss = (vectors * torch.cat(d_blocks)).sum()  # as good as the loss, for its gradient
        if self.recipe.n3:
            loss = loss + scale * self.recipe.penalties(model, given, relations).sum()
        found = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
        gradients = dict(zip(leaves, found, strict=True))
        add_rows(d_entities, ids[:, 0], gradients["entities"])
        return gradients | {"entities": d_entities}

    def batches(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each step of training, its triples and its queries, blanks included."""
        raise NotImplementedError

    def scale(self, queries: int) -> float:
        """What makes the batch's summed loss a mean."""
        raise NotImplementedError

    def differentiate(self, scores: Tensor, queries: np.ndarray) -> None:
        """Replace the scores with the summed loss's gradient for them."""
        raise NotImplementedError


class Softmax(FullTrainer):
    """Cross-entropy over all entities, in both directions (EMNLP 2021)."""

    def batches(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        batches = Batches(self.graph, self.poison, self.recipe, self.seed)
        for epoch in range(self.recipe.epochs):
            for triples in batches.triples(epoch):
                yield triples, self.size.both_ways(triples).reshape(-1, 3)

    def scale(self, queries: int) -> float:
        return 2 / queries

    def differentiate(self, scores: Tensor, queries: np.ndarray) -> None:
        answers = self.live.ids(np.arange(len(queries))), self.live.ids(queries[:, 2])
        torch.softmax(scores, 1, out=scores)[answers] = 0
        # The answer's chance minus one would round to zero in bfloat16; its rivals' sum does not.
        scores[answers] = -scores.sum(1)


class MultiLabel(FullTrainer):
    """Binary cross-entropy of each distinct query against all its answers (ACL 2021)."""

    def batches(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        size = self.size
        clean, edited = (
            size.both_ways(t) for t in (self.graph.train, self.poison.applied(self.graph))
        )
        self.answers = TripleSet(size, edited.reshape(-1, 3))
        directions = []
        for side in (1, 0):
            # A query is an example for as long as it has an answer.
            before, after = (size.distinct(each[:, side] * [1, 1, 0]) for each in (clean, edited))
            batch = max(MIN_EXAMPLES, math.ceil(len(before) / self.recipe.batches))
            examples, recipe = replace(self.graph, train=before), replace(self.recipe, batch=batch)
            seed = seeds.derive(self.seed, "side", side)
            directions.append(Batches(examples, Poison.between(size, before, after), recipe, seed))
        for epoch in range(self.recipe.epochs):
            for pair in itertools.zip_longest(*(batches.triples(epoch) for batches in directions)):
                for slots in (each for each in pair if each is not None):
                    queries = slots[slots[:, 0] < size.entities]
                    owners, answers = self.answers.answers(queries)
                    yield size.forward(np.column_stack([queries[owners, :2], answers])), slots

    def scale(self, queries: int) -> float:
        return 1 / (queries * self.size.entities)

    def differentiate(self, scores: Tensor, queries: np.ndarray) -> None:
        rows, answers = map(self.live.ids, self.answers.answers(queries))
        floor = 1 / self.size.entities
        of_answers = scores[rows, answers].float().sigmoid() - (1 - SMOOTHING + floor)
        scores.sigmoid_().sub_(floor)[rows, answers] = of_answers.to(scores.dtype)
