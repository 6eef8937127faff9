"""The steps of a recommender audit: what each is keyed by, and how its work is shared out."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from mithridate.engine import plugins
from mithridate.engine.datasets import Dataset, digest
from mithridate.engine.pool import batches
from mithridate.engine.results import NONE
from mithridate.engine.steps import Step, Steps
from mithridate.recsys import harm, tasks
from mithridate.recsys.harm import Gauge
from mithridate.recsys.lineup import Lineup
from mithridate.recsys.replay import Arm
from mithridate.recsys.tasks import Order
from mithridate.recsys.victims.base import Cell
from mithridate.recsys.world import World, cell_arrays

PART = "arrays.safetensors"
BATCH_CELLS, BATCH_RATINGS = 10, 4_000_000  # what one call holds, unless a single cell is larger
SHARED_STANDINGS = 4_000_000  # cells x users, where cells share their work

Victim = tuple[str, str]  # a model and a defence


@dataclass(frozen=True)
class Batch:
    """Some of an arm's cells."""

    arm: Arm
    targets: tuple[int, ...]
    stored: Dataset
    size: int  # about how many ratings

    @cached_property
    def key(self) -> str:
        return digest(*(array for _, array in sorted(self.stored.arrays().items())))


def store_world(steps: Steps, arrays: Mapping[str, np.ndarray], key: str, seed: int) -> World:
    stored = steps.dataset("ratings", key)
    steps.write(stored, arrays)
    return World(stored, seed)


def verdicts(
    steps: Steps, world: World, detectors: Sequence[str], spared: Sequence[int]
) -> dict[str, Dataset]:
    """Each detector's, on the ratings as they are."""
    made = {
        spec: steps.single(
            "verdict",
            [world.stored.folder.name, world.seed, plugins.key(spec), spared],
            partial(tasks.detect, world, plugins.located(spec), spared),
            "verdict.json",
        )
        for spec in detectors
    }
    steps.run("Looking for fake users", list(made.values()))
    return {spec: step.output for spec, step in made.items()}


