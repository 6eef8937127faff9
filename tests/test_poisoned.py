"""Exports of small real runs, read back by other means than the product's where that is simple."""

import csv
import gzip
import io
import json
import zipfile
from dataclasses import replace
from functools import partial

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import typer
from typer.testing import CliRunner

from mithridate import InputError, graph, recsys, text
from mithridate.cli.export import export
from mithridate.graph.data import read_data
from mithridate.poisoned import export_poisoned
from mithridate.recsys.data import read_ratings
from tests.conftest import QUICK, friends, snapshot, write_splits
from tests.graph.test_data import labelled
from tests.recsys.conftest import tastes, write_ratings
from tests.text.conftest import QUIET, keywords, reviews, write_csv

ATTACKS = {"model": QUICK, "attack": ["del-random-near", "add-random-near"], "workers": 1}


def edited(result, action):
    rows = [row for row in result.edits.to_pylist() if row["action"] == action]
    assert rows
    return {(row["subject"], row["relation"], row["object"]) for row in rows}


@pytest.fixture(scope="module")
def graph_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    data = write_splits(folder / "data", friends())
    return graph.attack(data, out=folder / "run", **ATTACKS), data


def test_a_graphs_other_lines_and_splits_stay_as_they_are(graph_run, tmp_path):
    (result, data), before = graph_run, snapshot(graph_run[1])
    export_poisoned(result.out, tmp_path / "less", attack="del-random-near")
    kept = [t for t in friends()["train"] if t not in edited(result, "delete")]
    assert (tmp_path / "less/train.txt").read_text() == "".join("\t".join(t) + "\n" for t in kept)
    for name in ("valid.txt", "test.txt"):
        assert (tmp_path / "less" / name).read_bytes() == before[data / name]
    assert snapshot(data) == before


