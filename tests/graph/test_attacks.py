from collections import Counter

import numpy as np
import pytest

from mithridate import RunError
from mithridate.graph import ATTACKS, MODELS, Attack, Edit
from mithridate.graph.attacks import find_attack
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.rules import Rules
from mithridate.graph.triples import Graph, no_triples
from tests import oracles
from tests.conftest import GRAPH, TARGETS, edits_of, random_embeddings, random_graph

VARIANTS = [
    "add-cos:unlike=l2",
    "add-direct:sample=0.5",
    *(
        f"add-{p}:decoy={d}"
        for p in ("symmetry", "inversion", "composition")
        for d in ("truth", "cos")
    ),
]
DEFINED = [
    (spec, model)
    for spec in [*ATTACKS, *VARIANTS]
    for model in MODELS
    if not find_attack(spec).objection(MODELS[model])
]
DRAWS = ("random", "sample", "rollback", "add-criage", "search")  # the seed may change these


def assert_permitted(action, edits, graph=GRAPH, targets=TARGETS):
    train = set(map(tuple, graph.train.tolist()))
    pooled = {triple for of_target in edits for triple in of_target}
    assert all(len(set(of_target)) == len(of_target) for of_target in edits)
    if action == "delete":
        assert pooled <= train
        assert {e for s, _, o in train - pooled for e in (s, o)} == set(range(graph.size.entities))
        assert {r for _, r, _ in train - pooled} == set(range(graph.size.relations))
        return
    assert not pooled & {tuple(t) for split in graph.splits.values() for t in split.tolist()}
    for s, r, o in pooled:
        assert s != o
        assert not any(r == z[1] and (s == z[0] or o == z[2]) for z in targets)


def test_only_criage_is_undefined_anywhere():
    undefined = {(name, model) for name in ATTACKS for model in MODELS} - set(DEFINED)
    assert undefined == {(f"{a}-criage", m) for a in ("add", "del") for m in ("complex", "transe")}


@pytest.mark.parametrize(("spec", "model"), DEFINED)
def test_every_attack_keeps_the_contract_on_every_model(spec, model, device):
    attack, victim = find_attack(spec), random_embeddings(GRAPH.size, model).to(device)
    assert not any(edits_of(attack, victim, budget=0))
    edits = edits_of(attack, victim, budget=3)
    assert all(3 <= len(of_target) <= 3 * attack.triples_per_edit for of_target in edits)
    assert_permitted(attack.action, edits)
    assert edits == edits_of(attack, victim, budget=3, shards=3)
    if not any(word in spec for word in ("global", "composition")):
        for (s, _, o), of_target in zip(TARGETS, edits, strict=True):
            assert all({s, o} & {triple[0], triple[2]} for triple in of_target)
    if "random" in spec or not any(word in spec for word in DRAWS):
        assert (edits != edits_of(attack, victim, budget=3, seed=1)) == ("random" in spec)


@pytest.mark.parametrize("name", [name for name in ATTACKS if "rollback" not in name])
@pytest.mark.parametrize("model", ["distmult", "conve"])
def test_every_attack_runs_without_reciprocals_and_on_an_ensemble(name, model):
    members = [random_embeddings(GRAPH.size, model, False, seed=seed) for seed in (0, 1)]
    edits = edits_of(ATTACKS[name], Embeddings.joined(members), targets=TARGETS[:3])
    assert all(edits)
    assert_permitted(ATTACKS[name].action, edits, targets=TARGETS[:3])


@pytest.mark.parametrize("name", ATTACKS)
def test_a_budget_beyond_what_is_possible_ends(name):
    graph = random_graph(entities=12, triples=60)
    victim = random_embeddings(graph.size, "distmult")
    edits = edits_of(ATTACKS[name], victim, graph, graph.test[:3], 500)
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
        scores = oracles.similarities(vector, victim.model, tables, target, near)[measure]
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
    rogue = Attack("rogue", action, "", lambda _: map(Edit, np.repeat(everything, 2, axis=0)))
    edits = edits_of(rogue, random_embeddings(GRAPH.size), targets=TARGETS[:2], budget=5000)
    assert len(edits[0]) > 100
    assert_permitted(action, edits, targets=TARGETS[:2])


@pytest.mark.parametrize("triples", [[[1, 0, 2], [2, 0, 3]], [0, 0, 40], [-1, 0, 1], [0.0, 0, 1]])
def test_an_oversized_or_malformed_edit_is_an_error(triples):
    rogue = Attack("rogue", "add", "", lambda _: iter([Edit(np.array(triples))]))
    with pytest.raises(RunError, match="rogue proposed"):
        edits_of(rogue, random_embeddings(GRAPH.size))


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
    deletable = Rules.of(GRAPH, target).may_delete(near).sum()
    draws = [
        edits_of(ATTACKS["del-random-near"], victim, targets=target, seed=s) for s in range(500)
    ]
    counts = Counter(edits[0][0] for edits in draws)
    assert len(counts) == deletable
    assert max(counts.values()) < 2.2 * 500 / deletable
