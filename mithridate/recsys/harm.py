"""The tasks that refit a model and measure it. Each writes one part of a step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mithridate.engine import seeds
from mithridate.engine.datasets import Dataset
from mithridate.engine.pool import Worker
from mithridate.engine.store import Store
from mithridate.recsys import measures
from mithridate.recsys.ratings import Ratings
from mithridate.recsys.targets import audience_of
from mithridate.recsys.victims.base import Cell, Fitted, Model
from mithridate.recsys.world import Segments, World, read_cells

HELD_OUT_FRACTION, TESTED_USERS = 0.1, 2000


class Gauge(NamedTuple):
    """How harm is measured."""

    model: Model
    users: np.ndarray
    top: int
    segments: Segments


def compared(
    gauge: Gauge,
    real: Ratings,
    before: Fitted,
    after: Fitted,
    cells: Sequence[Cell],
    users: np.ndarray,
) -> np.ndarray:
    """(cells, 2, SUMMED): over the users who have not rated the target, and over its audience."""
    targets = sorted({cell.target for cell in cells})
    clean = [Cell(real.nobody(), target) for target in targets]
    if not len(users):
        return np.zeros((len(cells), 2, len(measures.SUMMED)))
    if before is after:
        standings = before.standings([*clean, *cells], users, gauge.top)
    else:
        standings = np.concatenate(
            [before.standings(clean, users, gauge.top), after.standings(cells, users, gauge.top)]
        )
    groups = {}
    for target in targets:
        is_eligible = ~np.isin(users, real.by_item.items[real.by_item.row(target)], kind="table")
        groups[target] = np.stack(
            [is_eligible, is_eligible & audience_of(real, gauge.segments[target])[users]]
        )
    bounds = real.scale[:2] if gauge.model.predicts_ratings else (-np.inf, np.inf)
    return np.stack(
        [
            measures.sums(
                standings[targets.index(cell.target)], found, groups[cell.target], gauge.top, bounds
            )
            for cell, found in zip(cells, standings[len(clean) :], strict=True)
        ]
    )


def without(ratings: Ratings, users: Sequence[int]) -> Ratings:
    return ratings.keep(~np.isin(ratings.users, users))


def measure(
    world: World,
    gauge: Gauge,
    batches: Sequence[tuple[Dataset, Dataset | None]],
    worker: Worker,
    part: Store,
) -> None:
    """Each batch is some cells, and whom a defence flagged in them.

    Flagged real users leave both the attacked fit and the clean one, and are not measured.
    """
    real = world.ratings(worker)
    by_removed: dict[tuple[int, ...], dict[int, Cell]] = {}
    count = 0
    for stored, screened in batches:
        flags = screened.arrays() if screened else {}
        for number, (profiles, target) in enumerate(read_cells(stored)):
            flagged = flags.get(f"flagged {number}", np.arange(0)) - real.user_count
            kept = profiles.take(np.delete(np.arange(profiles.user_count), flagged[flagged >= 0]))
            removed = tuple((flagged[flagged < 0] + real.user_count).tolist())
            by_removed.setdefault(removed, {})[count] = Cell(kept, target)
            count += 1
    found = np.empty((count, 2, len(measures.SUMMED)))
    for removed, cells in by_removed.items():
        if removed:
            fitted = gauge.model.fit(world.setting(worker, without(real, removed)))
        else:
            fitted = world.victim(worker, gauge.model)
        users = gauge.users[~np.isin(gauge.users, removed)]
        found[list(cells)] = compared(gauge, real, fitted, fitted, list(cells.values()), users)
    part.write_arrays({"sums": found})


def refit_cleanly(world: World, gauge: Gauge, worker: Worker, part: Store) -> None:
    """What another seed alone does to each target."""
    real = world.ratings(worker)
    other = gauge.model.fit(world.setting(worker, real, "noise"))
    cells = [Cell(real.nobody(), target) for target in gauge.segments]
    part.write_arrays(
        {
            "sums": compared(
                gauge, real, world.victim(worker, gauge.model), other, cells, gauge.users
            )
        }
    )


def held_out_error(
    world: World, model: Model, verdict: Dataset | None, worker: Worker, part: Store
) -> None:
    """RMSE of a fit without a tenth of the ratings, and without those whom a defence flags."""
    real, rng = world.ratings(worker), seeds.generator(world.seed, "held out")
    is_held = rng.random(len(real.items)) < HELD_OUT_FRACTION
    removed = verdict.parts()[0].read_json()["flagged"] if verdict else []
    users = np.setdiff1d(rng.permutation(real.user_count)[:TESTED_USERS], removed)
    held, rmse = real.keep(is_held).take(users), np.nan
    if len(held.items) and model.predicts_ratings:
        fitted = model.fit(world.setting(worker, without(real.keep(~is_held), removed)))
        errors = fitted.predict(held, users).clip(*real.scale[:2]) - held.values
        rmse = np.sqrt(np.mean(errors**2))
    part.write_arrays({"rmse": np.array([rmse])})
