"""The settings of a graph command, checked once where they enter."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.engine.store import Location, Store, shown
from mithridate.graph.attacks import find_attack
from mithridate.graph.attacks.base import Attack
from mithridate.graph.recipe import Recipe
from mithridate.graph.triples import Graph
from mithridate.graph.weights import Weights

DEFAULT_MODEL = "complex"
DEFAULT_ATTACKS = ("del-grad-cos", "del-cos", "add-cos", "del-random-near")
DEFAULT_TARGETS = 100
MAX_TARGETS = MAX_EDITS = 1_000_000
MAX_RETRAINS = 1000

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Settings:
    command: Literal["train", "attack", "audit"]
    data: Any
    model: Names
    weights: Location | None
    export: Location | None
    seed: int
    attack: Names = None
    targets: int | None = None
    targets_file: Any = None
    budget: int = 1
    retrains: int = 1

    def check(self) -> None:
        specs.whole("seed", self.seed, 0, 2**63 - 1)
        specs.whole("targets", self.target_count, 1, MAX_TARGETS)
        specs.whole("budget", self.budget, 0, MAX_EDITS)
        specs.whole("retrains", self.retrains, 1, MAX_RETRAINS)
        if self.targets is not None and self.targets_file is not None:
            raise InputError("give either a number of targets or a targets file, not both")
        for spec in self.models:
            Recipe.parse(spec)
        if len(self.models) > 1 and (self.weights or self.export):
            raise InputError("a weights file holds one model; name one model with it")
        if self.export:
            file = Store.at(self.export)
            if file.is_folder() or (file.exists() and file.head(9)[8:] not in (b"", b"{")):
                raise InputError(f"{self.export} exists and is no weights file; export elsewhere")
            if self.weights and file == Store.at(self.weights):
                raise InputError(f"exporting to {self.export} would overwrite the given weights")

    @property
    def models(self) -> list[str]:
        return specs.listed(DEFAULT_MODEL if self.model is None else self.model, "model")

    @property
    def target_count(self) -> int:
        return DEFAULT_TARGETS if self.targets is None else self.targets

    def attacks(self) -> dict[str, Attack]:
        names = specs.listed(DEFAULT_ATTACKS if self.attack is None else self.attack, "attack")
        return {} if self.command == "train" else {name: find_attack(name) for name in names}

    def recipes(self, graph: Graph, weights: Weights | None) -> dict[str, Recipe]:
        if weights is None:
            return {spec: Recipe.parse(spec).completed(graph) for spec in self.models}
        spec = weights.model if self.model is None else self.models[0]
        if spec is None:  # tables of DistMult read as ComplEx would give plausible, wrong figures
            raise InputError(f"{weights.source} does not say which model it holds; name the model")
        return {spec: weights.recipe(spec).completed(graph)}

    def as_options(self, models: Sequence[str]) -> dict[str, Any]:
        """The command's options, with their defaults filled in."""
        options = {"data": describe(self.data), "model": list(models)}
        if self.command != "train":
            options |= {
                "attack": list(self.attacks()),
                "targets": int(self.target_count) if self.targets_file is None else None,
                "targets_file": describe(self.targets_file),
                "budget": int(self.budget),
            }
        if self.command == "audit":
            options["retrains"] = int(self.retrains)
        files = {"weights": describe(self.weights), "export": describe(self.export)}
        return options | files | {"seed": int(self.seed)}


def describe(source: Any) -> Any:
    if isinstance(source, str | os.PathLike):
        return shown(source)
    return None if source is None else "(a table in memory)"