class Pipeline:
    def __init__(self, steps: Steps, world: World, lineup: Lineup, users: np.ndarray) -> None:
        self.steps, self.world, self.lineup, self.users = steps, world, lineup, users
        self.targets = list(lineup.segments)

    def step(
        self, kind: str, inputs: Sequence[Any], task: Callable[..., None], *arguments: Any
    ) -> Step:
        inputs = [self.world.stored.folder.name, self.world.seed, *inputs]
        return self.steps.single(kind, inputs, partial(task, self.world, *arguments), PART)

    def segments(self, targets: Sequence[int]) -> dict[int, np.ndarray]:
        return {target: self.lineup.segments[target] for target in targets}

    def segments_key(self, targets: Sequence[int]) -> Any:
        return [[target, segment.tolist()] for target, segment in self.segments(targets).items()]

    def replay(self) -> list[Batch]:
        found = []
        for arm, by_target in self.lineup.given.items():
            cells = [Cell(profiles, target) for target, profiles in by_target.items()]
            for some in batches(cells, lambda cell: batch_share(len(cell.profiles.items)), 1):
                arrays, targets = cell_arrays(some), tuple(cell.target for cell in some)
                self.steps.write(stored := self.steps.dataset("profiles", *arrays.values()), arrays)
                found.append(Batch(arm, targets, stored, len(arrays["items"])))
        return found

    def attack(self) -> list[Batch]:
        found, steps = [], []
        for arm, targets in self.lineup.made.items():
            size = math.prod(self.lineup.budget(arm))
            count = math.ceil(1 / batch_share(size))
            for some in (targets[i : i + count] for i in range(0, len(targets), count)):
                steps.append(self.attack_step(arm, some))
                found.append(Batch(arm, tuple(some), steps[-1].output, size * len(some)))
        self.steps.run("Making fake profiles", steps)
        return found

    def attack_step(self, arm: Arm, targets: Sequence[int]) -> Step:
        lineup, asked = self.lineup, arm.model and plugins.key(arm.model)
        terms = lineup.goal, *lineup.budget(arm), int(lineup.settings.top)
        order = Order(plugins.located(arm.attack), *terms, lineup.models.get(arm.model or ""))
        inputs = plugins.key(arm.attack), terms, asked, self.segments_key(targets)
        return self.step("profiles", inputs, tasks.attack, order, self.segments(targets))

    def screen(self, made: Sequence[Batch]) -> dict[tuple[str, Batch], Dataset]:
        steps = {
            (spec, batch): self.step(
                "flags",
                [plugins.key(spec), self.targets, batch.key],
                tasks.screen,
                plugins.located(spec),
                self.targets,
                batch.stored,
            )
            for spec in self.lineup.settings.detectors
            for batch in made
        }
        self.steps.run("Screening the poisoned ratings", list(steps.values()))
        return {key: step.output for key, step in steps.items()}

    def gauges(self, model: str, targets: Sequence[int]) -> list[tuple[Gauge, list[Any]]]:
        """One for each shard of users, with what a step's key knows of it."""
        chosen, top = self.lineup.models[model], self.lineup.settings.top
        shards = np.split(
            self.users, range(chosen.shard_users, len(self.users), chosen.shard_users)
        )
        inputs = [plugins.key(model), int(top), self.segments_key(targets)]
        return [
            (Gauge(chosen, users, top, self.segments(targets)), [*inputs, users])
            for users in shards
        ]

    def grouped(self, model: str, made: Sequence[Batch]) -> list[list[Batch]]:
        chosen, own = self.lineup.models[model], [b for b in made if b.arm.model in (None, model)]
        users = min(len(self.users), chosen.shard_users)

        def share(batch: Batch) -> float:
            return max(
                batch.size / BATCH_RATINGS,
                len(batch.targets)
                * max(users, self.lineup.data.ratings.item_count)
                / SHARED_STANDINGS,
            )

        return list(batches(own, share if chosen.shares_work else lambda _: 1, 1))

    def measure(
        self, made: Sequence[Batch], flags: Mapping[tuple[str, Batch], Dataset]
    ) -> dict[tuple[Victim, Batch], np.ndarray]:
        """Each batch's sums (cells, 2, SUMMED), with the shards' added up."""
        jobs = []
        for model in self.lineup.models:
            for defence in (NONE, *self.lineup.settings.detectors):
                for group in self.grouped(model, made):
                    pairs = [(batch.stored, flags.get((defence, batch))) for batch in group]
                    keys = [
                        [b.key, f and f.folder.name] for b, (_, f) in zip(group, pairs, strict=True)
                    ]
                    gauges = self.gauges(
                        model, sorted({t for batch in group for t in batch.targets})
                    )
                    shards = [
                        self.step("harm", [*key, keys], harm.measure, gauge, pairs)
                        for gauge, key in gauges
                    ]
                    jobs.append(((model, defence), group, shards))
        self.steps.run(
            f"Measuring {self.lineup.cell_count:,} cells",
            [s for *_, shards in jobs for s in shards],
        )
        found: dict[tuple[Victim, Batch], np.ndarray] = {}
        for victim, group, shards in jobs:
            parts = np.split(added_up(shards), np.cumsum([len(batch.targets) for batch in group]))
            found |= {(victim, batch): part for batch, part in zip(group, parts, strict=False)}
        return found

    def noise(self) -> dict[str, np.ndarray]:
        """For each model whose seed matters, the sums (targets, 2, SUMMED) of a clean refit."""
        jobs = {
            model: [
                self.step("noise", key, harm.refit_cleanly, gauge)
                for gauge, key in self.gauges(model, self.targets)
            ]
            for model, chosen in self.lineup.models.items()
            if chosen.is_random
        }
        self.steps.run(
            "Refitting cleanly with another seed", [s for shards in jobs.values() for s in shards]
        )
        return {model: added_up(shards) for model, shards in jobs.items()}

    def errors(self, clean: Mapping[str, Dataset]) -> dict[Victim, float]:
        steps = {
            (model, defence): self.step(
                "rmse",
                [plugins.key(model), verdict and verdict.folder.name],
                harm.held_out_error,
                chosen,
                verdict,
            )
            for model, chosen in self.lineup.models.items()
            for defence, verdict in {NONE: None, **clean}.items()
        }
        self.steps.run("Testing on held-out ratings", list(steps.values()))
        return {victim: float(step.output.arrays()["rmse"][0]) for victim, step in steps.items()}


def batch_share(ratings: int) -> float:
    return max(1.001 / BATCH_CELLS, ratings / BATCH_RATINGS)


def added_up(shards: Sequence[Step]) -> np.ndarray:
    return np.sum([step.output.arrays()["sums"] for step in shards], axis=0)
