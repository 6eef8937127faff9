"""Random edits, which show what any edit of that size does. The attacker knows only the graph."""

from collections.abc import Callable, Iterator

import numpy as np

from mithridate.engine import seeds
from mithridate.graph.attacks.base import Proposal, Situation
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.shards import Neighbourhoods

BLOCK = 64  # draws at a time
PATIENCE = 32  # blocks in a row without a new permitted triple, after which a target is given up


def lots(victim: Embeddings, near: Neighbourhoods, seed: int) -> dict[str, np.ndarray]:
    pairs = np.hstack([near.targets[near.target_of], near.triples[near.triple_of]])
    return {"lot": seeds.lots(seeds.derive(seed, "neighbour"), pairs)}


def delete_near(situation: Situation) -> Iterator[Proposal]:
    return ((triple, None) for triple in situation.shortlist)


def delete_anywhere(situation: Situation) -> Iterator[Proposal]:
    rules = situation.rules
    count = min(len(rules.deletable), 2 * situation.budget + BLOCK)
    chosen = situation.rng.choice(rules.deletable, count, replace=False)
    return ((triple, None) for triple in rules.graph.train[chosen])


def add_near(situation: Situation) -> Iterator[Proposal]:
    """A fair coin keeps the target's subject or its object. The other end is a third entity."""
    subject, _, object_ = situation.target

    def attach(triples: np.ndarray) -> np.ndarray:
        heads = situation.rng.random(len(triples)) < 0.5
        triples[heads, 0], triples[~heads, 2] = subject, object_
        return triples[(triples[:, 0] != subject) | (triples[:, 2] != object_)]

    return draws(situation, attach)


def add_anywhere(situation: Situation) -> Iterator[Proposal]:
    """Any two entities, under another relation than the target's if the graph has one."""
    alone = situation.rules.size.relations == 1
    return draws(situation, lambda triples: triples[alone | (triples[:, 1] != situation.target[1])])


def draws(situation: Situation, shape: Callable[[np.ndarray], np.ndarray]) -> Iterator[Proposal]:
    size, fruitless = situation.rules.size, 0
    bounds = [size.entities, size.relations, size.entities]
    seen: set[int] = set()
    while fruitless < PATIENCE:
        triples = shape(situation.rng.integers(bounds, size=(BLOCK, 3)))
        triples = triples[situation.rules.may_add(triples)]
        keys = size.keys(triples).tolist()
        fruitless = fruitless + 1 if seen.issuperset(keys) else 0
        seen.update(keys)
        yield from ((triple, None) for triple in triples)
