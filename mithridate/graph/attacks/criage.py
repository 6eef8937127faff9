"""CRIAGE (Pezeshkpour et al., 2019). The attacker knows the embeddings and the graph.

It takes one Newton step on the vector of one end of the target, under a logistic loss. Unlike
the original, the Hessian is damped, since it is singular with fewer neighbours than dimensions.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.specs import number
from mithridate.graph.attacks.base import Attacker, Edit, Situation, best_first, better_side_first
from mithridate.graph.attacks.decoder import Decoder
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.models import Model
from mithridate.graph.shards import Neighbourhoods

DAMPING = 0.01
PRODUCT = math.sqrt(0.2)  # of the ideal query vector and the attacked entity, as published
ENTITIES_TRIED = 64


def objection(model: Model) -> str | None:
    return None if model.name in ("distmult", "conve") else "it is only for distmult and conve"


def effects(victim: Embeddings, asked: np.ndarray, queries: np.ndarray, damping: float) -> Tensor:
    """The value v of each of the `queries`, which have the same answer as the target's `asked`."""
    vectors = victim.query_vectors(victim.ids(np.vstack([asked, queries]))).double()
    scores = vectors[1:] @ victim.entities[asked[2]].double()
    mine, others = victim.model.vectors(vectors).tensor_split([1])
    curvatures = scores.sigmoid() * (-scores).sigmoid()
    hessian = (others.T * curvatures) @ others
    hessian.diagonal().add_(damping)
    solved = torch.linalg.solve(hessian, others.T).T
    # Sherman and Morrison give the inverse in which a query counts once more.
    return (-scores).sigmoid() * (solved @ mine[0]) / (1 + curvatures * (solved * others).sum(1))


@dataclass(frozen=True)
class Removals:
    damping: float = number(DAMPING, float, 1e-9, 1e9)

    def __call__(self, attacker: Attacker, near: Neighbourhoods) -> dict[str, np.ndarray]:
        size, found = attacker.rules.size, []
        for target, triples in near.by_target():
            values, queries = np.full(len(triples), -np.inf), size.both_ways(triples)
            for asked in size.both_ways(target[None])[0]:
                holds = queries[..., 2] == asked[2]
                rows = np.flatnonzero(holds.any(1))
                towards = queries[rows, holds[rows].argmax(1)]
                new = effects(attacker.victim, asked, towards, self.damping).cpu().numpy()
                values[rows] = np.maximum(values[rows], new)
            found.append(values)
        return {"effect": np.concatenate(found)}


@dataclass(frozen=True)
class Additions:
    epochs: int = number(5, int, 1, 10_000)  # of the decoder's training

    def __call__(self, situation: Situation) -> Iterator[Edit]:
        return better_side_first(self.side(situation, side) for side in (1, 0))

    def side(self, situation: Situation, side: int) -> Iterator[Edit]:
        """Decode the query vector that would harm most into the entities and relations nearest."""
        victim, asked, size = situation.victim, situation.queries[side], situation.rules.size
        vector = victim.model.vectors(victim.query_vectors(victim.ids(asked[None])))[0]
        decoder = situation.attacker.once(Decoder.trained, self.epochs)
        entities, relations = decoder.decode(ideal(-vector, victim.vectors[asked[2]]), side)
        top = entities.topk(min(len(entities), ENTITIES_TRIED + situation.attacker.budget))
        for cells in best_first((top.values[:, None] + relations).flatten()):
            rows, chosen = np.divmod(cells, size.relations)
            given = top.indices.cpu().numpy()[rows]
            queries = np.stack(
                np.broadcast_arrays(given, chosen + side * size.relations, asked[2]), 1
            )
            for query in queries[situation.rules.may_add(size.forward(queries))]:
                yield Edit(size.forward(query), float(effects(victim, asked, query[None], DAMPING)))


def ideal(away: Tensor, entity: Tensor) -> Tensor:
    """The vector as long as `away` and nearest to it, of those with a set product with `entity`."""
    both, across = float(away @ away) * float(entity @ entity), float(away @ entity)
    above, below = both - PRODUCT**2, both - across**2
    share = math.sqrt(above / below) if above * below > 0 else 0
    return share * away + entity * (PRODUCT - share * across) / (entity @ entity).clamp(min=1e-30)
