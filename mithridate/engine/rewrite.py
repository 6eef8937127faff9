"""A user's table written again with some rows changed, and laid out as it was."""

import io
import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook

from mithridate.engine.cells import DELIMITED, JSON, NTRIPLES, SHEET, Cells, spelt
from mithridate.engine.errors import InputError
from mithridate.engine.files import SUFFIXES, read_bytes
from mithridate.engine.lines import joined_lines, split_lines
from mithridate.engine.records import as_text
from mithridate.engine.sheets import typed_rows
from mithridate.engine.store import shown

CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f]")  # which XML cannot hold
MAX_SHEET_ROWS = 2**20
Row = Mapping[int, str]  # cells by their column


@dataclass(frozen=True)
class Revision:
    """Rows are counted as in `Cells`, from 0. An added row's other cells stay empty."""

    dropped: np.ndarray = field(default_factory=lambda: np.arange(0))
    changed: Mapping[int, Row] = field(default_factory=dict)
    added: Sequence[Row] = ()


@dataclass(frozen=True)
class File:
    content: bytes
    format: str = DELIMITED


def suffix_for(source: Any, cells: Cells) -> str:
    """For a file that is to hold a part of this table."""
    name = os.path.basename(shown(source)) if isinstance(source, str | os.PathLike) else ""
    own = re.search(r"(\.[a-z]\w*){1,2}$", name, re.IGNORECASE)
    return own[0] if own else SUFFIXES.get(cells.format, [".txt"])[0]


def rewritten(source: Any, cells: Cells, revision: Revision) -> File:
    """`cells` are those of `source`. What was a table in memory becomes Parquet."""
    if cells.format == SHEET:
        return File(as_sheet(source, cells, revision), SHEET)
    if cells.format not in (DELIMITED, NTRIPLES, JSON):
        return File(as_parquet(cells, revision), cells.format)
    data = read_bytes(source)
    lines = split_lines(data, shown(source))
    if cells.unit == "row":
        return File(as_json_list(lines, cells, revision), JSON)
    content = as_lines(lines, cells, revision)
    if data.startswith(BOM_UTF8) or len(data.decode(errors="ignore").encode()) < len(data):
        content = BOM_UTF8 + content  # without which Excel takes UTF-8 for Windows-1252
    is_windows = data[: max(0, data.find(b"\n"))].endswith(b"\r")
    return File(content.replace(b"\n", b"\r\n") if is_windows else content, cells.format)


def as_lines(lines: pa.Array, cells: Cells, revision: Revision) -> bytes:
    """Every line that no edit touches stays as it is, titles and comments included."""
    lines = lines[:-1] if lines[-1].as_py() in ("", "\x1a") else lines
    starts, kept = cells.numbers - 1, np.ones(len(lines), bool)
    changed = np.array(sorted(revision.changed), int)
    kept[starts[revision.dropped]] = False
    is_changed = np.zeros(len(lines), bool)
    is_changed[starts[changed]] = True
    for number, count in cells.more_lines.items():
        kept[number : number + count] = kept[number - 1] and not is_changed[number - 1]
    spell = speller(lines[starts[-1]].as_py(), cells) if len(starts) else str
    new = [
        revised_line(lines[starts[row]].as_py(), cells, row, revision.changed[row])
        for row in changed.tolist()
    ]
    lines = pc.replace_with_mask(lines, is_changed, pa.array(new, lines.type)).filter(kept)
    added = pa.array(list(map(spell, revision.added)), lines.type)
    return joined_lines(pa.concat_arrays([lines, added])).to_pybytes()


def revised_line(line: str, cells: Cells, row: int, changes: Row) -> str:
    if cells.format == JSON:
        before = json.loads(line, strict=False)
        return json.dumps(before | as_object(changes, before, cells))
    before = {i: column[row].as_py() for i, column in enumerate(cells.columns)}
    return speller(line, cells)({**before, **changes})


