"""DGL graphs and SciPy adjacency matrices as tables of triples. DGL itself is not imported."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.graph.triples import ROLES

ONLY_RELATION = "edge"
RELATION_KEYS = "relation etype _TYPE rel_type edge_type rel type label".split()
# DGL's own data sets have both kinds, and only the first leaves out the reversed copies of edges.
MASKS = {
    "train": ("train_edge_mask", "train_mask"),
    "valid": ("valid_edge_mask", "val_mask", "valid_mask"),
    "test": ("test_edge_mask", "test_mask"),
}


def is_dgl(source: Any) -> bool:
    return hasattr(source, "canonical_etypes")


def is_matrices(source: Any) -> bool:
    each = list(source.values()) if isinstance(source, Mapping) else [source]
    return bool(each) and all(map(sparse.issparse, each))


def triples(*columns: Any) -> pa.Table:
    """Of arrays, or of one label for all rows."""
    count = len(columns[0])
    arrays = [pa.repeat(c, count) if isinstance(c, str) else pa.array(c) for c in columns]
    return pa.table([array.cast(pa.string()) for array in arrays], ROLES)


def from_matrices(source: Any) -> pa.Table:
    """One matrix, or one for each relation's name. An entry that is not 0 is a triple."""
    tables = []
    for name, matrix in (
        source if isinstance(source, Mapping) else {ONLY_RELATION: source}
    ).items():
        if matrix.shape != (matrix.shape[0],) * 2:
            raise InputError(f"the adjacency matrix of {name!r} is {matrix.shape}, and not square")
        subjects, objects = matrix.nonzero()
        tables.append(triples(subjects, str(name), objects))
    return pa.concat_tables(tables)


def from_dgl(graph: Any, key: str | None) -> dict[str, pa.Table]:
    """By split, if the edges have masks. `key` names the edge data that holds the relations."""
    parts: dict[str, list[pa.Table]] = {}
    for kind in graph.canonical_etypes:
        ends, data = graph.edges(etype=kind), graph.edges[kind].data
        subjects, objects = (nodes(graph, kind[i], ends[i]) for i in (0, -1))
        table = triples(subjects, relations(graph, kind, key), objects)
        masks = {split: first_of(names, data) for split, names in MASKS.items()}
        if masks["train"] is None:
            parts.setdefault("train", []).append(table)
            continue
        for split, name in masks.items():
            if name is not None:
                parts.setdefault(split, []).append(table.filter(flat(data[name]).astype(bool)))
    return {split: pa.concat_tables(tables) for split, tables in parts.items()}


def first_of(names: Sequence[str], data: Mapping[str, Any]) -> str | None:
    return next((name for name in names if name in data), None)


def flat(tensor: Any) -> np.ndarray:
    return tensor.detach().cpu().numpy().ravel()


def nodes(graph: Any, kind: str, ids: Any) -> pa.Array:
    """DGL numbers each type of node from 0, so with several types the label holds the type."""
    labels = pa.array(flat(ids)).cast(pa.string())
    return pc.binary_join_element_wise(kind, labels, ":") if len(graph.ntypes) > 1 else labels


def relations(graph: Any, kind: tuple[str, str, str], key: str | None) -> Any:
    data = graph.edges[kind].data
    if key is None and not graph.is_homogeneous:
        return kind[1] if Counter(graph.etypes)[kind[1]] == 1 else ":".join(kind)
    if key := key or first_of(RELATION_KEYS, data):
        values = specs.look_up(key, data, "edge data")
        if values.numel() != len(values):
            raise InputError(f"the edge data {key!r} has more than one value for each edge")
        return flat(values)
    for name, values in data.items():
        if not values.is_floating_point() and not name.endswith(("mask", "_ID")):
            raise InputError(
                f"if the edge data {name!r} holds the relations, give columns='relation={name}'; "
                "if not, remove it"
            )
    return ONLY_RELATION if kind[1] == "_E" else kind[1]
