import numpy as np
import pyarrow.compute as pc
import pytest
import torch

from mithridate import graph
from mithridate.graph import DEFENCES, MODELS, Result
from mithridate.graph.attacks.gradients import gradient_similarity
from mithridate.graph.attacks.influence import gradient
from mithridate.graph.defences import find_defence
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.shards import Shard
from mithridate.graph.triples import Poison
from tests import oracles
from tests.conftest import GRAPH, QUICK, TARGETS, attacker_of, friends, random_embeddings

CPU = torch.device("cpu")
POISON = Poison(deleted=GRAPH.train[5:9], added=GRAPH.test[:3])
FILTER, ENSEMBLE = "filter:fraction=0.05", "ensemble:members=2"
ATTACKS = ["del-rollback", "add-random-near"]


def as_set(triples):
    return set(map(tuple, triples.tolist()))


@pytest.mark.parametrize("spec", [*DEFENCES, "filter:fraction=0.5", "ensemble:fraction=0.01"])
def test_a_defence_trains_on_part_of_what_it_is_given_and_keeps_every_id(spec):
    plan, again = (find_defence(spec).plan(GRAPH, POISON, 3, CPU) for _ in "ab")
    for (poison, seed), (same, same_seed) in zip(plan.members, again.members, strict=True):
        triples = poison.applied(GRAPH)
        assert (as_set(triples), seed) == (as_set(same.applied(GRAPH)), same_seed)
        assert as_set(triples) <= as_set(POISON.applied(GRAPH))
        assert set(triples[:, [0, 2]].ravel()) == set(range(GRAPH.size.entities))
        assert set(triples[:, 1]) == set(range(GRAPH.size.relations))
    if plan.flagged is not None:
        assert as_set(plan.flagged) == as_set(POISON.applied(GRAPH)) - as_set(triples)


def test_subsamples_are_even_and_paired_between_arms():
    clean, edited = (
        find_defence("ensemble").plan(GRAPH, p, 3, CPU).members for p in (None, POISON)
    )
    kept = [as_set(poison.applied(GRAPH)) for poison, _ in clean]
    counts = [sum(triple in each for each in kept) for triple in as_set(GRAPH.train)]
    assert min(counts) == np.median(counts) == 3
    for before, (poison, _) in zip(kept, edited, strict=True):
        assert before ^ as_set(poison.applied(GRAPH)) <= as_set(POISON.added) | as_set(
            POISON.deleted
        )
    assert [seed for _, seed in clean] == [seed for _, seed in edited]
    assert len({seed for _, seed in clean}) == 4


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("reciprocal", [True, False])
def test_an_ensemble_is_a_model_with_its_members_mean_score(model, reciprocal):
    members = [random_embeddings(GRAPH.size, model, reciprocal, seed=seed) for seed in range(3)]
    joined = Embeddings.joined(members)
    joined = Embeddings.from_arrays(joined.model, joined.arrays())
    each = torch.stack([oracles.scores(m.model, oracles.tables_of(m), TARGETS[0]) for m in members])
    expected = -each.norm(dim=0) if model == "transe" else each.mean(0)
    found = joined.scores(joined.query_vectors(joined.ids(GRAPH.size.both_ways(TARGETS)[0])))
    torch.testing.assert_close(found, expected.float())

    near = Shard.whole(GRAPH).neighbourhoods(TARGETS[:1])
    dots = gradient_similarity(attacker_of(joined, GRAPH, TARGETS[:1]), near)["dot"]
    mine, *others = (
        [t.flatten() for t in gradient(joined, x).values()] for x in [TARGETS[0], *near.triples]
    )
    np.testing.assert_allclose(dots, [oracles.dot(mine, g) for g in others], rtol=1e-3, atol=1e-3)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    settings = dict(model=QUICK, attack=ATTACKS, targets=10, retrains=2, out=folder)
    graph.audit(friends(), defence=[FILTER, ENSEMBLE], **settings)
    return folder


def test_each_defence_is_shown_beside_none_with_its_own_control_and_cost(out):
    result = Result.load(out)
    rows = {(row["defence"], row["attack"]): row for row in result.rows}
    assert list(rows) == [(d, a) for d in ("none", FILTER, ENSEMBLE) for a in ("control", *ATTACKS)]
    for (defence, attack), row in rows.items():
        assert row["damage"] == pytest.approx(rows[defence, "control"]["mrr"] - row["mrr"])
        if defence != "none":
            assert row["gain"] == pytest.approx(row["mrr"] - rows["none", attack]["mrr"])
            lost = rows["none", "control"]["test_mrr"] - rows[defence, "control"]["test_mrr"]
            assert row["clean_mrr_lost"] == pytest.approx(lost)
    page = (out / "report.html").read_text()
    assert f"the defence {ENSEMBLE}" in page
    assert "Precision" in page


def test_a_defended_model_is_attacked_anew(out):
    edits = Result.load(out).edits.filter(pc.field("attack") == "del-rollback")
    scores = [edits.filter(pc.field("defence") == d)["score"] for d in ("none", FILTER, ENSEMBLE)]
    assert scores[0] != scores[1] != scores[2] != scores[0]


def test_the_filter_finds_planted_triples_better_than_chance(out):
    rows = {row["attack"]: row for row in Result.load(out).rows if row["defence"] == FILTER}
    found = rows["add-random-near"]
    assert rows["control"]["flagged"] == pytest.approx(0.05 * len(friends()["train"]), abs=1)
    assert rows["control"]["precision"] is rows["del-rollback"]["recall"] is None
    assert found["recall"] > 0.3
    assert found["precision"] == pytest.approx(found["recall"] * 10 / found["flagged"], rel=0.05)
