"""From settings to what a run consists of. All that can be wrong with the input is found here."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from mithridate.engine import plugins
from mithridate.engine.datasets import digest
from mithridate.engine.errors import InputError
from mithridate.engine.results import CONTROL
from mithridate.engine.sizing import Workload
from mithridate.graph.attacks import find_attack
from mithridate.graph.data import Data, read_data
from mithridate.graph.defences import NONE, find_defence
from mithridate.graph.estimates import estimate
from mithridate.graph.own_trainer import OwnTrainer
from mithridate.graph.presets import Preset
from mithridate.graph.recipe import Recipe
from mithridate.graph.settings import MAX_EDITS, Settings
from mithridate.graph.tasks import Learner
from mithridate.graph.weights import Weights, read_weights


@dataclass(frozen=True)
class Arm:
    """One attack on one model under one defence, or its control. All names are as typed."""

    model: str  # whose harm is measured
    attack: str
    defence: str = NONE
    surrogate: str | None = None  # on which the edits are chosen, if not on the model

    @property
    def source(self) -> str:
        return self.surrogate or self.model

    @property
    def control(self) -> "Arm":
        return Arm(self.model, CONTROL, self.defence)

    @property
    def undefended(self) -> "Arm":
        return replace(self, defence=NONE)


@dataclass(frozen=True)
class Lineup:
    settings: Settings
    data: Data
    typed: list[str]  # the `model` setting, which weights may have supplied
    recipes: dict[str, Recipe]  # of those, and of the surrogates
    models: dict[str, Learner]  # whose harm is measured
    weights: Weights | None  # the undefended victim of the one typed model
    arms: list[Arm]  # without the controls
    notes: list[str]

    @classmethod
    def of(cls, settings: Settings) -> "Lineup":
        settings.check()
        preset = None if settings.preset is None else Preset.parse(settings.preset)
        data = read_data(settings.data, settings.seed, settings.targets_file, settings.columns)
        weights = read_weights(settings.weights, data.labels) if settings.weights else None
        typed = [weights.named_model()] if weights and settings.model is None else settings.models
        recipes = {spec: Recipe.of(spec, data.graph, preset) for spec in settings.surrogates}
        for spec in typed:
            recipes[spec] = (
                weights.recipe(spec, data.graph, preset)
                if weights
                else Recipe.of(spec, data.graph, preset)
            )
        models: dict[str, Learner] = {spec: recipes[spec] for spec in typed}
        surrogates: Sequence[str | None] = settings.surrogates or [None]
        if settings.trainer:
            trainer = os.fspath(settings.trainer)
            models, surrogates = {trainer: OwnTrainer.parse(trainer)}, typed
        combinations = itertools.product(models, settings.defences, surrogates, settings.attacks)
        arms = [Arm(model, attack, defence, by) for model, defence, by, attack in combinations]
        return cls(settings, data, typed, recipes, models, weights, arms, []).feasible()

    def weights_of(self, model: str, defence: str = NONE) -> Weights | None:
        return self.weights if (model, defence) == (self.typed[0], NONE) else None

    def objection(self, arm: Arm) -> str | None:
        attack = find_attack(arm.attack)
        reason = attack.objection(self.recipes[arm.source].model)
        if attack.rater and attack.rater.replays_training and self.weights_of(arm.source):
            reason = "it has to watch the victim's training, and the weights were trained elsewhere"
        return reason and f"{arm.attack} cannot be run on {arm.source}: {reason}"

    def feasible(self) -> "Lineup":
        """Without the arms that are undefined. An attack or a model left with none is an error."""
        objections = {arm: self.objection(arm) for arm in self.arms}
        arms = [arm for arm in self.arms if not objections[arm]]
        used = {name for arm in arms for name in (arm.attack, arm.source)}
        for arm in self.arms:
            if not {arm.attack, arm.source} <= used:
                raise InputError(objections[arm])
        most = self.most_targets
        if arms and not most:
            raise InputError("the data has no usable test triple to attack; name a targets file")
        if arms and most * self.settings.budget > MAX_EDITS:
            raise InputError(f"targets x budget is over the limit of {MAX_EDITS:,} edits")
        skipped = [f"{reason}. It is left out there." for reason in objections.values() if reason]
        notes = [*self.data.notes, *dict.fromkeys(skipped), *self.caveats()]
        return replace(self, arms=arms, notes=notes)

    def caveats(self) -> list[str]:
        notes, weights, settings = [], self.weights, self.settings
        if weights and weights.unused_entities:
            notes.append(
                f"Left out {weights.unused_entities:,} of the weights' entities: not in train."
            )
        if weights and self.data.was_split:
            notes.append(
                "If the weights were trained on the held-out triples, their ranks flatter them."
            )
        if weights and settings.command == "audit" and not settings.trainer:
            notes.append(
                "The given weights are the victim, but harm was measured by retraining with "
                f"Mithridate's recipe, {self.recipes[self.typed[0]]}, which stood in for theirs. "
                "To retrain with your own code, name a trainer."
            )
        if settings.trainer and self.arms and not weights:
            notes.append(
                f"A trainer gives only scores, so edits were chosen on {' and '.join(self.typed)}. "
                "An attacker who has your model's weights may do more harm."
            )
        return notes

    def code(self) -> dict[str, str]:
        """The fingerprints of the user's own code."""
        named = (*self.models, *self.recipes, *self.settings.attacks, *self.settings.defences)
        return plugins.fingerprints(named)

    def inputs(self) -> dict[str, Any]:
        """For the run's record, from which the report is built without loading anyone's code."""
        graph, settings = self.data.graph, self.settings
        hashes = {"data": self.data.digest()}
        if self.weights:
            hashes["weights"] = digest(*self.weights.arrays.values())
        if self.data.named_targets is not None:
            hashes["targets_file"] = digest(self.data.named_targets)
        methods = {spec: find_attack(spec).summary for spec in settings.attacks}
        methods |= {spec: find_defence(spec).summary for spec in settings.defences[1:]}
        return {
            "hashes": hashes | self.code(),
            "graph": asdict(graph.size)
            | {name: len(split) for name, split in graph.splits.items()},
            "recipes": {model: str(recipe) for model, recipe in self.recipes.items()},
            "methods": methods,
        }

    def workload(self) -> Workload:
        arms = [(arm.model, arm.source, arm.defence, arm.attack) for arm in self.arms]
        return estimate(self.settings, self.data.graph, self.recipes, arms, self.most_targets)

    @property
    def most_targets(self) -> int:
        if self.data.named_targets is not None:
            return len(self.data.named_targets)
        return min(self.settings.target_count, len(self.data.graph.test))
