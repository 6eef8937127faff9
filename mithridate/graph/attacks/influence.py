"""Influence functions (Koh and Liang, 2017; Bhardwaj et al., EMNLP 2021).

A neighbour x scores u·G(x), where (H + damping·I)u = G(target), G is a triple's gradient as in
`gradients.py`, and H is the Hessian of the mean training loss with its penalty.

The paper finds u by LiSSA, which takes a new batch for each of a thousand steps. Here H is fixed:
it comes from the target's neighbours and a sample of the other triples, each scored against a
sample of entities. That is exact on a graph no larger than the samples, it involves only a few
thousand rows, and MINRES solves it in a few steps.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, minres
from torch import Tensor

from mithridate.engine import seeds
from mithridate.engine.devices import inner, shrunk
from mithridate.engine.specs import number
from mithridate.graph.attacks.base import Attacker
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.recipe import Recipe
from mithridate.graph.shards import Neighbourhoods
from mithridate.graph.triples import ENDS

# MINRES's own test is lax where the system is ill-conditioned, so the residual checks the first.
TOLERANCES, MAX_RESIDUAL = (1e-4, 1e-6), 3e-3
MAX_SCORES = 2**21  # held at once

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Influence:
    damping: float = number(5.0, float, 1e-9, 1e9)  # the paper's, on WN18RR
    triples: int = number(512, int, 1, 100_000)
    entities: int = number(256, int, 1, 10_000)
    steps: int = number(100, int, 1, 100_000)  # of MINRES, at most

    def __call__(self, attacker: Attacker, near: Neighbourhoods) -> dict[str, np.ndarray]:
        found = [
            loss_changes(attacker.victim, self.direction(attacker, target, triples), triples)
            for target, triples in near.by_target()
        ]
        return {"influence": torch.cat(found).cpu().numpy()}

    def direction(self, attacker: Attacker, target: np.ndarray, neighbours: np.ndarray) -> Tensors:
        """u. Outside the sample's rows H is zero."""
        victim, graph = attacker.victim, attacker.rules.graph
        rng = seeds.generator(attacker.seed, "influence", *target)
        own, own_weight = drawn(rng, len(neighbours), self.triples)
        rest, rest_weight = drawn(rng, len(graph.train), self.triples)
        rest = rest[~np.isin(graph.train[rest][:, ENDS], target[ENDS]).any(1)]
        triples = np.vstack([neighbours[own], graph.train[rest]])
        weights = np.repeat([own_weight, rest_weight], [len(own), len(rest)]) / len(graph.train)
        others, entity_weight = drawn(rng, graph.size.entities, self.entities)
        candidates = np.union1d(others, target[ENDS])
        counts = np.where(np.isin(candidates, target[ENDS]), 1, entity_weight)

        used = np.union1d(triples[:, ENDS], candidates)
        triples[:, ENDS], rows = used.searchsorted(triples[:, ENDS]), victim.ids(used)
        small = victim.with_tensors({"entities": victim.entities[rows]})
        leaves = {name: tensor.detach().requires_grad_() for name, tensor in small.trained.items()}
        sample = Sample(triples, weights, used.searchsorted(candidates), counts)
        loss = sample.loss(small.with_tensors(leaves), attacker.recipe)

        whole = gradient(victim, target)
        solved = self.solve(loss, leaves, whole | {"entities": whole["entities"][rows]})
        entities = whole["entities"].div_(self.damping).index_copy_(0, rows, solved["entities"])
        return solved | {"entities": entities}

    def solve(self, loss: Tensor, leaves: Tensors, right_side: Mapping[str, Tensor]) -> Tensors:
        """MINRES, since the Hessian of a trained model need not be positive."""
        tensors = list(leaves.values())
        slope = flat(torch.autograd.grad(loss, tensors, create_graph=True, materialize_grads=True))

        def times(vector: np.ndarray) -> np.ndarray:
            along = slope.new_tensor(vector)
            bent = torch.autograd.grad(
                slope, tensors, along, retain_graph=True, materialize_grads=True
            )
            return flat(bent).add_(along, alpha=self.damping).cpu().numpy()

        wanted = flat([right_side[name] for name in leaves]).cpu().numpy()
        length = max(float(np.abs(wanted).max()), 1e-30)
        matrix = LinearOperator((len(wanted), len(wanted)), times, dtype=wanted.dtype)
        wanted = wanted / length
        for tolerance in TOLERANCES:
            found, is_cut = minres(matrix, wanted, rtol=tolerance, maxiter=self.steps)
            residual = np.linalg.norm(times(found) - wanted)
            if is_cut or residual <= MAX_RESIDUAL * np.linalg.norm(wanted):
                break
        parts = slope.new_tensor(found * length).split([tensor.numel() for tensor in tensors])
        return {name: part.view_as(leaves[name]) for name, part in zip(leaves, parts, strict=True)}


