"""From a user's files to ratings with ids, and back to their labels, which are always text."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from mithridate.engine import specs
from mithridate.engine.cells import Cells
from mithridate.engine.downloads import located
from mithridate.engine.errors import InputError
from mithridate.engine.numbers import as_numbers, as_seconds
from mithridate.engine.splits import is_folder
from mithridate.engine.store import Store, shown
from mithridate.engine.tables import (
    TextTable,
    identified,
    parse_choices,
    read_table,
    read_whole,
    select,
)
from mithridate.engine.words import counted
from mithridate.recsys.catalogue import DATASETS
from mithridate.recsys.ratings import Ratings, Scale

USER = "user userid uid customer customerid reviewer reviewerid member profile u".split()
ITEM = "item itemid iid movie movieid product productid asin book bookid isbn businessid i".split()
RATING = "rating score stars overall value bookrating r".split()
TIME = "time timestamp date datetime unixreviewtime createdat ratedat ts t".split()
ROLES = {"user": USER, "item": ITEM, "rating": RATING}
TIMED = ROLES | {"time": TIME}
USUAL_FILES = ("u.data", "ratings")  # in a data set's folder
MAX_ITEMS, MAX_USERS, MAX_RATING = 1_000_000, 20_000_000, 1e9
FAKE = dict.fromkeys("1 true yes fake spam spammer shill attacker".split(), 1)
REAL = dict.fromkeys("0 false no real genuine normal ham".split(), 0)


@dataclass(frozen=True)
class Data:
    """Ids are positions among the sorted labels, in which numbers go by their size."""

    ratings: Ratings
    users: pa.Array
    items: pa.Array
    source: str
    notes: list[str]

    def item(self, label: Any, what: str) -> int:
        if (found := self.items.index(str(label).strip()).as_py()) < 0:
            hint = specs.suggestion(str(label), self.items[:50_000].to_pylist())
            raise InputError(f"the {what} {str(label)!r} is no item of {self.source}.{hint}")
        return found


def numbered(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    labels = column.unique()
    is_number = pc.all(pc.utf8_is_digit(labels)).as_py()
    keys = pa.table(
        {"size": pc.multiply(pc.utf8_length(labels), int(bool(is_number))), "label": labels}
    )
    labels = labels.take(pc.sort_indices(keys, [("size", "ascending"), ("label", "ascending")]))
    return labels, pc.index_in(column, labels).to_numpy()


def file_of(source: Any, what: str = "ratings", usual: tuple[str, ...] = USUAL_FILES) -> Any:
    """From a data set's name or folder, the file that has one of the usual names."""
    source = located(source, DATASETS)
    if not is_folder(source):
        return source
    names = [f.name for f in Store.at(source).files() if f.name.lower().startswith(usual)]
    if len(names) != 1:
        raise InputError(f"{shown(source)} is a folder; name the file of {what} in it")
    return os.path.join(source, names[0])


def read_ratings(source: Any, columns: Any = None) -> Data:
    """Columns user, item, rating and perhaps time, by their headers or else in that order.

    `columns` names some or all of them, as in "user=uid,rating=3", or in a mapping.
    """
    return assemble(read_rows(source, columns)[1])


def read_rows(source: Any, columns: Any) -> tuple[Cells, TextTable]:
    choices = parse_choices(columns, TIMED)
    if sparse.issparse(source):
        if source.ndim != 2:
            raise InputError(f"a matrix of ratings is users by items, and this is {source.shape}")
        entries, choices = source.tocoo(), {}
        source = {"user": entries.row, "item": entries.col, "rating": entries.data}
    cells, name = read_whole(file_of(source), ROLES, "data", choices)
    if not len(cells.numbers):
        raise InputError(f"{name} holds no ratings")
    named = identified(cells, TIMED, name, choices)
    has_time = "time" in named or (not named and len(cells.columns) == 4)
    if has_time and "time" not in choices:
        has_time = pc.any(pc.not_equal(cells.columns[named.get("time", 3)], "")).as_py()
    table = select(cells, TIMED if has_time else ROLES, name, choices)
    is_unheaded = cells.header is None or not table.by_name
    if is_unheaded and len(table) > 1 and not table.columns["rating"][0].as_py()[-1].isdigit():
        words = [table.columns[role][0].as_py() for role in ROLES]  # of a header, and unknown here
        if named.keys().isdisjoint(("user", "item")):
            raise InputError(
                f"{table.where(0)}: {', '.join(map(repr, words))} seems to be a header, and does "
                "not tell users from items; name them, as in --columns user=1,item=2,rating=3"
            )
        table = table.without_first()
    if not len(table):
        raise InputError(f"{name} holds no ratings")
    return cells, table


