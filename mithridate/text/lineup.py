"""From settings to what a run works on: texts, models and candidates. Nothing is written here."""

import os
from dataclasses import dataclass, field
from typing import Any

import pyarrow.compute as pc

from mithridate.engine import plugins, specs
from mithridate.engine.datasets import table_digest
from mithridate.engine.errors import InputError
from mithridate.engine.files import read_bytes
from mithridate.engine.lines import decoded
from mithridate.engine.results import NONE
from mithridate.engine.sizing import Workload
from mithridate.engine.store import describe
from mithridate.text import hub
from mithridate.text.attacks import find_attack
from mithridate.text.data import read_data
from mithridate.text.defences import usual_defences
from mithridate.text.estimates import estimate
from mithridate.text.examples import Examples, class_names
from mithridate.text.labels import match_labels, parse_label_map
from mithridate.text.language import RULES, check_recogniser
from mithridate.text.lexicon import Lexicon
from mithridate.text.settings import Settings
from mithridate.text.similarity import DEFAULT_ENCODER, Encoder
from mithridate.text.victims import find_design_to_train, find_source
from mithridate.text.victims.base import Source
from mithridate.text.victims.function import Function
from mithridate.text.victims.network import Design

TRIED_TEXTS = 32


@dataclass(frozen=True)
class Model:
    """Either a `design` to train, or the `source` of a trained model."""

    design: Design | None
    source: Source | None
    classes: list[str]
    matched: dict[str, int]  # the class of each label of the attacked texts
    taught: dict[str, int]  # and of the training texts, if it is to learn from them


@dataclass
class Lineup:
    settings: Settings
    tested: Examples
    training: Examples | None
    known: Examples  # the texts in which entities are counted
    defences: list[str]
    notes: list[str]
    models: dict[str, Model] = field(default_factory=dict)
    lexicon: Lexicon = field(init=False)
    encoder: Encoder | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Lineup":
        settings.check()
        designs = {name: find_design_to_train(each) for name, each in settings.models.items()}
        hardens = settings.command == "harden" or bool(settings.defences)
        notes: list[str] = []
        whole, training = read_data(settings, hardens or any(designs.values()), notes)
        defences = settings.defences
        if training and hardens and not defences and settings.added is None:
            defences = usual_defences(len(training))
        tested = whole.sample(settings.example_count, settings.seed)
        notes += whole.faults("get the status error" if tested is whole else "are left out")
        lineup = cls(settings, tested, training, training or whole, defences, notes)
        for name, design in designs.items():
            lineup.models[name] = lineup.find_model(name, design, whole)
        lineup.lexicon = find_lexicon(settings)
        lineup.encoder = lineup.find_encoder() if settings.attacks else None
        lineup.note_overlap()
        return lineup

    def find_model(self, name: str, design: Design | None, whole: Examples) -> Model:
        settings, training, source = self.settings, self.training, None
        label_map, aliases = parse_label_map(settings.label_map), class_names(settings.data)
        if design and training:
            classes = training.labels()
            taught = {label: i for i, label in enumerate(classes)}
            if set(whole.labels()) <= taught.keys():  # the map is for the other models
                label_map = {}
        else:
            texts = whole.usable().table["text"][:TRIED_TEXTS].to_pylist()
            source, classes = find_source(name, settings.models[name], texts)
            self.check_source(name, source)
            taught = {}
            if training and self.defences:
                taught = match_labels(training, classes, name, label_map, aliases)
        matched = match_labels(whole, classes, name, label_map, aliases)
        return Model(design, source, classes, matched, taught)

    def check_source(self, name: str, source: Source) -> None:
        if self.settings.export:
            raise InputError(f"{name} is not trained here, so there are no weights to export")
        if self.defences and not (isinstance(source, Function) and source.can_fit()):
            raise InputError(
                f"{name} cannot be trained again here: that takes one of the built-in models, or "
                "an object with fit and predict_proba. For your own training, audit the training "
                "file, and add each success's adversarial_text from outcomes/"
            )
        for attack in self.settings.attacks if isinstance(source, Function) else ():
            if find_attack(attack).needs_gradients:
                raise InputError(f"{attack} needs gradients, and {name} gives only probabilities")

    def find_encoder(self) -> Encoder | None:
        """The default is measured if it can be had. One that the user relies on must be."""
        name, least = self.settings.similarity, self.settings.min_similarity
        is_needed = name is not None or least is not None
        if name == NONE or not (is_needed or hub.is_installed()):
            return None
        try:
            return Encoder(
                hub.folder_of(os.fspath(name or DEFAULT_ENCODER).removeprefix(hub.PREFIX))
            )
        except InputError as error:
            if is_needed:
                raise
            self.notes.append(f"Similarity is not measured: {error}")
            return None

    def note_overlap(self) -> None:
        if self.training and (self.defences or any(m.design for m in self.models.values())):
            tested = self.tested.usable().table["text"]
            if seen := pc.sum(pc.is_in(tested, self.training.table["text"])).as_py():
                self.notes.append(
                    f"The training data also holds {seen:,} of the {len(tested):,} tested texts, "
                    "which flatters the accuracy. Hardening never draws on those."
                )

    def inputs(self) -> dict[str, Any]:
        """What the run's record says of its inputs."""
        parts = {"data": self.tested, "train": self.training}
        attacks = {spec: find_attack(spec).summary for spec in self.settings.attacks}
        rule = RULES[self.lexicon.rule]
        return {
            **{
                k: {"texts": len(v), "digest": table_digest(v.table)} for k, v in parts.items() if v
            },
            "models": {
                name: {"classes": model.classes, "labels": model.matched}
                | ({"digest": model.source.key} if model.source else {})
                for name, model in self.models.items()
            },
            "recipes": {name: recipe(m.design) for name, m in self.models.items() if m.design},
            "methods": attacks | ({f"{rule.name} candidates": rule.summary} if attacks else {}),
        }

    def code(self) -> dict[str, str]:
        own = [m.source.name for m in self.models.values() if isinstance(m.source, Function)]
        return plugins.fingerprints([*self.settings.attacks, *own])

    def workload(self) -> Workload:
        models = [model.design or model.source for model in self.models.values()]
        texts = self.tested, self.training
        return estimate(models, *texts, self.settings.attacks, len(self.defences), self.encoder)


def recipe(design: Design) -> str:
    """The design with all its parameters, but for the path of any GloVe file."""
    return specs.spell(design.name, {k: v for k, v in specs.values(design).items() if k != "glove"})


def find_lexicon(settings: Settings) -> Lexicon:
    stop_words, entities = settings.stop_words, settings.entities
    if isinstance(stop_words, str | os.PathLike):
        stop_words = decoded(read_bytes(stop_words)).replace(",", " ").replace(";", " ").split()
    try:
        words = (
            None
            if stop_words is None
            else frozenset(specs.text("a stop word", w) for w in stop_words)
        )
    except TypeError:
        raise InputError(f"stop_words is {describe(stop_words)}; give a file or a list") from None
    if entities is None and settings.attacks:
        entities = RULES[settings.candidates].recogniser
    if entities in (None, NONE):
        return Lexicon(settings.candidates, words)
    return Lexicon(settings.candidates, words, entities, check_recogniser(str(entities)))
