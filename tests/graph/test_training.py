from dataclasses import replace

import numpy as np
import pytest
import torch

from mithridate.graph import training
from mithridate.graph.batches import Batches, Poison
from mithridate.graph.data import read_data
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.ranking import filtered_ranks, mrr
from mithridate.graph.recipe import EXACT, Recipe
from mithridate.graph.training import Trainer, fit
from tests import oracles
from tests.conftest import QUICK, friends, random_graph


def obvious_loss(recipe, tables, triples, negatives):
    """The sampled softmax and N3, one triple at a time."""

    def cubes(row):
        return row.view(recipe.model.parts, -1).norm(dim=0).pow(3).sum()

    entities, total = tables["entities"], 0
    inverse = tables.get("inverse_relations", tables["relations"])
    for s, r, o in triples:
        both = oracles.scores(recipe.name, tables, (s, r, o))
        for scores, given, answer, relations in (
            (both[0], s, o, tables["relations"]),
            (both[1], o, s, inverse),
        ):
            sampled = scores[[e for e in negatives if e not in (s, o)]].exp().sum()
            partition = scores[list({s, o})].exp().sum() + sampled * len(entities) / len(negatives)
            penalty = cubes(entities[given]) + cubes(relations[r]) + cubes(entities[answer])
            total = total + partition.log() - scores[answer] + recipe.n3 * penalty
    return total


@pytest.mark.parametrize("model", ["complex", "distmult"])
@pytest.mark.parametrize("reciprocal", ["true", "false"])
@pytest.mark.parametrize("shared_relations", [0, 100])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_hand_written_gradients_match_autograd(
    model, reciprocal, shared_relations, dtype, tolerance, device, monkeypatch
):
    monkeypatch.setattr(training, "MAX_SHARED_RELATIONS", shared_relations)
    monkeypatch.setattr(training, "ENTITY_SCALE", 0.7)
    monkeypatch.setattr(training, "RELATION_SCALE", 0.7)
    graph = random_graph(triples=80)
    spec = f"{model}:dim=6,batch=1000,negatives=15,epochs=1,reciprocal={reciprocal}"
    recipe = Recipe.parse(spec).completed(graph)
    poison = Poison(deleted=graph.train[5:9], added=graph.test[:3])
    trainer = Trainer(Batches(graph, poison, recipe, seed=1), device, dtype)
    layout = trainer.lay_out(0, trainer.batches.triples(0))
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


def test_the_fast_loop_matches_plain_adagrad(device):
    graph = random_graph()
    recipe = Recipe.parse("complex:dim=4,batch=100,epochs=2,negatives=9").completed(graph)
    fast, slow = (Trainer(Batches(graph, Poison(), recipe, 0), device, torch.float32) for _ in "ab")
    fast.run()
    steps = [
        [torch.from_numpy(part).to(device) for part in parts]
        for epoch in range(2)
        for parts in zip(*slow.lay_out(epoch, slow.batches.triples(epoch)), strict=True)
    ]
    for number, (ids, slots, places) in enumerate(steps):
        rate = recipe.lr * min(1, (1 - number / len(steps)) / training.DECAY_FRACTION)
        rows = list(zip(ids.tolist(), slow.gradients(ids, slots, places), strict=True))
        for row, gradient in rows:
            slow.squares[row] += gradient**2
        for row, gradient in rows:
            share = 1 if row <= graph.size.entities else training.RELATION_RATE
            slow.table[row] -= rate * share * gradient / slow.squares[row].sqrt()
    torch.testing.assert_close(fast.table, slow.table, atol=2e-3, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("spec", [QUICK, "distmult:dim=32,epochs=25,reciprocal=false"])
def test_training_learns_a_symmetric_relation(spec, dtype, device, monkeypatch):
    monkeypatch.setattr(training, "fast_dtype", lambda device: dtype)
    graph = read_data(friends(), seed=0).graph
    model = fit(graph, Recipe.parse(spec).completed(graph), 0, device)
    assert mrr(filtered_ranks(model, graph.test, graph.known)) > 0.85


def test_a_seed_decides_the_model(device):
    graph = random_graph()
    recipe = Recipe.parse("complex:dim=8,epochs=3").completed(graph)
    first, again, other = (fit(graph, recipe, seed, device).entities for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.allclose(first, other, atol=0.1)


def test_edits_move_no_other_triple_and_no_negative():
    graph = random_graph()
    recipe = Recipe.parse("complex:batch=32,epochs=3,negatives=11").completed(graph)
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
        candidates = [b.candidates(epoch, before[..., 0])[0] for b in (clean, edited)]
        np.testing.assert_array_equal(*candidates)
        assert all(len(set(row[EXACT:])) == 11 for row in candidates[0])
    assert (clean.triples(0) != clean.triples(1)).any()
