"""A graph's files with one arm's edits made in train."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.cells import Cells
from mithridate.engine.errors import InputError
from mithridate.engine.results import Result
from mithridate.engine.rewrite import File, Revision, rewritten, suffix_for
from mithridate.engine.tables import TextTable, parse_choices, read_table, read_whole, select
from mithridate.graph.data import HEADERS, Data, assemble, find_splits, read_targets
from mithridate.graph.triples import ROLES, TripleSet

ARM = ("attack", "model", "defence", "surrogate")


@dataclass(frozen=True)
class Part:
    source: Any
    cells: Cells
    table: TextTable

    @classmethod
    def read(cls, split: str, source: Any, choices: Mapping[str, str]) -> "Part":
        cells, name = read_whole(source, HEADERS, split, choices)
        return cls(source, cells, select(cells, HEADERS, name, choices))

    def revised(self, dropped: np.ndarray, added: pa.Table | None = None) -> File:
        """`dropped` marks rows of the table."""
        rows = self.cells.numbers.searchsorted(self.table.numbers[dropped])
        triples = [] if added is None else added.group_by(ROLES, False).aggregate([]).to_pylist()
        new = [{self.table.places[role]: triple[role] for role in ROLES} for triple in triples]
        return rewritten(self.source, self.cells, Revision(rows, added=new))

    def name(self, split: str) -> str:
        return split + suffix_for(self.source, self.cells)


def poisoned(result: Result, edits: pa.Table, source: Any) -> dict[str, File]:
    """A single table is split as it was in the run."""
    choices = parse_choices(result.record["settings"].get("columns"), ROLES)
    parts = {name: Part.read(name, *part) for name, part in find_splits(source, choices).items()}
    data, train = same_data(result, parts, choices), parts["train"]
    ids, size = data.labels.ids(train.table), data.graph.size
    deleted, added = (edits.filter(pc.field("action") == action) for action in ("delete", "add"))
    gone = data.labels.ids(read_table(deleted.select(ROLES), HEADERS, "edits"))
    dropped = TripleSet(size, gone).contains(ids) | ~data.graph.training.contains(ids)
    files = {train.name("train"): train.revised(dropped, added)}
    for split in ("valid", "test"):
        if data.was_split:
            held_out = TripleSet(size, data.graph.splits[split]).contains(ids)
            files[train.name(split)] = train.revised(~held_out)
        elif part := parts.get(split):
            files[part.name(split)] = part.revised(np.zeros(len(part.table), bool))
    return files


def same_data(result: Result, parts: Mapping[str, Part], choices: Mapping[str, str]) -> Data:
    tables = {name: part.table for name, part in parts.items()}
    targets = named_targets(result, choices) if len(parts) == 1 else None
    data = assemble(tables, result.record["settings"]["seed"], targets)
    if data.digest() != result.record["inputs"]["hashes"]["data"]:
        raise InputError(f"{tables['train'].source} and its splits are not the run's data any more")
    return data


def named_targets(result: Result, choices: Mapping[str, str]) -> TextTable | None:
    """Which a seeded split holds out. Edits name only the targets that got some."""
    file = result.record["settings"].get("targets_file")
    if file is None:
        return None
    if result.outcomes is None and os.path.exists(file):
        return read_targets(file, choices)
    table: pa.Table = result.edits if result.outcomes is None else result.outcomes
    return read_table({role: table[f"target_{role}"] for role in ROLES}, HEADERS, "the targets")
