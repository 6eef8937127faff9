"""A file of ratings with one cell's fake profiles after them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.cells import spelt
from mithridate.engine.datasets import arrays_digest
from mithridate.engine.errors import InputError
from mithridate.engine.numbers import as_numbers, as_seconds
from mithridate.engine.results import Result
from mithridate.engine.rewrite import File, Revision, rewritten
from mithridate.engine.store import IN_MEMORY
from mithridate.engine.tables import TextTable
from mithridate.recsys.attributes import read_attributes
from mithridate.recsys.data import Data, assemble, file_of, read_labels, read_rows

ARM = ("attack", "attack_size", "filler_size", "target", "model")


def poisoned(result: Result, edits: pa.Table, source: Any) -> File:
    cells, table = read_rows(source, result.record["settings"].get("columns"))
    data = assemble(table)
    if not is_same(result.record, data):
        raise InputError(f"{data.source}, or its items or labels, are not the run's data any more")
    columns = {
        "user": newcomers(edits["user"], data.users),
        "item": edits["item"].to_pylist(),
        "rating": spelt_ratings(edits["rating"].to_pylist(), table),
    }
    if "time" in table.columns:
        columns["time"] = spelt_times(edits["time"].to_numpy(), table)
    places = [table.places[role] for role in columns]
    added = [dict(zip(places, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return rewritten(file_of(source), cells, Revision(added=added))


def is_same(record: Mapping[str, Any], data: Data) -> bool:
    """The run's hash covers its items and labels too. If those were in memory, sizes must do."""
    known, ratings = record["inputs"]["ratings"], data.ratings
    items, labels = (record["settings"].get(name) for name in ("items", "labels"))
    if IN_MEMORY in (items, labels):
        sizes = [known[name] for name in ("users", "items", "ratings")]
        return sizes == [*ratings.shape, len(ratings.items)]
    arrays = ratings.arrays()
    if items is not None:
        arrays["attributes"] = read_attributes(items, data)[0]
    if labels is not None:
        arrays["labels"] = read_labels(labels, data)
    return arrays_digest(arrays) == known["digest"]


def newcomers(fakes: pa.ChunkedArray, users: pa.Array) -> list[str]:
    """Where users are numbers, another trainer may insist on them, so the fakes count on."""
    if not pc.all(pc.match_substring_regex(users, r"^\d{1,18}$")).as_py():
        return fakes.to_pylist()
    first = pc.max(users.cast(pa.int64())).as_py() + 1
    return [str(first + number) for number in pc.index_in(fakes, fakes.unique()).to_pylist()]


def spelt_ratings(values: list[float], table: TextTable) -> list[str]:
    """As the file spells the same values, with its decimal commas if it has them."""
    levels, rows = np.unique(as_numbers(table, "rating"), return_index=True)
    known = dict(zip(levels.tolist(), table.columns["rating"].take(rows).to_pylist(), strict=True))
    point = "," if any("," in cell for cell in known.values()) else "."
    return [known.get(value) or spelt(value).replace(".", point) for value in values]


def spelt_times(seconds: np.ndarray, table: TextTable) -> list[str]:
    """Stamps in the file's unit. Dates have too many spellings, so each takes a real one nearby."""
    column, real = table.columns["time"], as_seconds(table, "time")
    seconds = np.where(np.isnan(seconds), real.max(), seconds)  # a user's profiles may have none
    latest = column[real.argmax()].as_py()
    for unit in (1, 10**3, 10**6, 10**9):
        if latest.isdecimal() and np.isclose(int(latest), real.max() * unit):
            return [str(round(each * unit)) for each in seconds.tolist()]
    times, rows = np.unique(real, return_index=True)
    return column.take(rows[((times[1:] + times[:-1]) / 2).searchsorted(seconds)]).to_pylist()
