import json

import numpy as np
import pytest
import safetensors.numpy
import torch
from safetensors import safe_open

from mithridate import InputError, graph
from tests import oracles
from tests.conftest import QUICK, friends


def own_weights(path, **changes):
    """A file as a user would write it, with rows in an order of their own."""
    rng, train = np.random.default_rng(0), friends()["train"]
    entities = rng.permutation(sorted({e for s, _, o in train for e in (s, o)})).tolist()
    content = {
        "entities": rng.normal(size=(len(entities), 10)).astype(np.float32),
        "relations": rng.normal(size=(3, 10)).astype(np.float16),
        "entity_labels": entities,
        "relation_labels": ["town", "friend", "job"],
    }
    content |= {name: change(content) for name, change in changes.items()}
    tensors = {k: v for k, v in content.items() if isinstance(v, np.ndarray)}
    metadata = {k: json.dumps(v) for k, v in content.items() if isinstance(v, list)}
    safetensors.numpy.save_file(tensors, path, metadata)
    return tensors, {key: json.loads(value) for key, value in metadata.items()}


def obvious_mrr(model, tensors, labels):
    entities, relations = labels["entity_labels"], labels["relation_labels"]
    ids = {
        split: np.array(
            [(entities.index(s), relations.index(r), entities.index(o)) for s, r, o in t]
        )
        for split, t in friends().items()
    }
    tables = {name: torch.tensor(array).double() for name, array in tensors.items()}
    return (
        1 / oracles.ranks(graph.MODELS[model], tables, ids["test"], np.vstack(list(ids.values())))
    ).mean()


@pytest.mark.parametrize("model", ["complex", "distmult"])
def test_a_users_file_is_read_by_its_labels_and_layout(model, data, tmp_path):
    expected = obvious_mrr(model, *own_weights(tmp_path / "w"))
    result = graph.train(data, model=model, weights=tmp_path / "w")
    assert result.rows == [{"model": model, "test_mrr": pytest.approx(expected)}]
    recipe = result.record["inputs"]["recipes"][model]
    assert ("dim=5," if model == "complex" else "dim=10,") in recipe
    assert "reciprocal=false" in recipe


def test_an_export_is_the_victim_in_the_documented_layout(data, tmp_path):
    file = tmp_path / "victim.safetensors"
    trained = graph.audit(data, model=QUICK, attack="del-cos", retrains=1, export=file)
    with safe_open(file, "np") as opened:
        labels = {k: json.loads(v) for k, v in opened.metadata().items() if k.endswith("_labels")}
    tensors = safetensors.numpy.load_file(file)
    assert set(tensors) == {"entities", "relations", "inverse_relations"}
    assert graph.train(data, weights=file).rows[0]["test_mrr"] == pytest.approx(
        obvious_mrr("complex", tensors, labels)
    )
    loaded = graph.audit(data, attack="del-cos", retrains=1, weights=file)
    assert (loaded.edits, loaded.outcomes) == (trained.edits, trained.outcomes)
    assert any("Mithridate's recipe" in note for note in loaded.notes)
    with pytest.raises(InputError, match="is no distmult model"):
        graph.train(data, model="distmult", weights=file)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "transe:epochs=5"},
        {"model": "conve:epochs=5,filters=3"},
        {"model": "distmult:epochs=2", "preset": "paper"},
    ],
)
def test_every_kind_of_export_comes_back_whole_with_its_recipe(settings, data, tmp_path):
    trained = graph.train(data, **settings, export=tmp_path / "w")
    loaded = graph.train(data, weights=tmp_path / "w")
    assert loaded.rows[0]["test_mrr"] == trained.rows[0]["test_mrr"]
    assert [*loaded.record["inputs"]["recipes"].values()] == [
        *trained.record["inputs"]["recipes"].values()
    ]
    with pytest.raises(InputError, match="has to watch the victim's training"):
        graph.attack(data, weights=tmp_path / "w", attack="del-rollback")


def test_changed_weights_are_not_served_a_stale_result(data, tmp_path):
    settings = dict(model="complex", weights=tmp_path / "w", out=tmp_path / "run")
    own_weights(tmp_path / "w")
    first = graph.train(data, **settings)
    own_weights(tmp_path / "w", relations=lambda c: -c["relations"])
    assert graph.train(data, **settings).rows != first.rows


@pytest.mark.parametrize(
    ("changes", "model", "message"),
    [
        ({}, None, "does not say which model"),
        ({}, "complex:dim=64", "has dim=5"),
        ({"entities": lambda c: c["entities"] * np.nan}, "complex", "not finite"),
        ({"entities": lambda c: c["entities"][1:]}, "complex", "a row for each"),
        ({"entities": lambda c: c["entities"].astype(int)}, "complex", "expected floats"),
        ({"relations": lambda c: c["relations"][:, :4].copy()}, "complex", "for entities, where"),
        ({"relations": lambda c: None}, "complex", "expected entities, relations"),
        ({"entity_labels": lambda c: None}, "complex", "metadata needs entity_labels"),
        ({"relation_labels": lambda c: ["town", "job", "job"]}, "complex", "a label twice"),
        ({"relation_labels": lambda c: ["town", "job", "x"]}, "complex", "such as 'friend'"),
    ],
)
def test_unusable_weights_are_refused(changes, model, message, data, tmp_path):
    own_weights(tmp_path / "w", **changes)
    with pytest.raises(InputError, match=message):
        graph.train(data, model=model, weights=tmp_path / "w")


def test_a_pickle_is_never_loaded(data, tmp_path):
    torch.save({"entities": torch.zeros(3)}, tmp_path / "w.pt")
    with pytest.raises(InputError, match="not a safetensors file"):
        graph.train(data, model="complex", weights=tmp_path / "w.pt")


def test_an_export_overwrites_no_other_kind_of_file(data):
    with pytest.raises(InputError, match="is no weights file"):
        graph.train(data, export=data / "train.txt")
