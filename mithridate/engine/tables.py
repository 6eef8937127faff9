"""The one reader of users' tables: cells as text, with the line of each row for error messages."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine import specs
from mithridate.engine.cells import (
    JSON,
    NTRIPLES,
    SHEET,
    Cells,
    Shape,
)
from mithridate.engine.delimited import read_delimited
from mithridate.engine.errors import InputError
from mithridate.engine.files import named_format, read_bytes
from mithridate.engine.lines import split_lines
from mithridate.engine.ntriples import is_ntriples, read_ntriples
from mithridate.engine.records import in_memory, read_json, read_parquet
from mithridate.engine.sheets import read_sheet
from mithridate.engine.store import shown

MAX_LABEL_BYTES = 100_000
TITLE_HINT = ". If that is a title, name the headers below it with --columns"

Roles = Mapping[str, Collection[str]]  # each wanted column, and the headers that it may have
Choices = Mapping[str, str]  # the user's own column for some roles: a header, or a number from 1


@dataclass(frozen=True)
class TextTable:
    columns: dict[str, pa.ChunkedArray]
    source: str
    unit: str  # "line" or "row"
    numbers: np.ndarray  # of each row in its source, from 1
    places: dict[str, int]  # each role's column in the source, from 0
    by_name: bool = False  # whether headers or the user, not positions, identified the columns
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[row]}"

    def without_first(self) -> "TextTable":
        columns = {role: column[1:] for role, column in self.columns.items()}
        return replace(self, columns=columns, numbers=self.numbers[1:])


def read_table(source: Any, roles: Roles, name: str, choices: Choices | None = None) -> TextTable:
    """Read a file, or an in-memory table called `name`. Empty rows are passed over.

    Columns that are not chosen are found by their headers, and without known headers by position.
    """
    cells, name = read_whole(source, roles, name, choices)
    return select(cells, roles, name, choices)


def read_whole(
    source: Any, roles: Roles, name: str, choices: Choices | None = None
) -> tuple[Cells, str]:
    """The cells of a table of labels and numbers, in which no row may be broken."""
    shape = Shape(len(roles), lambda row: is_header(row, roles, choices or {}))
    cells, name = read_cells(source, name, shape)
    cells.refuse_faults(name)
    return cells, name


def read_cells(source: Any, name: str, shape: Shape) -> tuple[Cells, str]:
    """All of a table's cells as text, and its name for messages."""
    if not isinstance(source, str | os.PathLike):
        return in_memory(source, name), name
    name, data, named = shown(source), read_bytes(source), named_format(source)
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return read_parquet(data, name), name
    if named == SHEET:
        return read_sheet(data, name, shape), name
    lines = split_lines(data, name)
    del data  # a copy less while parsing
    if named == JSON:
        return read_json(lines, name), name
    if named == NTRIPLES or is_ntriples(lines):
        return read_ntriples(lines, name), name
    return read_delimited(lines, name, shape), name


def parse_choices(given: Any, roles: Collection[str]) -> dict[str, str]:
    """From a mapping, or from "role=column,role=column"."""
    if given is None or isinstance(given, Mapping):
        pairs = [(str(role), str(column)) for role, column in (given or {}).items()]
    else:
        items = filter(str.strip, specs.text("columns", given).split(","))
        pairs = [item.partition("=")[::2] for item in items]
    choices = {role.strip().lower(): column.strip() for role, column in pairs}
    if not all(choices.values()) or len(choices) < len(pairs):
        example = ",".join(f"{role}={number}" for number, role in enumerate(roles, 1))
        raise InputError(
            f"columns {given!r}: give each role once, with a header or a number, as in {example}"
        )
    for role in choices:
        specs.look_up(role, dict.fromkeys(roles), "column role")
    return choices


def bare(header: str) -> str:
    return "".join(filter(str.isalnum, header.lower()))


