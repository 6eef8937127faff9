import numpy as np
import pytest
import torch

from mithridate.graph import MODELS, shards
from mithridate.graph.attacks import gradients, similarity
from mithridate.graph.recipe import Recipe
from mithridate.graph.shards import Shard
from mithridate.graph.training import fit
from mithridate.graph.triples import Graph, no_triples
from tests import oracles
from tests.conftest import attacker_of, random_embeddings, random_graph

RATERS = [
    (gradients.gradient_similarity, oracles.gradient),
    (similarity.instance_similarity, oracles.features),
]


def check(rate, vector, victim, graph, targets, tolerance):
    near = Shard.whole(graph).neighbourhoods(targets)
    found, tables = rate(attacker_of(victim, graph, targets), near), oracles.tables_of(victim)
    for index, target in enumerate(targets):
        triples = oracles.neighbours(graph.train, target)
        expected = oracles.similarities(vector, victim.model, tables, target, triples)
        for measure, values in expected.items():
            power = 2 if measure == "l2" else 1  # the root of a zero distance's rounding is large
            error = np.abs(found[measure][near.target_of == index] ** power - values**power).max()
            assert error < tolerance * np.abs(values**power).max(), measure


@pytest.mark.parametrize(("rate", "vector"), RATERS)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("reciprocal", [True, False])
def test_ratings_match_the_dense_oracle(rate, vector, model, reciprocal, device):
    graph = random_graph()
    victim = random_embeddings(graph.size, model, reciprocal).to(device)
    check(rate, vector, victim, graph, np.vstack([graph.test[:6], [[3, 1, 3]]]), 1e-4)


@pytest.mark.parametrize(("rate", "vector"), RATERS)
@pytest.mark.parametrize("model", MODELS)
def test_tiles_and_chunks_change_nothing(rate, vector, model, device, monkeypatch):
    monkeypatch.setattr(gradients, "tile_rows", lambda device: 8)
    monkeypatch.setattr(gradients, "CHUNK_PAIRS", 5)
    monkeypatch.setattr(shards, "CHUNK_PAIRS", 5)
    graph = random_graph()
    check(
        rate, vector, random_embeddings(graph.size, model).to(device), graph, graph.test[:6], 1e-4
    )


def test_scores_too_large_for_a_plain_exponential(device):
    graph = random_graph()
    victim = random_embeddings(graph.size)
    victim.entities[:, 0] = 12
    victim.relations[:, :2] = victim.inverse_relations[:, :2] = torch.tensor([1.0, 0])
    victim = victim.to(device)
    assert oracles.scores(victim.model, oracles.tables_of(victim), graph.test[0]).min() > 100
    check(*RATERS[0], victim, graph, graph.test[:4], 1e-3)


def test_tiny_gradients_of_an_overfitted_model_keep_their_digits(device, monkeypatch):
    ring = np.array([(e, r, (e + 1 + r) % 30) for e in range(30) for r in range(3)])
    graph = Graph.of(ring, no_triples(), no_triples())
    victim = fit(graph, Recipe.of("complex:dim=16,epochs=30,n3=0", graph), 0, device)
    check(*RATERS[0], victim, graph, ring[:3], 1e-3)
    monkeypatch.setattr(gradients, "DELICATE", -np.inf)  # float32 alone is not enough here
    with pytest.raises(AssertionError):
        check(*RATERS[0], victim, graph, ring[:3], 1e-3)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_shards_hold_each_neighbour_once(count):
    graph = random_graph()
    targets = np.vstack([graph.test, [[0, 1, 0]]])
    parts = [Shard(**part).neighbourhoods(targets) for part in shards.parts(graph, count)]
    loads = shards.loads(graph, targets, count)
    for index, target in enumerate(targets):
        held = [part.triples[part.triple_of[part.target_of == index]] for part in parts]
        assert sorted(np.vstack(held).tolist()) == oracles.neighbours(graph.train, target).tolist()
        assert [len(triples) > 0 for triples in held] == (loads[:, index] > 0).tolist()
    assert loads[:, -1].max() < 2 * loads[:, -1].mean()  # the hub is shared out


def test_a_zero_vector_has_cosine_zero():
    products = torch.tensor([[0.0], [0.0], [2.0]])
    assert similarity.similarities(products)["cos"].tolist() == [0]
