"""What every format is read into, and how a header is told from titles and data."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mithridate.engine.errors import InputError

SAMPLE_ROWS = 100
MAX_FULL_TITLES = 3  # title lines that have as many cells as the data
MAX_BYTES, MAX_ROWS, MAX_COLUMNS = 2**31 - 1, 100_000_000, 1000  # bytes after decompression
BLANK = " \t\n\xa0\x1a"
DELIMITED, JSON, PARQUET, SHEET, NTRIPLES = "delimited text", "JSON", "Parquet", "xlsx", "N-Triples"


class Shape(NamedTuple):
    """What a caller expects. In a table of prose, a broken row keeps its place, with the reason."""

    width: int  # the fewest cells in a row
    is_header: Callable[[Sequence[str]], bool]
    is_prose: bool = False


class Dialect(NamedTuple):
    separator: str
    quoted: bool


class Record(NamedTuple):
    number: int
    cells: list[str]
    fault: str | None = None
    more_lines: int = 0


@dataclass(frozen=True)
class Cells:
    header: Sequence[str] | None
    columns: list[pa.ChunkedArray]
    numbers: np.ndarray  # of each row in its source, from 1
    unit: str = "line"  # or "row"
    faults: dict[int, str] = field(default_factory=dict)  # why some rows, left empty, are so
    format: str = PARQUET
    dialect: Dialect | None = None
    more_lines: dict[int, int] = field(default_factory=dict)  # by first line, for long rows
    original: Any = None  # the typed Arrow table, or the name of the sheet
    notes: Sequence[str] = ()

    def refuse_faults(self, source: str) -> None:
        for row, fault in self.faults.items():
            raise InputError(f"{source}, {self.unit} {self.numbers[row]}: {fault}")


class Outline(NamedTuple):
    start: int  # the number of the header, or else of the first row
    header: list[str] | None
    width: int
    spare: int  # empty cells in which most rows end


def check_size(source: str, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{source} is larger than the limit of 2 GB, uncompressed")
    for count, limit, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(f"{source} has {count:,} {what}; the limit is {limit:,}")


def is_filled(cells: Sequence[str]) -> bool:
    return bool("".join(cells).strip(BLANK))


def find_header(sample: Sequence[Record], shape: Shape) -> int | None:
    """An early row of column names. A word that recurs in its column is data, not a name."""
    rows, full_rows = [row.cells for row in sample], 0
    for index, row in enumerate(rows):
        below = {cell for other in rows[index:] if other != row for cell in enumerate(other)}
        if shape.is_header(["" if cell in below else cell[1] for cell in enumerate(row)]):
            return index
        full_rows += sum(map(bool, row)) >= len(rows[-1])
        if full_rows > MAX_FULL_TITLES:
            break
    return None


def is_remark(row: Record, following: Record, shape: Shape) -> bool:
    """A comment, a spreadsheet's hint, or a title that an empty row sets off from the table."""
    first, is_short = row.cells[0], len(row.cells) < max(2, shape.width)
    is_apart = following.number > row.number + row.more_lines + 1
    if is_apart and not row.fault and not is_filled(row.cells[1:]):
        return is_filled(following.cells[1:])
    return first in ("#", "sep=") or (is_short and first.startswith(("#", "sep=")))


def is_numbered(rows: Sequence[list[str]]) -> bool:
    firsts = [row[0] for row in rows]
    is_whole = all(first.isdecimal() and len(first) < 20 for first in firsts)
    return is_whole and all(int(a) < int(b) for a, b in pairwise(firsts))


def outline(sample: Sequence[Record], shape: Shape) -> Outline:
    """From the first rows. Whatever stands above a header is a title."""
    start = find_header(sample, shape)
    header = None if start is None else sample[start].cells
    if start is None:
        start = [*(is_remark(*pair, shape) for pair in pairwise(sample)), False].index(False)
    rows = [row.cells for row in sample[start:] if not row.fault and row.cells != header]
    widths = Counter(len(row) for row in rows if len(row) >= shape.width)
    usual = max(widths, key=lambda width: (widths[width], width > 1), default=0)
    width = len(header) if header else usual or shape.width
    rows = [row for row in rows if len(row) == usual]
    is_longer = list(widths) == [width + 1] and is_filled([row[-1] for row in rows])
    if header and is_longer and is_numbered(rows):
        width += 1  # R leaves its row numbers unheaded
    elif usual and not shape.is_prose:
        width = min(width, usual)
    rows += [header] if header else []
    while width > shape.width and not any(is_filled(row[width - 1 :]) for row in rows):
        width -= 1
    return Outline(sample[start].number, header, width, max(0, usual - width))


def headed(header: list[str] | None, width: int) -> list[str] | None:
    return header and [*[""] * (width - len(header)), *header][:width]


def tabulate(rows: Sequence[Record], width: int) -> list[pa.ChunkedArray]:
    return [
        pa.chunked_array([pa.array(["" if r.fault else r.cells[i] for r in rows], pa.string())])
        for i in range(width)
    ]


def faults_of(rows: Sequence[Record], numbers: np.ndarray) -> dict[int, str]:
    return {
        int(numbers.searchsorted(row.number)): f"{row.fault}: {row.cells[0][:80]!r}"
        for row in rows
        if row.fault
    }


def spelt(value: Any) -> str:
    """A cell of a format that has types. Spreadsheets and pandas hold whole numbers as floats."""
    if value is None or isinstance(value, dict | list) or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    # JSON can spell half of a surrogate pair, which no text file can hold.
    return str(value).encode(errors="replace").decode()
