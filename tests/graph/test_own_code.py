"""A user's own models, attacks and trainers."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from safetensors import safe_open

from mithridate import InputError, RunError, graph
from mithridate.graph import ATTACKS, Result
from mithridate.graph.attacks.gradients import gradient_similarity
from mithridate.graph.attacks.influence import gradient
from mithridate.graph.own_trainer import OwnTrainer
from mithridate.graph.ranking import filtered_ranks
from mithridate.graph.recipe import Recipe
from mithridate.graph.report import render_report
from mithridate.graph.shards import Shard
from mithridate.graph.training import fit
from tests import oracles
from tests.conftest import GRAPH, QUICK, TARGETS, attacker_of, friends, random_embeddings

ROTATE = f"{Path(__file__).parents[2]}/examples/rotate.py:RotatE"
SMALL = dict(attack="del-cos", targets=8, retrains=1)
MIXER = """
import torch
from mithridate.graph import Model

class Mixer(Model):
    def initial_shared(self, columns, generator):
        return {"mix": torch.eye(columns)}

    def query(self, given, relations, shared):
        return (given * relations) @ shared["mix"]
"""
MIRROR = """
import numpy as np
from settings import WEIGHT

def fit(triples, seed):
    '''Believes whatever it has seen the other way round.'''
    count = triples[:, [0, 2]].max() + 1
    seen = np.zeros((triples[:, 1].max() + 1, count, count))
    seen[triples[:, 1], triples[:, 2], triples[:, 0]] = WEIGHT
    noise = np.random.default_rng(seed).random(count)

    def score(entities, relations, side):
        return noise + (seen if side == "object" else seen.transpose(0, 2, 1))[relations, entities]

    return score
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings.py").write_text("WEIGHT = 5")
    return lambda text: (tmp_path / "own.py").write_text(text)


def test_the_example_model_is_attacked_by_everything_that_is_defined_for_it():
    model, composed = f"{ROTATE}:dim=16,epochs=25", ("criage", "inversion", "composition")
    control, attacked = graph.audit(friends(), model=model, **SMALL | {"attack": "del-direct"}).rows
    assert control["mrr"] > 0.5
    assert attacked["damage_low"] > 0.2
    attacks = [name for name in ATTACKS if not name.endswith(composed)]
    rows = graph.attack(friends(), model=model, attack=attacks, targets=2).rows
    assert all(row["edits"] for row in rows)
    with pytest.raises(InputError, match="does not say how its relations compose"):
        graph.attack(friends(), model=model, attack="add-inversion")


def test_a_models_shared_tensors_are_trained_and_count_in_its_gradients(write):
    write(MIXER)
    spec = "own.py:Mixer:dim=8,epochs=3"
    victim = fit(GRAPH, Recipe.of(spec, GRAPH), 0, torch.device("cpu"))
    assert not torch.equal(victim.shared["mix"], torch.eye(8))
    near = Shard.whole(GRAPH).neighbourhoods(TARGETS[:1])
    found = gradient_similarity(attacker_of(victim, GRAPH, TARGETS[:1], spec=spec), near)["dot"]
    mine, *others = (
        [t.flatten() for t in gradient(victim, x).values()] for x in [TARGETS[0], *near.triples]
    )
    np.testing.assert_allclose(found, [oracles.dot(mine, g) for g in others], rtol=1e-3, atol=1e-4)


def test_neither_weights_nor_results_load_the_code_that_they_name(write, tmp_path):
    write(MIXER)
    model = "own.py:Mixer:dim=8,epochs=3"
    first = graph.train(friends(), model=model, export="w", out="run")
    assert graph.train(friends(), model=model, weights="w").rows == first.rows
    write("open('ran', 'w')")
    with safe_open("w", "np") as opened:
        metadata = opened.metadata()
    assert str(tmp_path) not in json.dumps(metadata)
    safetensors.numpy.save_file(
        safetensors.numpy.load_file("w"), "w2", metadata | {"mithridate_model": model}
    )
    with pytest.raises(InputError, match="does not say which model"):
        graph.train(friends(), weights="w2")
    assert "own.py:Mixer" in render_report(Result.load("run"))
    assert not Path("ran").exists()


