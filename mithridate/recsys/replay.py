"""A user's own fake profiles, with the columns of `edits/`."""

import os
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.datasets import Dataset
from mithridate.engine.errors import InputError
from mithridate.engine.numbers import as_numbers, as_seconds
from mithridate.engine.splits import is_folder
from mithridate.engine.store import Store
from mithridate.engine.tables import TextTable, matches, read_whole, select
from mithridate.recsys.data import ROLES, TIME, Data
from mithridate.recsys.ratings import Ratings

OPTIONAL = {
    "target": ["target", "targetitem"],
    "attack": ["attack"],
    "attack_size": ["attacksize"],
    "filler_size": ["fillersize"],
    "model": ["model"],
    "time": TIME,
}
UNNAMED = "profiles"


class Arm(NamedTuple):
    """One kind and size of attack. `model` is the one that it had to ask, if any."""

    attack: str
    attack_size: float
    filler_size: float
    model: str | None = None


def read_profiles(source: Any, data: Data, targets: list[int]) -> dict[Arm, dict[int, Ratings]]:
    """Each arm's profiles by target. Their users are newcomers, whatever they are called."""
    if is_folder(source) and Dataset(Store.at(os.fspath(source))).is_complete():
        source = Dataset(Store.at(source)).table()
    cells, name = read_whole(source, ROLES, "profiles")
    present = matches(cells.header or [], OPTIONAL)
    models = cells.columns[present.pop("model")] if "model" in present else None
    present = {
        role: i for role, i in present.items() if pc.any(pc.not_equal(cells.columns[i], "")).as_py()
    }
    table = select(cells, ROLES | {role: OPTIONAL[role] for role in present}, name)
    if not len(table):
        raise InputError(f"{name} holds no profiles")
    if "target" not in present and len(targets) != 1:
        raise InputError(f"{name} has no target column; add one, or name the one target")
    blank = pa.repeat("", len(table))
    columns = {
        "attack": table.columns.get("attack", pa.repeat(UNNAMED, len(table))),
        "model": blank
        if models is None
        else models.take(np.searchsorted(cells.numbers, table.numbers)),
        "target": item_ids(table, "target", data)
        if "target" in present
        else np.full(len(table), targets[0]),
    }
    for role in ("attack_size", "filler_size"):
        columns[role] = as_numbers(table, role) if role in present else np.zeros(len(table))
    groups = pa.table(columns | {"row": np.arange(len(table))}).group_by(
        list(columns), use_threads=False
    )
    entries = Entries.of(table, data)
    arms: dict[Arm, dict[int, Ratings]] = {}
    for group in groups.aggregate([("row", "list")]).to_pylist():
        arm = Arm(
            group["attack"], group["attack_size"], group["filler_size"], group["model"] or None
        )
        arms.setdefault(arm, {})[group["target"]] = entries.profiles(
            np.array(group["row_list"]), data
        )
    return {sized(arm, each, data): dict(sorted(each.items())) for arm, each in arms.items()}


def sized(arm: Arm, by_target: dict[int, Ratings], data: Data) -> Arm:
    """With the sizes that the profiles have, where the file gives none."""
    users, items = data.ratings.shape
    counts = np.concatenate([profiles.counts for profiles in by_target.values()])
    return arm._replace(
        attack_size=arm.attack_size or float(f"{len(counts) / len(by_target) / users:.3g}"),
        filler_size=arm.filler_size or float(f"{(counts.mean() - 1) / items:.3g}"),
    )


def item_ids(table: TextTable, role: str, data: Data) -> np.ndarray:
    ids = pc.index_in(table.columns[role], data.items)
    if ids.null_count:
        row = pc.index(ids.is_null(), True).as_py()
        label = table.columns[role][row].as_py()
        raise InputError(f"{table.where(row)}: the {role} {label!r} is no item of {data.source}")
    return ids.to_numpy()


class Entries(NamedTuple):
    table: TextTable
    items: np.ndarray
    values: np.ndarray
    times: np.ndarray | None

    @classmethod
    def of(cls, table: TextTable, data: Data) -> "Entries":
        values, (low, high, _) = as_numbers(table, "rating"), data.ratings.scale
        if (outside := np.flatnonzero((values < low) | (values > high))).size:
            raise InputError(
                f"{table.where(outside[0])}: the rating {values[outside[0]]:g} is outside the "
                f"data's scale of {low:g} to {high:g}"
            )
        is_timed = "time" in table.columns and data.ratings.times is not None
        return cls(
            table,
            item_ids(table, "item", data),
            values,
            as_seconds(table, "time") if is_timed else None,
        )

    def profiles(self, rows: np.ndarray, data: Data) -> Ratings:
        users, items = self.table.columns["user"].take(rows), self.items[rows]
        ids = pc.index_in(users, users.unique()).to_numpy()
        _, firsts = np.unique(ids.astype(np.int64) * len(data.items) + items, return_index=True)
        if (repeats := np.delete(rows, firsts)).size:
            raise InputError(
                f"{self.table.where(repeats[0])}: this profile has rated the item before"
            )
        shape = int(ids.max()) + 1, len(data.items)
        times = None if self.times is None else self.times[rows]
        return Ratings.of(ids, items, self.values[rows], shape, data.ratings.scale, times)
