"""Calls that run out of memory, and trainings that are cut off, in every domain that has them."""

import pytest
import torch

from mithridate import RunError, graph, recsys, text
from mithridate.engine import devices
from mithridate.engine.checkpoints import Checkpoints
from mithridate.engine.pool import Call, Worker
from mithridate.engine.store import Store
from mithridate.graph import ranking
from mithridate.graph.attacks import gradients
from mithridate.graph.recipe import Recipe
from mithridate.graph.training import fit
from mithridate.recsys.victims import base
from mithridate.text.victims import find_design_to_train, training
from tests.conftest import GRAPH, QUICK, tiny
from tests.recsys.conftest import tastes, write_ratings
from tests.text.conftest import reviews


def scarce(monkeypatch, module, name, most, size):
    """Makes a function run out of memory, as a GPU would, on more than so many numbers."""
    function, refusals = getattr(module, name), []

    def limited(*arguments):
        if size(*arguments) > most:
            refusals.append(name)
            raise torch.OutOfMemoryError
        return function(*arguments)

    monkeypatch.setattr(module, name, limited)
    return refusals


@pytest.mark.parametrize("module", [ranking, gradients])
def test_graph_batches_shrink_until_they_fit(module, data, monkeypatch, device):
    monkeypatch.setattr("mithridate.graph.screening.is_worthwhile", lambda entities: False)
    settings = {"model": QUICK, "attack": "del-grad-cos", "device": device.type}
    roomy = graph.attack(data, **settings)
    refusals = scarce(monkeypatch, module, "inner", 64, lambda a, b: min(len(b), b.shape[1] * 9))
    tight = graph.attack(data, **settings)
    assert refusals
    assert tight.rows == roomy.rows
    assert tight.edits.drop("score") == roomy.edits.drop("score")


def test_recommender_batches_shrink_until_they_fit(tmp_path, monkeypatch, device):
    file = write_ratings(tmp_path / "ratings.csv", ratings := tastes())
    settings = {"model": "mf", "attack": "average", "targets": 2, "device": device.type}
    roomy = recsys.audit(file, **settings)
    most = ratings.size - 1
    monkeypatch.setattr(devices, "MIN_TILE", 8)
    refusals = scarce(monkeypatch, base, "standing", most, lambda scores, *_: scores.numel())
    tight = recsys.audit(file, **settings)
    assert refusals
    for key in ("prediction_shift", "hit_ratio_after", "rank_after"):
        assert tight.rows[0][key] == pytest.approx(roomy.rows[0][key], rel=1e-4)


def test_a_text_models_batches_shrink_and_no_text_becomes_an_error():
    def audit(most):
        def predict(texts):
            sizes.append(len(texts))
            if len(texts) > most:
                raise torch.OutOfMemoryError
            return [[0.2, 0.8] if "good" in each else [0.8, 0.2] for each in texts]

        sizes, rows = [], [(f"a good and happy film, take {n}", 1) for n in range(40)]
        return text.audit(rows, model=predict, attack="pwws", similarity="none"), max(sizes)

    (roomy, _), (tight, largest) = audit(10**6), audit(32)
    assert largest > 32
    assert tight.outcomes == roomy.outcomes


def test_a_call_that_never_fits_is_a_clear_error():
    def greedy(worker):
        sides.append(devices.tile_rows(worker.device))
        raise MemoryError

    sides = []
    with pytest.raises(RunError, match="greedy ran out of memory on cpu even in small batches"):
        Worker(torch.device("cpu")).run(Call("greedy", greedy))
    assert sides[:5] == [1024, 512, 256, 128, 64]
    assert devices.tile_rows(torch.device("cpu")) == 1024


def resumed(train, folder, device, cut=5):
    """What training gives when it is cut off and repeated, and the share done when it went on."""

    def stop(fraction):
        shares.append(fraction)
        if len(shares) == cut:
            raise KeyboardInterrupt

    shares, part = [], Store.at(folder) / "part"
    worker = Worker(device, checkpoint_seconds=0, report=stop)
    with pytest.raises(KeyboardInterrupt), Checkpoints(worker, part) as pace:
        train(pace)
    with Checkpoints(worker, part) as pace:
        found = train(pace)
    assert not list(folder.iterdir())
    return found, shares[cut] > shares[0]


@pytest.mark.parametrize("loss", ["sampled", "softmax", "bce"])
@pytest.mark.parametrize("model", graph.MODELS)
def test_a_graph_model_resumes_bit_for_bit(model, loss, tmp_path, device):
    sizes = "batches=4" if loss == "bce" else "batch=64"
    recipe = Recipe.of(f"{tiny(model)},epochs=3,loss={loss},{sizes}", GRAPH)
    found, went_on = resumed(lambda p: fit(GRAPH, recipe, 1, device, pace=p), tmp_path, device)
    assert went_on
    torch.testing.assert_close(found.tensors, fit(GRAPH, recipe, 1, device).tensors, rtol=0, atol=0)


@pytest.mark.parametrize("model", ["word-cnn", "lstm"])
def test_a_text_model_resumes_bit_for_bit(model, tmp_path, device):
    texts, labels = zip(*reviews(48), strict=True)
    classes = sorted(set(labels))
    indices = torch.tensor([classes.index(each) for each in labels]).numpy()
    design = find_design_to_train(f"{model}:epochs=2,batch=8")

    def train(*pace):
        return training.train(
            design, texts, indices, classes, 1, device, *pace
        ).network.state_dict()

    found, went_on = resumed(train, tmp_path, device)
    assert went_on
    torch.testing.assert_close(found, train(), rtol=0, atol=0)
