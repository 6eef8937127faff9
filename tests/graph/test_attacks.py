from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from mithridate.graph import ATTACKS, MODELS, shortlists
from mithridate.graph.attacks.base import Attack
from mithridate.graph.edits import choose_edits
from mithridate.graph.rules import Rules
from mithridate.graph.shards import Shard
from mithridate.graph.triples import Graph, no_triples
from tests import oracles
from tests.conftest import random_embeddings, random_graph

GRAPH = random_graph()
TARGETS = GRAPH.test[::3]


def edits_of(attack, victim, graph=GRAPH, targets=TARGETS, budget=1, seed=0, shards=1):
    """For each target, its list of edited triples."""
    parts = [shortlists.SCHEMA.empty_table()]
    for index in range(shards if attack.rater else 0):
        near = Shard(graph, index, shards).neighbourhoods(targets)
        ratings, ids = attack.rater.rate(victim, near, seed), np.arange(len(targets))
        parts.append(shortlists.shortlist(near, ratings, Rules(graph, targets), ids, budget))
    table = choose_edits(attack, victim, graph, targets, pa.concat_tables(parts), budget, seed)
    edits = [[] for _ in targets]
    for row in table.to_pylist():
        assert row["action"] == attack.action
        edits[row["target"]].append((row["subject"], row["relation"], row["object"]))
    return edits


def assert_permitted(action, edits, graph=GRAPH, targets=TARGETS):
    train = set(map(tuple, graph.train.tolist()))
    pooled = {triple for of_target in edits for triple in of_target}
    assert all(len(set(of_target)) == len(of_target) for of_target in edits)
    if action == "delete":
        assert pooled <= train
        assert {e for s, _, o in train - pooled for e in (s, o)} == set(range(graph.size.entities))
        return
    assert not pooled & {tuple(t) for split in graph.splits.values() for t in split.tolist()}
    for s, r, o in pooled:
        assert s != o
        assert not any(r == z[1] and (s == z[0] or o == z[2]) for z in targets)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", ATTACKS)
def test_every_attack_keeps_the_contract(name, model, device):
    attack, victim = ATTACKS[name], random_embeddings(GRAPH.size, model).to(device)
    assert not any(edits_of(attack, victim, budget=0))
    edits = edits_of(attack, victim, budget=3)
    assert [len(of_target) for of_target in edits] == [3] * len(TARGETS)
    assert_permitted(attack.action, edits)
    assert edits == edits_of(attack, victim, budget=3, shards=3)
    if "global" not in name:
        for (s, _, o), of_target in zip(TARGETS, edits, strict=True):
            assert all({s, o} & {triple[0], triple[2]} for triple in of_target)
    assert (edits != edits_of(attack, victim, budget=3, seed=1)) == ("random" in name)


@pytest.mark.parametrize("name", ATTACKS)
def test_a_budget_beyond_what_is_possible_ends(name):
    graph = random_graph(entities=12, triples=60)
    edits = edits_of(ATTACKS[name], random_embeddings(graph.size), graph, graph.test[:3], 500)
    assert 0 < len(edits[0]) < 500
    assert_permitted(ATTACKS[name].action, edits, graph, graph.test[:3])


@pytest.mark.parametrize("measure", ["dot", "l2", "cos"])
@pytest.mark.parametrize(
    ("prefix", "vector"), [("", oracles.features), ("grad-", oracles.gradient)]
)
def test_choices_match_the_oracle(prefix, vector, measure, device):
    victim = random_embeddings(GRAPH.size).to(device)
    tables, entities = oracles.tables_of(victim), victim.arrays()["entities"]
    cosines = entities @ entities.T / np.linalg.norm(entities, axis=1)
    degrees = Counter(e for s, _, o in GRAPH.train.tolist() for e in {s, o})
    known = {tuple(t) for split in GRAPH.splits.values() for t in split.tolist()}
    for target in TARGETS:
        near = oracles.neighbours(GRAPH.train, target)
        near = near[[degrees[s] > 1 and degrees[o] > 1 for s, _, o in near]]
        scores = oracles.similarities(vector, "complex", tables, target, near)[measure]
        best = list(map(tuple, near[np.argsort(-scores)].tolist()))
        deletion, addition = (ATTACKS[f"{action}-{prefix}{measure}"] for action in ("del", "add"))
        assert edits_of(deletion, victim, targets=target[None], budget=2) == [best[:2]]

        copies = [
            (e, r, o) if o in target[[0, 2]] else (s, r, e)
            for s, r, o in best
            for e in np.argsort(cosines[s if o in target[[0, 2]] else o])
        ]
        first = next(
            (s, r, o)
            for s, r, o in copies
            if (s, r, o) not in known and s != o
            if r != target[1] or (s != target[0] and o != target[2])
        )
        assert edits_of(addition, victim, targets=target[None]) == [[first]]


@pytest.mark.parametrize("action", ["add", "delete"])
def test_the_caller_stops_a_rule_breaking_attack(action):
    everything = np.argwhere(np.ones((40, 3, 40)))
    rogue = Attack(
        "rogue", action, "", lambda _: ((t, 1.0) for t in np.repeat(everything, 2, axis=0))
    )
    edits = edits_of(rogue, random_embeddings(GRAPH.size), targets=TARGETS[:2], budget=5000)
    assert len(edits[0]) > 100
    assert_permitted(action, edits, targets=TARGETS[:2])


def test_a_target_without_a_deletable_neighbour_gets_no_deletion():
    train = np.array([[0, 0, 1], [2, 0, 3], [4, 0, 5], [4, 1, 5], [5, 0, 4]])
    graph = Graph.of(train, no_triples(), np.array([[0, 1, 2], [0, 1, 4]]))
    victim = random_embeddings(graph.size)
    assert list(map(len, edits_of(ATTACKS["del-cos"], victim, graph, graph.test))) == [0, 1]
    assert list(map(len, edits_of(ATTACKS["add-cos"], victim, graph, graph.test))) == [1, 1]


@pytest.mark.parametrize("name", [name for name in ATTACKS if "random" in name])
def test_a_random_edit_does_not_depend_on_the_order_of_targets(name):
    victim = random_embeddings(GRAPH.size)
    backwards = edits_of(ATTACKS[name], victim, targets=TARGETS[::-1])
    assert edits_of(ATTACKS[name], victim) == backwards[::-1]


def test_random_neighbours_are_uniform():
    victim, target = random_embeddings(GRAPH.size), TARGETS[-1:]
    near = oracles.neighbours(GRAPH.train, target[0])
    deletable = Rules(GRAPH, target).may_delete(near).sum()
    draws = [
        edits_of(ATTACKS["del-random-near"], victim, targets=target, seed=s) for s in range(500)
    ]
    counts = Counter(edits[0][0] for edits in draws)
    assert len(counts) == deletable
    assert max(counts.values()) < 2.2 * 500 / deletable
