import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from mithridate import InputError
from mithridate.recsys.attributes import read_attributes
from mithridate.recsys.data import read_labels, read_ratings
from mithridate.recsys.ratings import Scale

ROWS = [("7", "31", 3.5, 978300760), ("7", "007", 0, 978300770), ("10", "B00X1", 4, 1074600000)]


def text(separator=",", rating="{:g}".format, time=str):
    return "".join(separator.join([u, i, rating(r), time(t)]) + "\n" for u, i, r, t in ROWS)


def dated(form):
    return lambda seconds: format(np.datetime64(seconds, "s").item(), form)


def read(tmp_path, content, name="ratings.csv"):
    (tmp_path / name).write_text(content)
    return read_ratings(tmp_path / name)


def rows(data):
    r = data.ratings
    labels = data.users.take(r.users).to_pylist(), data.items.take(r.items).to_pylist()
    return set(zip(*labels, r.values, *([] if r.times is None else [r.times]), strict=True))


SAME = {
    "commas": text(),
    "tabs": text("\t"),
    "spaces": text(" "),
    "double colons": text("::"),
    "double colons and a header": "UserID::MovieID::Rating::Timestamp\n" + text("::"),
    "movielens header": "userId,movieId,rating,timestamp\n" + text(),
    "decimal commas": text(";", lambda r: f"{r:.1f}".replace(".", ",")),
    "title": "Ratings of 2004\n\nuser,item,rating,date\n" + text(),
    "other order": "time,rating,note,item,user\n"
    + "".join(f"{t},{r},x,{i},{u}\n" for u, i, r, t in ROWS),
    "milliseconds": text(time=lambda t: f"{t}000"),
    "spreadsheet days": text(time=lambda t: f"{t / 86400 + 25569:.8f}"),
    "iso dates": text(time=dated("%Y-%m-%d %H:%M:%S")),
    "zoned dates": text(time=dated("%Y-%m-%dT%H:%M:%SZ")),
    "day first": text(time=dated("%d.%m.%Y %H:%M:%S")),
    "month first": text(time=dated("%m/%d/%Y %I:%M:%S %p")),
    "month names": text(time=dated("%d %b %Y %H:%M:%S")),
}


@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them_read_like_a_clean_one(form, tmp_path):
    data = read(tmp_path, SAME[form])
    assert rows(data) == set(ROWS)
    assert (data.users.to_pylist(), data.ratings.scale) == (["7", "10"], Scale(0, 4, 0.5))


@pytest.mark.parametrize("header", ["who,what,how,when", "user,movie,how,when"])
def test_a_header_that_leaves_a_doubt_needs_columns(header, tmp_path):
    with pytest.raises(InputError, match="--columns"):
        read(tmp_path, f"{header}\n{text()}")
    assert rows(read_ratings(tmp_path / "ratings.csv", "user=1,item=2,rating=3,time=4")) == set(
        ROWS
    )


def test_tables_matrices_and_a_data_sets_folder(tmp_path):
    table = pa.table(list(zip(*ROWS, strict=True)), ["user", "item", "rating", "time"])
    assert rows(read_ratings(table)) == rows(read_ratings(ROWS)) == set(ROWS)
    read(tmp_path, text("\t"), "u.data")
    assert rows(read_ratings(tmp_path)) == set(ROWS)
    matrix = sparse.coo_array(([0, 2.0], ([0, 5], [1, 3])))
    assert rows(read_ratings(matrix)) == {("0", "1", 0), ("5", "3", 2)}


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([1, 5, 2], (1, 5, 1)),
        ([0.5, 4, 3], (0.5, 4, 0.5)),
        ([-1, 1], (-1, 1, 2)),
        ([0.1, 0.4, 0.2], (0.1, 0.4, 0.1)),
        ([-10, 3.1415, 10], (-10, 10, 0.2)),
    ],
)
def test_the_scale_comes_from_the_data(values, scale):
    assert Scale.of(np.array(values, float)) == scale