def test_an_attack_of_ones_own_is_held_to_the_rules(write):
    write(
        "from mithridate.graph import Attack, Edit\n"
        "def propose(situation):\n"
        "    yield from (Edit(situation.target), Edit(situation.target[::-1]))\n"
        "mirror = Attack('mirror', 'delete', 'delete the reverse', propose)\n"
    )
    result = graph.audit(friends(), model=QUICK, **SMALL | {"attack": ["own.py:mirror", "del-cos"]})
    assert result.rows[1]["damage"] == result.rows[2]["damage"] > 0.5


def test_a_trainer_picks_the_targets_and_bears_the_harm(write):
    write(MIRROR)
    settings = dict(model=QUICK, trainer="own.py:fit", out="run")
    result = graph.audit(
        friends(), **settings | SMALL, defence="ensemble:members=2,fraction=1", isolate=1
    )
    control, attacked, *defended = result.rows
    assert (attacked["model"], attacked["surrogate"]) == ("own.py:fit", QUICK)
    assert control["mrr"] == control["test_mrr"] == defended[0]["mrr"] == 1
    assert attacked["mrr"] < 0.2
    assert result.summary["most_harmed"][0]["alone"]["suffices"]
    assert any("edits were chosen on" in note for note in result.notes)

    assert graph.train(friends(), **settings).summary["steps"]["run"] == 0
    Path("settings.py").write_text("WEIGHT = 0.0")  # a module that the trainer imports
    assert graph.train(friends(), **settings).rows[0]["test_mrr"] < 0.2


def test_with_a_trainer_no_recipe_stands_in_for_the_weights(write):
    write(MIRROR)
    graph.train(friends(), model=QUICK, export="w")
    result = graph.audit(friends(), weights="w", trainer="own.py:fit", **SMALL)
    assert result.rows[1]["damage"] > 0.7
    assert not any("recipe" in note for note in result.notes)


def test_code_that_is_edited_during_a_run_stops_it_and_leaves_nothing_stale(write):
    write(MIRROR.replace("    count =", "    open('settings.py', 'a').write('#')\n    count ="))
    with pytest.raises(RunError, match="changed during the run"):
        graph.train(friends(), trainer="own.py:fit", out="run")
    assert not list(Path("run").glob("steps/retrain-*/_manifest.json"))


def test_a_scorer_is_ranked_as_embeddings_are():
    victim = random_embeddings(GRAPH.size)
    victim.entities[20:] = victim.entities[:20]  # ties

    def scorer(entities, relations, side):
        queries = np.stack([entities, relations + 3 * (side == "subject")], axis=1)
        return (victim.query_vectors(victim.ids(queries))[:, None] * victim.entities).sum(2)

    triples = np.vstack([GRAPH.test, [[0, 0, 39]]])
    queries = GRAPH.size.both_ways(triples).reshape(-1, 3)
    found = OwnTrainer("own.py:fit").ranks([scorer], queries, GRAPH.known)
    np.testing.assert_array_equal(found, filtered_ranks(victim, triples, GRAPH.known).ravel())


@pytest.mark.parametrize(
    ("code", "setting", "error", "message"),
    [
        ("", {"trainer": "other.py:fit"}, InputError, "other.py: no such file"),
        ("def fit(t, s): ...", {"trainer": "own.py:fitt"}, InputError, "Did you mean 'fit'"),
        ("", {"trainer": "own.py"}, InputError, "name a function"),
        ("fit = 1", {}, InputError, "is no function"),
        ("\ndef fit(:", {}, InputError, "SyntaxError.*line 2"),
        ("\nimport nowhere", {}, InputError, "own.py, line 2: ModuleNotFoundError"),
        ("def fit(t, s):\n 1 / 0", {}, RunError, "own.py:fit, line 2: ZeroDivisionError"),
        ("def fit(t, s): ...", {}, RunError, "returned a NoneType"),
        ("fit = lambda t, s: lambda e, r, side: e", {}, RunError, "gave the shape"),
        ("fit = lambda t, s: lambda e, r, _: [[1e999] * 132] * len(e)", {}, RunError, "not finite"),
        ("", {"model": "own.py"}, InputError, "say which object"),
        ("m = 1", {"model": "own.py:m"}, InputError, "is no model"),
        (MIXER, {"model": "own.py:Mixer:reciprocal=false"}, InputError, "needs reciprocal=true"),
        (MIXER[:-1] + "[:, :2]", {"model": "own.py:Mixer"}, InputError, "the two must be equal"),
    ],
)
def test_faulty_code_gets_one_clear_message(code, setting, error, message, write):
    write(code)
    with pytest.raises(error, match=message):
        graph.train(friends(), **setting or {"trainer": "own.py:fit"})
