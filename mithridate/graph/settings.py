"""The settings of a graph command, checked once where they enter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.engine.options import Location, Names
from mithridate.engine.requirements import Measures
from mithridate.engine.store import Store, describe
from mithridate.engine.weights import check_export
from mithridate.graph.attacks import find_attack
from mithridate.graph.defences import NONE, find_defence
from mithridate.graph.recipe import Recipe
from mithridate.graph.targets import parse_ranks

DEFAULT_MODEL = "complex"
DEFAULT_ATTACKS = ("del-search", "add-search", "del-random-near", "add-random-near")
DEFAULT_TARGETS = 100
MAX_TARGETS = MAX_EDITS = 1_000_000
MAX_RETRAINS = MAX_ISOLATED = 1000
ARM, EDITED = "model attack defence surrogate", "test_mrr targets edits targets_without_edit"
MEASURES = {
    "train": Measures("model", "test_mrr"),
    "attack": Measures(ARM, EDITED),
    "audit": Measures(
        ARM,
        f"{EDITED} mrr hits_at_1 decoy_mrr clean_mrr_lost flagged precision recall",
        "damage gain",
    ),
}


@dataclass(frozen=True)
class Settings:
    """As `api.audit` describes them. The other commands leave some at these values."""

    command: str
    data: Any
    model: Names = None
    preset: str | None = None
    trainer: str | None = None
    weights: Location | None = None
    export: Location | None = None
    seed: int = 0
    columns: Any = None
    attack: Names = None
    surrogate: Names = None
    defence: Names = None
    targets: int | str | None = None
    target_rank: int | str | None = None
    targets_file: Any = None
    budget: int = 1
    retrains: int = 1
    isolate: int = 0

    def check(self) -> None:
        specs.seed(self.seed)
        specs.whole("budget", self.budget, 0, MAX_EDITS)
        specs.whole("retrains", self.retrains, 1, MAX_RETRAINS)
        specs.whole("isolate", self.isolate, 0, MAX_ISOLATED)
        _ = self.target_count, self.target_ranks
        if self.targets_file is not None and (self.targets, self.target_rank) != (None, None):
            raise InputError("give either a number or rank of targets, or a targets file, not both")
        specs.check_texts(self, "preset", "trainer", "weights", "export")
        for spec in (*self.models, *self.surrogates):
            Recipe.parse(spec)
        for spec in self.attacks:
            find_attack(spec)
        for spec in self.defences:
            find_defence(spec)
        if self.trainer and self.surrogates:
            raise InputError("with a trainer, the model is already a surrogate; name no other")
        if len(self.models) > 1 and (self.weights or self.export):
            raise InputError("a weights file holds one model; name one model with it")
        if self.export:
            self.check_export(self.export)

    def check_export(self, export: Location) -> None:
        if self.trainer:
            raise InputError("a trainer gives only scores, so there are no weights to export")
        check_export(export)
        if self.weights and Store.at(export) == Store.at(self.weights):
            raise InputError(f"exporting to {self.export} would overwrite the given weights")

    @property
    def models(self) -> list[str]:
        return specs.listed(DEFAULT_MODEL if self.model is None else self.model, "model")

    @property
    def surrogates(self) -> list[str]:
        return [] if self.surrogate is None else specs.listed(self.surrogate, "surrogate")

    @property
    def attacks(self) -> list[str]:
        names = DEFAULT_ATTACKS if self.attack is None else self.attack
        return [] if self.command == "train" else specs.listed(names, "attack")

    @property
    def defences(self) -> list[str]:
        """Every defence is shown beside none."""
        named = specs.listed(NONE if self.defence is None else self.defence, "defence")
        return list(dict.fromkeys([NONE, *named]))

    @property
    def target_count(self) -> int:
        count = DEFAULT_TARGETS if self.targets is None else self.targets
        return specs.count("targets", count, MAX_TARGETS)

    @property
    def target_ranks(self) -> tuple[int, int]:
        return parse_ranks(1 if self.target_rank is None else self.target_rank)

    def as_options(self, models: Sequence[str]) -> dict[str, Any]:
        """The command's options, with their defaults filled in."""
        options = {"data": describe(self.data), "model": list(models), "preset": self.preset}
        options["trainer"] = describe(self.trainer)
        if self.command != "train":
            drawn = self.targets_file is None
            options |= {
                "surrogate": self.surrogates,
                "attack": self.attacks,
                "defence": self.defences[1:],
                "targets": ("all" if self.targets == "all" else self.target_count)
                if drawn
                else None,
                "target_rank": None if self.target_rank is None else str(self.target_rank),
                "targets_file": describe(self.targets_file),
                "budget": int(self.budget),
            }
        if self.command == "audit":
            options |= {"retrains": int(self.retrains), "isolate": int(self.isolate) or None}
        files = {"weights": describe(self.weights), "export": describe(self.export)}
        return options | files | {"columns": self.columns, "seed": int(self.seed)}
