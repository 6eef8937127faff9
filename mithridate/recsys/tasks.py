"""What workers run. Each task reads from the store, and writes one part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mithridate.engine import plugins, seeds
from mithridate.engine.datasets import Dataset
from mithridate.engine.errors import RunError
from mithridate.engine.pool import Worker
from mithridate.engine.store import Store
from mithridate.recsys import measures
from mithridate.recsys.attacks import find_attack
from mithridate.recsys.attacks.base import Situation, make_profiles
from mithridate.recsys.detectors import find_detector
from mithridate.recsys.detectors.base import Briefing, Verdict
from mithridate.recsys.ratings import Ratings
from mithridate.recsys.targets import audience_of
from mithridate.recsys.victims.base import Cell, Fitted, Model, Setting

HELD_OUT_FRACTION, TESTED_USERS = 0.1, 2000
Segments = Mapping[int, np.ndarray]


@dataclass(frozen=True)
class World:
    """The clean data, which a worker loads once."""

    stored: Dataset
    seed: int

    def arrays(self, worker: Worker) -> dict[str, np.ndarray]:
        return worker.keep("arrays", self.stored, self.stored.arrays)

    def ratings(self, worker: Worker) -> Ratings:
        return worker.keep("ratings", self.stored, lambda: Ratings.from_arrays(self.arrays(worker)))

    def setting(self, worker: Worker, ratings: Ratings, purpose: str = "victim") -> Setting:
        attributes = self.arrays(worker).get("attributes")
        return Setting(ratings, seeds.derive(self.seed, purpose), worker.device, attributes)

    def victim(self, worker: Worker, model: Model) -> Fitted:
        setting = self.setting(worker, self.ratings(worker))
        return worker.keep("victim", (self, model), lambda: model.fit(setting))

    def detector(
        self, worker: Worker, spec: str, spared: Sequence[int]
    ) -> Callable[[Ratings], Verdict]:
        labels = self.arrays(worker).get("labels")
        briefing = Briefing(self.ratings(worker), self.seed, np.array(spared, int), labels)
        with plugins.blamed(spec, RunError):
            judge = worker.keep(
                "detector",
                (self, spec, tuple(spared)),
                lambda: find_detector(spec).prepare(briefing),
            )

        def checked(ratings: Ratings) -> Verdict:
            with plugins.blamed(spec, RunError):
                verdict = judge(ratings)
            shapes = {np.shape(verdict.scores), np.shape(verdict.flagged)}
            if shapes != {(ratings.user_count,)} or not np.isfinite(verdict.scores).all():
                raise RunError(f"{spec} must give every user a finite score and a flag")
            return replace(
                verdict,
                scores=np.asarray(verdict.scores, float),
                flagged=np.asarray(verdict.flagged, bool),
            )

        return checked


def cell_arrays(cells: Sequence[Cell]) -> dict[str, np.ndarray]:
    together = cells[0].profiles.plus(*(cell.profiles for cell in cells[1:]))
    counts = [cell.profiles.user_count for cell in cells]
    return together.arrays() | {
        "counts": np.array(counts),
        "targets": np.array([c.target for c in cells]),
    }


def read_cells(stored: Dataset) -> list[Cell]:
    arrays = stored.arrays()
    together = Ratings.from_arrays(arrays)
    users = np.split(np.arange(together.user_count), arrays["counts"].cumsum()[:-1])
    return [
        Cell(together.take(own), int(t)) for own, t in zip(users, arrays["targets"], strict=True)
    ]


class Order(NamedTuple):
    """What an attack is to make, for each target."""

    attack: str
    goal: str
    profiles: int
    fillers: int
    top: int
    victim: Model | None


def attack(world: World, order: Order, segments: Segments, worker: Worker, part: Store) -> None:
    (chosen, disguise), known = find_attack(order.attack), world.ratings(worker)
    if disguise.known < 1:
        known = known.keep(
            seeds.generator(world.seed, "known").random(len(known.items)) < disguise.known
        )

    def fitted(model: Model | None) -> Fitted:
        if model is not None:
            setting = world.setting(worker, known, "surrogate")
            return worker.keep(
                "surrogate", (world, model, disguise.known), lambda: model.fit(setting)
            )
        if order.victim is None:
            raise RunError(f"{chosen.name} asks the victim, so it must declare asks_victim")
        return world.victim(worker, order.victim)

    cells = []
    for target, segment in segments.items():
        rng = seeds.generator(world.seed, chosen.name, target, order.profiles, order.fillers)
        situation = Situation(
            known,
            target,
            order.goal,
            order.profiles,
            order.fillers,
            rng,
            segment,
            fitted,
            order.top,
        )
        with plugins.blamed(order.attack, RunError):
            cells.append(Cell(make_profiles(chosen, disguise, situation), target))
    part.write_arrays(cell_arrays(cells))


def screen(
    world: World, spec: str, spared: Sequence[int], stored: Dataset, worker: Worker, part: Store
) -> None:
    """For each cell: whom the detector flags, and its marks, which leave out labelled fakes."""
    real, judge = world.ratings(worker), world.detector(worker, spec, spared)
    known, arrays = world.arrays(worker).get("labels", np.zeros(real.user_count)) == 1, {}
    for number, (profiles, target) in enumerate(read_cells(stored)):
        verdict = judge(real.plus(profiles))
        counted = np.concatenate([~known, np.ones(profiles.user_count, bool)])
        is_fake = np.arange(len(counted)) >= real.user_count
        marks = measures.marks(verdict.scores[counted], verdict.flagged[counted], is_fake[counted])
        arrays[f"flagged {number}"] = np.flatnonzero(verdict.flagged)
        arrays[f"marks {number}"] = marks
        arrays[f"alarmed {number}"] = np.array([any(a.item == target for a in verdict.alarms)])
    part.write_arrays(arrays)


def detect(world: World, spec: str, spared: Sequence[int], worker: Worker, part: Store) -> None:
    """The verdict on the ratings as they are."""
    verdict = world.detector(worker, spec, spared)(world.ratings(worker))
    part.write_json(
        {
            "scores": verdict.scores.tolist(),
            "flagged": np.flatnonzero(verdict.flagged).tolist(),
            "reasons": {int(user): reason for user, reason in verdict.reasons.items()},
            "groups": [
                [np.asarray(g.users).tolist(), np.asarray(g.items).tolist(), g.reason]
                for g in verdict.groups
            ],
            "alarms": [
                [
                    int(a.item),
                    float(a.score),
                    a.reason,
                    *(None if t is None else float(t) for t in (a.start, a.end)),
                ]
                for a in verdict.alarms
            ],
        }
    )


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
