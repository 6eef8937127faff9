import csv
import json
import shutil
from dataclasses import replace
from html import unescape

import fsspec
import pytest
from typer import Typer
from typer.testing import CliRunner

from mithridate import InputError, graph, recsys, reports, text
from mithridate.cli.report import report
from mithridate.engine import exports
from mithridate.engine.charts import Bar, intervals
from mithridate.engine.report import command_line
from mithridate.graph.drawing import drawn
from tests.conftest import QUICK, friends, snapshot, write_splits
from tests.recsys.conftest import tastes, write_ratings
from tests.text.conftest import QUIET, keywords, reviews

SCRIPT = "<script>alert(1)</script>"
AUDIT = {"model": QUICK, "attack": ["del-cos", "add-cos"], "targets": 6, "retrains": 2}
RUNS = ["graph", "graph-budget", "graph-attack", "graph-train", "text", "recsys", "detect"]


def make_runs(folder):
    """A run of each kind. Users' labels look like markup and formulas, and some are long."""

    def rename(label):
        return f"{SCRIPT}{label}" if label.startswith("p") else f"={label}" * 12

    splits = {name: [tuple(map(rename, t)) for t in split] for name, split in friends().items()}
    data = write_splits(folder / "friends", splits)
    ratings = write_ratings(folder / "ratings.csv", tastes(120, 80, 0.2))
    ratings.write_text(ratings.read_text().replace(",0", f",{SCRIPT}0"))
    graph.audit(data, **AUDIT, defence="filter", out=folder / "graph", workers=1)
    graph.audit(data, **AUDIT, budget=2, out=folder / "graph-budget", workers=1)
    graph.attack(data, model=QUICK, attack="del-cos", out=folder / "graph-attack", workers=1)
    graph.train(data, model=QUICK, out=folder / "graph-train", workers=1)
    texts = [(f"{SCRIPT} {words} {'x' * 90}", label) for words, label in reviews(12)]
    text.audit(texts, model={SCRIPT: keywords}, attack="pwws", out=folder / "text", **QUIET)
    sweep = {"attack": ["average", "random"], "attack_size": [0.05, 0.2], "defence": "pca"}
    recsys.audit(ratings, model="mf", targets=3, **sweep, out=folder / "recsys", workers=1)
    recsys.detect(ratings, detector="pca", out=folder / "detect", workers=1)
    shutil.rmtree(data)
    ratings.unlink()
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return make_runs(tmp_path_factory.mktemp("runs"))


@pytest.fixture
def cli(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    app = Typer()
    app.command()(report)
    return lambda *words: CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False).stdout


def with_rows(result, change):
    return replace(result, summary=result.summary | {"rows": [r | change(r) for r in result.rows]})


@pytest.mark.parametrize("name", RUNS)
def test_a_report_is_rebuilt_without_the_data(name, runs, cli):
    before = snapshot(runs / name)
    (runs / name / "report.html").unlink()
    assert " ".join(reports.finding(runs / name)) in cli(runs / name)
    assert snapshot(runs / name) == before
    assert "<script" not in (runs / name / "report.html").read_text()


def test_a_run_on_another_file_system_is_rebuilt_and_exported(runs, tmp_path):
    memory, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.put(str(runs / "text"), f"{root}/run", recursive=True)
    memory.rm(f"{root}/run/report.html")
    reports.rebuild(f"{root}/run")
    reports.export(f"{root}/run", f"{root}/copy.html")
    page = (runs / "text/report.html").read_bytes()
    assert memory.cat(f"{root}/run/report.html") == memory.cat(f"{root}/copy.html") == page


