from dataclasses import replace

import numpy as np
import pytest
import torch

from mithridate import RunError
from mithridate.graph import MODELS, ranking, screening
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.ranking import filtered_ranks
from tests import oracles
from tests.conftest import random_embeddings, random_graph


def obvious_ranks(embeddings, triples, graph):
    known = np.vstack(list(graph.splits.values()))
    return oracles.ranks(embeddings.model, oracles.tables_of(embeddings), triples, known)


@pytest.fixture(params=[64, 512], autouse=True)
def tile_rows(request, monkeypatch):
    monkeypatch.setattr(ranking, "tile_rows", lambda device: request.param)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("reciprocal", [True, False])
def test_ranks_match_the_obvious_loop(model, reciprocal, device):
    graph = random_graph(entities=150, triples=600)
    embeddings = random_embeddings(graph.size, model, reciprocal).to(device)
    unknown = [[0, 0, 149], [0, 0, 148]]  # they share a query, and so are each other's rivals
    triples = np.vstack([graph.test, graph.train[:100], unknown])
    found = filtered_ranks(embeddings, triples, graph.known)
    np.testing.assert_array_equal(found, obvious_ranks(embeddings, triples, graph))


def test_equal_vectors_tie_in_whichever_tile_they_lie(device):
    graph = random_graph(entities=150, triples=600)
    embeddings = random_embeddings(graph.size, columns=128, scale=0.3)
    copies = replace(embeddings, entities=embeddings.entities[torch.arange(150) % 7]).to(device)
    found = filtered_ranks(copies, graph.test, graph.known)
    np.testing.assert_array_equal(found, obvious_ranks(copies, graph.test, graph))
    assert (found % 1 == 0.5).any()


def test_a_constant_model_gets_middle_ranks(device):
    graph = random_graph()
    constant = random_embeddings(graph.size, scale=0).to(device)
    found = filtered_ranks(constant, graph.test, graph.known)
    np.testing.assert_array_equal(found, obvious_ranks(constant, graph.test, graph))
    assert found.min() > 5


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_scores_that_are_not_finite_are_an_error(value):
    graph = random_graph()
    embeddings = random_embeddings(graph.size)
    embeddings.entities[5, 1] = value
    with pytest.raises(RunError, match="not finite"):
        filtered_ranks(embeddings, graph.test, graph.known)


@pytest.mark.parametrize("spacing", [0, 0.004, 1])
def test_screening_changes_no_rank(spacing, device, monkeypatch):
    """Entities come in fours: equal, too close for bfloat16 to order, or apart."""
    graph = random_graph(entities=600, triples=2000)
    embeddings = random_embeddings(graph.size, columns=32)
    centres = embeddings.entities[torch.arange(600) % 150]
    # On these grids float32 is exact, so that the expected ranks hold on any processor.
    entities = ((centres + spacing * embeddings.entities) * 256).round() / 256
    relations = embeddings.relations.round().clamp(-1, 1)
    embeddings = Embeddings(embeddings.model, entities, relations).to(device)
    vectors = embeddings.query_vectors(embeddings.ids(graph.train[-400:]))
    best = (vectors @ embeddings.entities.T).topk(6).indices.cpu().numpy()
    triples = np.column_stack([graph.train[-400:, :2], best[np.arange(400), np.arange(400) % 6]])
    graph = replace(
        graph, valid=triples[::2], test=np.column_stack([triples[:, :2], best[:, 0]])[::3]
    )

    monkeypatch.setattr(screening, "is_worthwhile", lambda entities: True)
    monkeypatch.setattr(screening, "tile_rows", lambda device: 64)
    monkeypatch.setattr(screening, "SAMPLE", 16)
    assert screening.Screen(embeddings).suits(triples).sum() > 200
    expected = obvious_ranks(embeddings, triples, graph)
    np.testing.assert_array_equal(filtered_ranks(embeddings, triples, graph.known), expected)
    if spacing == 0.004:  # the margin is what makes it exact
        monkeypatch.setattr(screening, "ERROR", 0)
        assert (filtered_ranks(embeddings, triples, graph.known) != expected).any()