def speller(model: str, cells: Cells) -> Callable[[Row], str]:
    """Writes rows in the manner of one of the file's lines."""
    if cells.format == JSON:
        before = json.loads(model, strict=False)
        return lambda row: json.dumps(as_object(row, before, cells))
    if cells.dialect is None:
        return lambda row: f"{row[0]} {row[1]} {row[2]} ."
    separator, quoted = cells.dialect
    quotes_all = model.startswith('"') and model.endswith('"')

    def cell(text: str) -> str:
        is_risky = any(mark in text for mark in (separator, '"', "\n")) or text.startswith(" ")
        if quoted and (quotes_all or is_risky or (separator == " " and not text)):
            return '"' + text.replace('"', '""') + '"'
        if separator in text or "\n" in text:
            raise InputError(f"{text[:80]!r} cannot be written in a file that quotes no cell")
        return text

    return lambda row: separator.join(cell(row.get(i, "")) for i in range(len(cells.columns)))


def like(text: str, model: Any) -> Any:
    """As a number, if the model is one and nothing is lost by it."""
    with suppress(ValueError):
        number = json.loads(text) if type(model) in (int, float) else text
        if type(number) in (int, float) and spelt(number) == text:
            return number
    return text


def as_object(row: Row, model: Mapping[str, Any], cells: Cells) -> dict[str, Any]:
    keys = cells.header or []
    return {keys[i]: like(row[i], model.get(keys[i])) for i in sorted(row)}


def as_json_list(lines: pa.Array, cells: Cells, revision: Revision) -> bytes:
    objects = json.loads(joined_lines(lines).to_pybytes(), strict=False)
    for row, changes in revision.changed.items():
        objects[row] |= as_object(changes, objects[row], cells)
    added = [as_object(row, objects[-1], cells) for row in revision.added]
    dropped = set(revision.dropped.tolist())
    kept = [each for row, each in enumerate(objects) if row not in dropped]
    return json.dumps(kept + added, indent=1).encode() + b"\n"


def as_parquet(cells: Cells, revision: Revision) -> bytes:
    names = cells.header or [str(i + 1) for i in range(len(cells.columns))]
    table = pa.table(cells.columns, names) if cells.original is None else cells.original
    count, changed = len(table), np.array(list(revision.changed), int)
    new_rows = [*revision.changed.values(), *revision.added]
    kept = np.delete(np.arange(count + len(revision.added)), revision.dropped)
    columns = []
    for i, column in enumerate(table.columns):
        order = np.r_[:count, count + len(changed) : count + len(new_rows)]
        is_set = np.array([i in row for row in revision.changed.values()], bool)
        order[changed[is_set]] = count + np.flatnonzero(is_set)
        columns.append(extended(column, [row.get(i) for row in new_rows]).take(order[kept]))
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns, table.column_names), sink)
    return sink.getvalue().to_pybytes()


def extended(column: pa.ChunkedArray, texts: list[str | None]) -> pa.ChunkedArray:
    """The column keeps its type, unless the new cells do not fit it."""
    more = pa.array(texts, pa.string() if any(texts) else column.type)
    try:
        return pa.chunked_array([*column.chunks, more.cast(column.type)])
    except pa.ArrowException:
        return pa.chunked_array([*as_text(column).chunks, more])


def as_sheet(source: Any, cells: Cells, revision: Revision) -> bytes:
    """The values of the sheet that was read. A text that starts with "=" stays a text."""
    import openpyxl  # type: ignore[import-untyped]

    rows = sheet_values(source, cells, revision)
    if any(isinstance(value, str) and CONTROL.search(value) for row in rows for value in row):
        raise InputError(f"{shown(source)} holds a control character; give the data as CSV")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(cells.original)
    for values in rows:
        row = [
            openpyxl.cell.WriteOnlyCell(sheet, None if value == "" else value) for value in values
        ]
        for cell, value in zip(row, values, strict=True):
            if value and isinstance(value, str):
                cell.data_type = "s"
        sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def sheet_values(source: Any, cells: Cells, revision: Revision) -> list[list[Any]]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(source)))
    first, values = typed_rows(book, cells.original)
    rows = dict(enumerate(values, first))
    for row, changes in revision.changed.items():
        before = enumerate(rows[cells.numbers[row]])
        rows[cells.numbers[row]] = [changes.get(i, value) for i, value in before]
    added = [
        [like(row.get(i, ""), model) for i, model in enumerate(values[-1])]
        for row in revision.added
    ]
    for number in cells.numbers[revision.dropped]:
        del rows[number]
    if len(rows) + len(added) > MAX_SHEET_ROWS:
        raise InputError(f"a sheet holds {MAX_SHEET_ROWS:,} rows at most; give the data as CSV")
    return [*rows.values(), *added]
