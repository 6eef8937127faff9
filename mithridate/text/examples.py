"""Labelled texts, from a table, from one folder per class, or from a data set's folder."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine import seeds
from mithridate.engine.cells import Cells, Shape, check_size
from mithridate.engine.downloads import located
from mithridate.engine.errors import InputError
from mithridate.engine.files import read_bytes
from mithridate.engine.lines import decoded
from mithridate.engine.splits import SPLIT_NAMES, given_splits, is_folder, splits_among, visible
from mithridate.engine.store import Store, shown
from mithridate.engine.tables import read_cells
from mithridate.engine.words import counted
from mithridate.text.catalogue import DATASETS
from mithridate.text.columns import Columns, joined

MAX_CHARACTERS = 100_000
MAX_CLASSES = 10_000
MAX_BROKEN_FRACTION = 0.2  # beyond it, the file as a whole has been misread
UNLABELLED = "unsup"  # IMDB's folder of reviews with no class


@dataclass(frozen=True)
class Examples:
    """`table` has row (from 0), text, label, and fault: why the row cannot be used, or null."""

    table: pa.Table
    source: str
    places: np.ndarray  # by row: its line, or its file's name
    unit: str
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return self.table.num_rows

    def where(self, index: int) -> str:
        return f"{self.source}, {self.unit} {self.places[self.table['row'][index].as_py()]}"

    def take(self, indices: Any) -> "Examples":
        return replace(self, table=self.table.take(indices))

    def usable(self) -> "Examples":
        if self.table["fault"].null_count == len(self):
            return self
        return replace(self, table=self.table.filter(self.table["fault"].is_null()))

    def labels(self) -> list[str]:
        """In order, with numbers by their size."""
        found = self.usable().table["label"].unique().to_pylist()
        return sorted(found, key=lambda label: (label.isdigit() and len(label), label))

    def shuffled(self, seed: int, purpose: str) -> np.ndarray:
        """Indices in an order whose every beginning has each class in its share."""
        classes = pc.index_in(self.table["label"], self.table["label"].unique()).to_numpy()
        lots = seeds.lots(seeds.derive(seed, purpose), self.table["row"].to_numpy()[:, None])
        order, sizes = np.lexsort((lots, classes)), np.bincount(classes)
        ranks = np.arange(len(self)) - np.repeat(sizes.cumsum() - sizes, sizes)
        return order[np.lexsort((lots[order], ranks / sizes[classes[order]]))]

    def sample(self, count: int, seed: int, purpose: str = "examples") -> "Examples":
        if count >= len(self):
            return self
        usable = self.usable()
        return usable.take(np.sort(usable.shuffled(seed, purpose)[:count]))

    def faults(self, fate: str) -> list[str]:
        rows = np.flatnonzero(self.table["fault"].is_valid().to_numpy())
        if not len(rows):
            return []
        first = f"{self.where(rows[0])}: {self.table['fault'][rows[0]].as_py()}"
        return [f"{counted(len(rows), 'row')} cannot be used, and {fate}. The first is {first}."]


def find_parts(source: Any) -> dict[str, Any]:
    """The splits of a mapping or of a data set's folder. Anything else is one part, "test"."""
    if isinstance(source, Mapping) and source.keys() & SPLIT_NAMES.keys():
        return given_splits(source)
    source = located(source, DATASETS)
    if not is_folder(source):
        return {"test": source}
    folder = Store.at(source)
    inner = visible(folder.folders())
    found = splits_among([*folder.files(), *inner], source)
    # A class may be called "test" too, and then it has company that is no split.
    named = {os.path.basename(part) for part in found.values()}
    is_classes = len(found) == 1 and len(inner) > 1 and named <= {each.name for each in inner}
    return {"test": source} if is_classes or not found else found


def tested_name(parts: Mapping[str, Any]) -> str:
    return next(name for name in ("test", "valid", "train") if name in parts)


