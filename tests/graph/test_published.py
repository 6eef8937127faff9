"""Each published attack beside its definition, written out one triple at a time."""

import itertools

import numpy as np
import pytest
import torch

from mithridate.graph import MODELS
from mithridate.graph.attacks import criage, direct, find_attack, rollback
from mithridate.graph.attacks.decoder import Decoder
from mithridate.graph.attacks.influence import Influence
from mithridate.graph.data import read_data
from mithridate.graph.recipe import Recipe
from mithridate.graph.rules import Rules
from mithridate.graph.shards import Shard
from mithridate.graph.training import fit, start
from mithridate.graph.triples import Poison
from tests import oracles
from tests.conftest import (
    GRAPH,
    QUICK,
    TARGETS,
    attacker_of,
    edit_table,
    edits_of,
    friends,
    random_embeddings,
    random_graph,
    tiny,
)

SMALL = random_graph(entities=14, triples=70)


def near_of(graph, targets):
    return Shard.whole(graph).neighbourhoods(targets)


def exact_influence(victim, graph, targets, damping, n3):
    tables = oracles.tables_of(victim)
    hessian = oracles.hessian(victim.model, tables, graph.train, n3)
    hessian.diagonal().add_(damping)
    for target in targets:
        solved = torch.linalg.solve(
            hessian, torch.cat(oracles.gradient(victim.model, tables, target))
        )
        near = oracles.neighbours(graph.train, target)
        yield from (
            float(solved @ torch.cat(oracles.gradient(victim.model, tables, x))) for x in near
        )


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("reciprocal", "damping"), [(True, 5), (False, 0.7)])
def test_influence_is_the_exact_damped_solve_on_a_small_graph(model, reciprocal, damping, device):
    victim, targets = random_embeddings(SMALL.size, model, reciprocal).to(device), SMALL.test[:2]
    attacker, near = attacker_of(victim, SMALL, targets), near_of(SMALL, targets)
    expected = np.array([*exact_influence(victim, SMALL, targets, damping, attacker.recipe.n3)])
    found = Influence(damping, steps=1000)(attacker, near)["influence"]
    assert np.abs(found - expected).max() < 0.01 * np.abs(expected).max()
    plain = Influence(1e6)(attacker, near)["influence"] * 1e6 / damping  # the Hessian matters here
    assert np.abs(plain - expected).max() > 0.03 * np.abs(expected).max()


def test_influence_from_samples_stays_near_the_exact_solve_and_lissa():
    victim, targets = random_embeddings(GRAPH.size, scale=0.5), TARGETS[-2:]
    attacker, near = attacker_of(victim, GRAPH, targets), near_of(GRAPH, targets)
    exact = np.array([*exact_influence(victim, GRAPH, targets, 1, attacker.recipe.n3)])
    sampled = Influence(1, triples=100, entities=20)(attacker, near)["influence"]
    plain = Influence(1e6)(attacker, near)["influence"] * 1e6
    assert 0 < np.linalg.norm(sampled - exact) < 0.4 * np.linalg.norm(plain - exact)

    model, tables, rng = victim.model, oracles.tables_of(victim), np.random.default_rng(0)
    solved = oracles.lissa(model, tables, GRAPH.train, targets[0], 0.02, 100, 100, 600, rng)
    neighbours = oracles.neighbours(GRAPH.train, targets[0])
    by_lissa = [oracles.dot(solved, oracles.gradient(model, tables, x)) for x in neighbours]
    np.testing.assert_allclose(by_lissa, exact[: len(by_lissa)], atol=0.02 * np.abs(exact).max())


@pytest.mark.parametrize("loss", ["sampled", "softmax", "bce"])
@pytest.mark.parametrize("model", ["complex", "conve"])
def test_rollback_matches_copying_the_tables_at_every_step(model, loss, device):
    spec = f"{tiny(model)},epochs=2,loss={loss}," + ("batches=4" if loss == "bce" else "batch=16")
    recipe, targets = Recipe.of(spec, SMALL), SMALL.test[:3]
    training, credits = start(SMALL, recipe, 0, device, Poison()), {}
    for triples, step in training.steps():
        before = oracles.tables_of(training.embeddings())
        step()
        after = oracles.tables_of(training.embeddings())
        for s, r, o in triples[triples[:, 0] < SMALL.size.entities].tolist():
            own = credits.setdefault((s, r, o), {})
            for row in {("entities", s), ("relations", r), ("entities", o)}:
                own[row] = own.get(row, 0) + (after[row[0]] - before[row[0]])[row[1]].detach()
    victim, expected = training.embeddings(), []
    for target in targets:
        for triple in oracles.neighbours(SMALL.train, target).tolist():
            undone = {name: table.detach().clone() for name, table in after.items()}
            for (name, row), change in credits[tuple(triple)].items():
                undone[name][row] -= change
            pair = (
                oracles.score(victim.model, t, target).sigmoid().item() for t in (after, undone)
            )
            expected.append(next(pair) - next(pair))
    found = rollback.rollback(
        attacker_of(victim, SMALL, targets, spec=spec), near_of(SMALL, targets)
    )
    assert len(np.unique(expected)) > 0.5 * len(expected)  # the reference's all tie
    np.testing.assert_allclose(found["rollback"], expected, atol=1e-3 * np.abs(expected).max())