def test_of_two_ratings_the_latest_stands(tmp_path):
    data = read(tmp_path, "a,x,5,30\na,x,1,20\nb,y,2,10\nb,y,3,10\n")
    assert rows(data) == {("a", "x", 5, 30), ("b", "y", 3, 10)}
    assert data.notes == ["2 ratings repeated a user and item; of each pair, the latest stands."]
    assert rows(read(tmp_path, "a,x,5\na,x,1\nb,y,2\n")) == {("a", "x", 1), ("b", "y", 2)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text() + "1,2,good,5\n", "line 4: the rating 'good' is not a number"),
        (text() + "1,2,nan,5\n", "line 4: the rating 'nan' is not a number"),
        (text() + "1,2,1e400,5\n", "line 4: the rating '1e400' is beyond"),
        ("a;x;5\nb;y;1,200\n", "line 2: the comma in '1,200' may mark"),
        (text() + "1,2,,5\n", "line 4: the rating is empty"),
        ("a,x,1,2020-01-01\nb,y,2,soon\n", "line 2: the time 'soon' is no date"),
        ("a,x,1,01/02/2020\nb,y,2,03/02/2020\n", "the day cannot be told from the month"),
        ("a,x,1\nb,y,1\n", "every rating is 1"),
        ("user,item,rating\n", "holds no ratings"),
    ],
)
def test_bad_ratings_are_an_error_with_file_and_line(content, message, tmp_path):
    with pytest.raises(InputError, match=rf"ratings\.csv.*{message}"):
        read(tmp_path, content)


def test_an_item_is_matched_as_text():
    data = read_ratings(ROWS)
    assert [data.item(label, "target") for label in ("007", 31)] == [0, 1]
    with pytest.raises(InputError, match="the target '7' is no item"):
        data.item(7, "target")


FILMS = [
    ("1", "Misérables, Les", "Drama|Musical"),
    ("2", "Heat", "Drama"),
    ("3", "Hair", "Musical"),
    ("4", "Up", ""),
    ("9", "Big", "Drama"),
]
ITEM_FILES = {
    "u.item": "".join(
        f"{i}|{title}|01-Jan-1995||http://e.org/{i}|{int('Drama' in g)}|{int('Musical' in g)}\n"
        for i, title, g in FILMS
    ).encode("latin-1"),
    "movies.dat": "".join("::".join(film) + "\n" for film in FILMS).encode("latin-1"),
    "movies.csv": (
        "genres,movieId,title\n" + "".join(f'{g},{i},"{title}"\n' for i, title, g in FILMS)
    ).encode(),
}


@pytest.mark.parametrize("name", ITEM_FILES)
def test_item_files_give_attributes_and_titles(name, tmp_path):
    (tmp_path / name).write_bytes(ITEM_FILES[name])
    data = read_ratings([(user, item, user) for user in (1, 2) for item in range(1, 6)])
    vectors, titles = read_attributes(tmp_path / name, data)
    assert titles == ["Misérables, Les", "Heat", "Hair", "Up", None]
    np.testing.assert_allclose(vectors @ vectors[0], [1, 0.5**0.5, 0.5**0.5, 0, 0])
    assert vectors[1] @ vectors[2] == 0
    assert "no attribute for 2 rated items" in data.notes[1]


def test_labels():
    data = read_ratings([(user, user, number) for number, user in enumerate("abc")])
    assert read_labels([("c", "Spam"), ("a", "0"), ("z", "1")], data).tolist() == [0, -1, 1]
    for labels, message in (
        ("12", "row 2: the label '2'"),
        ("11", "some 0"),
        ("100", "row 1: this user has the other"),
    ):
        with pytest.raises(InputError, match=message):
            read_labels(list(zip("aba", labels, strict=False)), data)


@pytest.mark.parametrize(
    "columns",
    ["user=who,item=sku,rating=mark,time=at", {"user": 5, "item": 4, "rating": 2, "time": 1}],
)
def test_columns_can_be_named(columns, tmp_path):
    content = "at,mark,time,sku,who\n" + "".join(f"{t},{r},x,{i},{u}\n" for u, i, r, t in ROWS)
    (tmp_path / "r.csv").write_text(content)
    assert rows(read_ratings(tmp_path / "r.csv", columns)) == set(ROWS)


def test_a_review_over_several_lines_is_one_row(tmp_path):
    lines = "".join(f'{u},{i},{r},{t},"Fine,\n1,2,3,4,5\n\nreally"\n' for u, i, r, t in ROWS)
    assert rows(read(tmp_path, "user,item,rating,time,review\n" + lines)) == set(ROWS)


def test_a_frames_index_is_not_taken_for_times():
    frame = pd.DataFrame([row[:3] for row in ROWS], index=[8, 3, 5])
    assert rows(read_ratings(frame)) == {row[:3] for row in ROWS}


def test_an_empty_column_of_times_is_none(tmp_path):
    data = read(tmp_path, "user,item,rating,time\n" + text(time=lambda _: ""))
    assert rows(data) == {row[:3] for row in ROWS}