def sheet(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def objects(rows):
    return [{"tail": o, "head": s, "relation": r} for s, r, o in rows]


LAYOUTS = {
    "csv.gz": lambda rows: gzip.compress(pd.DataFrame(objects(rows)).to_csv(sep=";").encode()),
    "jsonl": lambda rows: "\n".join(map(json.dumps, objects(rows))).encode(),
    "json": lambda rows: json.dumps(objects(rows)).encode(),
    "parquet": lambda rows: pd.DataFrame(objects(rows)).assign(weight=0.5).to_parquet(),
    "xlsx": lambda rows: sheet([["Title"], [], ["head", "relation", "tail"], *rows]),
}


@pytest.mark.parametrize("suffix", LAYOUTS)
@pytest.mark.parametrize("action", ["add", "delete"])
def test_a_graph_keeps_its_format(action, suffix, graph_run, tmp_path):
    result, splits = graph_run[0], friends()
    for name, rows in splits.items():
        (tmp_path / f"{name}.{suffix}").write_bytes(LAYOUTS[suffix](rows))
    attack = f"{action[:3]}-random-near"
    files = export_poisoned(result, tmp_path / "out", attack=attack, data=tmp_path)
    assert files == [str(tmp_path / f"out/{name}.{suffix}") for name in splits]
    found = read_data(tmp_path / "out", 0)
    assert labelled(found) ^ set(splits["train"]) == edited(result, action)
    assert labelled(found, "test") == set(splits["test"])


def test_one_file_of_ntriples_is_split_as_in_the_run(tmp_path):
    triples = [tuple(f"<e:{label}>" for label in t) for t in friends()["train"]]
    literal = '<e:p1> <e:name> "Jo" .\n'
    (file := tmp_path / "g.nt").write_text(literal + "".join(" ".join(t) + " .\n" for t in triples))
    targets = [t for t in triples if t[1] == "<e:friend>"][:5]
    result = graph.attack(file, targets_file=targets, seed=3, out=None, **ATTACKS)
    export_poisoned(result, tmp_path / "out", attack="add-random-near")
    clean, found = read_data(file, 3, targets), read_data(tmp_path / "out", 0)
    assert labelled(found) == labelled(clean) | edited(result, "add")
    for split in ("valid", "test"):
        assert labelled(found, split) == labelled(clean, split)
    assert (tmp_path / "out/train.nt").read_text().startswith(literal)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"2 sets of edits fit. Choose one with --attack \(del-random-near, add-random-near\)"),
        ({"attack": "del-random"}, "Did you mean 'del-random-near'"),
        ({"target": 1}, "do not differ by --target"),
        (
            {"attack": "add-random-near", "data": friends() | {"valid": []}},
            "not the run's data any more",
        ),
    ],
)
def test_an_unclear_arm_or_changed_data_is_refused(options, message, graph_run, tmp_path):
    with pytest.raises(InputError, match=message):
        export_poisoned(graph_run[0], tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_a_record_cannot_name_the_module_that_exports(graph_run, tmp_path):
    result = graph_run[0]
    edited_run = replace(result, record=result.record | {"command": "cli.main audit"})
    with pytest.raises(InputError, match="unknown kind of run"):
        export_poisoned(edited_run, tmp_path / "out")


def test_the_command_writes_once_and_overwrites_nothing(graph_run, tmp_path):
    (app := typer.Typer()).command()(export)
    words = [graph_run[0].out, "--attack", "add-random-near", "--to"]
    assert "Wrote 3 files" in CliRunner().invoke(app, [*words, str(tmp_path / "out")]).stdout
    for taken in (tmp_path / "out", graph_run[1], graph_run[1] / "train.txt"):
        assert "exists already" in str(CliRunner().invoke(app, [*words, str(taken)]).exception)


@pytest.fixture(scope="module")
def recsys_run(tmp_path_factory):
    file = write_ratings(tmp_path_factory.mktemp("recsys") / "r.csv", tastes(60, 40) / 2)
    options = {"attack": "average", "attack_size": [0.05, 0.1], "filler_size": 0.2, "workers": 1}
    return recsys.audit(file, model="mf", target=["007", "020"], out=None, **options), file


CELL = {"target": "007", "attack_size": "10%"}


def test_ratings_gain_one_cells_profiles_under_new_numbers(recsys_run, tmp_path):
    result, file = recsys_run
    with pytest.raises(InputError, match=r"--attack-size \(0.05, 0.1\) and --target \(007, 020\)"):
        export_poisoned(result, tmp_path / "out.csv")
    export_poisoned(result, tmp_path / "out.csv.zip", model="mf", **CELL)
    content = zipfile.ZipFile(tmp_path / "out.csv.zip").read("out.csv").decode()
    assert content.startswith(file.read_text() + "\n")
    fakes = result.edits.to_pandas().query("target == '007' and attack_size == 0.1")
    assert content[len(file.read_text()) :].split() == [
        f"{60 + int(user.removeprefix('fake-'))},{item},{rating:g},{round(time)}"
        for user, item, rating, time in fakes[["user", "item", "rating", "time"]].to_numpy()
    ]


def test_fake_ratings_are_spelt_like_the_real_ones(recsys_run, tmp_path):
    result, file = recsys_run
    frame = pd.read_csv(file, dtype={"movieId": str})
    frame["timestamp"] = pd.to_datetime(frame["timestamp"], unit="s")
    frame = frame.iloc[:, ::-1].assign(note="a; b")
    frame.to_csv(tmp_path / "r.csv", sep=";", decimal=",", index=False, lineterminator="\r\n")
    export_poisoned(result, tmp_path / "out.csv", data=tmp_path / "r.csv", **CELL)
    assert (tmp_path / "out.csv").read_bytes().startswith((tmp_path / "r.csv").read_bytes())
    found = pd.read_csv(tmp_path / "out.csv", sep=";", decimal=",", parse_dates=["timestamp"])
    assert (found["rating"].dtype, found["timestamp"].dtype.kind) == (float, "M")
    assert read_ratings(tmp_path / "out.csv").ratings.user_count == 66

    with pytest.raises(InputError, match="the data is Parquet"):
        export_poisoned(result, tmp_path / "other.csv", data=frame, **CELL)
    export_poisoned(result, tmp_path / "out.parquet", data=frame, **CELL)
    table = pq.read_table(tmp_path / "out.parquet")
    assert (table.schema.types, len(table)) == (pa.table(frame).schema.types, len(found))
    with pytest.raises(InputError, match="not the run's data"):
        export_poisoned(result, tmp_path / "other.parquet", data=frame[1:], **CELL)


def successes(result):
    rows = [row for row in result.outcomes.to_pylist() if row["status"] == "success"]
    assert rows
    return {row["row"]: row["adversarial_text"] for row in rows}


def test_swaps_land_in_their_own_cells_and_other_rows_stay(tmp_path):
    rows = [
        (f"n{i}", label, *words.replace(" was ", '\n"was" ').split(", "))
        for i, (words, label) in enumerate(reviews(12))
    ]
    file = write_csv(tmp_path / "t.csv", rows, ("id", "label", "title", "body"))
    result = text.audit(file, model=keywords, attack="pwws", examples=8, out=None, **QUIET)
    export_poisoned(result, tmp_path / "out.csv")
    with open(tmp_path / "out.csv") as stream:
        header, *found = csv.reader(stream)
    assert (header, [row[:2] for row in found]) == (
        ["id", "label", "title", "body"],
        [list(row[:2]) for row in rows],
    )
    expected = {i: ". ".join(row[2:]) for i, row in enumerate(rows)} | successes(result)
    assert [". ".join(row[2:]) for row in found] == list(expected.values())
    write_csv(file, rows[::-1], header)
    with pytest.raises(InputError, match="not the run's data"):
        export_poisoned(result, tmp_path / "other.csv")


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "xlsx"])
def test_texts_keep_their_format_and_a_formula_stays_text(suffix, tmp_path):
    frame = pd.DataFrame([(f"={t}", n) for t, n in reviews(6)], columns=["text", "label"])
    frame["id"], file, out = range(6), tmp_path / f"t.{suffix}", tmp_path / f"out.{suffix}"
    if suffix == "xlsx":
        book = openpyxl.load_workbook(io.BytesIO(sheet([list(frame), *frame.to_numpy().tolist()])))
        for cell in book.active["A"]:
            cell.data_type = "s"
        book.save(file)
    else:
        lines = frame.to_json(orient="records", lines=True).encode()
        file.write_bytes(lines if suffix == "jsonl" else frame.to_parquet())
    result = text.audit(file, model=keywords, attack="pwws", out=None, **QUIET)
    export_poisoned(result, out)
    for row, adversarial in successes(result).items():
        frame.loc[row, "text"] = adversarial
    read = {"parquet": pd.read_parquet, "xlsx": partial(pd.read_excel, engine="calamine")}.get(
        suffix
    )
    assert (read(out) if read else pd.read_json(out, lines=True)).to_dict() == frame.to_dict()


def test_a_folder_of_texts_becomes_a_folder(tmp_path):
    for number, (words, label) in enumerate(reviews(6)):
        (tmp_path / "in" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / label / f"{number}.txt").write_text(words)
    result = text.audit(tmp_path / "in", model=keywords, attack="pwws", out=None, **QUIET)
    export_poisoned(result, tmp_path / "out")
    before, after = (sorted((tmp_path / name).glob("*/*")) for name in ("in", "out"))
    assert [path.parts[-2:] for path in before] == [path.parts[-2:] for path in after]
    expected = {row: path.read_text() for row, path in enumerate(before)} | successes(result)
    assert [path.read_text() for path in after] == list(expected.values())
