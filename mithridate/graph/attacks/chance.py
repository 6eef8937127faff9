"""Random edits, which show what any edit of that size does. The attacker knows only the graph."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mithridate.engine import seeds
from mithridate.graph.attacks.base import Attacker, Edit, Situation, in_turn
from mithridate.graph.shards import Neighbourhoods
from mithridate.graph.triples import ENDS

BLOCK = 64  # draws at a time
PATIENCE = 32  # blocks in a row without a new permitted triple, after which a target is given up


def lots(attacker: Attacker, near: Neighbourhoods) -> dict[str, np.ndarray]:
    pairs = np.hstack([near.targets[near.target_of], near.triples[near.triple_of]])
    return {"lot": seeds.lots(seeds.derive(attacker.seed, "neighbour"), pairs)}


def delete_near(situation: Situation) -> Iterator[Edit]:
    return map(Edit, situation.shortlist)


def delete_anywhere(situation: Situation) -> Iterator[Edit]:
    rules = situation.rules
    count = min(len(rules.deletable), 2 * situation.attacker.budget + BLOCK)
    chosen = situation.rng.choice(rules.deletable, count, replace=False)
    return map(Edit, rules.graph.train[chosen])


def add_near(situation: Situation) -> Iterator[Edit]:
    """At the target's subject and at its object in turn, starting as a fair coin falls."""

    def attach(end: int, triples: np.ndarray) -> np.ndarray:
        triples[:, end] = situation.target[end]
        return triples[triples[:, 2 - end] != situation.target[2 - end]]

    return in_turn(
        draws(situation, partial(attach, end)) for end in situation.rng.permutation(ENDS)
    )


def add_anywhere(situation: Situation) -> Iterator[Edit]:
    """Any two entities, under another relation than the target's if the graph has one."""
    alone = situation.rules.size.relations == 1
    return draws(situation, lambda triples: triples[alone | (triples[:, 1] != situation.target[1])])


def draws(situation: Situation, shape: Callable[[np.ndarray], np.ndarray]) -> Iterator[Edit]:
    size, fruitless = situation.rules.size, 0
    bounds = [size.entities, size.relations, size.entities]
    seen: set[int] = set()
    while fruitless < PATIENCE:
        triples = shape(situation.rng.integers(bounds, size=(BLOCK, 3)))
        triples = triples[situation.rules.may_add(triples)]
        keys = size.keys(triples).tolist()
        fruitless = fruitless + 1 if seen.issuperset(keys) else 0
        seen.update(keys)
        yield from map(Edit, triples)
