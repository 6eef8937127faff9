"""What an attack is: a function that proposes edits for one target, best first.

The caller (`graph/edits.py`) takes the permitted proposals until the budget is spent.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mithridate.graph.embeddings import Embeddings
from mithridate.graph.rules import Rules
from mithridate.graph.shards import Neighbourhoods

Action = Literal["add", "delete"]
Proposal = tuple[np.ndarray, float | None]  # a triple, and its score if the attack has one


@dataclass(frozen=True)
class Situation:
    """What the attacker knows about one target."""

    victim: Embeddings
    rules: Rules
    target: np.ndarray  # (3,)
    budget: int
    rng: np.random.Generator
    shortlist: np.ndarray  # (n, 3): the target's best neighbours by the attack's rating
    scores: np.ndarray  # (n,)


@dataclass(frozen=True)
class Rater:
    """Scores each pair of a target and a neighbour, on the shards. Higher is more influential.

    It takes the victim, the pairs and the run's seed, and may give several measures at once.
    """

    name: str
    rate: Callable[[Embeddings, Neighbourhoods, int], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Attack:
    name: str
    action: Action
    summary: str
    propose: Callable[[Situation], Iterator[Proposal]]  # must come to an end
    rater: Rater | None = None
    measure: str = ""


def shortlisted(situation: Situation) -> Iterator[Proposal]:
    return zip(situation.shortlist, situation.scores.tolist(), strict=True)