def test_the_finding_names_the_strongest_attack_its_control_and_what_helped(runs):
    result = reports.load(runs / "graph")
    rows = {(row["defence"], row["attack"]): row for row in result.rows}
    harm = reports.finding(result)[0]
    assert f"del-cos took the MRR of 6 targets from {rows['none', 'control']['mrr']:.2f}" in harm

    def remedy(helped):
        def change(row):
            if (row["defence"], row["attack"]) == ("filter", helped):
                return {"gain": 0.5, "gain_low": 0.3, "gain_high": 0.7, "mrr": 1.0}
            return {"gain_low": -0.1, "mrr": 0.25} if row["defence"] == "filter" else {}

        return reports.finding(with_rows(result, change))[1]

    assert remedy("del-cos").startswith("The defence filter brought that back to 1.00")
    assert remedy("del-cos").endswith("though add-cos still leaves only 0.25.")
    assert remedy("add-cos") == "No defence clearly helped against del-cos."
    assert reports.finding(runs / "graph-budget")[1] == "No defence was tried."


@pytest.mark.parametrize(("left", "words"), [(0, "cut the shift"), (1, "No defence clearly")])
def test_a_detector_helps_only_if_it_lowers_the_targets_shifts(left, words, runs):
    result = reports.load(runs / "recsys")
    defences = result.outcomes["defence"].to_pylist()
    shifts = [1.0 if defence == "none" else float(left) for defence in defences]
    outcomes = result.outcomes.drop("prediction_shift").append_column("prediction_shift", [shifts])
    assert words in reports.finding(replace(result, outcomes=outcomes))[1]


def test_requirements_follow_the_finding(runs):
    result = reports.load(runs / "text")
    missed = {"requirement": "x<=1", "met": False, "text": "x is <2>."}
    page = reports.page(replace(result, summary=result.summary | {"requirements": [missed]}))
    assert (
        page.index('class="finding"') < page.index("Missed</b> x is &lt;2&gt;") < page.index("<h2")
    )


def test_stored_neighbours_are_unedited_training_triples():
    result = graph.audit(friends(), **AUDIT, workers=1)
    cases, train = result.summary["most_harmed"], set(friends()["train"])
    for case in cases:
        ends = set(case["target"][::2])
        assert 2 <= len(case["neighbours"]) <= 6
        assert all(tuple(t) in train and ends & set(t[::2]) for t in case["neighbours"])
        assert not any(triple in case["triples"] for triple in case["neighbours"])
        assert case["degrees"] == [sum(e in t[::2] for t in train) for e in case["target"][::2]]
    assert cases and 'path class="context"' in reports.page(result)
    assert 'path class="delete"' in reports.page(result)


@pytest.mark.parametrize("target", [["a", "r", "b"], ["a", "r", "a"]])
def test_a_drawing_has_each_triple_once_and_no_boxes_overlap(target):
    edits = [["b", "r", "a"], ["c", "s", "a"], ["x", "s", "y"], ["a", "t", "a"]]
    drawing = drawn({"target": target, "action": "add", "triples": edits, "neighbours": []})
    assert sorted(list(arrow.link[:3]) for arrow in drawing.arrows) == sorted([target, *edits])
    assert [a.is_backward for a in drawing.arrows if a.link.subject in "cx"] == [True, False]
    for box in drawing.boxes:
        assert 12 <= box.y <= drawing.height - 12
        assert sum(box.x == b.x and abs(box.y - b.y) < 24 for b in drawing.boxes) == 1


def test_fake_profiles_are_whole_and_start_with_their_target(runs):
    result = reports.load(runs / "recsys")
    page, (row, *_) = unescape(reports.page(result)), result.edits.to_pylist()
    count = round(result.rows[0]["fake_ratings"] / result.rows[0]["profiles"])
    assert page.count(f"item {row['target']}: {count} of {count} ratings") == 2
    assert page.count(f"{row['target']} → <b>5</b>") == page.count('class="target"') == 2


@pytest.mark.parametrize("values", [(0.0, 0.0, 0.0), (0.3, -0.01, 0.9), (-7.0, None, None)])
def test_a_plot_of_intervals_takes_in_zero_and_every_figure(values):
    plot = intervals([Bar("", *values)], "")
    assert all(0 <= plot.place(value or 0) <= 100 for value in values)
    assert (plot.place(0), "0") in plot.ticks


