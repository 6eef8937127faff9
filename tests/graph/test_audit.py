import json

import fsspec
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import torch

from mithridate import InputError, RunError, graph
from mithridate.graph import Result, pipeline, tasks
from mithridate.graph.report import render_report
from tests.conftest import QUICK, friends, snapshot, write_splits

SMALL = dict(model=QUICK, attack="del-cos", targets=8, retrains=1)
ATTACKS = ["del-grad-cos", "del-cos", "add-cos", "del-random-global"]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    graph.audit(friends(), model=QUICK, attack=ATTACKS, targets=10, retrains=2, out=folder)
    return folder


def test_the_planted_weakness_is_found_and_random_edits_miss_it(out):
    rows = {row["attack"]: row for row in Result.load(out).rows}
    assert list(rows) == ["control", *ATTACKS]
    assert rows["control"]["mrr"] > 0.9
    assert rows["del-cos"]["damage_low"] > 0.5
    assert rows["del-grad-cos"]["damage_low"] > 0.5
    assert abs(rows["del-random-global"]["damage"]) < 0.2
    for edit in pq.read_table(out / "edits").filter(pc.field("attack") == "del-cos").to_pylist():
        assert (edit["object"], edit["subject"]) == (edit["target_subject"], edit["target_object"])


def test_the_summary_follows_from_the_outcomes(out):
    outcomes, summary = (
        pq.read_table(out / "outcomes"),
        json.loads((out / "summary.json").read_text()),
    )
    assert outcomes.num_rows == 5 * 10 * 2
    assert list(summary["seconds"]) == ["read", "train", "attack", "measure"]
    for row in summary["rows"]:
        arm = outcomes.filter(pc.field("attack") == row["attack"])
        ranks = np.concatenate([arm["subject_rank"], arm["object_rank"]])
        assert row["mrr"] == pytest.approx((1 / ranks).mean())
        assert row["hits_at_1"] == pytest.approx((ranks == 1).mean())
        assert row["damage"] == pytest.approx(summary["rows"][0]["mrr"] - row["mrr"])
        assert row["damage_low"] <= row["damage"] <= row["damage_high"]


def test_the_report_is_rebuilt_from_stored_results_alone(out):
    page = render_report(Result.load(out))
    assert page == (out / "report.html").read_text()
    assert "can be poisoned" in page
    assert "--attack del-grad-cos --attack del-cos" in page


def test_arms_share_their_seeds_and_none_is_the_victims(data, monkeypatch):
    calls, fit = [], tasks.fit
    monkeypatch.setattr(tasks, "fit", lambda *args: calls.append(args[2]) or fit(*args))
    graph.audit(data, **SMALL | {"retrains": 2})
    victim, *retrains = calls
    assert retrains[:2] == retrains[2:]
    assert len({victim, *retrains}) == 3


def test_each_command_reuses_what_the_one_before_did(data, tmp_path):
    settings = dict(model=QUICK, out=tmp_path / "run")
    assert graph.train(data, **settings).summary["steps"] == {"run": 3, "reused": 0}
    attacked = graph.attack(data, attack="del-cos", targets=8, **settings)
    assert attacked.summary["steps"] == {"run": 3, "reused": 3}  # shards, shortlists and edits
    first = graph.audit(data, **SMALL | settings)
    assert first.summary["steps"] == {"run": 2, "reused": 6}
    assert first.edits == attacked.edits
    again = graph.audit(data, **SMALL | settings)
    assert again.summary["steps"] == {"run": 0, "reused": 8}
    assert (again.rows, again.outcomes) == (first.rows, first.outcomes)
    further = graph.audit(data, **SMALL | settings | {"attack": ["del-cos", "add-l2"]})
    assert further.summary["steps"] == {"run": 2, "reused": 8}  # its edits and its retrain


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"budget": 2},
        {"targets": 5},
        {"model": QUICK + ",n3=0.04"},
        {"data": friends(1)},
    ],
)
def test_a_changed_setting_is_never_served_a_stale_result(change, tmp_path):
    settings = SMALL | {"data": friends()}
    before = graph.audit(**settings, out=tmp_path)
    after, fresh = graph.audit(**settings | change, out=tmp_path), graph.audit(**settings | change)
    assert (after.edits, after.outcomes) == (fresh.edits, fresh.outcomes)
    assert after.outcomes != before.outcomes


