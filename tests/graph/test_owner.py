"""Target rules, transfer, decoys, isolation and explanations."""

import numpy as np
import pyarrow.compute as pc
import pytest

from mithridate import InputError, graph
from mithridate.graph import cases, tasks
from mithridate.graph.lineup import Arm
from mithridate.graph.targets import best_ranked, parse_ranks
from tests.conftest import GRAPH, QUICK, friends, snapshot

OTHER = "distmult:dim=32,epochs=25"


@pytest.mark.parametrize(("rule", "expected"), [(1, [0]), ("10", [0, 1, 2]), ("11-100", [4])])
def test_a_target_has_both_its_ranks_within_the_rule(rule, expected):
    ranks = np.full((len(GRAPH.test), 2), 500.0)
    ranks[:5] = [(1, 1), (1, 1.5), (10, 10), (3, 11), (11, 100)]
    found = best_ranked(GRAPH, ranks, 99, 0, parse_ranks(rule))
    assert sorted(found.tolist()) == GRAPH.test[expected].tolist()


def test_transfer_chooses_edits_on_one_model_and_measures_harm_on_another():
    settings = dict(attack="add-cos", targets_file=friends()["test"][:6], retrains=1)
    matrix = graph.audit(friends(), model=[QUICK, OTHER], surrogate=[QUICK, OTHER], **settings)
    plain = graph.audit(friends(), model=OTHER, **settings)
    pairs = [(row["model"], row["surrogate"]) for row in matrix.rows]
    assert pairs == [(model, by) for model in (QUICK, OTHER) for by in (None, QUICK, OTHER)]

    def edits(model, by):
        chosen = matrix.edits.filter((pc.field("model") == model) & (pc.field("surrogate") == by))
        return chosen.select(["subject", "relation", "object"])

    assert edits(QUICK, OTHER) == edits(OTHER, OTHER) != edits(OTHER, QUICK)
    assert matrix.rows[5] == plain.rows[1] | {"surrogate": OTHER}
    assert matrix.rows[2]["test_mrr"] != matrix.rows[5]["test_mrr"]


def test_an_undefined_attack_is_refused_or_left_out_where_another_model_takes_it():
    with pytest.raises(InputError, match=r"del-criage cannot be run on complex.*only for distmult"):
        graph.attack(friends(), model=QUICK, attack=["del-cos", "del-criage"])
    result = graph.attack(friends(), model=[QUICK, OTHER], attack=["del-cos", "del-criage"])
    assert [row["attack"] for row in result.rows] == ["del-cos", "del-cos", "del-criage"]
    assert any("left out there" in note for note in result.notes)


def test_decoys_rise_and_a_composition_counts_two_triples(tmp_path):
    attacks = ["add-symmetry:decoy=cos", "add-composition"]
    result = graph.audit(
        friends(), model=QUICK, attack=attacks, targets=3, budget=2, retrains=2, out=tmp_path
    )
    control, symmetry, composition = result.rows
    assert (symmetry["edits"], composition["edits"], control["decoy_mrr"]) == (6, 12, None)
    assert symmetry["decoy_mrr_before"] < 0.05 < 0.15 < symmetry["decoy_mrr"]
    assert symmetry["damage"] > 0
    for edit in result.edits.filter(pc.field("attack") == attacks[0]).to_pylist():
        assert edit["decoy"] == edit["subject" if edit["decoy_side"] == "object" else "object"]
    outcomes = result.outcomes.filter(pc.field("attack") == attacks[0])
    ranks = np.array([outcomes["decoy_subject_rank"], outcomes["decoy_object_rank"]])
    assert symmetry["decoy_mrr"] == pytest.approx((1 / ranks).mean())
    assert "Decoy MRR before" in (tmp_path / "report.html").read_text()


def test_isolation_retrains_the_worst_targets_with_their_own_edits_on_new_seeds(monkeypatch):
    calls, fit = [], tasks.fit
    monkeypatch.setattr(tasks, "fit", lambda *args: calls.append(args[2::2]) or fit(*args))
    result = graph.audit(friends(), model=QUICK, attack="del-cos", targets=8, retrains=2, isolate=2)
    assert [len(poison.deleted) for _, poison in calls] == [0, 0, 0, 8, 8, 0, 0, 1, 1, 1, 1]
    assert not {seed for seed, _ in calls[:5]} & {seed for seed, _ in calls[5:]}
    named = result.summary["most_harmed"]
    assert [case["damage"] for case in named] == sorted((c["damage"] for c in named), reverse=True)
    assert np.mean([case["damage"] for case in named]) == pytest.approx(result.rows[1]["damage"])
    assert [bool(case["alone"]) for case in named] == [True] * 2 + [False] * 6
    for case in named[:2]:
        assert case["triples"] == [case["target"][::-1]]
        assert case["alone"]["suffices"]
        assert case["alone"]["mrr"] < 0.3 < 0.7 < case["alone"]["control_mrr"]


def test_edits_that_only_seem_to_harm_do_not_suffice(monkeypatch):
    blamed = cases.Case(Arm(QUICK, "del-random-global"), 0, 0.9)
    monkeypatch.setattr(cases, "most_harmed", lambda *_: [blamed])
    result = graph.audit(friends(), model=QUICK, attack="del-random-global", targets=4, isolate=1)
    assert result.summary["most_harmed"][0]["alone"]["suffices"] is False


@pytest.mark.parametrize("by", ["grad-cos", "cos", "rollback", "influence:damping=1"])
def test_explain_names_the_fact_that_a_prediction_rests_on(by):
    prediction = friends()["test"][0]
    result = graph.explain(friends(), *prediction, model=QUICK, by=by, top=4)
    triples = [(row["subject"], row["relation"], row["object"]) for row in result.rows]
    assert len(triples) == 4
    assert triples[0] == prediction[::-1]
    assert set(triples) <= set(friends()["train"])
    assert result.summary["prediction"]["object_rank"] == 1


def test_explain_can_measure_and_leaves_an_audits_results_alone(tmp_path):
    graph.audit(friends(), model=QUICK, attack="del-cos", retrains=1, out=tmp_path)
    before, prediction = snapshot(tmp_path), friends()["test"][0]
    result = graph.explain(friends(), *prediction, model=QUICK, top=3, retrains=2, out=tmp_path)
    assert result.summary["steps"]["reused"] == 2  # the graph and the victim
    assert result.rows[0]["damage"] > 0.5 > max(row["damage"] for row in result.rows[1:])
    assert before.items() <= snapshot(tmp_path).items()


@pytest.mark.parametrize(
    ("triple", "settings", "message"),
    [
        (("p1", "frend", "p2"), {}, "relation 'frend' is not in .* Did you mean 'friend'"),
        (("p1", "friend", "p2"), {"by": "random-near"}, "unknown method"),
        (("p1", "friend", "p2"), {"by": "criage"}, "only for distmult"),
        (("p1", "friend", "p2"), {"top": 0}, "top is 0"),
    ],
)
def test_explain_refuses_what_it_cannot_do(triple, settings, message):
    with pytest.raises(InputError, match=message):
        graph.explain(friends(), *triple, **settings)
