import csv
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mithridate import InputError
from mithridate.text.columns import Columns
from mithridate.text.examples import MAX_CHARACTERS, class_names, find_parts, read_examples
from mithridate.text.labels import check_accuracy, match_labels, parse_label_map

ROWS = [
    ('A "fine" film; well, mostly', "1"),
    ("Café society,\n\nin two parts", "0"),
    ("NA", "1"),
    ('"Dull" is the word', "0"),
    ("one | two, three; four", "1"),
    ("=1+1 and more", "0"),
]
LINES = [(text.replace("\n", " "), label) for text, label in ROWS]


def saved(rows=ROWS, header=("text", "label"), **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()


def read(tmp_path, content, name="data.csv", **columns):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_examples(tmp_path / name, "data", Columns(**columns))


def pairs(examples):
    return [(row["text"], row["label"]) for row in examples.table.to_pylist()]


def objects(rows=ROWS):
    return [{"id": i, "Text": text, "label": int(label)} for i, (text, label) in enumerate(rows)]


SAME = {
    "commas": saved(),
    "tabs": saved(delimiter="\t"),
    "semicolons": saved(delimiter=";"),
    "bars": saved(delimiter="|"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "no header": saved(header=None),
    "no header, label first": saved([row[::-1] for row in ROWS], None, delimiter="\t"),
    "other names": saved([row[::-1] for row in ROWS], ("Sentiment", "REVIEW")),
    "unknown names": saved(header=("blurb", "mood")),
    "one known name": saved(header=("blurb", "label")),
    "index column": saved([(i, *row) for i, row in enumerate(ROWS)], ("", "text", "label")),
    "unheaded index": saved([(i + 1, *row) for i, row in enumerate(ROWS)]),
    "more columns": saved(
        [(t, "x y z", n, 5) for t, n in ROWS], ("text", "title", "label", "stars")
    ),
    "title": "Reviews of 2020, final\n\n" + saved(),
    "padded title": "Our review export;\n;\n" + saved(delimiter=";"),
    "excel hint": "sep=;\n" + saved(header=None, delimiter=";"),
    "empty rows": saved([ROWS[0], (), ("", ""), *ROWS[1:], ("", " ")]),
    "trailing separator": saved([(*row, "") for row in ROWS]),
    "joined files": saved(ROWS[:2]) + saved(ROWS[2:]),
    "float labels": saved([(text, f"{label}.0") for text, label in ROWS]),
    "utf-16": saved(delimiter="\t").encode("utf-16"),
    "windows-1252": saved().encode("cp1252"),
    "utf-8 with mark": saved().encode("utf-8-sig"),
}


@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them_read_like_a_clean_one(form, tmp_path):
    examples = read(tmp_path, SAME[form])
    assert pairs(examples) == ROWS
    assert examples.table["row"].to_pylist() == list(range(len(ROWS)))


def test_tabs_with_no_quoting(tmp_path):
    rows = [*LINES, ('"An open quote', "1"), ('and a closing one"', "0")]
    for some in (rows, rows[-2:]):
        assert (
            pairs(read(tmp_path, "sentence\tlabel\n" + "".join(f"{t}\t{n}\n" for t, n in some)))
            == some
        )


def test_json_parquet_and_tables_in_memory(tmp_path):
    lines = "\n\n".join(map(json.dumps, objects()))
    assert pairs(read(tmp_path, lines, "data.jsonl")) == ROWS
    assert pairs(read(tmp_path, gzip.compress(lines.encode()), "data.JSONL.gz")) == ROWS
    assert pairs(read(tmp_path, json.dumps(objects(), indent=1), "data.json")) == ROWS
    pq.write_table(table := pa.Table.from_pylist(objects()), tmp_path / "data.parquet")
    for source in (tmp_path / "data.parquet", table, table.to_pydict(), objects(), ROWS):
        assert pairs(read_examples(source, "data", Columns())) == ROWS


def test_the_layouts_of_ags_news_and_yahoo_answers(tmp_path):
    news = [("3", "Stocks rise", "Shares were up"), ("1", "Talks end", "No deal was made")]
    expected = [("Stocks rise. Shares were up", "3"), ("Talks end. No deal was made", "1")]
    assert pairs(read(tmp_path, saved(news, None, quoting=csv.QUOTE_ALL))) == expected
    assert pairs(read(tmp_path, saved(news, ("Class Index", "Title", "Description")))) == expected
    answers = [("10", "Why vote?", "", "It counts"), ("5", "Best laptop?", "For school", "Any one")]
    assert pairs(read(tmp_path, saved(answers, None), "test.csv")) == [
        ("Why vote? It counts", "10"),
        ("Best laptop? For school. Any one", "5"),
    ]
    (tmp_path / "train.csv").write_text("")
    (tmp_path / "classes.txt").write_text("World\nSports\n")
    assert set(find_parts(tmp_path)) == {"train", "test"}
    assert (
        class_names(tmp_path) == class_names(tmp_path / "test.csv") == {"1": "World", "2": "Sports"}
    )


def test_the_layout_of_imdb(tmp_path):
    for path in (
        "test/pos/1_9.txt",
        "test/neg/0_2.txt",
        "test/neg/.DS_Store",
        "train/unsup/0.txt",
        "train/pos/2.txt",
        "test/urls_pos.txt",
        "imdb.vocab",
    ):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"From {path}\n")
    parts = {
        name: read_examples(part, name, Columns()) for name, part in find_parts(tmp_path).items()
    }
    assert pairs(parts["test"]) == [
        ("From test/neg/0_2.txt", "neg"),
        ("From test/pos/1_9.txt", "pos"),
    ]
    assert pairs(parts["train"]) == [("From train/pos/2.txt", "pos")]
    assert parts["test"].where(1).endswith("test, file pos/1_9.txt")


def test_a_class_may_be_called_test(tmp_path):
    for name in ("test", "homework"):
        (tmp_path / name).mkdir()
    assert find_parts(tmp_path) == {"test": tmp_path}


def test_columns_can_be_named(tmp_path):
    content = saved([("a b", "c d", "x", "y")], ("One", "Two", "mood", "topic"))
    assert pairs(read(tmp_path, content, text=("two", "1"), label="Mood")) == [("c d. a b", "x")]
    with pytest.raises(InputError, match=r"no column 'mod'. Did you mean 'mood'"):
        read(tmp_path, content, text=("One",), label="mod")
    with pytest.raises(InputError, match=r"found no text column.*--text-column"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("Too, many,1", "expected 2 cells separated by commas, found 3"),
        ("no label", "expected 2 cells"),
        ('"never closed,1', "quotation marks do not pair up"),
        (" ,1", "the text is empty"),
        ("fine,", "the label is empty"),
        ("x" * (MAX_CHARACTERS + 1) + ",1", "longer than 100,000"),
    ],
    ids=lambda value: value[:12],
)
def test_one_bad_row_keeps_its_place_and_names_its_line(line, fault, tmp_path):
    examples = read(tmp_path, saved() + line + "\n" + saved(header=None))
    assert pairs(examples.usable()) == ROWS * 2
    assert fault in examples.table["fault"][len(ROWS)].as_py()
    assert "data.csv, line 10: " in examples.faults("")[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nfine,1\n" + "Too, many,1\n" * 3, "line 3: expected 2 cells"),
        ("text,label\n", "holds no texts"),
        ("Just a text\nAnd another text\n", "found no label column"),
        ("text,label\n,1\n", "no row can be used.*line 2"),
    ],
)
def test_a_misread_file_is_an_error(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def labelled(labels):
    return read_examples([("some text", str(label)) for label in labels], "data", Columns())


def test_a_label_in_another_case_is_the_same_class():
    assert labelled(["Pos", "neg", "POS ", "Neg", "neg."]).labels() == ["Pos", "neg"]
    assert labelled(["caf\u00e9", "cafe\u0301"]).labels() == ["caf\u00e9"]


def test_a_sample_of_a_sorted_file_is_seeded_and_has_every_class():
    examples = labelled([0] * 600 + [1] * 399 + [2])
    first, again, other = (examples.sample(100, seed).table for seed in (0, 0, 1))
    assert first == again != other
    assert np.bincount(np.array(first["label"], int)).tolist() in ([60, 39, 1], [59, 40, 1])


@pytest.mark.parametrize(
    ("labels", "classes", "label_map", "expected"),
    [
        ([1, 0], ["bad", "good"], None, [0, 1]),
        (["neg", "Positive"], ["POSITIVE", "NEGATIVE"], None, [0, 1]),
        ([1, 2], ["1", "2", "3"], None, [0, 1]),
        ([-1, 1], ["bad", "good"], "-1=bad", [0, 1]),
        ([0, 1], ["bad", "good"], {0: 1, 1: "BAD"}, [1, 0]),
        ([1, 2], ["Sports", "World"], None, [1, 0]),
    ],
)
def test_labels_match_by_name_index_or_map(labels, classes, label_map, expected):
    examples, aliases = labelled(labels), {"1": "World", "2": "Sports"}
    matched = match_labels(examples, classes, "m", parse_label_map(label_map), aliases)
    assert [matched[label] for label in examples.labels()] == expected


@pytest.mark.parametrize(
    ("labels", "label_map", "message"),
    [
        ([1, 2], None, "row 2: the label '2' matches no class.*--label-map 1=bad,2=good"),
        ([0, 1, -1], None, "row 3: the label '-1' matches no class"),
        ([0, 1], "0=ugly", "sends '0' to 'ugly'; m has the classes bad, good"),
        ([0, 1], "0,1", "write each label once"),
    ],
)
def test_labels_that_match_nothing_are_an_error(labels, label_map, message):
    with pytest.raises(InputError, match=message):
        match_labels(labelled(labels), ["bad", "good"], "m", parse_label_map(label_map), {})


def test_an_accuracy_that_points_to_another_order_is_an_error():
    matched, classes = {"0": 0, "1": 1, "2": 2, "3": 3}, list("abcd")
    sound = 20 * np.eye(4, dtype=int) + 1
    for counts, suggested in (
        (sound[[1, 2, 3, 0]], "0=b,1=c,2=d,3=a"),
        (sound[[1, 0, 2, 3]], "0=b,1=a,2=c,3=d"),
    ):
        with pytest.raises(InputError, match=f"--label-map {suggested} it would get 88%"):
            check_accuracy(counts, matched, classes, "m", mapped=False)
    for weak in (sound, np.full((4, 4), 5), np.tile([9, 0, 0, 0], (4, 1))):
        assert check_accuracy(weak, matched, classes, "m", mapped=False) is None
