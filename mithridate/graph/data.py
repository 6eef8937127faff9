"""From a user's labelled triples to a graph of ids."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine import seeds
from mithridate.engine.datasets import digest
from mithridate.engine.downloads import located
from mithridate.engine.errors import InputError
from mithridate.engine.splits import SPLIT_NAMES, given_splits, is_folder, splits_among
from mithridate.engine.store import Store
from mithridate.engine.tables import (
    Choices,
    TextTable,
    bare,
    matches,
    parse_choices,
    read_table,
    read_whole,
    select,
)
from mithridate.engine.words import counted
from mithridate.graph import adapters
from mithridate.graph.catalogue import DATASETS
from mithridate.graph.labels import Labels
from mithridate.graph.triples import (
    ROLES,
    Graph,
    Size,
    TripleSet,
    no_triples,
)

HEADERS = {
    role: names.split()
    for role, names in {
        "subject": "subject head subj headentity headlabel headid subjectid entity1 node1 e1 "
        "source src from s h",
        "relation": "relation predicate relationship rel pred relationlabel relationid "
        "relationtype edgetype property edge type label r p",
        "object": "object tail obj tailentity taillabel tailid objectid entity2 node2 e2 "
        "target destination dst to o t",
    }.items()
}
HELD_OUT_FRACTION, MAX_HELD_OUT = 0.05, 10_000  # for each of valid and test
ORDER_SAMPLE = 2**18  # rows; they show most of as many entities as could pass for relations


@dataclass(frozen=True)
class Data:
    graph: Graph
    labels: Labels
    named_targets: np.ndarray | None
    was_split: bool
    notes: list[str]

    def digest(self) -> str:
        names = [self.labels.entities.to_pylist(), self.labels.relations.to_pylist()]
        return digest(*self.graph.splits.values(), names)


def read_data(source: Any, seed: int, targets_file: Any = None, columns: Any = None) -> Data:
    """Read a folder or mapping of splits, or a single table, which gets a seeded split.

    `columns` names some or all columns, as in "subject=head,relation=2", or in a mapping.
    """
    choices = parse_choices(columns, ROLES)
    parts = find_splits(source, choices)
    tables = {name: read_table(part, HEADERS, name, own) for name, (part, own) in parts.items()}
    targets = None if targets_file is None else read_targets(targets_file, choices)
    return assemble(tables, seed, targets)


def assemble(tables: Mapping[str, TextTable], seed: int, named: TextTable | None) -> Data:
    """From the splits, and the table of `named` targets if there is one."""
    if not len(tables["train"]):
        raise InputError(f"{tables['train'].source} holds no triples")
    check_column_order(tables["train"])
    labels, ids = Labels.of(tables["train"])
    notes = [note for each in tables.values() for note in each.notes]
    notes += look_alikes(labels.entities) + look_alikes(labels.relations)
    splits = {
        name: usable(each, ids if name == "train" else labels.ids(each), labels.size, notes)
        for name, each in tables.items()
    }
    was_split = set(splits) == {"train"}
    if was_split:
        graph = split(splits["train"], labels.size, seed)
        notes.append(
            f"The data has no test set, so seed {seed} held out {len(graph.valid):,} validation "
            f"and {len(graph.test):,} test triples."
        )
    else:
        graph = Graph(labels.size, *(splits.get(name, no_triples()) for name in SPLIT_NAMES))
    if not was_split and (leaked := graph.training.contains(graph.test).sum()):
        notes.append(f"Train also holds {counted(leaked, 'test triple')}, which cannot be targets.")
    if named is None:
        return Data(graph, labels, None, was_split, notes)
    targets = named_targets(named, labels)
    if was_split:
        graph = hold_out(graph, targets)
    if (trained_on := np.flatnonzero(graph.training.contains(targets))).size:
        raise InputError(
            f"{named.where(trained_on[0])}: a target must be a prediction, and this one is a "
            "training triple" + " that its labels cannot do without" * was_split
        )
    _, first = np.unique(labels.size.keys(targets), return_index=True)
    return Data(graph, labels, targets[np.sort(first)], was_split, notes)


def read_targets(source: Any, choices: Choices) -> TextTable:
    """The data's columns hold for this file too, unless it is laid out in a way of its own."""
    cells, name = read_whole(source, HEADERS, "targets_file", choices)
    header = cells.header or []
    known = {*map(bare, header), *(str(i + 1) for i in range(len(cells.columns)))}
    is_numbered = all(map(str.isdigit, choices.values()))
    is_own = is_numbered and len(matches(header, HEADERS)) == len(header) == len(ROLES)
    fits = not is_own and set(map(bare, choices.values())) <= known
    return select(cells, HEADERS, name, choices if fits else {})