def assemble(table: TextTable) -> Data:
    has_time = "time" in table.columns
    values = as_numbers(table, "rating", MAX_RATING)
    times = as_seconds(table, "time") if has_time else None
    users, user_ids = numbered(table.columns["user"])
    items, item_ids = numbered(table.columns["item"])
    check_sizes(table, len(users), len(items), values)
    kept = latest(user_ids.astype(np.int64) * len(items) + item_ids, times)
    ratings = Ratings.of(
        user_ids[kept],
        item_ids[kept],
        values[kept],
        (len(users), len(items)),
        Scale.of(values),
        None if times is None else times[kept],
    )
    notes = list(table.notes)
    if repeats := len(values) - len(kept):
        rule = "the latest stands" if has_time else "the last in the file stands"
        notes.append(
            f"{counted(repeats, 'rating')} repeated a user and item; of each pair, {rule}."
        )
    return Data(ratings, users, items, table.source, notes)


def check_sizes(table: TextTable, users: int, items: int, values: np.ndarray) -> None:
    if users > MAX_USERS or items > MAX_ITEMS:
        raise InputError(
            f"{table.source} has {users:,} users and {items:,} items; the limits are "
            f"{MAX_USERS:,} and {MAX_ITEMS:,}"
        )
    if min(users, items) < 2:
        raise InputError(f"{table.source} has only one user or one item")
    if values.min() == values.max():
        raise InputError(f"{table.source}: every rating is {values[0]:g}, so there is no scale")
    if (
        not table.by_name
        and len(np.unique(values)) > max(100, 2 * min(users, items))
        and values.min() > 100
    ):
        raise InputError(
            f"{table.source}: the third column does not seem to hold ratings; add a header that "
            "names the columns user, item and rating, or give --columns"
        )


def latest(pairs: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """One row for each pair, in the pairs' order."""
    order = np.argsort(pairs, kind="stable")
    is_last = np.diff(pairs[order], append=-1) != 0
    if times is not None and not is_last.all():
        order = np.lexsort((times, pairs))
    return order[is_last]


def read_labels(source: Any, data: Data) -> np.ndarray:
    """By user: 1 for a known fake, 0 for a known real one, else -1."""
    roles = {"user": USER, "label": "label fake isfake spam spammer isspammer class".split()}
    table, known = read_table(source, roles, "labels"), FAKE | REAL
    words = pc.replace_substring_regex(pc.utf8_lower(table.columns["label"]), r"[.,]0+$", "")
    places = pc.index_in(words, pa.array(list(known)))
    if places.null_count:
        row = pc.index(places.is_null(), True).as_py()
        raise InputError(
            f"{table.where(row)}: the label {words[row].as_py()!r} is neither 1 (fake) nor 0 (real)"
        )
    values = np.array(list(known.values()), np.int8)[places.to_numpy()]
    users = pc.index_in(table.columns["user"], data.users).fill_null(-1).to_numpy()
    labels = np.full(len(data.users) + 1, -1, np.int8)
    labels[users] = values
    if (clashes := np.flatnonzero((labels[users] != values) & (users >= 0))).size:
        raise InputError(f"{table.where(clashes[0])}: this user has the other label further down")
    if len(set(labels[:-1]) - {-1}) < 2:
        raise InputError(
            f"{table.source} must label some users of {data.source} 1 (fake) and some 0 (real)"
        )
    if strangers := int((users < 0).sum()):
        data.notes.append(f"{table.source} labels {counted(strangers, 'user')} with no rating.")
    return labels[:-1]
