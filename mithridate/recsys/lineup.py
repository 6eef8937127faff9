"""From settings to what a run works on: ratings, targets, models and arms. Nothing is written."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mithridate.engine import plugins, seeds, specs
from mithridate.engine.datasets import digest
from mithridate.engine.errors import InputError
from mithridate.engine.words import counted
from mithridate.recsys.attacks import find_attack
from mithridate.recsys.attacks.base import Disguise, dated
from mithridate.recsys.data import Data
from mithridate.recsys.goals import NUKE, PUSH
from mithridate.recsys.inputs import Inputs
from mithridate.recsys.ratings import Ratings
from mithridate.recsys.replay import Arm, read_profiles
from mithridate.recsys.settings import (
    ALL_USERS_UP_TO,
    DEFAULT_TARGETS,
    SAMPLED_USERS,
    Settings,
    labels_in,
)
from mithridate.recsys.targets import pick_targets, segment_of
from mithridate.recsys.victims import find_model
from mithridate.recsys.victims.base import Model

MAX_FAKE_RATINGS, MAX_CELLS = 50_000_000, 1_000_000  # in one cell, and in one run


@dataclass
class Lineup:
    inputs: Inputs
    models: dict[str, Model]
    goal: str = PUSH
    made: dict[Arm, list[int]] = field(default_factory=dict)  # with their targets
    given: dict[Arm, dict[int, Ratings]] = field(default_factory=dict)
    segments: dict[int, np.ndarray] = field(default_factory=dict)  # for every target

    @classmethod
    def of(cls, settings: Settings) -> "Lineup":
        models = {spec: find_model(spec) for spec in settings.models}
        for spec, model in models.items():
            if model.needs_attributes and settings.items is None:
                raise InputError(f"{spec} needs the items' attributes; name a file with --items")
        lineup = cls(Inputs.of(settings), models)
        named = [lineup.data.item(label, "target") for label in labels_in(settings.target)]
        if settings.profiles is not None:
            lineup.replay(named)
        lineup.goal = settings.goal or lineup.evident_goal(lineup.given)
        lineup.plan(named or sorted({t for each in lineup.given.values() for t in each}))
        return lineup

    @property
    def settings(self) -> Settings:
        return self.inputs.settings

    @property
    def data(self) -> Data:
        return self.inputs.data

    def replay(self, named: list[int]) -> None:
        for arm, by_target in read_profiles(self.settings.profiles, self.data, named).items():
            if arm.model and arm.model not in self.models:
                arm = arm._replace(attack=f"{arm.attack} (made on {arm.model})", model=None)
            for target, profiles in by_target.items():
                if not named or target in named:
                    rng = seeds.generator(self.settings.seed, "dates", target)
                    timed = dated(profiles, self.data.ratings, Disguise.days, rng)
                    self.given.setdefault(arm, {})[target] = timed
        if not self.given:
            raise InputError("the profiles are for none of the named targets")

    def goal_of(self, arm: Arm) -> str:
        """One file may hold pushes and nukes."""
        return self.evident_goal([arm]) if arm in self.given else self.goal

    def evident_goal(self, arms: Iterable[Arm]) -> str:
        """That of replayed profiles, by how they rate their targets."""
        cells = [cell for arm in arms for cell in self.given[arm].items()]
        rated = np.concatenate([[], *(p.values[p.items == target] for target, p in cells)])
        low, high, _ = self.data.ratings.scale
        return NUKE if len(rated) and rated.mean() < (low + high) / 2 else PUSH

    def plan(self, targets: list[int]) -> None:
        settings, ratings = self.settings, self.data.ratings
        attacks, count = settings.attacks(self.goal), settings.targets or DEFAULT_TARGETS
        if attacks and (settings.targets or not targets):
            targets = pick_targets(ratings, count, self.goal, settings.seed).tolist()
            if not targets:
                raise InputError(f"in {self.data.source} every user has rated every item")
            if len(targets) < count:
                self.data.notes.append(f"Only {counted(len(targets), 'item')} can be attacked.")
        sweep = itertools.product(attacks, settings.attack_sizes, settings.filler_sizes)
        for attack, attack_size, filler_size in sweep:
            for model in self.models if find_attack(attack)[0].asks_victim else [None]:
                self.made[Arm(attack, attack_size, filler_size, model)] = targets
        self.check_sizes()
        self.find_segments()

    def find_segments(self) -> None:
        ratings, labels = self.data.ratings, labels_in(self.settings.segment)
        named = np.array([self.data.item(label, "segment item") for label in labels], int)
        for target in sorted(set(itertools.chain(*self.made.values(), *self.given.values()))):
            if ratings.by_item.counts[target] == ratings.user_count:
                raise InputError(
                    f"every user has rated {self.data.items[target]}, so it is recommended to none"
                )
            own = np.unique(named[named != target])
            self.segments[target] = (
                own if len(own) else segment_of(ratings, target, self.inputs.attributes)
            )

    def budget(self, arm: Arm) -> tuple[int, int]:
        """Profiles, and fillers in each. Halves round up."""
        users, items = self.data.ratings.shape
        fillers = max(1, int(arm.filler_size * items + 0.5))
        return max(1, int(arm.attack_size * users + 0.5)), min(items - 1, fillers)

    @property
    def cell_count(self) -> int:
        cells = sum(map(len, (*self.made.values(), *self.given.values())))
        return cells * len(self.models) * (1 + len(self.settings.detectors))

    def check_sizes(self) -> None:
        for arm in self.made:
            if (count := int(np.prod(self.budget(arm)))) > MAX_FAKE_RATINGS:
                raise InputError(
                    f"attack size {arm.attack_size:g} with filler size {arm.filler_size:g} makes "
                    f"{count:,} fake ratings, and the limit is {MAX_FAKE_RATINGS:,}; lower either"
                )
            if arm in self.given:
                raise InputError(
                    f"the profiles hold {arm.attack} at these sizes already; leave out that attack"
                )
        if self.cell_count > MAX_CELLS:
            raise InputError(
                f"the sweep has {self.cell_count:,} cells, and the limit is {MAX_CELLS:,}"
            )

    def measured_users(self) -> np.ndarray:
        total, count = self.data.ratings.user_count, self.settings.user_count
        if count is None and total > ALL_USERS_UP_TO:
            count = SAMPLED_USERS
            self.data.notes.append(
                f"Models are fitted to all {total:,} users, and harm is measured on a seeded "
                f"sample of {count:,}; see --users."
            )
        return np.sort(seeds.generator(self.settings.seed, "users").permutation(total)[:count])

    def record(self) -> dict[str, Any]:
        record = self.inputs.record()
        attacks = {spec: find_attack(spec)[0] for spec in self.settings.attacks(self.goal)}
        methods = {s: f"{a.summary}. It needs to know {a.knowledge}" for s, a in attacks.items()}
        recipes = {spec: specs.spell(m.name, specs.values(m)) for spec, m in self.models.items()}
        given = [profiles for by_target in self.given.values() for profiles in by_target.values()]
        arrays = [array for profiles in given for array in profiles.arrays().values()]
        return record | {
            "recipes": recipes,
            "methods": methods | record["methods"],
            "profiles": digest(*arrays) if arrays else None,
        }

    def code(self) -> dict[str, str]:
        return plugins.fingerprints(
            [*self.models, *self.settings.attacks(self.goal), *self.settings.detectors]
        )
