"""Files whose cells may hold running text: delimited, with cells over several lines, or JSON.

A row that cannot be read keeps its place, with the reason.
"""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mithridate.engine.delimited import (
    SAMPLE_CHARACTERS,
    SAMPLE_LINES,
    SEPARATORS,
    Cells,
    as_text,
    find_header,
)
from mithridate.engine.errors import InputError

MAX_CELL_CHARACTERS = 10_000_000
MAX_COLUMNS = 1000


class Record(NamedTuple):
    line: int
    cells: list[str]
    fault: str | None = None


def read_prose(data: bytes, source: str, is_header: Callable[[Sequence[str]], bool]) -> Cells:
    text = as_text(data, source)
    limit = csv.field_size_limit(MAX_CELL_CHARACTERS)
    try:
        separator, quoted = choose_dialect(text[:SAMPLE_CHARACTERS], is_header)
        rows = list(records(text, separator, quoted))
        if quoted and separator == "\t" and any(map(is_misquoted, rows)):
            rows = list(records(text, separator, quoted=False))
    finally:
        csv.field_size_limit(limit)
    start = find_header([row.cells for row in rows[:SAMPLE_LINES]], is_header)
    header = None if start is None else rows[start].cells
    rows = [row for row in rows[start:] if row.cells != header]  # joined files repeat it
    if header is None:
        rows = rows[[*(is_comment(row) for row in rows[:SAMPLE_LINES]), False].index(False) :]
    width = usual_width(rows[:SAMPLE_LINES], header)
    if header:
        header = [*[""] * (width - len(header)), *header][:width]  # R leaves its row names unheaded
    return tabulate([fitted(row, width, separator) for row in rows], header, width)


def records(text: str, separator: str, quoted: bool) -> Iterator[Record]:
    """The rows that hold anything. After a broken one, reading goes on at its second line."""
    lines, done = io.StringIO(text).readlines(), 0
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    while done < len(lines):
        first, rest = done, map(lines.__getitem__, range(done, len(lines)))
        reader = csv.reader(
            rest, delimiter=separator, quoting=quoting, skipinitialspace=quoted, strict=True
        )
        try:
            for cells in reader:
                if "".join(cells).strip(" \t\n\xa0\x1a"):
                    yield Record(done + 1, cells)
                done = first + reader.line_num
        except csv.Error as error:
            too_long = f"a cell is longer than {MAX_CELL_CHARACTERS:,} characters"
            fault = too_long if "limit" in str(error) else "its quotation marks do not pair up"
            done += 1
            yield Record(done, [lines[done - 1].rstrip("\n")], fault)


def is_misquoted(row: Record) -> bool:
    """Many tab-separated files have no quoting, and texts that start with a quotation mark."""
    return bool(row.fault) or any("\t" in cell and "\n" in cell for cell in row.cells)


def is_comment(row: Record) -> bool:
    return len(row.cells) == 1 and row.cells[0].startswith(("#", "sep="))


def choose_dialect(sample: str, is_header: Callable[[Sequence[str]], bool]) -> tuple[str, bool]:
    """The separator that gives a header, or else most rows the same number of cells."""

    def merit(dialect: tuple[str, bool]) -> tuple[bool, int]:
        rows = [row.cells for row in islice(records(sample, *dialect), SAMPLE_LINES)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        start = find_header(rows, is_header)
        return start is not None and len(rows[start]) > 1, max(widths.values(), default=0)

    return max([("\t", True), ("\t", False), (",", True), (";", True), ("|", True)], key=merit)


def usual_width(rows: Sequence[Record], header: Sequence[str] | None) -> int:
    widths = Counter(len(row.cells) for row in rows if not row.fault)
    usual = max(widths, key=lambda width: (widths[width], width > 1), default=1)
    if header and not (usual == len(header) + 1 and len(widths) == 1 and is_indexed(rows)):
        return len(header)
    return usual


def is_indexed(rows: Sequence[Record]) -> bool:
    return all(row.cells[0].isdigit() for row in rows) and len({r.cells[0] for r in rows}) == len(
        rows
    )


def fitted(row: Record, width: int, separator: str) -> Record:
    if row.fault or (len(row.cells) >= width and not "".join(row.cells[width:]).strip()):
        return row
    fault = f"expected {width} cells separated by {SEPARATORS[separator]}, found {len(row.cells)}"
    return Record(row.line, [separator.join(row.cells)], fault)


def read_json(data: bytes, source: str) -> Cells:
    """JSON Lines, or one list, of objects."""
    text = as_text(data, source)
    if re.match(r"\s*\[\s*\{", text):
        try:
            return from_objects(enumerate(json.loads(text), 1), "row")
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source}: not JSON: {error}") from None
    lines = enumerate(text.split("\n"), 1)
    return from_objects(((n, parsed(line)) for n, line in lines if line.strip()), "line")


def parsed(line: str) -> Any:
    try:
        return json.loads(line, strict=False)
    except (ValueError, RecursionError):
        return line


def from_objects(objects: Iterable[tuple[int, Any]], unit: str) -> Cells:
    objects = list(objects)
    counts = Counter(key for _, each in objects if isinstance(each, dict) for key in each)
    keys = [key for key in counts if 100 * counts[key] >= len(objects)][:MAX_COLUMNS]
    rows = [
        Record(number, [spelt(each.get(key)) for key in keys])
        if isinstance(each, dict)
        else Record(number, [spelt(each)], "not a JSON object")
        for number, each in objects
    ]
    return tabulate(rows, list(map(spelt, keys)), len(keys), unit)


def spelt(value: Any) -> str:
    if value is None or value != value or isinstance(value, dict | list):
        return ""
    # JSON can spell half of a surrogate pair, which no text file can hold.
    return (
        str(value).lower()
        if isinstance(value, bool)
        else str(value).encode(errors="replace").decode()
    )


def tabulate(rows: list[Record], header: list[str] | None, width: int, unit: str = "line") -> Cells:
    columns = [
        pa.chunked_array([pa.array(["" if r.fault else r.cells[i] for r in rows], pa.string())])
        for i in range(min(width, MAX_COLUMNS))
    ]
    faults = {i: f"{r.fault}: {r.cells[0][:80]!r}" for i, r in enumerate(rows) if r.fault}
    return Cells(header, columns, np.array([row.line for row in rows], np.int64), unit, faults)
