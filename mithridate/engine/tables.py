"""Named columns of text from a user's table, with the line of each row for error messages."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import fsspec.utils
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mithridate.engine.delimited import Cells, read_delimited
from mithridate.engine.errors import InputError
from mithridate.engine.records import from_objects, read_json
from mithridate.engine.store import Location, Store, arrow_reader, shown

MAX_FILE_BYTES = 2**31 - 1  # after decompression
JSON = (".json", ".jsonl", ".ndjson")
UNSUPPORTED = (".xls", ".xlsx", ".ods", ".ttl", ".xml", ".rdf")

Roles = Mapping[str, Collection[str]]  # each wanted column, and the headers that it may have


@dataclass(frozen=True)
class TextTable:
    columns: dict[str, pa.ChunkedArray]
    source: str
    unit: str  # "line" or "row"
    numbers: np.ndarray  # of each row in its source, from 1
    by_name: bool = False  # whether headers, not positions, identified the columns

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[row]}"

    def without_first(self) -> "TextTable":
        columns = {role: column[1:] for role, column in self.columns.items()}
        return replace(self, columns=columns, numbers=self.numbers[1:])


def read_table(source: Any, roles: Roles, name: str) -> TextTable:
    """Read a file, or an in-memory table called `name`. Empty rows are passed over.

    Columns are found by their headers, and without known headers by position.
    """
    cells, name = read_whole(source, roles, name)
    return select(cells, roles, name)


def read_whole(source: Any, roles: Roles, name: str) -> tuple[Cells, str]:
    """The cells of a table of labels and numbers, in which no row may be broken."""
    parse = partial(read_delimited, width=len(roles), is_header=lambda row: is_header(row, roles))
    cells, name = read_cells(source, name, parse)
    cells.refuse_faults(name)
    return cells, name


def read_cells(source: Any, name: str, parse: Callable[[bytes, str], Cells]) -> tuple[Cells, str]:
    """All of a table's cells as text, and its name for messages. `parse` reads delimited files."""
    if not isinstance(source, str | os.PathLike):
        return in_memory(source, name), name
    name, data = shown(source), read_bytes(source)
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        try:
            table = pq.ParquetFile(arrow_reader(data)).read()
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{name}: not a readable Parquet file ({error})") from None
        return in_memory(table, name), name
    is_json = plain_name(Store.at(source)).endswith(JSON)
    return (read_json if is_json else parse)(data, name), name


def plain_name(file: Store) -> str:
    is_compressed = fsspec.utils.infer_compression(file.name)
    return (file.name.rpartition(".")[0] if is_compressed else file.name).lower()


def read_bytes(location: Location) -> bytes:
    file, name = Store.at(location), shown(location)
    compression = fsspec.utils.infer_compression(file.name)
    if plain_name(file).endswith(UNSUPPORTED):
        raise InputError(f"{name}: this format is not read; save it as CSV, TSV or Parquet")
    if not file.exists():
        raise InputError(f"{name}: no such file or folder")
    too_large = InputError(f"{name} is larger than the limit of 2 GB, uncompressed")
    if (file.fs.size(file.path) or 0) > MAX_FILE_BYTES:
        raise too_large
    data = bytearray()
    try:
        with file.fs.open(file.path, "rb", compression=compression) as stream:
            while len(data) <= MAX_FILE_BYTES and (block := stream.read(2**24)):
                data += block
    except Exception as error:  # each compression library has errors of its own
        raise InputError(f"{name}: cannot be read ({error})") from None
    if len(data) > MAX_FILE_BYTES:
        raise too_large
    return bytes(data)


def in_memory(source: Any, name: str) -> Cells:
    if isinstance(source, list | tuple) and source and all(isinstance(r, dict) for r in source):
        return from_objects(enumerate(source, 1), "row")
    try:
        if isinstance(source, np.ndarray | list | tuple):
            if any(isinstance(row, str | Mapping) for row in source):
                raise TypeError("each row must be a sequence of cells")
            columns = [pa.chunked_array([pa.array(c)]) for c in zip(*source, strict=True)]
            header = None
        else:
            table = pa.table(source)
            columns, header = table.columns, table.column_names
        text = [as_text(column) for column in columns]
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{name}: not a table ({error})") from None
    return Cells(header, text, np.arange(1, 1 + (len(text[0]) if text else 0)), "row")


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(column.type):  # harmless unless this column is wanted
        return pa.chunked_array([pa.repeat("", len(column))])
    return column.cast(pa.string()).fill_null("")


def bare(header: str) -> str:
    return "".join(filter(str.isalnum, header.lower()))


def matches(header: Sequence[str], roles: Roles) -> dict[str, int]:
    """The column of each role that the header names. Earlier names of a role take precedence."""
    names = list(map(bare, header))
    found = {role: [names.index(n) for n in known if n in names] for role, known in roles.items()}
    return {role: columns[0] for role, columns in found.items() if columns}


def is_header(row: Sequence[str], roles: Roles) -> bool:
    """It names every column, or all but one in whole words: `s, r, x` may well be data."""
    found = matches(row, roles)
    words = [column for column in found.values() if len(row[column].strip()) > 2]
    return len(found) == len(roles) or len(words) >= max(2, len(roles) - 1)


def select(cells: Cells, roles: Roles, source: str) -> TextTable:
    unit = cells.unit
    if not len(cells.numbers):
        empty = pa.chunked_array([], pa.string())
        return TextTable(dict.fromkeys(roles, empty), source, unit, cells.numbers)
    found = matches(cells.header or [], roles)
    others = [i for i in range(len(cells.columns)) if i not in found.values()]
    unnamed = [role for role in roles if role not in found]
    if len(others) < len(unnamed) or (found and unnamed and len(others) > len(unnamed)):
        raise InputError(f"{source}: found no {unnamed[-1]} column; name them {', '.join(roles)}")
    by_name = bool(found)
    found |= dict(zip(unnamed, others, strict=False))
    columns = {role: pc.utf8_trim_whitespace(cells.columns[found[role]]) for role in roles}
    empty_cells = np.stack([pc.equal(column, "").to_numpy() for column in columns.values()])
    kept = ~empty_cells.all(0)
    if (broken := np.flatnonzero(kept & empty_cells.any(0))).size:
        role = list(roles)[empty_cells[:, broken[0]].argmax()]
        raise InputError(f"{source}, {unit} {cells.numbers[broken[0]]}: the {role} is empty")
    columns = {role: column.filter(kept) for role, column in columns.items()}
    return TextTable(columns, source, unit, cells.numbers[kept], by_name)
