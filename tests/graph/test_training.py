from dataclasses import replace

import numpy as np
import pytest
import torch

from mithridate.graph import MODELS
from mithridate.graph.data import read_data
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.ranking import filtered_ranks, mrr
from mithridate.graph.recipe import EXACT, Recipe
from mithridate.graph.training import bilinear, fit, general, sampled, start
from mithridate.graph.training.batches import Batches
from mithridate.graph.training.bilinear import BilinearTrainer
from mithridate.graph.training.general import GeneralTrainer
from mithridate.graph.triples import Poison
from tests import oracles
from tests.conftest import QUICK, friends, random_graph, tiny


def obvious_loss(recipe, tables, triples, negatives):
    """The sampled softmax and the penalties, one query at a time."""
    model, entities, total = recipe.model, tables["entities"], 0
    both = np.array([each for s, r, o in triples for each in ((s, r, o, 0), (o, r, s, 1))])
    vectors = oracles.vectors(model, tables, both[:, 0], both[:, 1], both[:, 3] > 0, training=True)
    for (given, r, answer, backward), scores in zip(
        both.tolist(), oracles.against(model, vectors, entities), strict=True
    ):
        drawn = scores[[e for e in negatives if e not in (given, answer)]].exp().sum()
        partition = scores[list({given, answer})].exp().sum() + drawn * len(entities) / len(
            negatives
        )
        relation = tables["inverse_relations" if backward and recipe.reciprocal else "relations"][r]
        ends = entities[[given, answer]]
        cubes = oracles.cubes(model, ends[:, : recipe.columns]) + oracles.cubes(model, relation)
        penalty = recipe.n3 * cubes + recipe.n2 * ends.square().sum()
        total = total + partition.log() - scores[answer] + penalty
    return total


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("reciprocal", ["true", "false"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 6e-2)])
def test_general_gradients_match_autograd(model, reciprocal, dtype, tolerance, device, monkeypatch):
    monkeypatch.setattr(general, "ENTITY_SCALE", 0.7)
    graph = random_graph(triples=80)
    spec = f"{tiny(model)},batch=1000,negatives=15,epochs=1,n3=0.03,n2=0.02,reciprocal={reciprocal}"
    recipe, poison = Recipe.of(spec, graph), Poison(deleted=graph.train[5:9], added=graph.test[:3])
    trainer = GeneralTrainer(Batches(graph, poison, recipe, seed=1), device, dtype)
    layout = trainer.lay_out(trainer.batches.negatives(0), trainer.batches.triples(0))
    ids, slots, places = (torch.from_numpy(part[0]).to(device) for part in layout)
    tables = oracles.tables_of(trainer.embeddings())
    obvious_loss(recipe, tables, poison.applied(graph).tolist(), ids[-15:].tolist()).backward()

    rows, learned = trainer.gradients(ids, slots, places)
    trainer.table.zero_().index_add_(0, ids, rows)
    trainer.shared |= learned
    for name, found in trainer.embeddings().arrays().items():
        if tables[name].requires_grad:
            expected = tables[name].grad.cpu().numpy()
            assert np.linalg.norm(found - expected) < tolerance * (1 + np.linalg.norm(expected)), (
                name
            )


@pytest.mark.parametrize("spec", ["transe", "conve", "complex:dropout=0.1"])
def test_general_training_learns_and_keeps_its_blanks_blank(spec, device):
    graph = read_data(friends(), seed=0).graph
    training = start(graph, Recipe.of(spec, graph), 0, device, Poison(deleted=graph.train[-9:]))
    for _, step in training.steps():
        step()
    assert all(part[-1].count_nonzero() == 0 for part in training.table.split(training.sections))
    assert mrr(filtered_ranks(training.embeddings(), graph.test, graph.known)) > (
        0.3 if spec == "transe" else 0.7
    )


