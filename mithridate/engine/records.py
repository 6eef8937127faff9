"""Tables whose cells have types: JSON, Parquet, and tables in memory."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from mithridate.engine.cells import (
    JSON,
    MAX_COLUMNS,
    SAMPLE_ROWS,
    Cells,
    Record,
    check_size,
    faults_of,
    spelt,
    tabulate,
)
from mithridate.engine.errors import InputError
from mithridate.engine.lines import joined_lines, matching
from mithridate.engine.store import arrow_reader

TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
PANDAS_INDEX = "__index_level_"
BATCH_ROWS = 4096


def read_parquet(data: bytes, source: str) -> Cells:
    """In batches, as a small file of repeated values can unfold beyond any limit."""
    batches, size = [], 0
    try:
        file = pq.ParquetFile(arrow_reader(data))
        check_size(source, rows=file.metadata.num_rows)
        for batch in file.iter_batches(BATCH_ROWS):
            batches.append(batch)
            check_size(source, size := size + batch.nbytes)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source}: not a readable Parquet file ({error})") from None
    return in_memory(pa.Table.from_batches(batches, file.schema_arrow), source)


def read_json(lines: pa.Array, source: str) -> Cells:
    """JSON Lines, or one list, of objects."""
    is_filled = matching(lines, r"[^\s\x1a]")
    filled, numbers = lines.filter(is_filled), np.flatnonzero(is_filled) + 1
    if len(filled) and filled[0].as_py().lstrip().startswith("["):
        try:
            listed = json.loads(joined_lines(lines).to_pybytes(), strict=False)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source}: not a JSON list of objects: {error}") from None
        return replace(from_objects(listed, 1 + np.arange(len(listed))), format=JSON)
    cells = uniform(filled, source) or from_objects(list(map(parsed, filled.to_pylist())), numbers)
    return replace(cells, numbers=numbers, unit="line", format=JSON, original=None)


def uniform(lines: pa.Array, source: str) -> Cells | None:
    """By Arrow, if all objects are like the first ones. Left to guess, it would rewrite dates."""
    sample = list(map(parsed, lines[:SAMPLE_ROWS].to_pylist()))
    if not sample or not all(isinstance(each, dict) for each in sample):
        return None
    fields = {key: TYPES.get(type(value)) for each in sample for key, value in each.items()}
    with suppress(pa.ArrowException, UnicodeError):
        schema = pa.schema({key: kind for key, kind in fields.items() if kind})
        options = pyarrow.json.ParseOptions(explicit_schema=schema)
        table = pyarrow.json.read_json(pa.BufferReader(joined_lines(lines)), parse_options=options)
        if len(table) == len(lines) and matching(lines, r"^\s*\{.*\}\s*$").all():
            table.validate(full=True)
            return in_memory(table, source)
    return None


def parsed(line: str) -> Any:
    try:
        return json.loads(line, strict=False)
    except (ValueError, RecursionError):
        return line


def from_objects(objects: Sequence[Any], numbers: np.ndarray) -> Cells:
    counts = Counter(key for each in objects if isinstance(each, dict) for key in each)
    keys = [key for key in counts if 100 * counts[key] >= len(objects)][:MAX_COLUMNS]
    rows = [
        Record(number, [spelt(each.get(key)) for key in keys])
        if isinstance(each, dict)
        else Record(number, [spelt(each)], "not a JSON object")
        for number, each in zip(numbers, objects, strict=True)
    ]
    header = list(map(spelt, keys))
    return Cells(header, tabulate(rows, len(keys)), numbers, "row", faults_of(rows, numbers))


def in_memory(source: Any, name: str) -> Cells:
    if isinstance(source, list | tuple) and source and all(isinstance(r, dict) for r in source):
        return from_objects(source, 1 + np.arange(len(source)))
    has_header = not isinstance(source, np.ndarray | list | tuple)
    try:
        table = as_arrow(source) if has_header else from_rows(source)
        columns = list(map(as_text, table.columns))
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{name}: not a table ({error})") from None
    check_size(name, rows=len(table), columns=len(columns))
    header = table.column_names if has_header else None
    return Cells(header, columns, 1 + np.arange(len(table)), "row", original=table)


def from_rows(rows: Any) -> pa.Table:
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        columns = list(rows.T)
    elif any(isinstance(row, str | Mapping) for row in rows):
        raise TypeError("each row must be a sequence of cells")
    else:
        columns = list(zip(*rows, strict=True))
    return pa.table({str(i): as_array(column) for i, column in enumerate(columns, 1)})


def as_arrow(source: Any) -> pa.Table:
    """Of a pandas frame, an index with a name is a column, and one without is none."""
    if hasattr(source, "iloc"):
        frame = source.reset_index(drop=not set(source.index.names) - {None, *source.keys()})
        return pa.table([as_array(c) for _, c in frame.items()], list(map(str, frame.keys())))
    table = pa.table(source)
    return table.drop_columns([n for n in table.column_names if n.startswith(PANDAS_INDEX)])


def as_array(values: Any) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers among words, as spreadsheets leave them
        missing = values.isna() if hasattr(values, "isna") else [False] * len(values)
        return pa.array(["" if no else spelt(v) for v, no in zip(values, missing, strict=True)])


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowException):  # or a long id would get an exponent
            column = column.cast(pa.int64())
    try:
        return column.cast(pa.string()).fill_null("")
    except pa.ArrowException:  # lists and images are harmless unless this column is wanted
        return pa.chunked_array([pa.repeat("", len(column))])