def test_rollback_foretells_leave_one_out_retraining(device):
    graph = read_data(friends(), seed=0).graph
    spec, targets = "complex:dim=16,epochs=10,batch=32", graph.test[:4]
    recipe, near = Recipe.of(spec, graph), near_of(graph, targets)
    victim = fit(graph, recipe, 0, device)
    found = rollback.rollback(attacker_of(victim, graph, targets, spec=spec), near)["rollback"]
    without = [fit(graph, recipe, 0, device, Poison(deleted=x[None])) for x in near.triples]
    scores = torch.tensor(
        np.array([m.triple_scores(targets) for m in (victim, *without)])
    ).sigmoid()
    true = (scores[0, near.target_of] - scores[1 + near.triple_of, near.target_of]).numpy()
    assert np.corrcoef(found, true)[0, 1] > 0.7
    for index in range(len(targets)):
        assert found[near.target_of == index].argmax() == true[near.target_of == index].argmax()


def shifted(model, tables, target, end):
    """The tables with this entity one step down the gradient of the target's score."""
    (slope,) = torch.autograd.grad(oracles.score(model, tables, target), tables["entities"])
    entities, columns = tables["entities"].detach().clone(), tables["relations"].shape[1]
    entities[end, :columns] -= slope[end, :columns]
    return tables | {"entities": entities}


@pytest.mark.parametrize("model", MODELS)
@torch.enable_grad()
def test_the_direct_attack(model, device):
    victim = random_embeddings(SMALL.size, model).to(device)
    model, tables, targets = victim.model, oracles.tables_of(victim), SMALL.test[:3]
    expected = []
    for target in [*targets, np.array([3, 1, 3])]:
        moved = {end: shifted(model, tables, target, end) for end in target[[0, 2]]}
        for x in oracles.neighbours(SMALL.train, target):
            after = min(oracles.score(model, t, x) for end, t in moved.items() if end in x[[0, 2]])
            expected.append((oracles.score(model, tables, x) - after).item())
    both = np.vstack([targets, [3, 1, 3]])
    found = direct.losses(attacker_of(victim, SMALL, both), near_of(SMALL, both))["loss"]
    np.testing.assert_allclose(found, expected, atol=1e-4)

    for target in targets:
        rules, best = Rules.of(SMALL, target[None]), []
        for side, end in enumerate(target[[0, 2]].tolist()):
            moved, gains = shifted(model, tables, target, end), {}
            for r, e in itertools.product(range(3), range(14)):
                x = (e, r, end) if side else (end, r, e)
                if rules.may_add(np.array([x]))[0]:
                    gains[x] = (oracles.scores(model, moved, x) - oracles.scores(model, tables, x))[
                        side, e
                    ]
            best += sorted(gains.items(), key=lambda item: -item[1])[:1]
        expected = [x for x, _ in sorted(best, key=lambda item: -item[1])]
        assert (
            edits_of(find_attack("add-direct"), victim, SMALL, target[None], 2)[0][: len(best)]
            == expected
        )


@pytest.mark.parametrize("model", ["distmult", "conve"])
def test_criage_deletions_match_a_matrix_inverse_for_each_neighbour(model, device):
    victim = random_embeddings(SMALL.size, model).to(device)
    tables, target = {n: t.detach() for n, t in oracles.tables_of(victim).items()}, SMALL.test[1]
    near, values = oracles.neighbours(SMALL.train, target), {}
    for side, end in enumerate(target[[2, 0]]):
        own = [tuple(x) for x in near if end in x[[0, 2]]]
        vectors = [oracles.queries(victim.model, tables, x)[int(x[2] != end)] for x in own]
        chances = [(q @ tables["entities"][end]).sigmoid() for q in vectors]
        terms = [
            p * (1 - p) * torch.outer(q[:8], q[:8]) for p, q in zip(chances, vectors, strict=True)
        ]
        hessian = sum(terms) + criage.DAMPING * torch.eye(8, device=device)
        mine = oracles.queries(victim.model, tables, target)[side][:8]
        for x, p, q, term in zip(own, chances, vectors, terms, strict=True):
            value = float((1 - p) * mine @ (hessian + term).inverse() @ q[:8])
            values[x] = max(value, values.get(x, -np.inf))
    found = criage.Removals()(
        attacker_of(victim, SMALL, target[None]), near_of(SMALL, target[None])
    )
    np.testing.assert_allclose(
        found["effect"], [values[tuple(x)] for x in near], rtol=1e-3, atol=1e-4
    )


