"""The formats other than delimited text, columns named by the user, and the size limits."""

import datetime
import gzip
import io
import json
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mithridate import InputError
from mithridate.engine import cells, sheets
from mithridate.engine.tables import parse_choices, read_table
from tests.engine.test_tables import ROLES, ROWS, read, text

HEADER = list(ROLES)


def rows(source, columns=None):
    table = read_table(source, ROLES, "data", parse_choices(columns, ROLES))
    return list(zip(*(column.to_pylist() for column in table.columns.values()), strict=True))


def workbook(**pages):
    book = openpyxl.Workbook()
    for name, page in pages.items():
        sheet = book.create_sheet(name)
        for row in page:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def lines(objects):
    return "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in objects)


@pytest.mark.parametrize(
    "pages",
    [
        {"bare": ROWS},
        {"titled": [["My table"], [], HEADER, ROWS[0], [], *ROWS[1:]]},
        {"shifted": [[], *([None, None, *row] for row in ROWS)]},
        {"notes": [["a note"]] * 9, "data": [HEADER, *ROWS]},
    ],
    ids=lambda pages: next(iter(pages)),
)
def test_a_spreadsheet_reads_like_a_clean_file(pages, tmp_path):
    assert read(tmp_path, workbook(**pages), "t.xlsx") == ROWS


def test_a_spreadsheets_typed_cells_and_row_numbers(tmp_path):
    page = [[], HEADER, [123456789012, 3.5, datetime.date(2020, 1, 2)]]
    assert read(tmp_path, workbook(a=page), "t.xlsx") == [("123456789012", "3.5", "2020-01-02")]
    with pytest.raises(InputError, match=r"t\.xlsx, row 4: the town is empty"):
        read(tmp_path, workbook(a=[*page, [1, None, 2]]), "t.xlsx")
    (tmp_path / "t.xlsx").write_bytes(workbook(a=[["x"]], b=page))
    assert "2 sheets, of which 'b'" in read_table(tmp_path / "t.xlsx", ROLES, "").notes[0]


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_laid_out(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="row 1,048,576, column 16,384"):
        rows(tmp_path / "t.xlsx")


def test_a_spreadsheet_that_unfolds_past_a_limit_is_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "<sheetData>" + '<c t="s"><v>0</v></c>' * 99 + "</sheetData>")
        archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * 1000}</t></si></sst>")
    monkeypatch.setattr(cells, "MAX_BYTES", 50_000)
    with pytest.raises(InputError, match="limit of 2 GB"):
        rows(tmp_path / "t.xlsx")
    monkeypatch.setattr(sheets, "MAX_XML_BYTES", 2000)
    with pytest.raises(InputError, match="limit of 512 MB"):
        rows(tmp_path / "t.xlsx")


def test_a_zip_must_hold_one_file_beside_what_macos_adds(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("__MACOSX/._t.csv", "litter")
        archive.writestr("t.csv", text(","))
    assert rows(tmp_path / "t.zip") == ROWS
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("other.csv", text(","))
    with pytest.raises(InputError, match="holds 2 files"):
        rows(tmp_path / "t.zip")


def test_other_limits(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="1,001 columns; the limit is 1,000"):
        read(tmp_path, "a," * 1000 + "a\n")
    pq.write_table(pa.table({name: ["x" * 100] * 10_000 for name in HEADER}), tmp_path / "t.pq")
    monkeypatch.setattr(cells, "MAX_BYTES", 100_000)
    with pytest.raises(InputError, match="limit of 2 GB"):
        rows(tmp_path / "t.pq")
    monkeypatch.setattr(cells, "MAX_ROWS", 1000)
    with pytest.raises(InputError, match="1,001 rows; the limit is 1,000"):
        read(tmp_path, gzip.compress(b"\n" * 1001), "t.gz")


@pytest.mark.parametrize("late", [(1, 2, 3), ("a", 2.5, True)])
def test_json_lines_keep_their_values_when_the_types_change(late, tmp_path):
    found = read(tmp_path, lines([(1, 12345678901.0, "2020-01-02")] * 200 + [late]), "t.jsonl")
    assert found[0] == ("1", "12345678901", "2020-01-02")
    assert found[-1] == tuple(str(value).lower() for value in late)
    assert read(tmp_path, lines(ROWS), "t.jsonl") == ROWS


NTRIPLES = """# A comment
<http://e.org/a> <http://e.org/p#x> <http://e.org/b.c,d;e> .
<http://e.org/a> <http://e.org/name> "A \\"b\\" <c> ."@en-GB .

_:b1\t<http://e.org/p>   _:b.2. # and another
<http://e.org/a> <http://e.org/age> "3"^^<http://e.org/int> .
<http://e.org/a><http://e.org/p><http://e.org/é> <http://e.org/graph> .
"""


@pytest.mark.parametrize("name", ["t.nt", "t.txt"])
def test_ntriples_give_links_and_count_literals(name, tmp_path):
    assert read(tmp_path, NTRIPLES, name) == [
        ("<http://e.org/a>", "<http://e.org/p#x>", "<http://e.org/b.c,d;e>"),
        ("_:b1", "<http://e.org/p>", "_:b.2"),
        ("<http://e.org/a>", "<http://e.org/p>", "<http://e.org/é>"),
    ]
    assert "left out 2 statements" in read_table(tmp_path / name, ROLES, "").notes[0]
    with pytest.raises(InputError, match="line 8: not an N-Triples statement"):
        read(tmp_path, NTRIPLES + "<a> <b> .\n", name)


def test_pandas_frames(tmp_path):
    frame = pd.DataFrame(ROWS, [5, 3, 9], HEADER)
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (
        frame,
        frame.astype("category"),
        frame.set_index("name"),
        tmp_path / "t.parquet",
    ):
        assert rows(source) == ROWS
    mixed = pd.DataFrame([[1, 12345678901.0, "a"], ["b", 2.0, 7], [None, None, None]])
    assert rows(mixed) == [("1", "12345678901", "a"), ("b", "2", "7")]


WIDE = "".join(f"{code},x,{name},{town}\n" for name, town, code in ROWS)


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", "name=3,town=4,code=1"),
        ("zip,other,who,where\n", "name=Who, town = where,code=1"),
        ("A title\nzip,code,name,city\n", {"code": "zip"}),
        ("郵便,x1,名前,町\n", {"name": "名前", "town": 4, "code": "郵便"}),
    ],
)
def test_columns_can_be_named_or_numbered(header, columns, tmp_path):
    (tmp_path / "t.csv").write_text(header + WIDE, "utf-8")
    assert rows(tmp_path / "t.csv", columns) == ROWS


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("twon=1", "unknown column role 'twon'. Did you mean 'town'"),
        ("town=wehre", "no column 'wehre'. Did you mean 'where'"),
        ("town=4", "no column '4'"),
        ("town=1,name=1", "one column is named for two"),
        ("town=1,town=2", "give each role once"),
        ("who,where,zip", "give each role once"),
    ],
)
def test_badly_named_columns_are_an_error(columns, message, tmp_path):
    (tmp_path / "t.csv").write_text("who,where,zip\n" + text(","), "utf-8")
    with pytest.raises(InputError, match=message):
        rows(tmp_path / "t.csv", columns)
