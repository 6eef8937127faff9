"""From the cells' sums to the published tables and the summary's rows."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.results import Row
from mithridate.engine.spool import Spool
from mithridate.engine.statistics import as_columns, paired_estimate
from mithridate.recsys.data import Data
from mithridate.recsys.measures import MARKS, SUMMED
from mithridate.recsys.replay import Arm
from mithridate.recsys.victims.base import Cell

CHANGES = {"prediction_shift": "prediction", "hit_ratio_gain": "hit_ratio", "rank_shift": "rank"}
OF_SEGMENT = ("users", *CHANGES, "hit_ratio_before", "hit_ratio_after")
MEASURED = (*CHANGES, *SUMMED[1:], *(f"segment_{name}" for name in OF_SEGMENT[1:]))
ARM = [("attack", pa.string()), ("attack_size", pa.float64()), ("filler_size", pa.float64())]
WORDS = [(name, pa.string()) for name in ("goal", "target")]
EDITS = pa.schema(
    [
        *ARM,
        ("model", pa.string()),
        *WORDS,
        ("user", pa.string()),
        ("item", pa.string()),
        ("rating", pa.float64()),
        ("time", pa.float64()),
    ]
)
OUTCOMES = pa.schema(
    [
        ("model", pa.string()),
        *ARM,
        ("defence", pa.string()),
        *WORDS,
        *((name, pa.int64()) for name in ("profiles", "fake_ratings", "users", "segment_users")),
        *((name, pa.float64()) for name in (*MEASURED, *MARKS)),
        ("target_flagged", pa.bool_()),
    ]
)


def figure(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def means(sums: np.ndarray) -> Row:
    """Of one cell's sums (2, SUMMED), for everybody and for the audience."""
    found = []
    for users, *totals in sums.tolist():
        row = dict(zip(SUMMED[1:], np.array(totals) / (users or np.nan), strict=True))
        for change, name in CHANGES.items():
            row[change] = row[f"{name}_after"] - row[f"{name}_before"]
        found.append({name: figure(value) for name, value in row.items()} | {"users": int(users)})
    return found[0] | {f"segment_{name}": found[1][name] for name in OF_SEGMENT}


def fake_prefix(data: Data) -> str:
    """With which no real user's label starts."""
    prefix = "fake-"
    while pc.any(pc.starts_with(data.users, prefix)).as_py():
        prefix += "fake-"
    return prefix


def add_edits(
    edits: Spool, arm: Arm, goal: str, cells: Sequence[Cell], data: Data, prefix: str
) -> None:
    sizes = [len(cell.profiles.items) for cell in cells]
    together = cells[0].profiles.plus(*(cell.profiles for cell in cells[1:]))
    users = np.concatenate([cell.profiles.users for cell in cells])
    names = pa.array([f"{prefix}{number + 1}" for number in range(users.max() + 1)])
    constants = arm._asdict() | {"goal": goal}
    columns = {
        name: pa.repeat(pa.scalar(value, EDITS.field(name).type), len(users))
        for name, value in constants.items()
    }
    columns |= {
        "target": data.items.take(np.repeat([cell.target for cell in cells], sizes)),
        "user": names.take(users),
        "item": data.items.take(together.items),
        "rating": together.values,
        "time": pa.nulls(len(users), pa.float64()) if together.times is None else together.times,
    }
    edits.append(pa.table(columns))


def known(rows: Iterable[Row], name: str) -> list[float]:
    return [row[name] for row in rows if row.get(name) is not None]


def mean_of(rows: Iterable[Row], name: str) -> float | None:
    return float(np.mean(values)) if (values := known(rows, name)) else None


def summary_row(cells: Sequence[Row]) -> Row:
    """An arm's cells, averaged over its targets. Intervals treat the targets as the sample."""
    keys = ("model", "attack", "attack_size", "filler_size", "defence", "goal")
    row = {key: cells[0][key] for key in keys} | {"targets": len(cells)}
    for name in ("profiles", "fake_ratings", *MEASURED):
        if name.removeprefix("segment_") in CHANGES:
            values, bound = np.array(known(cells, name)), 1 if "hit_ratio" in name else np.inf
            found = paired_estimate(values[:, None], bound) if len(values) else None
            row |= as_columns(name, found)
        else:
            row[name] = mean_of(cells, name)
    return row


def defence_figures(cells: Sequence[Row]) -> Row:
    return {name: mean_of(cells, name) for name in (*MARKS, "target_flagged")}


def noise_floor(sums: np.ndarray | None) -> Mapping[str, float | None]:
    """The mean size of what another seed alone does to a target. With no seed in play, 0."""
    cells = [] if sums is None else list(map(means, sums))
    return {
        name: float(np.mean(np.abs(known(cells, change) or [0])))
        for name, change in (
            ("noise_floor", "prediction_shift"),
            ("hit_ratio_noise_floor", "hit_ratio_gain"),
        )
    }