def test_criages_ideal_vector_keeps_its_length_and_has_the_set_product():
    away, entity = torch.randn(2, 8, generator=torch.Generator().manual_seed(0))
    found = criage.ideal(away, entity)
    assert float(found @ entity) == pytest.approx(0.2**0.5, abs=1e-5)
    assert float(found.norm()) == pytest.approx(float(away.norm()), rel=1e-5)
    assert float(found @ away) > 0


def test_criages_decoder_recovers_what_made_a_query_vector(device):
    graph = read_data(friends(), seed=0).graph
    spec = QUICK.replace("complex:dim=16", "distmult:dim=32")
    victim = fit(graph, Recipe.of(spec, graph), 0, device)
    decoder, right = Decoder.trained(attacker_of(victim, graph, graph.test), 5), []
    for side in (0, 1):
        for query in graph.size.both_ways(graph.train[::10])[:, side]:
            logits = decoder.decode(victim.query_vectors(victim.ids(query[None]))[0], side)
            right.append([int(each.argmax()) for each in logits] == [query[0], query[1] % 3])
    assert np.mean(right) > 0.6  # people of one town have much the same vector for it


def obvious_pattern(pattern, decoy, victim, target, side):
    """The triples to add and the decoy, for a model without reciprocals."""
    model, tables = victim.model, {n: t.detach() for n, t in oracles.tables_of(victim).items()}
    (s, r, o), rules = target.tolist(), Rules.of(GRAPH, target[None])
    relations, entities = tables["relations"], tables["entities"]
    additive, everyone = model.name == "transe", range(len(entities))

    def truth(triple):
        return oracles.score(model, tables, triple).sigmoid()

    def permitted(triples):
        return rules.may_add(np.array(triples)).all()

    def false_fact(x):
        return (x, r, o) if side else (s, r, x)

    if pattern == "composition":
        pairs = [p for p in itertools.product(range(3), repeat=2) if p[side] != r]
        compose = torch.add if additive else torch.mul
        first, second = min(
            pairs, key=lambda p: (relations[r] - compose(*relations[list(p)])).norm()
        )

        def added(x):
            start, _, end = false_fact(x)
            paths = [[(start, first, m), (m, second, end)] for m in everyone if m != (o, s)[side]]
            return max(
                filter(permitted, paths), key=lambda p: truth(p[0]) * truth(p[1]), default=None
            )

        def body(x):
            return max(truth((x, first, c) if side else (c, second, x)) for c in everyone)
    else:
        gaps = (relations + relations[r]).sum(1) if additive else 1 - relations @ relations[r]
        back = r if pattern == "symmetry" else int(gaps.abs().argmin())

        def added(x):
            triples = [(o, back, x) if side else (x, back, s)]
            return triples if permitted(triples) else None

        def body(x):
            return truth((o, back, x) if side else (x, back, s))

    cost = {
        "truth": lambda x: 1 + body(x) * (truth(false_fact(x)) - 1),
        "rank": lambda x: (
            truth(false_fact(x)) > truth(target),
            abs(truth(false_fact(x)) - truth(target)),
        ),
        "cos": lambda x: torch.cosine_similarity(entities[x], entities[(o, s)[side]], dim=0),
    }[decoy]
    false = [x for x in everyone if not GRAPH.known.contains(np.array([false_fact(x)]))[0]]
    return next((added(x), x) for x in sorted(false, key=cost) if added(x))


@pytest.mark.parametrize("model", ["complex", "transe"])
@pytest.mark.parametrize("decoy", ["truth", "rank", "cos"])
@pytest.mark.parametrize("pattern", ["symmetry", "inversion", "composition"])
def test_patterns_take_one_side_at_budget_one_and_both_at_two(pattern, decoy, model, device):
    victim = random_embeddings(GRAPH.size, model, reciprocal=False).to(device)
    attack = find_attack(f"add-{pattern}:decoy={decoy}")
    for target in TARGETS[[1, -1]]:
        rows = edit_table(attack, victim, targets=target[None], budget=2).to_pylist()
        for side in (0, 1):
            own = [row for row in rows if row["decoy_relation"] // 3 == side]
            triples, entity = obvious_pattern(pattern, decoy, victim, target, side)
            assert {(row["subject"], row["relation"], row["object"]) for row in own} == set(triples)
            assert own[0]["decoy_object"] == entity
            scores = oracles.scores(victim.model, oracles.tables_of(victim), target)[side]
            assert own[0]["decoy_rank"] == (scores >= scores[entity]).sum()
        single = edit_table(attack, victim, targets=target[None]).to_pylist()
        assert single == [row for row in rows if row["edit"] == 1]
        assert single[0]["score"] == max(row["score"] for row in rows)
