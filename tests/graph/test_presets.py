import numpy as np
import pytest
import torch

from mithridate import InputError, graph
from mithridate.graph import MODELS
from mithridate.graph.models.conve import Scaled
from mithridate.graph.presets import Preset
from mithridate.graph.recipe import Recipe
from mithridate.graph.training import full
from mithridate.graph.training.dropout import PairedDropout
from mithridate.graph.triples import Poison
from tests import oracles
from tests.conftest import GRAPH, friends, random_embeddings, random_graph, tiny

POISON = Poison(deleted=GRAPH.train[5:9], added=GRAPH.test[:3])


def trainer_of(spec, device, dtype=torch.float32, poison=POISON):
    recipe = Recipe.of(spec, GRAPH)
    kind = full.Softmax if recipe.loss == "softmax" else full.MultiLabel
    return kind(GRAPH, poison, recipe, 0, device, dtype)


def obvious_loss(trainer, tables, triples, slots):
    recipe, relations = trainer.recipe, GRAPH.size.relations
    if recipe.loss == "softmax":
        triples = triples[triples[:, 0] < GRAPH.size.entities]
        return oracles.batch_loss(trainer.model, tables, triples, recipe.n3, recipe.l2, True)
    asked = slots[slots[:, 0] < GRAPH.size.entities, :2]
    backward, train = asked[0, 1] >= relations, POISON.applied(GRAPH)
    asked, train = asked % [10**9, relations], train[:, ::-1] if backward else train
    rows, found = np.nonzero((asked[:, None] == train[:, :2]).all(2))
    assert len(set(rows)) == len(asked)
    penalty = recipe.l2 * sum(t.square().sum() for n, t in tables.items() if "shared" not in n)
    answers = rows, train[found, 2]
    return oracles.multi_label_loss(trainer.model, tables, asked, answers, backward, True) + penalty


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("loss", ["softmax,batch=70,n3=0.05", "bce,batches=3"])
@pytest.mark.parametrize("reciprocal", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 3e-2)])
def test_gradients_match_autograd(model, loss, reciprocal, dtype, tolerance, device, monkeypatch):
    monkeypatch.setattr(full, "MAX_SCORES", 1000)
    monkeypatch.setattr(
        full.FullTrainer, "initial", lambda _: random_embeddings(GRAPH.size, model, reciprocal)
    )
    quiet = ",filter_dropout=0,hidden_dropout=0" * (model == "conve")
    quiet += ",margin=0" * (model == "transe")
    trainer = trainer_of(f"{tiny(model)},loss={loss},l2=0,dropout=0{quiet}", device, dtype)
    for (triples, slots), _ in zip(trainer.batches(), range(2), strict=False):
        tables = oracles.tables_of(trainer.live)
        obvious_loss(trainer, tables, triples, slots).backward()
        drop = PairedDropout(0, 0, None)
        gradients = trainer.gradients(slots[slots[:, 0] < GRAPH.size.entities], drop)
        found = trainer.live.with_tensors(gradients).arrays()
        expected = {
            n: (t * 0 if t.grad is None else t.grad).detach().cpu() for n, t in tables.items()
        }
        gap = sum(np.square(found[name] - expected[name].numpy()).sum() for name in gradients)
        assert gap < tolerance**2 * sum(expected[name].square().sum() for name in gradients)


@pytest.mark.parametrize("spec", ["complex:loss=softmax,batch=70", "transe:loss=bce,batches=3"])
def test_the_loop_matches_plain_adam(spec, device):
    trainer, twin = (trainer_of(f"{spec},dim=4,epochs=2,dropout=0,l2=0.01", device) for _ in "ab")
    for _, step in trainer.steps():
        step()
    tables = oracles.tables_of(twin.live)
    optimiser = torch.optim.Adam(tables.values(), twin.recipe.lr)
    for triples, slots in twin.batches():
        optimiser.zero_grad()
        obvious_loss(twin, tables, triples, slots).backward()
        optimiser.step()
    for name, found in trainer.embeddings().arrays().items():
        np.testing.assert_allclose(found, tables[name].detach().cpu(), atol=2e-4)


