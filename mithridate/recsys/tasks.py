"""The tasks that make fake profiles and look for them. Each writes one part of a step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mithridate.engine import plugins, seeds
from mithridate.engine.datasets import Dataset
from mithridate.engine.errors import InputError, RunError
from mithridate.engine.pool import Worker
from mithridate.engine.store import Store
from mithridate.recsys import measures
from mithridate.recsys.attacks import find_attack
from mithridate.recsys.attacks.base import Situation, make_profiles
from mithridate.recsys.victims.base import Cell, Fitted, Model
from mithridate.recsys.world import Segments, World, cell_arrays, read_cells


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
        if not len(known.items):
            raise InputError(f"under {order.attack} the attacker knows no rating; raise known")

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