def find_splits(source: Any, choices: Choices) -> dict[str, tuple[Any, Choices]]:
    """Each split's file or table, and the columns chosen in it."""
    if adapters.is_dgl(source):
        tables = adapters.from_dgl(source, choices.get("relation"))
        return {name: (table, {}) for name, table in tables.items()}
    found: dict[str, tuple[Any, Choices]] = {}
    for name, part in split_sources(located(source, DATASETS)).items():
        if adapters.is_dgl(part):
            found[name] = (
                pa.concat_tables(adapters.from_dgl(part, choices.get("relation")).values()),
                {},
            )
        elif adapters.is_matrices(part):
            found[name] = adapters.from_matrices(part), {}
        else:
            found[name] = part, choices
    return found


def split_sources(source: Any) -> dict[str, Any]:
    if isinstance(source, Mapping) and "train" in source:
        return given_splits(source)
    if not is_folder(source):
        return {"train": source}
    found = splits_among(Store.at(source).files(), source)
    if "train" not in found:
        raise InputError(f"{source} has no train file; expected train, valid and test files")
    return found


def check_column_order(table: TextTable) -> None:
    """Some tools write the relation first or last. Read by position, that would pass unnoticed."""
    if table.by_name:
        return
    rows = np.arange(0, len(table), 1 + len(table) // ORDER_SAMPLE)
    first, middle, last = (table.columns[role].take(rows).unique() for role in ROLES)
    few, many = sorted((first, last), key=len)
    shared = pc.sum(pc.is_in(middle, many)).as_py()
    if 2 * len(few) < shared and 2 * shared > min(len(middle), len(many)):
        raise InputError(
            f"{table.source}: the second column seems to hold entities, not relations. Add a "
            "header row that names the columns subject, relation and object, or give --columns"
        )


def look_alikes(labels: pa.Array) -> list[str]:
    folded = pc.utf8_lower(pc.utf8_normalize(labels, "NFKC"))
    counts = folded.value_counts()
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if not len(repeated):
        return []
    one, other, *_ = labels.filter(pc.equal(folded, repeated[0])).to_pylist()
    return [
        f"Some labels differ only in letter case or Unicode form ({counted(len(repeated), 'case')}"
        f", such as {one!r} and {other!r}). Each spelling counts as a label of its own."
    ]


def usable(table: TextTable, ids: np.ndarray, size: Size, notes: list[str]) -> np.ndarray:
    """The table's distinct triples whose labels all occur in train."""
    seen = ids[(ids >= 0).all(1)] if ids.min(initial=0) < 0 else ids
    triples = size.distinct(seen)
    if unseen := len(ids) - len(seen):
        notes.append(
            f"{table.source}: left out {unseen:,} of {len(ids):,} triples, "
            "whose entity or relation is not in train."
        )
    if repeats := len(seen) - len(triples):
        notes.append(f"{table.source}: dropped {counted(repeats, 'repeated triple')}.")
    if len(ids) > 1 and ids[0].min() >= 0 and not any(c[0] in c[1:] for c in ids.T):
        notes.append(
            f"{table.where(0)} shares no label with the rest and was read as a triple. "
            "If it is a header, name the columns subject, relation, object."
        )
    return triples


def named_targets(table: TextTable, labels: Labels) -> np.ndarray:
    if not len(table):
        raise InputError(f"{table.source} holds no triples")
    ids = labels.ids(table)
    if (unknown := np.argwhere(ids < 0)).size:
        row, role = unknown[0, 0], ROLES[unknown[0, 1]]
        label = table.columns[role][row].as_py()
        raise InputError(f"{table.where(row)}: the {role} {label!r} is not in the training triples")
    return ids


def split(triples: np.ndarray, size: Size, seed: int) -> Graph:
    order = seeds.generator(seed, "split").permutation(len(triples))
    turns = np.empty(len(order), np.int32)
    turns[order] = np.arange(len(order))
    spare = np.delete(order, size.last_turns(triples, turns))
    count = min(max(1, round(HELD_OUT_FRACTION * len(triples))), MAX_HELD_OUT)
    held_out = spare[: 2 * count]
    valid, test = np.sort(held_out[1::2]), np.sort(held_out[::2])
    return Graph(size, np.delete(triples, held_out, axis=0), triples[valid], triples[test])


def hold_out(graph: Graph, targets: np.ndarray) -> Graph:
    """Move the targets that a seeded split left in train to test, where train can spare them."""
    is_target = np.zeros(len(graph.train), bool)
    is_target[TripleSet(graph.size, targets).places_in(graph.train)] = True
    moved = is_target & ~graph.size.needed(graph.train, is_target)
    test = graph.size.distinct(np.concatenate([graph.test, graph.train[moved]]))
    return replace(graph, train=graph.train[~moved], test=test)