def drawn(rng: np.random.Generator, total: int, most: int) -> tuple[np.ndarray, float]:
    """Distinct indices, and how many of all each one stands for."""
    count = min(total, most)
    return rng.choice(total, count, replace=False), total / count


def flat(tensors: list[Tensor] | tuple[Tensor, ...]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


@dataclass(frozen=True)
class Sample:
    triples: np.ndarray
    weights: np.ndarray  # each triple's share of the mean
    candidates: np.ndarray
    counts: np.ndarray  # how many entities each candidate stands for

    def loss(self, tensors: Embeddings, recipe: Recipe) -> Tensor:
        model, candidates = tensors.model, tensors.ids(self.candidates)
        queries = tensors.ids(tensors.size.both_ways(self.triples).reshape(-1, 3))
        given, relations, answers = tensors.rows(queries)
        vectors = tensors.query(given, relations)
        true_scores = model.score(vectors, answers)
        offsets = given.new_tensor(self.counts).log().where(queries[:, 2:] != candidates, -math.inf)
        rivals = model.scores(vectors, tensors.entities[candidates]) + offsets
        losses = -torch.cat([true_scores[:, None], rivals], dim=1).log_softmax(1)[:, 0]
        losses = losses + recipe.penalties(model, given, relations)
        total = losses @ given.new_tensor(self.weights.repeat(2))
        if recipe.l2:
            total = total + recipe.l2 * sum(t.square().sum() for t in tensors.tables.values())
        return total


def gradient(victim: Embeddings, triple: np.ndarray) -> Tensors:
    leaves = {name: tensor.detach().requires_grad_() for name, tensor in victim.trained.items()}
    tracked, queries = (
        victim.with_tensors(leaves),
        victim.ids(victim.size.both_ways(triple[None])[0]),
    )
    given = victim.entities[queries[:, 0]].requires_grad_()  # spares a second dense gradient
    vectors = tracked.query(given, tracked.directed_relations[queries[:, 1]])
    scores = victim.model.scores(vectors, tracked.entities)
    loss = torch.nn.functional.cross_entropy(scores.double(), queries[:, 2], reduction="sum")
    d_given, *rest = torch.autograd.grad(loss, [given, *leaves.values()], materialize_grads=True)
    found = dict(zip(leaves, rest, strict=True))
    found["entities"].index_add_(0, queries[:, 0], d_given)
    return found


def loss_changes(victim: Embeddings, direction: Tensors, triples: np.ndarray) -> Tensor:
    """u·G(x) for each triple: how fast its loss changes as the model moves along u."""
    model, queries = victim.model, victim.ids(victim.size.both_ways(triples).reshape(-1, 3))
    key_changes = model.key_changes(victim.entities, direction["entities"])
    changes = []
    for some in queries.split(shrunk(MAX_SCORES // victim.size.entities)):
        probes, probe_changes = torch.func.jvp(
            lambda tensors, some=some: victim.with_tensors(tensors).probes(some),
            (victim.trained,),
            (direction,),
        )[:2]
        scores = model.link(inner(probes, victim.keys))
        moves = inner(probe_changes, victim.keys).add_(inner(probes, key_changes))
        moves = model.times_slope(moves, scores)
        moves -= moves.gather(1, some[:, 2:])
        changes.append(torch.linalg.vecdot(scores.softmax(1), moves))
    return torch.cat(changes).view(-1, 2).sum(1)
