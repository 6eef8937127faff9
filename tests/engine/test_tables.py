import bz2
import gzip
import lzma

import pytest

from mithridate import InputError
from mithridate.engine import cells
from mithridate.engine.store import shown
from mithridate.engine.tables import read_table

ROLES = {"name": ["name", "n"], "town": ["town", "city", "t"], "code": ["code", "c"]}
ROWS = [("Zoë", "Köln", "007"), ("NA", "null", "1e3"), ("Léa", "Sète", "2020-01-02")]


def text(separator="\t", end="\n", form="{}"):
    return "".join(separator.join(map(form.format, row)) + end for row in ROWS)


def read(tmp_path, content, name="table.txt"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(tmp_path / name, ROLES, "")
    return list(zip(*(column.to_pylist() for column in table.columns.values()), strict=True))


SAME = {
    "tabs": text(),
    "commas": text(","),
    "commas and spaces": text(", "),
    "semicolons": text(";"),
    "bars": text("|"),
    "spaces": text(" "),
    "aligned": text("   ", "  \n"),
    "quoted commas": text(",", form='"{}"'),
    "quoted tabs": text(form='"{}"'),
    "windows line ends": text(end="\r\n"),
    "old mac line ends": text(end="\r"),
    "no last line end": text()[:-1],
    "empty rows": "\n" + text(",", "\n\n,,\n  \n"),
    "trailing separator": text(";", ";\n"),
    "fourth column": text(end="\t0.5\n"),
    "header": "Name\tCity\tCODE\n" + text(),
    "header in letters": "n,t,c\n" + text(","),
    "partly known header": "name,town,zip\n" + text(","),
    "title": "My table\n\nname,town,code\n" + text(","),
    "padded title": "Export of 2020, final;;\n;;\nname;town;code\n" + text(";"),
    "title and no header": "My table\t\t\n\t\t\n" + text(),
    "joined with marks": "\ufeff".join(["", *text().splitlines(keepends=True)]),
    "title in words": "A title of four words\nname town code\n" + text(" "),
    "excel hint": "sep=;\nname;town;code\n" + text(";"),
    "repeated header": "name,town,code\n".join(["", *text(",").splitlines(keepends=True)]),
    "one trailing separator": text().replace("007", "007\t"),
    "comment in spaces": "# two words\n" + text(" "),
    "comment": "# made by a script\n" + text(),
    "other order": "code,name,town\n" + "".join(f"{c},{n},{t}\n" for n, t, c in ROWS),
    "index column": ",name,town,code\n" + "".join(f"1,{','.join(row)}\n" for row in ROWS),
    "unheaded index": "name town code\n"
    + "".join(f"{i} {' '.join(row)}\n" for i, row in enumerate(ROWS)),
    "utf-8 with mark": text().encode("utf-8-sig"),
    "utf-16": text(end="\r\n").encode("utf-16"),
    "windows-1252": text().encode("cp1252"),
}


@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them_read_like_a_clean_one(form, tmp_path):
    assert read(tmp_path, SAME[form]) == ROWS


@pytest.mark.parametrize(
    ("name", "compress"),
    [("t.gz", gzip.compress), ("t.bz2", bz2.compress), ("t.xz", lzma.compress)],
)
def test_compressed_files(name, compress, tmp_path):
    assert read(tmp_path, compress(text().encode()), name) == ROWS


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ('"Doe, Jo",New York City,"a ""b"""\n', ("Doe, Jo", "New York City", 'a "b"')),
        ("Doe, Jo, Dr;a, b;c\n", ("Doe, Jo, Dr", "a, b", "c")),
        ('"a  b" c d\n', ("a  b", "c", "d")),
        ('5" disk,b,c\n', ('5" disk', "b", "c")),
        ("a-1::B0::-0.5\n", ("a-1", "B0", "-0.5")),
        ("n\tt\tx\n", ("n", "t", "x")),
        (
            "<http://e.org/a> <http://e.org/p> <http://e.org/b.c> .\n",
            ("<http://e.org/a>", "<http://e.org/p>", "<http://e.org/b.c>"),
        ),
    ],
)
def test_cells_stay_whole(content, row, tmp_path):
    assert read(tmp_path, content * 2) == [row] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            text() + "\n\nonly\ttwo\n" + text(),
            "line 6: expected 3 cells separated by tabs, found 2",
        ),
        ("only\ttwo\n" + text(), "line 1: expected 3 cells"),
        ("New York City\tUSA\n" * 3, "line 1: expected 3 cells separated by tabs"),
        (text(",") + "Doe, Jo,Rome,1\n", "line 4: expected 3 cells separated by commas, found 4"),
        ("Title\n\nname,town,code\n" + text(",") + "a,,c\n", "line 7: the town is empty"),
        (text(",") + 'a,b,"c\n' + text(","), "line 4: its quotation marks do not pair up"),
        (text() * 50_000 + "x\n", "line 150001: expected 3 cells"),
        (text() + "a\tb\t" + "x" * 200_000, "line 4: the code is longer than"),
        (text() + "x" * 10_000_001, "line 4: longer than"),
        (text(",") + 'a,b,"c\nd,e,f"\n', "line 4: the code runs over several lines"),
        ("name,town,code\n" + text(",", ",x\n"), "line 2: expected 3 cells"),
        (b"a\tb\tc\n\x00\x01\x02", "line 2: not text"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_a_broken_row_is_an_error_with_file_and_line(content, message, tmp_path):
    with pytest.raises(InputError, match=rf"table\.txt, {message}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.gz", gzip.compress(text().encode())[:-12], "cannot be read"),
        ("t.xls", "PK", "save it as CSV"),
        ("t.xlsx", "PK", "not a readable xlsx file"),
        ("t.jsonl", '{"n": 1, "t": 2, "c": 3}\n{"n": 1,', "line 2: not a JSON object"),
        ("t.parquet", b"PAR1....PAR1", "not a readable Parquet file"),
        ("t.csv", "name,town,a,b\n1,2,3,4", "found no code column"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_unreadable_file_is_an_error(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, name)


@pytest.mark.parametrize(
    "rows", [[("n", "t", "c"), ("m", "t", "d")], [*ROWS, *ROWS, ("name", "town", "code")]]
)
def test_data_that_resembles_a_header_is_kept(rows, tmp_path):
    assert read(tmp_path, "".join(",".join(row) + "\n" for row in rows)) == rows


def test_a_label_that_equals_a_column_name_does_not_hide_the_header(tmp_path):
    assert read(tmp_path, "code,town,name\n1,town,Jo\n") == [("Jo", "town", "1")]


def test_a_header_settles_the_separator(tmp_path):
    assert read(tmp_path, "name town code\na b;c d;e\n") == [("a", "b;c", "d;e")]


def test_the_size_limit_holds_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        read(tmp_path, gzip.compress(text().encode() * 100), "t.gz")


def test_a_uri_is_shown_without_its_secrets():
    assert shown("sftp://me:secret@host/data.csv?token=secret") == "sftp://host/data.csv"
    assert shown("s3://key:sec/ret@bucket/a@b.csv") == "s3://bucket/a@b.csv"
    plain = ("odd?name.csv", "http://host:80/a@b", "http://[::1]:80/a@b", "zip://t::s3://b/a@b")
    assert tuple(map(shown, plain)) == plain
