"""The settings of a text command, checked once where they enter."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.engine.options import Location, Names
from mithridate.engine.requirements import Measures
from mithridate.engine.results import NONE
from mithridate.engine.store import describe
from mithridate.engine.weights import check_export
from mithridate.text.attacks import find_attack
from mithridate.text.campaign import Limits
from mithridate.text.columns import Columns
from mithridate.text.defences import ADVERSARIAL, MAX_ADDED, added_by
from mithridate.text.labels import parse_label_map
from mithridate.text.language import RULES

DEFAULT_MODEL = "word-cnn"
DEFAULT_ATTACKS = {
    "train": (),
    "audit": ("pwws", "search"),
    "harden": ("pwws",),
    "transfer": ("pwws",),
}
AUDITED = Measures(
    "model attack defence",
    "changed_fraction queries words_changed similarity unknown_fraction entity_fraction texts "
    "successes failures skipped errors out_of_queries added",
    "clean_accuracy attacked_accuracy success_rate old_adversarial_accuracy gain clean_gain",
)
MEASURES = {
    "train": Measures("model", "texts errors", "clean_accuracy"),
    "audit": AUDITED,
    "harden": AUDITED,
    "transfer": Measures(
        "source target attack",
        "adversarial_texts",
        "clean_accuracy attacked_accuracy transfer_rate",
    ),
}


@dataclass(frozen=True)
class Settings:
    """As `api.audit` describes them. The other commands leave some at these values."""

    command: str
    data: Any
    model: Any = None
    train: Any = None
    examples: int | str | None = None
    text_column: Names = None
    label_column: str | int | None = None
    label_map: Any = None
    seed: int = 0
    export: Location | None = None
    attack: Names = None
    defence: Names = None
    added: int | Sequence[int] | None = None
    candidates: str = "grammatical"
    stop_words: Location | Iterable[str] | None = None
    entities: str | None = None
    max_queries: int | None = None
    max_changed: float | str | None = None
    min_similarity: float | None = None
    similarity: str | None = None

    def check(self) -> None:
        specs.seed(self.seed)
        specs.look_up(specs.text("candidates", self.candidates), RULES, "candidate rule")
        _ = self.example_count, self.limits, self.columns, parse_label_map(self.label_map)
        specs.check_texts(self, "export", "entities", "similarity")
        for spec in self.attacks:
            find_attack(spec)
        for spec in self.defences:
            added_by(spec)
        if self.min_similarity is not None and self.similarity == NONE:
            raise InputError("min_similarity needs a similarity model, so do not turn that off")
        if self.command == "transfer" and len(self.models) < 2:
            raise InputError("transfer goes from one model to another; name two or more")
        if self.export and len(self.models) > 1:
            raise InputError("a weights file holds one model; name one model with export")
        if self.export:
            check_export(self.export)

    @property
    def models(self) -> dict[str, Any]:
        """By name: the name again, or in Python the user's object."""
        given = DEFAULT_MODEL if self.model is None else self.model
        if isinstance(given, dict):
            return {str(name): as_spec(each) for name, each in given.items()}
        found: dict[str, Any] = {}
        for each in map(as_spec, given if isinstance(given, list | tuple) else [given]):
            name = each if isinstance(each, str) else getattr(each, "__name__", type(each).__name__)
            found[name if found.get(name, each) == each else f"{name} {len(found) + 1}"] = each
        if not found:
            raise InputError("name at least one model")
        return found

    @property
    def attacks(self) -> list[str]:
        if self.attack is None:
            return list(DEFAULT_ATTACKS[self.command])
        return specs.listed(self.attack, "attack")

    @property
    def defences(self) -> list[str]:
        """Without "none", which is always there. Empty if `harden` is to choose its sizes."""
        sizes: Any = self.added if isinstance(self.added, list | tuple) else [self.added]
        sizes = [specs.whole("added", size, 0, MAX_ADDED) for size in sizes if size is not None]
        named = [] if self.defence is None else specs.listed(self.defence, "defence")
        named += [f"{ADVERSARIAL}:added={size}" for size in sorted(set(sizes)) if size]
        return [name for name in named if name != NONE]

    @property
    def example_count(self) -> int:
        return specs.count("examples", "all" if self.examples is None else self.examples)

    @property
    def columns(self) -> Columns:
        given = (
            self.text_column if isinstance(self.text_column, list | tuple) else [self.text_column]
        )
        label = None if self.label_column is None else str(self.label_column)
        return Columns(tuple(str(name) for name in given if name is not None), label)

    @property
    def limits(self) -> Limits:
        queries, least = self.max_queries, self.min_similarity
        if least is not None and not (isinstance(least, Real) and 0 <= float(least) <= 1):
            raise InputError(f"min_similarity is {least!r}; give a number from 0 to 1")
        return Limits(
            None if queries is None else specs.whole("max_queries", queries, 1, 10**12),
            None if self.max_changed is None else parse_max_changed(self.max_changed),
            None if least is None else float(least),
        )

    def as_options(self) -> dict[str, Any]:
        """The command's options, with their defaults filled in."""
        pairs = parse_label_map(self.label_map).items()
        options = {
            "data": describe(self.data),
            "train": describe(self.train),
            "model": list(self.models),
            "examples": None if self.examples in (None, "all") else self.example_count,
            "text_column": list(self.columns.text),
            "label_column": self.columns.label,
            "label_map": ",".join(f"{label}={name}" for label, name in pairs) or None,
        }
        if self.command != "train":
            options |= {"attack": self.attacks, "candidates": self.candidates}
            options |= {
                name: describe(getattr(self, name))
                for name in ("stop_words", "entities", "similarity")
            }
            options |= vars(self.limits)
        if self.command == "harden":
            options["added"] = list(map(added_by, self.defences))
        elif self.defences:
            options["defence"] = self.defences
        return options | {"export": describe(self.export), "seed": int(self.seed)}


def as_spec(model: Any) -> Any:
    return os.fspath(model) if isinstance(model, os.PathLike) else model


def parse_max_changed(given: Any) -> float:
    text = str(given).strip()
    if re.fullmatch(r"\d{1,9}(\.0*)?", text):
        return int(float(text))
    if re.fullmatch(r"0?\.\d+|\d{1,2}(\.\d+)?%", text):
        return specs.fraction(text)
    raise InputError(
        f"max_changed is {given!r}; give a number of words, or a share of them: 3, 0.1 or 10%"
    )
