"""Delimited text as people save it, parsed by Arrow once the separator and header are known."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from mithridate.engine.errors import InputError
from mithridate.engine.store import arrow_reader

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
SAMPLE_LINES, SAMPLE_CHARACTERS = 100, 2**21
# The separator of MovieLens, after a number or before a rating. In labels, "::" is common too.
DOUBLE_COLONS = re.compile(r"(\d+|\w+(?=::\w+::[\d.]+(::|$)))::[^\t]*$")
MAX_FULL_TITLES = 3  # title lines that have as many cells as the data
MAX_LINE_BYTES = 100_000


@dataclass(frozen=True)
class Cells:
    header: Sequence[str] | None
    columns: list[pa.ChunkedArray]
    numbers: np.ndarray  # of each row in its source, from 1
    unit: str = "line"  # or "row"
    faults: dict[int, str] = field(default_factory=dict)  # why some rows, left empty, are so

    def refuse_faults(self, source: str) -> None:
        for row, fault in self.faults.items():
            raise InputError(f"{source}, {self.unit} {self.numbers[row]}: {fault}")


def read_delimited(
    data: bytes, source: str, width: int, is_header: Callable[[Sequence[str]], bool]
) -> Cells:
    """Rows of at least `width` cells, one to a line. Whatever stands above a header is a title."""
    lines, numbers = split_lines(data, source)
    if not len(lines):
        return Cells(None, [], numbers)
    separator = choose_separator(lines[:SAMPLE_LINES].to_pylist(), width)
    if separator == " ":
        lines = pc.utf8_trim_whitespace(lines)
        lines = pc.replace_substring_regex(lines, r'("[^"]*")|( ) *', r"\1\2")
    trimmed = pc.utf8_rtrim(lines, separator + " ")  # some rows may end in empty cells
    if all(line.count(separator) < width for line in trimmed[:SAMPLE_LINES].to_pylist()):
        lines = trimmed
    sample = lines[:SAMPLE_LINES].to_pylist()
    # Between tabs a quotation mark belongs to its label, unless the writer quoted every cell.
    quoted = separator != "\t" or all(re.fullmatch(r'"[^\t]*"(\t"[^\t]*")*', s) for s in sample)
    rows = [split(line, separator, quoted) for line in sample]
    start = find_header(rows, is_header)
    header = None if start is None else rows[start]
    if start is None:
        comments = (row[0] == "#" or (row[0][:1] == "#" and len(row) < width) for row in rows)
        start = [*comments, False].index(False)
    lines, numbers = lines[start:], numbers[start:]
    if header:  # files that were joined together repeat it
        is_data = pc.not_equal(lines, lines[0])
        lines, numbers = lines.filter(is_data), numbers[is_data.to_numpy(zero_copy_only=False)]
    widths = Counter(len(row) for row in rows[start:] if len(row) >= width and row != header)
    usual = widths.most_common(1)[0][0] if widths else width
    columns = parse(lines, numbers, source, separator, quoted, usual)
    if header:
        header = [*[""] * (usual - len(header)), *header][:usual]  # R leaves its row names unheaded
    return Cells(header, columns, numbers)


def find_header(rows: list[list[str]], is_header: Callable[[Sequence[str]], bool]) -> int | None:
    """An early row of column names. A word that recurs in its column is data, not a name."""
    full_rows = 0
    for index, row in enumerate(rows):
        below = {cell for other in rows[index:] if other != row for cell in enumerate(other)}
        if is_header(["" if (column, word) in below else word for column, word in enumerate(row)]):
            return index
        full_rows += sum(map(bool, row)) >= len(rows[-1])
        if full_rows > MAX_FULL_TITLES:
            break
    return None


def decoded(data: bytes) -> str:
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def as_text(data: bytes, source: str) -> str:
    text = decoded(data)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{source}, line {line}: not text; save it as CSV, TSV or Parquet")
    sample = [line for line in text[:SAMPLE_CHARACTERS].split("\n")[:SAMPLE_LINES] if line.strip()]
    is_movielens = 2 * sum(bool(DOUBLE_COLONS.match(line)) for line in sample) > len(sample)
    return text.replace("::", "\t") if is_movielens else text


def split_lines(data: bytes, source: str) -> tuple[pa.Array, np.ndarray]:
    """The lines that hold anything but separators, and their numbers."""
    text = as_text(data, source)
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    too_long = pc.index(pc.greater(pc.binary_length(lines), MAX_LINE_BYTES), True).as_py()
    if too_long >= 0:
        raise InputError(f"{source}, line {too_long + 1}: longer than {MAX_LINE_BYTES:,} bytes")
    filled = pc.match_substring_regex(lines, '[^\\s\xa0,;|"\x1a]')
    return lines.filter(filled), np.flatnonzero(filled.to_numpy(zero_copy_only=False)) + 1


def split(line: str, separator: str, quoted: bool) -> list[str]:
    return next(csv.reader([line], delimiter=separator)) if quoted else line.split(separator)


def choose_separator(sample: list[str], width: int) -> str:
    """The one that gives the most lines the same number of cells. Labels never hold tabs."""
    if 2 * sum("\t" in line.strip() for line in sample) >= len(sample):
        return "\t"

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(len(split(line, separator, quoted=True)) for line in sample)
        full = max((count for cells, count in widths.items() if cells >= width), default=0)
        return full, len(sample) - widths[1]

    punctuation = max(list(SEPARATORS)[:-1], key=agreement)
    # Labels often hold spaces, so spaces separate only where no punctuation fits most lines.
    if 2 * agreement(punctuation)[0] >= len(sample):
        return punctuation
    return max(SEPARATORS, key=agreement)


def parse(
    lines: pa.Array, numbers: np.ndarray, source: str, separator: str, quoted: bool, width: int
) -> list[pa.ChunkedArray]:
    if not len(lines):
        return []
    if quoted:  # Arrow would read on into the next line, or to the end of the file
        cell = (
            f'(?:"(?:[^"]|"")*"(?:[^"{separator}][^{separator}]*)?|[^"{separator}][^{separator}]*|)'
        )
        closed = pc.match_substring_regex(lines, f"^{cell}(?:[{separator}]{cell})*$")
        if (row := pc.index(closed, False).as_py()) >= 0:
            raise InputError(f"{source}, line {numbers[row]}: a quotation mark is never closed")
    invalid: list[pyarrow.csv.InvalidRow] = []

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        invalid.append(row)
        return "error"

    names = [str(i) for i in range(width)]
    newline = pa.scalar("\n", lines.type)
    text = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), newline)[0]
    try:
        return pyarrow.csv.read_csv(
            arrow_reader(text.as_buffer().to_pybytes() + b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),  # to number rows
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=quoted and '"', invalid_row_handler=refuse
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid as error:
        if not invalid:
            raise InputError(f"{source}: {error}") from None
        raise InputError(
            f"{source}, line {numbers[invalid[0].number - 1]}: expected {width} cells separated by "
            f"{SEPARATORS[separator]}, found {invalid[0].actual_columns}: {invalid[0].text[:80]!r}"
        ) from None