@pytest.mark.parametrize("model", ["complex", "distmult"])
@pytest.mark.parametrize("reciprocal", ["true", "false"])
@pytest.mark.parametrize("shared_relations", [0, 100])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_hand_written_gradients_match_autograd(
    model, reciprocal, shared_relations, dtype, tolerance, device, monkeypatch
):
    monkeypatch.setattr(sampled, "MAX_SHARED_RELATIONS", shared_relations)
    monkeypatch.setattr(bilinear, "ENTITY_SCALE", 0.7)
    monkeypatch.setattr(bilinear, "RELATION_SCALE", 0.7)
    graph = random_graph(triples=80)
    spec = f"{model}:dim=6,batch=1000,negatives=15,epochs=1,reciprocal={reciprocal}"
    recipe = Recipe.of(spec, graph)
    poison = Poison(deleted=graph.train[5:9], added=graph.test[:3])
    trainer = BilinearTrainer(Batches(graph, poison, recipe, seed=1), device, dtype)
    layout = trainer.lay_out(trainer.batches.negatives(0), trainer.batches.triples(0))
    ids, slots, places = (torch.from_numpy(part[0]).to(device) for part in layout)

    tables = oracles.tables_of(trainer.embeddings())
    triples = [*np.delete(graph.train, range(5, 9), axis=0).tolist(), *graph.test[:3].tolist()]
    assert any(s == o for s, _, o in triples)
    obvious_loss(recipe, tables, triples, ids[-15:].tolist()).backward()

    summed = torch.zeros_like(trainer.table).index_add_(
        0, ids, trainer.gradients(ids, slots, places)
    )
    sections = summed.split(trainer.sections)
    assert all(section[-1].count_nonzero() == 0 for section in sections)  # blanks stay blank
    for name, found in Embeddings(recipe.model, *(s[:-1] for s in sections)).arrays().items():
        expected = tables[name].grad.cpu().numpy()
        assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("planned", [1, 150, 2**15])
def test_the_fast_loop_matches_plain_adagrad(device, planned, monkeypatch):
    monkeypatch.setattr(sampled, "PLANNED_TRIPLES", planned)
    graph = random_graph()
    recipe = Recipe.of("complex:dim=4,batch=100,epochs=2,negatives=9", graph)
    fast, slow = (
        BilinearTrainer(Batches(graph, Poison(), recipe, 0), device, torch.float32) for _ in "ab"
    )
    for _, step in fast.steps():
        step()
    steps = [
        [torch.from_numpy(part).to(device) for part in parts]
        for epoch in range(2)
        for parts in zip(
            *slow.lay_out(slow.batches.negatives(epoch), slow.batches.triples(epoch)), strict=True
        )
    ]
    for number, (ids, slots, places) in enumerate(steps):
        rate = recipe.lr * min(1, (1 - number / len(steps)) / sampled.DECAY_FRACTION)
        rows = list(zip(ids.tolist(), slow.gradients(ids, slots, places), strict=True))
        for row, gradient in rows:
            slow.squares[row] += gradient**2
        for row, gradient in rows:
            share = 1 if row <= graph.size.entities else sampled.RELATION_RATE
            slow.table[row] -= rate * share * gradient / slow.squares[row].sqrt()
    torch.testing.assert_close(fast.table, slow.table, atol=2e-3, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("spec", [QUICK, "distmult:dim=32,epochs=25,reciprocal=false"])
def test_training_learns_a_symmetric_relation(spec, dtype, device, monkeypatch):
    monkeypatch.setattr("mithridate.graph.training.fast_dtype", lambda device: dtype)
    graph = read_data(friends(), seed=0).graph
    model = fit(graph, Recipe.of(spec, graph), 0, device)
    assert mrr(filtered_ranks(model, graph.test, graph.known)) > 0.85


def test_a_seed_decides_the_model(device):
    graph = random_graph()
    recipe = Recipe.of("complex:dim=8,epochs=3", graph)
    first, again, other = (fit(graph, recipe, seed, device).entities for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.allclose(first, other, atol=0.1)


def test_edits_move_no_other_triple_and_no_negative():
    graph = random_graph()
    recipe = Recipe.of("complex:batch=32,epochs=3,negatives=11", graph)
    poison = Poison(deleted=graph.train[:7], added=graph.test[:5])
    clean, edited, fewer = (
        Batches(graph, p, recipe, 4)
        for p in (Poison(), poison, replace(poison, added=graph.test[:1]))
    )
    for epoch in range(3):
        before, after = clean.triples(epoch), edited.triples(epoch)
        changed = (before != after[:, :32]).any(2)
        assert sorted(before[changed].tolist()) == poison.deleted.tolist()
        assert (after[:, :32][changed] == clean.blank).all()
        extra = after[:, 32:].reshape(-1, 3)
        assert sorted(extra[extra[:, 1] < 3].tolist()) == poison.added.tolist()
        assert fewer.homes(epoch)[0] == edited.homes(epoch)[0]
        candidates = [b.negatives(epoch).candidates(0, before[..., 0])[0] for b in (clean, edited)]
        np.testing.assert_array_equal(*candidates)
        assert all(len(set(row[EXACT:])) == 11 for row in candidates[0])
    assert (clean.triples(0) != clean.triples(1)).any()
