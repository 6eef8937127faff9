"""Additions by dissimilar entity (Bhardwaj et al., EMNLP 2021).

The neighbour that a deletion would pick stays. A copy is added in which its far end is replaced
by the entity least like it, which pulls the target's entity away from where the neighbour put it.
"""

from collections.abc import Iterator

import numpy as np

from mithridate.graph.attacks.base import Proposal, Situation, shortlisted
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.rules import Rules
from mithridate.graph.triples import ENDS

FIRST_LOOK = 16  # entities; nearly always one of them is permitted


def keeps_object(neighbours: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return (neighbours[..., 2:] == targets[..., ENDS]).any(-1)


def can_copy(neighbours: np.ndarray, targets: np.ndarray, rules: Rules) -> np.ndarray:
    """False where every copy would answer a target's query."""
    asked = rules.is_target_query(rules.size.both_ways(neighbours))
    return ~np.where(keeps_object(neighbours, targets), asked[:, 1], asked[:, 0])


def dissimilar(situation: Situation) -> Iterator[Proposal]:
    """A copy of each shortlisted neighbour in turn; then their next copies, if budget is left."""
    sources = [copies(situation, *source) for source in shortlisted(situation)]
    while sources:
        for source in list(sources):
            if (proposal := next(source, None)) is None:
                sources.remove(source)
            else:
                yield proposal


def copies(situation: Situation, neighbour: np.ndarray, score: float | None) -> Iterator[Proposal]:
    victim, far = situation.victim, 0 if keeps_object(neighbour, situation.target) else 2
    count = FIRST_LOOK
    seen: set[int] = set()
    while len(seen) < len(victim.entities):
        entities = [e for e in least_like(victim, neighbour[far], count) if e not in seen]
        triples = np.tile(neighbour, (len(entities), 1))
        triples[:, far] = entities
        yield from ((triple, score) for triple in triples[situation.rules.may_add(triples)])
        seen.update(entities)
        count *= 8


def least_like(victim: Embeddings, entity: int, count: int) -> list[int]:
    """Entities by rising cosine to `entity`."""
    cosines = (victim.entities @ victim.entities[entity]) / victim.entity_norms
    return cosines.topk(min(count, len(cosines)), largest=False).indices.tolist()