def column_number(name: str, cells: Cells, source: str) -> int:
    """Of a column that the user names by its header, or by its number from 1."""
    numbers = {str(i + 1): i for i in range(len(cells.columns))}
    headers = list(enumerate(cells.header or []))[::-1]
    known = {bare(h): i for i, h in headers} | {h.strip(): i for i, h in headers} | numbers
    for spelling in filter(None, (name, bare(name))):
        if spelling in known:
            return known[spelling]
    # A misspelt name may be why the header was taken for a row.
    first = cells.header or [column[0].as_py() for column in cells.columns]
    hint, offered = specs.suggestion(name, first), ", ".join(cells.header or numbers)
    raise InputError(f"{source} has no column {name!r}.{hint} Choose from: {offered[:200]}")


def matches(header: Sequence[str], roles: Roles, taken: Collection[int] = ()) -> dict[str, int]:
    """The column of each role that the header names. Earlier names of a role take precedence."""
    names = ["" if i in taken else bare(name) for i, name in enumerate(header)]
    found = {role: [names.index(n) for n in known if n in names] for role, known in roles.items()}
    return {role: columns[0] for role, columns in found.items() if columns}


def is_header(row: Sequence[str], roles: Roles, choices: Choices) -> bool:
    """It has the chosen names, or every column's, or all but one in whole words.

    `s, r, x` may well be data.
    """
    named = {bare(name) for name in choices.values() if not name.isdigit()}
    if named and named <= set(map(bare, row)) and sum(map(bool, row)) > 1:
        return True
    found = matches(row, roles)
    words = [column for column in found.values() if len(row[column].strip()) > 2]
    return len(found) == len(roles) or len(words) >= max(2, len(roles) - 1)


def identified(cells: Cells, roles: Roles, source: str, choices: Choices) -> dict[str, int]:
    """The columns that the user or the header names."""
    found = {role: column_number(name, cells, source) for role, name in choices.items()}
    if len(set(found.values())) < len(found):
        raise InputError(f"{source}: one column is named for two of {', '.join(found)}")
    rest = {role: names for role, names in roles.items() if role not in found}
    return found | matches(cells.header or [], rest, found.values())


def select(cells: Cells, roles: Roles, source: str, choices: Choices | None = None) -> TextTable:
    unit, notes = cells.unit, cells.notes
    if not len(cells.numbers):
        empty = pa.chunked_array([], pa.string())
        return TextTable(dict.fromkeys(roles, empty), source, unit, cells.numbers, {}, notes=notes)
    found = identified(cells, roles, source, choices or {})
    others = [i for i in range(len(cells.columns)) if i not in found.values()]
    unnamed = [role for role in roles if role not in found]
    if len(others) < len(unnamed) or (found and unnamed and len(others) > len(unnamed)):
        raise InputError(
            f"{source}: found no {unnamed[-1]} column; head them {', '.join(roles)}, or name "
            f"it, as in --columns {unnamed[-1]}={others[-1] + 1 if others else 'HEADER'}"
        )
    places = found | dict(zip(unnamed, others, strict=False))
    columns = {role: pc.utf8_trim_whitespace(cells.columns[places[role]]) for role in roles}
    kept = filled_rows(columns, cells, source)
    if not kept.all():
        columns = {role: column.filter(kept) for role, column in columns.items()}
    return TextTable(columns, source, unit, cells.numbers[kept], places, bool(found), notes)


def filled_rows(columns: Mapping[str, pa.ChunkedArray], cells: Cells, source: str) -> np.ndarray:
    """Each row must have all of its labels, or none."""
    lengths = {role: pc.binary_length(column).to_numpy() for role, column in columns.items()}
    kept = np.any([length > 0 for length in lengths.values()], axis=0)
    for role, length in lengths.items():
        faults = {
            "is empty": kept & (length == 0),
            f"is longer than {MAX_LABEL_BYTES:,} bytes": length > MAX_LABEL_BYTES,
        }
        if cells.more_lines:
            breaks = pc.match_substring(columns[role], "\n").to_numpy()
            faults["runs over several lines; is a quotation mark astray?"] = breaks
        for fault, rows in faults.items():
            if rows.any():
                number = cells.numbers[rows.argmax()]
                hint = TITLE_HINT * bool(rows[0] and not cells.header)
                raise InputError(f"{source}, {cells.unit} {number}: the {role} {fault}{hint}")
    return kept
