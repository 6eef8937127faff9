"""Additions by dissimilar entity (Bhardwaj et al., EMNLP 2021).

The neighbour that a deletion would pick stays. A copy is added in which its far end is replaced
by the entity least like it, which pulls the target's entity away from where the neighbour put it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mithridate.engine.specs import choice
from mithridate.graph.attacks.base import Edit, Situation, best_first, in_turn, shortlisted
from mithridate.graph.rules import Rules
from mithridate.graph.triples import ENDS


def keeps_object(neighbours: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return (neighbours[..., 2:] == targets[..., ENDS]).any(-1)


def can_copy(neighbours: np.ndarray, targets: np.ndarray, rules: Rules) -> np.ndarray:
    """False where every copy would answer a target's query."""
    asked = rules.is_target_query(rules.size.both_ways(neighbours))
    return ~np.where(keeps_object(neighbours, targets), asked[:, 1], asked[:, 0])


@dataclass(frozen=True)
class Dissimilar:
    unlike: str = choice("cos", ("cos", "l2"))  # the lowest cosine, or the greatest distance

    def __call__(self, situation: Situation) -> Iterator[Edit]:
        """A copy of each shortlisted neighbour in turn; then their next, if budget is left."""
        return in_turn(self.copies(situation, source) for source in shortlisted(situation))

    def copies(self, situation: Situation, source: Edit) -> Iterator[Edit]:
        victim, far = situation.victim, 0 if keeps_object(source.triples, situation.target) else 2
        cosines = victim.cosines(source.triples[far])
        if self.unlike == "l2":  # but for a constant, the squared distance
            gaps = victim.norms * (victim.norms - 2 * cosines * victim.norms[source.triples[far]])
        for entities in best_first(gaps if self.unlike == "l2" else -cosines):
            triples = np.tile(source.triples, (len(entities), 1))
            triples[:, far] = entities
            yield from (Edit(t, source.score) for t in triples[situation.rules.may_add(triples)])
