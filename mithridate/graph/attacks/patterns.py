"""Inference patterns (Bhardwaj et al., ACL 2021). The attacker knows the embeddings.

A decoy is a false answer to one of the target's queries. The added triples imply it, by symmetry,
inversion or composition, so that it comes to outrank the true answer. It is not itself added.
Both sides are written as (given entity, directed relation, answer), so they share their code.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from mithridate.engine.specs import choice, number
from mithridate.graph.attacks import auxiliaries
from mithridate.graph.attacks.base import Attacker, Edit, Situation, best_first, better_side_first
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.models import Model


def objection(model: Model) -> str | None:
    return None if model.composition else "the model does not say how its relations compose"


@dataclass(frozen=True)
class Pattern:
    decoy: str = choice("rank", ("truth", "rank", "cos"))

    def __call__(self, situation: Situation) -> Iterator[Edit]:
        return better_side_first(self.side(situation, asked) for asked in situation.queries)

    def side(self, situation: Situation, asked: np.ndarray) -> Iterator[Edit]:
        paths = self.paths(situation, asked)
        if not (path := next((p for p in paths if not is_closed(situation, asked[0], p[0])), None)):
            return
        preference, scores = self.preferences(situation, asked, path)
        for entities in best_first(preference):
            decoys = with_answers(asked[0], asked[1], entities[entities != asked[2]])
            for decoy in decoys[situation.rules.may_be_decoy(decoys)]:
                if (triples := self.implying(situation, asked, path, decoy[2])) is not None:
                    yield Edit(triples, float(scores[decoy[2]]), decoy)

    def preferences(
        self, situation: Situation, asked: np.ndarray, path: list[int]
    ) -> tuple[Tensor, Tensor]:
        """Each entity's merit as a decoy on this side, and the score by which sides compare."""
        victim = situation.victim
        if self.decoy == "cos":
            distances = 1 - victim.cosines(asked[2])
            return distances, distances
        scores = answer_scores(victim, asked[0], asked[1])
        if self.decoy == "truth":
            # The soft truth of "body implies decoy" is 1 - exp(this).
            falsity = logsigmoid(self.body(situation, asked, path)) + logsigmoid(-scores)
            return falsity, falsity
        true_score = scores[asked[2]]
        is_above = scores >= true_score
        known = np.append(situation.rules.graph.known.answers(asked[None])[1], asked[2])
        rank = 1 + is_above.index_fill(0, victim.ids(known), False).sum()
        # Entities above the true answer come last, for when there is none below it.
        merits = torch.where(is_above, scores.min() + true_score - scores - 1, scores)
        return merits, rank.expand_as(merits)

    def paths(self, situation: Situation, asked: np.ndarray) -> list[list[int]]:
        """Directed relations that lead from the given entity to the decoy, the best way first."""
        return [[situation.rules.size.reverse(asked[1])]]

    def body(self, situation: Situation, asked: np.ndarray, path: list[int]) -> Tensor:
        return answer_scores(situation.victim, asked[0], path[0])

    def implying(
        self, situation: Situation, asked: np.ndarray, path: list[int], decoy: int
    ) -> np.ndarray | None:
        triples = situation.rules.size.forward(np.array([[asked[0], path[0], decoy]]))
        return triples if situation.rules.may_add(triples)[0] else None


@dataclass(frozen=True)
class Inversion(Pattern):
    def paths(self, situation: Situation, asked: np.ndarray) -> list[list[int]]:
        forward, size = int(situation.target[1]), situation.rules.size
        inverses = situation.attacker.once(auxiliaries.inverses, forward)
        return [[size.reverse(inverse + asked[1] - forward)] for inverse in inverses]


@dataclass(frozen=True)
class Composition(Pattern):
    clusters: int = number(300, int, 1, 10_000)  # of the entities, for decoy=truth

    def paths(self, situation: Situation, asked: np.ndarray) -> list[list[int]]:
        forward = int(situation.target[1])
        return situation.attacker.once(auxiliaries.factors, forward, bool(asked[1] != forward))

    def body(self, situation: Situation, asked: np.ndarray, path: list[int]) -> Tensor:
        return situation.attacker.once(best_from_clusters, self.clusters, path[1])

    def implying(
        self, situation: Situation, asked: np.ndarray, path: list[int], decoy: int
    ) -> np.ndarray | None:
        """Through the middle entity that makes both triples most plausible."""
        rules, back = situation.rules, situation.rules.size.reverse(path[1])
        if is_closed(situation, decoy, back):
            return None
        legs = [(asked[0], path[0]), (decoy, back)]
        merits = logsigmoid(
            situation.victim.scores(situation.victim.query_vectors(situation.victim.ids(legs)))
        )
        for entities in best_first(merits.sum(0)):
            middles = entities[entities != asked[2]]
            first, second = (rules.size.forward(with_answers(*leg, middles)) for leg in legs)
            for index in np.flatnonzero(rules.may_add(first) & rules.may_add(second)):
                return np.stack([first[index], second[index]])
        return None


def best_from_clusters(attacker: Attacker, clusters: int, relation: int) -> Tensor:
    """Each entity's highest score as the answer from any cluster's representative."""
    victim, members = attacker.victim, attacker.once(auxiliaries.representatives, clusters)
    vectors = victim.query_vectors(victim.ids(np.stack(np.broadcast_arrays(members, relation), 1)))
    best = torch.full_like(victim.norms, -math.inf)
    for some in vectors.split(64):
        best = best.maximum(victim.scores(some).amax(0))
    return best


def answer_scores(victim: Embeddings, given: int, relation: int) -> Tensor:
    return victim.scores(victim.query_vectors(victim.ids([[given, relation]])))[0]


def with_answers(given: int, relation: int, answers: np.ndarray) -> np.ndarray:
    return np.stack(np.broadcast_arrays(given, relation, answers), axis=1)


def is_closed(situation: Situation, given: int, relation: int) -> bool:
    """Whether every answer to this query is forbidden, because a target asks it."""
    return bool(situation.rules.is_target_query(np.array([given, relation])))