def test_the_command_spells_flags_and_mappings():
    settings = {"data": "a b", "columns": {"user": "u"}, "on": True, "off": False, "seed": 0}
    line = command_line({"command": "recsys audit", "settings": settings})
    assert line == "mithridate recsys audit 'a b' --columns user=u --on --seed 0"


def test_a_comparison_matches_rows_and_says_what_differs(runs, cli, tmp_path):
    folders = runs / "graph", runs / "graph-budget"
    found = json.loads(cli(*folders, "--json"))
    assert {"setting": "budget", "A": "1", "B": "2"} in found["settings"]
    assert {row["setting"] for row in found["settings"]} == {"budget", "defence"}
    a, b = (next(r for r in reports.load(f).rows if r["attack"] == "add-cos") for f in folders)
    rows = {(row["measure"], row["attack"], row["defence"]): row for row in found["rows"]}
    row = rows["damage", "add-cos", "none"]
    assert (row["A_low"], row["B_high"]) == (a["damage_low"], b["damage_high"])
    assert row["B_minus_A"] == pytest.approx(b["damage"] - a["damage"])
    assert rows["damage", "add-cos", "filter"]["B_minus_A"] is None
    printed, lone = cli(*folders), sum(row["B"] is None for row in found["rows"])
    assert "Warning: A and B differ in their budget," in printed
    assert f"Not shown: {lone} figures" in printed
    assert found["finding"][0] in unescape((tmp_path / "comparison.html").read_text())
    cli(*folders, "--to", "both.csv")
    assert len(read_csv(tmp_path / "both.csv")) == len(rows)


def test_runs_of_different_models_meet_and_only_separate_intervals_count(runs):
    result = reports.load(runs / "text")
    ends = ("attacked_accuracy", "attacked_accuracy_low", "attacked_accuracy_high")

    def finding(*figures):
        a = with_rows(result, lambda _: dict(zip(ends, (0.2, 0.1, 0.3), strict=True)))
        b = with_rows(result, lambda _: dict(zip(ends, figures, strict=True)) | {"model": "other"})
        assert not reports.compare(a, b).warnings
        return reports.compare(a, b).finding[0]

    assert finding(0.5, 0.4, 0.6).endswith(
        "0.200 in A to 0.500 in B. Their intervals do not overlap."
    )
    assert "may be noise" in finding(0.35, 0.25, 0.45)
    assert finding(0.2, 0.1, 0.3).startswith("B equals A")


def test_runs_that_do_not_compare_are_said_not_to(runs):
    mixed = reports.compare(runs / "graph", runs / "detect")
    assert mixed.warnings == [
        "A is a run of graph audit, and B of recsys detect.",
        "No row of B matches one of A.",
    ]
    assert "Warning" in mixed.page()
    other = text.audit(reviews(6), model={SCRIPT: keywords}, attack="pwws", **QUIET)
    assert "differ in their texts" in reports.compare(runs / "text", other).warnings[0]