def class_names(source: Any) -> dict[str, str]:
    """What the labels from 1 stand for, by the classes.txt of AG's News and Yahoo Answers."""
    if not isinstance(source, str | os.PathLike):
        return {}
    source = located(source, DATASETS)
    file = (Store.at(source) if is_folder(source) else Store.at(source).parent) / "classes.txt"
    names = decoded(file.head(2**20)).split("\n") if file.exists() else []
    return {str(i): name for i, name in enumerate(filter(None, map(str.strip, names)), 1)}


def read_examples(source: Any, name: str, columns: Columns) -> Examples:
    if is_folder(source):
        return read_folders(source)
    return from_cells(*read_columns(source, name, columns))


def read_columns(source: Any, name: str, columns: Columns) -> tuple[Cells, list[int], int, str]:
    """A table's cells, its text columns, its label's column, and its name for messages."""
    cells, name = read_cells(source, name, Shape(1, columns.is_header, is_prose=True))
    if len(cells.faults) > max(1, MAX_BROKEN_FRACTION * len(cells.numbers)):
        cells.refuse_faults(name)
    if not len(cells.numbers):
        raise InputError(f"{name} holds no texts")
    return *columns.pick(cells, name), name


def from_cells(cells: Cells, texts: list[int], label: int, name: str) -> Examples:
    text = joined([cells.columns[i] for i in texts])
    found = checked(text, cells.columns[label], cells.faults, name, cells.numbers, cells.unit)
    return replace(found, notes=cells.notes)


def read_folders(source: Any) -> Examples:
    folders = [f for f in visible(Store.at(source).folders()) if f.name != UNLABELLED]
    files = [(folder.name, file) for folder in folders for file in visible(folder.files())]
    if not files:
        raise InputError(
            f"{shown(source)} holds no texts; expected one folder of files for each class, or "
            "train and test files or folders"
        )
    texts, size = [], 0
    for label, file in files:
        texts.append(decoded(read_bytes(os.path.join(source, label, file.name))).rstrip("\n"))
        check_size(shown(source), size := size + len(texts[-1]))
    faults = {i: "not a text file" for i, text in enumerate(texts) if "\0" in text}
    columns = (pa.chunked_array([pa.array(c)]) for c in (texts, [label for label, _ in files]))
    places = np.array([f"{label}/{file.name}" for label, file in files], object)
    return checked(next(columns), next(columns), faults, shown(source), places, "file")


def checked(
    texts: pa.ChunkedArray,
    labels: pa.ChunkedArray,
    faults: Mapping[int, str],
    source: str,
    places: np.ndarray,
    unit: str,
) -> Examples:
    # A column of whole numbers with a gap in it is saved by pandas as 1.0, 0.0.
    labels = pc.replace_substring_regex(pc.utf8_trim_whitespace(labels), r"^(-?\d+)[.,]0+$", r"\1")
    # A label in another case or Unicode form, or with a full stop, is the same, as first spelt.
    folded = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(labels, "NFKC")), ".")
    labels = labels.take(pc.index_in(folded, folded))
    reasons: Sequence[tuple[str, Any]] = [
        ("the label is empty", pc.equal(labels, "")),
        ("the text is empty", pc.match_substring_regex(texts, r"^\s*$")),
        (
            f"the text is longer than {MAX_CHARACTERS:,} characters",
            pc.greater(pc.utf8_length(texts), MAX_CHARACTERS),
        ),
    ]
    fault = np.full(len(texts), None, object)
    for reason, rows in reasons:
        fault[rows.to_numpy()] = reason
    fault[list(faults)] = list(faults.values())
    columns = {"row": np.arange(len(texts)), "text": texts, "label": labels}
    examples = Examples(
        pa.table(columns | {"fault": pa.array(fault, pa.string())}), source, places, unit
    )
    if not len(examples.usable()):
        raise InputError(f"no row can be used. {examples.where(0)}: {fault[0]}")
    if (count := len(labels.unique())) > MAX_CLASSES:
        raise InputError(
            f"{source} has {count:,} different labels, and the limit is {MAX_CLASSES:,}; if the "
            "wrong column was taken, name the right one with --label-column"
        )
    return examples