def test_a_failed_run_says_so_and_resumes(data, tmp_path, monkeypatch):
    retrain = tasks.retrain

    def fail_when_poisoned(stored, trial, *args, **kwargs):
        if trial.edits:
            raise MemoryError
        retrain(stored, trial, *args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(RunError, match="ran out of memory"):
        patch.setattr(tasks, "retrain", fail_when_poisoned)
        patch.setattr("mithridate.engine.sizing.MAX_LANES", 1)  # so the control has finished
        graph.audit(data, **SMALL, out=tmp_path / "run")
    assert json.loads((tmp_path / "run/run.json").read_text())["status"] == "failed"
    with pytest.raises(InputError, match="no finished run"):
        Result.load(tmp_path / "run")
    assert graph.audit(data, **SMALL, out=tmp_path / "run").summary["steps"]["run"] == 1


def test_batches_of_targets_do_not_change_the_edits(data, monkeypatch):
    settings = dict(model=QUICK, attack=["del-l2", "add-random-near", "del-random-near"], budget=2)
    whole = graph.attack(data, **settings).edits
    monkeypatch.setattr(pipeline, "BATCH_PAIRS", 30)
    assert graph.attack(data, **settings).edits == whole


def test_a_caller_who_has_switched_off_gradients_gets_the_same_edits(data):
    settings = dict(
        model="transe:epochs=9", attack="del-search:replicas=0", target_rank=99, targets=2
    )
    with torch.no_grad():
        edits = graph.attack(data, **settings).edits
    assert edits == graph.attack(data, **settings).edits


def test_a_zero_budget_changes_nothing(data):
    control, attacked = graph.audit(data, **SMALL, budget=0).rows
    assert attacked["mrr"] == control["mrr"]
    assert (attacked["damage"], attacked["edits"], attacked["targets_without_edit"]) == (0, 0, 8)


def test_named_targets_are_attacked_whatever_their_rank(data):
    targets = [("p1", "friend", "town0"), friends()["test"][0]]
    result = graph.audit(data, model=[QUICK, "distmult:epochs=9"], targets_file=targets, retrains=1)
    controls = result.outcomes.filter(pc.field("attack") == "control").to_pylist()
    assert [row["target_object"] for row in controls] == ["town0", targets[1][2]] * 2
    assert controls[0]["object_rank"] > 1
    assert [row["model"] for row in result.rows] == [QUICK] * 5 + ["distmult:epochs=9"] * 5


def test_too_few_targets_are_counted_and_training_triples_are_never_among_them():
    splits = friends()
    result = graph.attack(splits | {"test": splits["test"] + splits["train"][:50]}, model=QUICK)
    chosen = result.edits.select(["target_subject", "target_relation", "target_object"])
    assert {tuple(row.values()) for row in chosen.to_pylist()} <= set(splits["test"])
    assert any("fewer targets than the 100" in note for note in result.notes)


def test_labels_stay_text_in_tables_and_in_the_report(tmp_path):
    def rename(label):
        return label if label == "friend" else f"<script>00{label}</script>"

    splits = {name: [tuple(map(rename, t)) for t in split] for name, split in friends().items()}
    result = graph.audit(write_splits(tmp_path / "<b>", splits), **SMALL, out=tmp_path / "run")
    assert result.edits["subject"][0].as_py().startswith("<script>00p")
    page = (tmp_path / "run/report.html").read_text()
    assert "&lt;script&gt;00p" in page
    assert "<script" not in page
    assert "/<b>" not in page


def test_a_run_works_on_another_file_system(data, tmp_path):
    fsspec.filesystem("memory").put(str(data), f"{tmp_path.name}/data", recursive=True)
    root = f"memory://{tmp_path.name}"
    result = graph.audit(f"{root}/data", **SMALL, out=f"{root}/run")
    assert Result.load(f"{root}/run").outcomes == result.outcomes
    assert result.outcomes == graph.audit(data, **SMALL).outcomes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"attack": "del-coss"}, "Did you mean 'del-cos'"),
        ({"attack": "del-cos:k=1"}, "takes no parameters"),
        ({"attack": []}, "at least one attack"),
        ({"model": "complx"}, "Did you mean 'complex'"),
        ({"model": "complex:epoch=3"}, "Did you mean 'epochs'"),
        ({"model": "complex:dim=0"}, "dim must be a whole number from 1"),
        ({"model": "complex:lr=nan"}, "lr must be a number"),
        ({"model": "complex:dim"}, "as key=value"),
        ({"targets": 0}, "targets is 0"),
        ({"targets": "many"}, "targets is 'many'"),
        ({"target_rank": "10-2"}, "target_rank is '10-2'"),
        ({"attack": "add-symmetry:decoy=best"}, "decoy must be truth or rank or cos"),
        ({"defence": "filtre"}, "Did you mean 'filter'"),
        ({"defence": "ensemble:members=1"}, "members must be a whole number from 2"),
        ({"preset": "papers"}, "Did you mean 'paper'"),
        ({"model": "conve:dim=51"}, "conve needs a dim"),
        ({"model": 3}, "model is 3"),
        ({"isolate": -1}, "isolate is -1"),
        ({"budget": -1}, "budget is -1"),
        ({"budget": 900_000}, "over the limit"),
        ({"workers": 0}, "workers is 0"),
        ({"workers": 1000}, "use fewer workers"),
        ({"device": "tpu"}, "unknown device"),
        ({"targets_file": [("a", "b", "c")]}, "not both"),
        ({"weights": "missing.safetensors"}, "no such file"),
    ],
)
def test_a_bad_setting_is_refused_and_leaves_the_run_untouched(change, message, out):
    before = snapshot(out)
    with pytest.raises(InputError, match=message):
        graph.audit(friends(), **SMALL | change, out=out)
    assert snapshot(out) == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("report.html", "mine", "is not part of a run"),
        ("run.json", '{"mine": 1}', "is not a Mithridate run record"),
        (
            "run.json",
            '{"format_version": 99, "status": "", "versions": {"mithridate": "9"}}',
            "newer",
        ),
    ],
)
def test_a_folder_with_other_content_is_not_overwritten(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        graph.train(friends(), out=tmp_path)
    assert list(snapshot(tmp_path).values()) == [content.encode()]
