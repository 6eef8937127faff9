"""Delimited text as people save it.

Arrow parses the lines that are one regular row each, which are nearly all. The csv module takes
the others: rows over several lines, and broken ones, which need their line and a reason.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mithridate.engine.cells import (
    DELIMITED,
    SAMPLE_ROWS,
    Cells,
    Dialect,
    Outline,
    Record,
    Shape,
    check_size,
    faults_of,
    find_header,
    headed,
    is_filled,
    outline,
    tabulate,
)
from mithridate.engine.errors import InputError
from mithridate.engine.lines import joined_lines, matching

PUNCTUATION = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
SEPARATORS = PUNCTUATION | {" ": "spaces", "::": "double colons"}
# The separator of MovieLens, after a number or before a rating. In labels, "::" is common too.
DOUBLE_COLONS = re.compile(r"(\d+|[-\w.@]+(?=::[-\w.@]+::-?[\d.]+(::|$)))::[^\t]*$")
STAND_IN = "\x1f"  # for "::", as parsers take one character
QUOTED_OR_NUMBER = re.compile(r'"[^\t]*"|[-+\d.,]*')
EMPTY_ROW = '^(?:[\\s\xa0,;|\x1a]|" *")*$'
MAX_LINE_BYTES = 10_000_000


def read_delimited(lines: pa.Array, source: str, shape: Shape) -> Cells:
    too_long = pc.index(pc.greater(pc.binary_length(lines), MAX_LINE_BYTES), True).as_py()
    if too_long >= 0:
        raise InputError(f"{source}, line {too_long + 1}: longer than {MAX_LINE_BYTES:,} bytes")
    filled = np.flatnonzero(~matching(lines, EMPTY_ROW))
    limit = csv.field_size_limit(MAX_LINE_BYTES)
    try:
        dialect = choose_dialect(lines, filled, shape)
        return Parser(prepared(lines, dialect), filled, dialect, shape).read(source)
    finally:
        csv.field_size_limit(limit)


def prepared(lines: pa.Array, dialect: Dialect) -> pa.Array:
    """With one character between cells."""
    if dialect.separator == "::":
        return pc.replace_substring(lines, "::", STAND_IN)
    if dialect.separator == " " and matching(lines, r"^\s|  |\s$").any():
        trimmed = pc.utf8_trim_whitespace(lines)
        return pc.replace_substring_regex(trimmed, r'("[^"]*")|( ) *', r"\1\2")
    return lines


def choose_dialect(lines: pa.Array, filled: np.ndarray, shape: Shape) -> Dialect:
    """The one that gives a header, or else the most rows the same number of cells."""
    sample = lines.take(filled[:SAMPLE_ROWS]).to_pylist()
    if 2 * sum(bool(DOUBLE_COLONS.match(line)) for line in sample) > len(sample):
        return Dialect("::", False)
    if not shape.is_prose and 2 * sum("\t" in line.strip() for line in sample) >= len(sample):
        # Between tabs a quotation mark belongs to its label, unless the writer quoted them all.
        cells = [cell for line in sample for cell in line.split("\t")]
        is_quoted = all(map(QUOTED_OR_NUMBER.fullmatch, cells)) and '"' in "".join(cells)
        return Dialect("\t", is_quoted)

    def merit(dialect: Dialect) -> tuple[bool, int, int]:
        rows = Parser(lines, filled, dialect, shape).sample()
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        full = max((count for cells, count in widths.items() if cells >= shape.width), default=0)
        start = find_header(rows, shape)
        return start is not None and len(rows[start].cells) > 1, full, widths.total()

    dialects = [*(Dialect(separator, True) for separator in PUNCTUATION), Dialect("\t", False)]
    best = max(dialects, key=merit)
    if shape.is_prose:
        return best
    # Labels often hold spaces, so those separate only by a header, or where no punctuation fits.
    own, spaced = merit(best), merit(spaces := Dialect(" ", True))
    is_headed = spaced[0] > own[0] and spaced[1] > own[1]
    is_prose = own[2] == len(sample) and 2 * spaced[1] < len(sample)  # too few cells, and ragged
    fits_better = 2 * own[1] < len(sample) and spaced > own and not is_prose
    return spaces if is_headed or fits_better else best


@dataclass(frozen=True)
class Parser:
    lines: pa.Array
    filled: np.ndarray  # the indices of the lines that hold more than separators
    dialect: Dialect
    shape: Shape

    @property
    def separator(self) -> str:
        return self.dialect.separator.replace("::", STAND_IN)

    def read(self, source: str) -> Cells:
        if not (sample := self.sample()):
            return Cells(None, [], self.filled[:0], format=DELIMITED)
        plan = outline(sample, self.shape)
        check_size(source, columns=plan.width + plan.spare)
        wanted = np.zeros(len(self.lines), bool)
        wanted[self.filled[self.filled >= plan.start - 1]] = True
        regular, others = wanted & self.regular(plan), []
        for row in self.records(np.flatnonzero(wanted & ~regular)):
            if self.is_misquoted(row):
                return Parser(self.lines, self.filled, Dialect("\t", False), self.shape).read(
                    source
                )
            regular[row.number : row.number + row.more_lines] = False
            if row.cells != plan.header:  # files that were joined together repeat it
                others.append(self.fitted(row, plan.width))
                if others[-1].fault and not self.shape.is_prose:
                    break
        return self.merged(regular, others, plan)

    def sample(self) -> list[Record]:
        return list(islice(self.records(self.filled), SAMPLE_ROWS))

    def records(self, starts: Iterable[int]) -> Iterator[Record]:
        """The rows that begin on these lines. A broken one takes up only its first line."""
        quoted, done = self.dialect.quoted, 0
        quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        for start in map(int, starts):
            if start < done:
                continue
            rest = (self.lines[i].as_py() + "\n" for i in range(start, len(self.lines)))
            reader = csv.reader(
                rest,
                delimiter=self.separator,
                quoting=quoting,
                skipinitialspace=quoted,
                strict=True,
            )
            try:
                cells = next(reader)
            except csv.Error:
                line = self.lines[start].as_py()
                yield Record(start + 1, [line], "its quotation marks do not pair up")
                continue
            done = start + reader.line_num
            if is_filled(cells):
                yield Record(start + 1, cells, None, reader.line_num - 1)

    def regular(self, plan: Outline) -> np.ndarray:
        """The lines that are one whole row, which Arrow and the csv module would read alike."""
        between, within = f"[{self.separator}]", f"[^{self.separator}]*"
        cell = within
        if self.dialect.quoted:  # only the csv module drops leading spaces; labels lose them anyway
            lead = "" if self.shape.is_prose or self.separator == " " else " *"
            cell = f'(?:"(?:[^"]|"")*"|{lead}(?:[^" {self.separator}]{within})?)'
        pattern = f"^{cell}(?:{between}{cell}){{{plan.width - 1}}}{between * plan.spare}$"
        odd = pc.starts_with(self.lines, "\ufeff")  # Arrow drops it, but only at its very start
        if plan.header:
            odd = pc.or_(odd, pc.equal(self.lines, self.lines[plan.start - 1]))
        return matching(self.lines, pattern) & ~odd.to_numpy(zero_copy_only=False)

    def is_misquoted(self, row: Record) -> bool:
        """Many tab-separated files have no quoting, and texts that start with a quotation mark."""
        is_odd = bool(row.fault) or any("\t" in cell and "\n" in cell for cell in row.cells)
        return is_odd and self.shape.is_prose and self.dialect == ("\t", True)

    def fitted(self, row: Record, width: int) -> Record:
        if row.fault or (len(row.cells) >= width and not is_filled(row.cells[width:])):
            return row
        separator = self.dialect.separator
        fault = f"expected {width} cells separated by {SEPARATORS[separator]}"
        return row._replace(
            cells=[separator.join(row.cells)], fault=f"{fault}, found {len(row.cells)}"
        )

    def merged(self, regular: np.ndarray, others: list[Record], plan: Outline) -> Cells:
        columns, numbers = tabulate(others, plan.width), np.array([r.number for r in others], int)
        if regular.any():
            pairs = zip(self.bulk(regular, plan), columns, strict=True)
            columns = [pa.chunked_array(many.chunks + few.chunks) for many, few in pairs]
            numbers = np.concatenate([np.flatnonzero(regular) + 1, numbers])
        if others:
            order = numbers.argsort(kind="stable")
            columns, numbers = [column.take(order) for column in columns], numbers[order]
        return Cells(
            headed(plan.header, plan.width),
            columns,
            numbers,
            faults=faults_of(others, numbers),
            format=DELIMITED,
            dialect=self.dialect,
            more_lines={row.number: row.more_lines for row in others if row.more_lines},
        )

    def bulk(self, regular: np.ndarray, plan: Outline) -> list[pa.ChunkedArray]:
        names = [str(i) for i in range(plan.width + plan.spare)]
        return pyarrow.csv.read_csv(
            pa.BufferReader(joined_lines(self.lines.filter(regular))),
            pyarrow.csv.ReadOptions(column_names=names, block_size=MAX_LINE_BYTES + 2),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, quote_char=self.dialect.quoted and '"'
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns[: plan.width]