def test_a_multi_label_epoch_asks_each_query_of_the_edited_graph_once_in_alternate_directions():
    batches = list(
        trainer_of("distmult:loss=bce,batches=4,epochs=1", torch.device("cpu")).batches()
    )
    asked = [slots[slots[:, 0] < GRAPH.size.entities, :2] for _, slots in batches]
    assert [set(each[:, 1] // 3) for each in asked] == [{1}, {0}] * 4
    expected = GRAPH.size.both_ways(POISON.applied(GRAPH))[..., :2].reshape(-1, 2)
    assert sorted(np.vstack(asked).tolist()) == np.unique(expected, axis=0).tolist()


def test_edits_move_no_dropout_mask():
    clean = PairedDropout(1, 7, np.arange(40))
    places = np.array([*range(3), *range(5, 43)])
    edited = PairedDropout(1, 7, places)
    first, second = (clean(torch.ones(40, 50), 0.2) for _ in "ab")
    for before in (first, second):
        assert torch.equal(edited(torch.ones(41, 50), 0.2)[:-3], before[places[:-3]])
        assert before.unique().tolist() == [0, 1.25]
        assert before.mean() == pytest.approx(1, abs=0.05)
    assert not torch.equal(first, second)


@pytest.mark.parametrize(
    ("preset", "model", "relations", "expected"),
    [
        (
            "paper",
            "complex",
            3,
            "loss=softmax dim=100 epochs=100 batch=128 lr=0.005 n3=0.05 dropout=0.4",
        ),
        ("paper", "transe", 60, "dim=200 batch=100 lr=0.001 l2=1e-09 n3=0.0 margin=0.0"),
        (
            "paper:data=fb15k-237",
            "conve:epochs=3",
            3,
            "epochs=3 lr=0.005 filters=32 hidden_dropout=0.5",
        ),
        (
            "paper:protocol=patterns",
            "distmult",
            3,
            "loss=bce dim=200 epochs=200 batches=50 lr=0.01",
        ),
        (
            "paper:protocol=patterns,data=wn18",
            "transe",
            3,
            "lr=0.01 batches=1500 margin=9.0 epochs=100",
        ),
    ],
)
def test_presets_hold_the_papers_values(preset, model, relations, expected):
    recipe = Recipe.of(model, random_graph(70, relations), Preset.parse(preset))
    assert {*expected.split(), "reciprocal=false"} <= set(str(recipe).partition(":")[2].split(","))


@pytest.mark.parametrize(
    ("preset", "model"),
    [
        ("paper", "complex:dim=16,epochs=40,lr=0.03"),
        ("paper:protocol=patterns", "distmult:dim=32,epochs=30,batches=8,lr=0.05"),
    ],
)
def test_an_audit_under_a_preset_finds_the_planted_weakness(preset, model):
    settings = dict(attack="del-cos", target_rank=10, targets="all", retrains=1)
    control, attacked = graph.audit(friends(), model=model, preset=preset, **settings).rows
    assert control["mrr"] > 0.6
    assert attacked["damage_low"] > 0.3


def test_a_parameter_of_another_loss_is_refused():
    with pytest.raises(InputError, match="negatives has no meaning with loss=softmax"):
        graph.train(friends(), model="complex:negatives=5", preset="paper")


def test_filter_dropout_in_place_has_the_gradient_of_a_plain_product():
    rows, factors = (
        torch.randn(6, 4, dtype=torch.float64, requires_grad=True),
        torch.rand(2, 4).double(),
    )
    torch.testing.assert_close(
        Scaled.apply(rows.clone(), factors), rows * factors.repeat_interleave(3, 0)
    )
    assert torch.autograd.gradcheck(lambda rows: Scaled.apply(rows.clone(), factors).exp(), [rows])
