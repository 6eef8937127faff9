"""What the libraries write, the reader reads back; and no bytes make it crash."""

import csv
import io
import json
from contextlib import suppress

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mithridate import InputError
from mithridate.engine.cells import Shape
from mithridate.engine.rewrite import Revision, rewritten
from mithridate.engine.tables import read_cells
from tests.engine.test_tables import ROLES, read
from tests.seeded import seeded

HEADER = list(ROLES)
PROSE = Shape(1, lambda row: list(row) == HEADER, is_prose=True)
LABELS = st.text("aZé07 ,;|:#'\"\\=😀", max_size=6).map(lambda text: f"{text}x".strip())
TEXTS = st.text('aé \n\t,;|"#', max_size=8).map(lambda text: f"{text}x".lstrip(" "))
MARKS = st.lists(
    st.sampled_from(
        [
            *'a1 \t,;|"\n\n#{}[]:.<>\x1a\x1f\x85',
            "::",
            "\r\n",
            "\ufeff",
            '{"n":1}',
            *HEADER,
            "9" * 30,
        ]
    ),
    max_size=40,
).map("".join)


def tables(cells):
    return st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=8)


def saved(rows, **dialect):
    csv.writer(stream := io.StringIO(), **dialect).writerows([HEADER, *rows])
    return stream.getvalue()


def prose(file):
    cells, _ = read_cells(file, "", PROSE)
    assert not cells.faults
    return cells, list(zip(*(column.to_pylist() for column in cells.columns), strict=True))


@seeded(150)
@given(
    rows=tables(LABELS),
    separator=st.sampled_from(",;| "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_labels_survive_any_dialect(rows, separator, quoting, end, encoding, tmp_path):
    content = saved(rows, delimiter=separator, quoting=quoting, lineterminator=end)
    assert read(tmp_path, content.encode(encoding)) == rows


@seeded(100)
@given(rows=tables(LABELS))
def test_labels_survive_plain_tabs_and_json_lines(rows, tmp_path):
    assert read(tmp_path, "\n".join(map("\t".join, [HEADER, *rows]))) == rows
    objects = (json.dumps(dict(zip(HEADER, row, strict=True))) for row in rows)
    assert read(tmp_path, "\n".join(objects), "t.jsonl") == rows


@seeded(150)
@given(rows=tables(TEXTS), separator=st.sampled_from(",;|"), new=TEXTS, data=st.data())
def test_texts_survive_and_a_revision_changes_only_its_rows(rows, separator, new, data, tmp_path):
    (file := tmp_path / "t.csv").write_bytes(saved(rows, delimiter=separator).encode())
    cells, found = prose(file)
    assert found == rows
    heights = [1 + "".join(row).count("\n") for row in rows]
    assert cells.numbers.tolist() == np.cumsum([2, *heights[:-1]]).tolist()

    changed, dropped = (data.draw(st.integers(0, len(rows) - 1)) for _ in range(2))
    revision = Revision(np.array([dropped]), {changed: {1: new}}, [{0: new, 2: new}])
    file.write_bytes(rewritten(file, cells, revision).content)
    found[changed] = (rows[changed][0], new, rows[changed][2])
    del found[dropped]
    assert prose(file)[1] == [*found, (new, "", new)]


@seeded(600)
@given(
    content=MARKS | st.binary(max_size=30),
    name=st.sampled_from(["t.csv", "t.txt", "t.tsv", "t.jsonl", "t.nt", "t.xlsx", "t.gz"]),
)
def test_any_content_gives_whole_rows_or_an_input_error(content, name, tmp_path):
    with suppress(InputError):
        assert all(len(row) == 3 and all(row) for row in read(tmp_path, content, name))
    with suppress(InputError):
        cells, _ = read_cells(tmp_path / name, "", PROSE)
        assert all(len(column) == len(cells.numbers) for column in cells.columns)
        assert (np.diff(cells.numbers) > 0).all()
