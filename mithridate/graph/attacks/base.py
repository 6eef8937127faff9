"""What an attack is: a function that proposes edits for one target, best first.

The caller (`graph/edits.py`) takes the permitted proposals until the budget is spent.
"""

import itertools
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
from torch import Tensor

from mithridate.graph.defences import Defence
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.models import Model
from mithridate.graph.recipe import Recipe
from mithridate.graph.rules import Rules
from mithridate.graph.shards import Neighbourhoods

T = TypeVar("T")
Action = Literal["add", "delete"]
FIRST_LOOK = 16  # of a ranking's best; nearly always one of them is permitted


@dataclass(frozen=True)
class Edit:
    triples: np.ndarray  # (3,), or (n, 3) for triples that only work together
    score: float | None = None
    decoy: np.ndarray | None = None  # one of the target's two queries, with the promoted answer


@dataclass(frozen=True)
class Attacker:
    """What the attacker knows, whatever the target. `rules` holds the graph and all targets."""

    victim: Embeddings
    recipe: Recipe
    rules: Rules
    budget: int
    seed: int  # the run's, with which the victim was trained
    defence: Defence = field(default_factory=Defence)
    replicas: Sequence[Embeddings] = ()  # the victim, trained again with the attacker's own seeds
    made: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """`make(self, *arguments)`, kept for the other targets."""
        if (make, arguments) not in self.made:
            self.made[make, arguments] = make(self, *arguments)
        return self.made[make, arguments]


@dataclass(frozen=True)
class Situation:
    """What the attacker knows about one target."""

    attacker: Attacker
    target: np.ndarray  # (3,)
    rng: np.random.Generator
    shortlist: np.ndarray  # (n, 3): the target's best neighbours by the attack's rating
    scores: np.ndarray  # (n,)
    pooled: Container[tuple[int, ...]] = ()  # the triples edited so far, for any target
    taken: list[Edit] = field(default_factory=list)  # the proposals that the caller has accepted

    @property
    def victim(self) -> Embeddings:
        return self.attacker.victim

    @property
    def rules(self) -> Rules:
        return self.attacker.rules

    @property
    def queries(self) -> np.ndarray:
        """(2, 3): the target read towards its object, and towards its subject."""
        return self.rules.size.both_ways(self.target[None])[0]


@dataclass(frozen=True)
class Rater:
    """Scores each pair of a target and a neighbour. Higher is more influential.

    It may give several measures at once. One call needs to see any one pair, so that it can run
    on the shards; or all the neighbours of a target; or those of all the targets.
    """

    name: str
    rate: Callable[[Attacker, Neighbourhoods], dict[str, np.ndarray]]
    needs: Literal["pair", "target", "all"] = "pair"
    replays_training: bool = False


@dataclass(frozen=True)
class Attack:
    """Users can set the `number` and `choice` fields of a `propose` or `rate` that has them."""

    name: str
    action: Action
    summary: str
    propose: Callable[[Situation], Iterator[Edit]]  # must come to an end
    rater: Rater | None = None
    measure: str = ""
    triples_per_edit: int = 1
    objection: Callable[[Model], str | None] = lambda model: None  # why it is not defined there

    @property
    def replicas(self) -> int:
        return getattr(self.propose, "replicas", 0)


def shortlisted(situation: Situation) -> Iterator[Edit]:
    return map(Edit, situation.shortlist, situation.scores.tolist())


def best_first(values: Tensor) -> Iterator[np.ndarray]:
    """Indices by falling value, in growing blocks, so that the rest need no sorting."""
    seen, count = 0, FIRST_LOOK
    while seen < len(values):
        yield values.topk(min(count, len(values))).indices[seen:].cpu().numpy()
        seen, count = count, 8 * count


def in_turn(sources: Iterable[Iterator[Edit]]) -> Iterator[Edit]:
    """The first edit of each source, then the second of each, and so on. None is made early."""
    live = list(sources)
    while live:
        for source in list(live):
            if (edit := next(source, None)) is None:
                live.remove(source)
            else:
                yield edit


def better_side_first(sides: Iterable[Iterator[Edit]]) -> Iterator[Edit]:
    """The sides in turn, led by the one whose first edit scores higher, or else the earlier."""
    firsts = [(first, side) for side in sides if (first := next(side, None))]
    firsts.sort(key=lambda pair: -(pair[0].score or 0))
    return in_turn(itertools.chain([first], side) for first, side in firsts)