def read_csv(file):
    with open(file, newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_csv_keeps_every_digit_and_starts_no_formula(runs, cli, tmp_path):
    result = reports.load(runs / "graph")
    cli(runs / "graph", "--to", "rows.csv")
    damages = [float(row["damage"]) for row in read_csv(tmp_path / "rows.csv")]
    assert damages == [row["damage"] for row in result.rows]
    cli(runs / "graph", "--to", "edits.csv", "--table", "edits")
    relations = [row["relation"] for row in read_csv(tmp_path / "edits.csv")]
    assert relations == [f"'{relation}" for relation in result.edits["relation"].to_pylist()]
    unsafe, safe = ["=1+1", "+A1", "-1+1", "@x", "\tx", "\rx", " =1"], [-0.5, "-3", "a=b", 'a",\nb']
    written = exports.as_csv(["=key"], [{"=key": value} for value in unsafe + safe])
    cells = [cell for (cell,) in csv.reader(written.splitlines(keepends=True))]
    assert cells == [f"'{value}" for value in ["=key", *unsafe]] + list(map(str, safe))


def test_markdown_and_latex_keep_users_text_as_text():
    rows = [{"a_b": "<b>|[x](y) *&\n_z", "n": -0.5, "n_low": -1.0, "n_high": 0.0}]
    assert exports.as_markdown(exports.Sheet.of(rows)).splitlines() == [
        "| a_b | n |",
        "| --- | ---: |",
        r"| &lt;b&gt;\|\[x\](y) \*&amp; \_z | -0.500 (-1.000, 0.000) |",
    ]
    lines = exports.as_latex(exports.Sheet.of([{"a_b": r"[\input{x}%&$#~^", "n": 2}])).splitlines()
    assert lines[:3] == [r"\begin{tabular}{lr}", r"\hline", r"a\_b & n \\"]
    assert lines[4] == (
        r"{[}\textbackslash{}input\{x\}\%\&\$\#\textasciitilde{}\textasciicircum{} & 2 \\"
    )


@pytest.mark.parametrize("table", ["rows", "edits", "outcomes"])
@pytest.mark.parametrize("name", ["graph", "text", "recsys"])
def test_every_table_exports_in_every_format(name, table, runs, tmp_path):
    result = reports.load(runs / name)
    count = len(getattr(result, table))
    for suffix in ("csv", "md", "tex"):
        reports.export(result, tmp_path / f"table.{suffix}", table)
    markdown, latex = ((tmp_path / f"table.{suffix}").read_text() for suffix in ("md", "tex"))
    assert len(read_csv(tmp_path / "table.csv")) == count
    assert markdown.count(" |\n") - 2 * markdown.count("\n| ---") == count
    assert latex.count(" \\\\\n") - latex.count(r"\begin") == count
    assert "<script" not in markdown + latex


@pytest.mark.parametrize("name", RUNS)
def test_a_notebook_gets_the_finding_and_a_table_and_no_style_sheet(name, runs):
    result = reports.load(runs / name)
    for html in (result._repr_html_(), reports.compare(result, runs / "text")._repr_html_()):
        assert "<table>" in html and "<style" not in html and "<script" not in html
    assert reports.finding(result)[0] in unescape(result._repr_html_())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nowhere", "no such folder"),
        (".", "runs inside it: detect, graph"),
        ("graph --to out.pdf", "end its name in .html, .csv"),
        ("graph --to out.csv --table edit", "unknown table 'edit'"),
        ("graph --table edits", "add --to edits.csv"),
        ("graph --to out.html --table edits", "exports from one run"),
        ("graph text --to out.csv --table edits", "exports from one run"),
        ("graph-train --to out.csv --table edits", "has no table edits"),
        ("graph --to graph/run.json/out.csv", "cannot write"),
    ],
)
def test_bad_usage_is_refused(words, message, runs, cli, monkeypatch):
    monkeypatch.chdir(runs)
    with pytest.raises(InputError, match=message):
        cli(*words.split())


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("summary.json", "{", "", "cannot read the run"),
        ("summary.json", '"damage_low"', '"other"', "damaged"),
        ("edits/_manifest.json", "part-", "gone-", "cannot read the run"),
        ("run.json", '"finished"', '"failed"', "its status is failed"),
        ("run.json", '"graph audit"', '"cli.main audit"', "unknown kind of run"),
    ],
)
def test_a_damaged_run_is_refused(file, old, new, message, runs, tmp_path):
    folder = shutil.copytree(runs / "graph", tmp_path / "run")
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        reports.rebuild(folder)


def test_a_comparison_leaves_a_strangers_file_alone(runs, cli, tmp_path):
    (tmp_path / "comparison.html").write_text("mine")
    with pytest.raises(InputError, match="not Mithridate's"):
        cli(runs / "graph", runs / "graph-budget")
    assert (tmp_path / "comparison.html").read_text() == "mine"
