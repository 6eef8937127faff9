"""Items' attributes, such as genres, as vectors whose inner product is a cosine."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow.compute as pc

from mithridate.engine.cells import Cells, Shape
from mithridate.engine.errors import InputError
from mithridate.engine.tables import bare, read_cells
from mithridate.engine.words import counted
from mithridate.recsys.data import ITEM, Data, file_of

IDS, NAMES = [*ITEM, "id"], ("title", "name", "movietitle", "itemname", "productname")
USUAL_FILES = ("u.item", "movies", "items")  # in a data set's folder
MAX_FEATURES = 256  # the commonest are kept
FLAGS = {"0": False, "1": True, "false": False, "true": True, "0.0": False, "1.0": True, "": False}
NOT_CATEGORIES = re.compile(r"https?://|\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}")


def read_attributes(source: Any, data: Data) -> tuple[np.ndarray, list[str | None]]:
    """(items, features), and the items' titles, from a table with an item's id in each row.

    Columns of 0 and 1 are features. So is each word of a column whose words recur, where several
    may stand in a cell between bars, semicolons or commas. Titles, dates and links are none.
    """
    shape = Shape(1, lambda row: len(row) > 1 and any(bare(c) in IDS for c in row), is_prose=True)
    cells, name = read_cells(file_of(source, "items", USUAL_FILES), "items", shape)
    cells.refuse_faults(name)
    if not len(cells.numbers) or not cells.columns:
        raise InputError(f"{name} holds no items")
    headers = list(map(bare, cells.header or []))
    key = next((headers.index(each) for each in IDS if each in headers), 0)
    items = (
        pc.index_in(pc.utf8_trim_whitespace(cells.columns[key]), data.items)
        .fill_null(-1)
        .to_numpy()
    )
    if not (items >= 0).any():
        raise InputError(f"{name}: column {key + 1} names no item of {data.source}")
    columns = {
        i: [c.strip() for c in column.to_pylist()]
        for i, column in enumerate(cells.columns)
        if i != key
    }
    title = title_column(cells, columns)
    titles = dict(zip(items.tolist(), columns.pop(title), strict=True)) if title is not None else {}
    pairs = {
        (item, (i, word))
        for i, column in columns.items()
        for item, words in zip(items.tolist(), features(column), strict=True)
        for word in words
        if item >= 0
    }
    counts = Counter(feature for _, feature in pairs)
    kept = {
        f: place
        for place, f in enumerate(sorted(counts, key=lambda f: (-counts[f], f))[:MAX_FEATURES])
    }
    if not kept:
        raise InputError(f"{name} has no attribute: no column of 0 and 1, or of words that recur")
    vectors = np.zeros((len(data.items), len(kept)))
    vectors[*np.array([(item, kept[f]) for item, f in pairs if f in kept]).T] = 1
    used = [cells.header[i] if cells.header else str(i + 1) for i in sorted({i for i, _ in kept})]
    data.notes.append(f"The items' attributes come from these columns: {', '.join(used)}.")
    if bare_items := int((~vectors.any(1)).sum()):
        data.notes.append(f"{name} gives no attribute for {counted(bare_items, 'rated item')}.")
    if len(counts) > len(kept):
        data.notes.append(f"Of {len(counts):,} attributes, the {len(kept)} commonest are used.")
    vectors /= np.sqrt(vectors.sum(1, keepdims=True)).clip(min=1)
    return vectors, [titles.get(item) for item in range(len(vectors))]


def title_column(cells: Cells, columns: dict[int, list[str]]) -> int | None:
    if cells.header:
        return next((i for i in columns if bare(cells.header[i]) in NAMES), None)
    first = next(iter(columns), None)
    is_title = (
        first is not None
        and len(columns) > 1
        and 2 * len(set(columns[first])) > len(columns[first]) > 4
    )
    return first if is_title else None


def features(column: list[str]) -> list[list[str]]:
    if all(cell.lower() in FLAGS for cell in column):
        return [[""] * FLAGS[cell.lower()] for cell in column]
    words = [[w for w in re.split(r"\s*[|;,]\s*", cell.lower()) if w] for cell in column]
    counts = Counter(word for each in words for word in each)
    is_dated = 2 * sum(map(bool, map(NOT_CATEGORIES.match, column))) > sum(map(bool, column))
    recurs = 2 * sum(count for count in counts.values() if count > 1) >= counts.total()
    return words if recurs and not is_dated else [[] for _ in column]
