"""The four commands, through the Python API."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import torch

from mithridate import InputError, RunError, text
from mithridate.engine import spool
from mithridate.engine.store import Store
from mithridate.text import tasks
from mithridate.text.report import render_report
from mithridate.text.victims.weights import Stored
from tests.text.conftest import QUIET, TINY, keywords, reviews, write_csv

CNN, EXAMPLE = TINY["word-cnn"], Path(__file__).parents[2] / "examples/tfidf.py"


def where(table, **values):
    for key, value in values.items():
        table = table.filter(pc.field(key) == value)
    return table.to_pylist()


def exported(file):
    return Stored(Store.at(file)).load(torch.device("cpu"))


def test_the_summary_follows_from_the_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "PART_BYTES", 1)
    odd = [
        ("", "pos"),
        ("???", "pos"),
        ("÷", "neg"),
        ("awful", "neg"),
        ("superb", "neg"),
        ("x", ""),
    ]
    data = write_csv(tmp_path / "data.csv", [*reviews(100), *odd])
    result = text.audit(
        data, model=keywords, attack=["pwws", "random"], out=tmp_path / "run", **QUIET
    )
    assert pq.read_table(tmp_path / "run/outcomes") == result.outcomes
    assert pq.read_table(tmp_path / "run/edits") == result.edits
    assert len(list((tmp_path / "run/outcomes").glob("part*"))) == 4
    outcomes, (row, _) = where(result.outcomes, attack="pwws"), result.rows
    assert [o["row"] for o in outcomes] == list(range(106))
    assert [o["status"] for o in outcomes[100:]] == [
        "error",
        "failure",
        "skipped",
        "success",
        "skipped",
        "error",
    ]
    assert "line 102: the text is empty" in result.notes[0]
    tried = [o for o in outcomes if o["status"] in ("success", "failure")]
    broken = [o for o in tried if o["status"] == "success"]
    assert row["clean_accuracy"] == len(tried) / 104
    assert row["attacked_accuracy"] == (len(tried) - len(broken)) / 104
    assert row["attacked_accuracy_low"] < row["attacked_accuracy"] < row["attacked_accuracy_high"]
    assert row["success_rate"] == len(broken) / len(tried)
    assert row["changed_fraction"] == pytest.approx(
        np.mean([o["words_changed"] / o["tokens"] for o in tried])
    )
    assert row["queries"] == pytest.approx(np.mean([o["queries"] for o in tried]))
    edits = where(result.edits, attack="pwws")
    assert len(edits) == sum(o["words_changed"] for o in outcomes)
    assert row["unknown_fraction"] == pytest.approx(np.mean([e["is_unknown"] for e in edits]))
    assert all(
        keywords.classes[keywords([o["adversarial_text"]]).argmax()] != o["label"] for o in broken
    )
    assert result.summary["withstood"][0]["attacked_accuracy"] <= min(
        r["attacked_accuracy"] for r in result.rows
    )


def test_a_run_resumes_and_changed_input_is_never_served_stale(files, tmp_path, monkeypatch):
    (test, train), out = files, tmp_path / "run"
    options = {"model": CNN, "train": train, "out": out} | QUIET
    assert text.train(test, model=CNN, train=train, out=out).rows[0]["clean_accuracy"] == 1
    monkeypatch.setattr(tasks.training, "train", None)
    first, again = (text.audit(test, attack="pwws", **options) for _ in range(2))
    assert (again.summary["steps"]["run"], again.outcomes) == (0, first.outcomes)
    for change in (
        {"attack": "random"},
        {"candidates": "paper"},
        {"max_queries": 5},
        {"stop_words": ["awful", "boring"]},
    ):
        other = text.audit(test, **{"attack": "pwws"} | change, **options)
        assert other.outcomes["queries"] != first.outcomes["queries"]
    write_csv(test, reviews(40, seed=2))
    assert text.audit(test, attack="pwws", **options).outcomes["text"] != first.outcomes["text"]


def test_a_function_whose_weights_change_is_attacked_anew(files, tmp_path):
    (tmp_path / "own.py").write_text(
        "import pathlib\nfrom tests.text.conftest import keywords\n"
        "weight = pathlib.Path(__file__).with_name('weight')\n"
        "def predict(texts):\n    return keywords(texts) * float(weight.read_text())\n"
    )
    options = {"model": f"{tmp_path}/own.py:predict:output=logits", "label_map": "neg=0,pos=1"}
    runs = []
    for weight in "112":
        (tmp_path / "weight").write_text(weight)
        runs.append(
            text.audit(files[0], out=tmp_path / "run", **options, **QUIET).summary["steps"]["run"]
        )
    assert runs[1] == 0 < runs[2]


def test_one_file_is_split_and_rows_keep_their_numbers():
    rows = reviews(100)
    result = text.audit(rows, model=CNN, attack="pwws", **QUIET)
    outcomes = result.outcomes.to_pylist()
    assert "took 80 of the texts to train on, and left 20" in result.notes[0]
    assert [(o["text"], o["label"]) for o in outcomes] == [rows[o["row"]] for o in outcomes]
    assert not any("also holds" in note for note in result.notes)


def test_names_become_those_of_the_other_class():
    data = [
        (f"They met in {town}.", label) for town, label in [("Paris", "fr"), ("Tokyo", "jp")] * 3
    ]

    def by_town(texts):
        return [
            [0.1, 0.9] if "Tokyo" in each else [0.9, 0.1] if "Paris" in each else [0.5, 0.5]
            for each in texts
        ]

    options = {"model": by_town, "attack": "pwws", "label_map": "fr=0,jp=1"} | QUIET
    result = text.audit(data, **options)
    assert result.outcomes["adversarial_text"].to_pylist()[:2] == [
        "They met in Tokyo.",
        "They met in Paris.",
    ]
    assert result.rows[0]["entity_fraction"] == 1
    assert text.audit(data, entities="none", **options).rows[0]["successes"] == 0


def test_hardening_learns_from_training_texts_only_and_is_attacked_anew(tmp_path):
    test, file = reviews(40, seed=1), tmp_path / "hard.safetensors"
    train = [*test[:10], *reviews(200)]
    result = text.harden(
        test, train=train, model=CNN, added=[20, 80], export=file, out=tmp_path / "run", **QUIET
    )
    additions = text.Result.load(tmp_path / "run").additions.to_pylist()
    assert len(additions) == 80
    assert all(train[a["row"]] == (a["text"], a["label"]) and a["row"] >= 10 for a in additions)
    assert "also holds 10 of the 40" in result.notes[0]
    before, _, after = result.rows
    assert [row["added"] for row in result.rows] == [0, 20, 80]
    hardened, old = exported(file), where(result.outcomes, defence="none", status="success")
    answers = hardened.classify([o["adversarial_text"] for o in old]).argmax(1)
    right = np.mean([hardened.classes[a] == o["label"] for a, o in zip(answers, old, strict=True)])
    assert after["old_adversarial_accuracy"] == right > before["old_adversarial_accuracy"] == 0
    assert after["gain"] == pytest.approx(after["attacked_accuracy"] - before["attacked_accuracy"])
    (anew,) = text.audit(test, train=train, model=str(file), attack="pwws", **QUIET).rows
    assert (anew["attacked_accuracy"], anew["queries"]) == (
        after["attacked_accuracy"],
        after["queries"],
    )


def test_the_scikit_learn_example_is_audited_and_hardened(files, monkeypatch):
    pytest.importorskip("sklearn")
    monkeypatch.setenv("TRAIN", str(files[1]))
    result = text.harden(files[0], train=files[1], model=f"{EXAMPLE}:model", added=10_000, **QUIET)
    given, control, hardened = result.rows
    assert given["attacked_accuracy"] == control["attacked_accuracy"] < given["clean_accuracy"]
    assert 0 < hardened["added"] == len(result.additions) < 160
    assert hardened["old_adversarial_accuracy"] > 0.5
    assert "fewer are added" in result.notes[-1]


def test_transfer_classifies_each_sources_texts_with_each_target(files, tmp_path):
    (test, train), file = files, tmp_path / "cnn.safetensors"
    text.train(test, train=train, model=CNN, export=file)
    result = text.transfer(test, model={"cnn": file, "words": keywords}, **QUIET)
    cells = {(row["source"], row["target"]): row for row in result.rows}
    assert len(cells) == 4
    for row in result.summary["audit"]:
        own = cells[row["model"], row["model"]]
        assert (own["attacked_accuracy"], own["transfer_rate"]) == (row["attacked_accuracy"], 1)
    outcomes = where(result.outcomes, model="cnn")
    is_right = np.array(
        [
            keywords.classes[keywords([o["adversarial_text"]]).argmax()] == o["label"]
            for o in outcomes
        ]
    )
    assert cells["cnn", "words"]["attacked_accuracy"] == is_right.mean()
    broken = [o["status"] == "success" for o in outcomes]
    assert cells["cnn", "words"]["transfer_rate"] == pytest.approx(1 - is_right[broken].mean())


def test_the_report_shows_swaps_in_place_and_users_text_stays_text(tmp_path):
    data = [
        ("<script>x</script> An awful film." + " It runs on." * 100, "neg"),
        ("A superb film.", "pos"),
    ]
    text.audit(data, model={"<i>": keywords}, attack="pwws", out=tmp_path, **QUIET)
    page, stored = (tmp_path / "report.html").read_text(), text.Result.load(tmp_path)
    assert page == render_report(stored)
    assert "<script" not in page and "<i>" not in page and "&lt;" in page
    new = stored.edits["new_word"][0].as_py()
    assert f'/ 0.60)">awful</del> <ins class="unknown">{new}</ins> film.' in page
    assert 10 < page.count("runs") < 50


def test_workers_give_the_same_tables(files, ray_cluster):
    options = {
        "train": files[1],
        "model": {"f": keywords},
        "attack": ["search", "random"],
        "similarity": "none",
    }
    data = reviews(150, seed=4)
    one, two = (text.audit(data, workers=workers, **options) for workers in (1, 2))
    assert (one.outcomes, one.edits, one.rows) == (two.outcomes, two.edits, two.rows)
    assert (
        text.harden(
            files[0], train=files[1], model=CNN, added=8, similarity="none", workers=2
        ).rows[1]["added"]
        == 8
    )


def test_similarity_that_cannot_be_had_is_noted_unless_it_is_relied_on(files):
    pytest.importorskip("transformers")
    assert (
        "Similarity is not measured"
        in text.audit(files[0], model=keywords, attack="random").notes[0]
    )
    with pytest.raises(InputError, match="cannot be downloaded"):
        text.audit(files[0], model=keywords, min_similarity=0.9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "word-cn"}, "Did you mean 'word-cnn'"),
        ({"model": "lstm:unit=3"}, "Did you mean 'units'"),
        ({"model": "lstm:glove=nowhere.txt"}, "no such file"),
        ({"attack": "pws"}, "Did you mean 'pwws'"),
        ({"attack": "gradient"}, "needs gradients"),
        ({"candidates": "grammar"}, "Did you mean 'grammatical'"),
        ({"defence": "adversarial"}, "cannot be trained again"),
        ({"max_changed": 1.5}, "a number of words, or a share"),
        ({"max_queries": 0}, "whole number from 1"),
        ({"min_similarity": 0.9}, "needs a similarity model"),
        ({"examples": "some"}, "examples is 'some'"),
        ({"model": lambda texts: np.zeros(len(texts))}, "a column for each of two or more"),
        ({"model": lambda texts: np.ones((len(texts), 2))}, "output=logits"),
        ({"model": 3}, "is no classifier"),
        ({"model": lambda texts: keywords(texts)}, "line 2: the label 'neg' matches no class"),
        ({"label_map": "neg=pos,pos=neg"}, "only 0% of 40.*--label-map neg=neg,pos=pos"),
    ],
)
def test_bad_settings_are_refused_and_earlier_results_stay(options, message, files, tmp_path):
    with pytest.raises(InputError, match=message):
        text.audit(files[0], out=tmp_path / "run", **{"model": keywords} | QUIET | options)
    assert not (tmp_path / "run/outcomes").exists()


def test_a_fault_in_a_users_attack_names_its_line(files, tmp_path):
    (tmp_path / "own.py").write_text(
        "from mithridate.text import Attack\ndef run(case):\n    yield 1 / 0\n"
        "attack = Attack('own', '', run)"
    )
    with pytest.raises(RunError, match=r"own\.py:attack, line 3: ZeroDivisionError"):
        text.audit(files[0], model=keywords, attack=f"{tmp_path}/own.py:attack", **QUIET)
