"""The victims of a run, and what is done to them: train, classify, attack, harden."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine import plugins
from mithridate.engine.datasets import Dataset
from mithridate.engine.errors import RunError
from mithridate.engine.results import NONE
from mithridate.engine.run import Run
from mithridate.engine.words import counted
from mithridate.text.attempts import SUCCESS
from mithridate.text.defences import ADVERSARIAL, added_by
from mithridate.text.examples import Examples
from mithridate.text.labels import check_accuracy
from mithridate.text.lexicon import Lexicon
from mithridate.text.lineup import Lineup, Model
from mithridate.text.pipeline import Chunks, Pipeline
from mithridate.text.tasks import Lessons, Plan, Refitted
from mithridate.text.victims.base import Source
from mithridate.text.victims.function import Function

NO_ANSWER = -1
ADDITIONS = pa.schema(
    {"row": pa.int64()} | dict.fromkeys(("label", "text", "adversarial_text"), pa.string())
)


class Name(NamedTuple):
    model: str
    defence: str = NONE


Arm = tuple[Name, str]  # a victim and an attack


@dataclass(frozen=True)
class Entrant:
    """A victim that has classified the clean texts."""

    model: Model
    source: Source
    added: int
    texts: Chunks
    answers: Chunks
    truth: np.ndarray  # each text's class, or NO_ANSWER
    predictions: np.ndarray


def predictions_in(answers: Chunks) -> np.ndarray:
    return np.concatenate(
        [c.table()["prediction"].fill_null(NO_ANSWER).to_numpy() for c in answers]
    )


@dataclass
class Contest:
    lineup: Lineup
    pipeline: Pipeline
    run: Run

    @cached_property
    def training_texts(self) -> Dataset:
        assert self.lineup.training
        return self.pipeline.store(self.lineup.training.table.select(["text", "label"]))

    @cached_property
    def lexicon(self) -> Lexicon:
        return self.pipeline.name_entities(self.lineup.lexicon, self.lineup.known)

    def train(self, wanted: Mapping[Name, tuple[Dataset | None, int]]) -> dict[Name, Entrant]:
        """Each victim, after learning from the training texts and so many adversarial ones."""
        sources: dict[Name, Source] = {}
        courses = {}
        for name, more in wanted.items():
            model = self.lineup.models[name.model]
            if model.design:
                lessons = Lessons(self.training_texts, model.taught, *more)
                courses[name] = model.design, lessons, model.classes
            elif isinstance(model.source, Function) and name.defence != NONE:
                sources[name] = Refitted(
                    model.source, Lessons(self.training_texts, model.taught, *more)
                )
            elif model.source:
                sources[name] = model.source
        sources |= self.pipeline.train(courses)
        tested = self.lineup.tested
        chunks = {
            size: self.pipeline.chunks(tested, size) for size in {s.chunk for s in sources.values()}
        }
        jobs = {name: (sources[name], chunks[sources[name].chunk]) for name in wanted}
        entrants = {}
        for name, answers in self.pipeline.classify("Classifying the clean texts", jobs).items():
            model, (source, texts) = self.lineup.models[name.model], jobs[name]
            truth = classes_of(tested, model.matched)
            entrant = Entrant(
                model, source, wanted[name][1], texts, answers, truth, predictions_in(answers)
            )
            entrants[name] = self.checked(name, entrant)
        return entrants

    def checked(self, name: Name, entrant: Entrant) -> Entrant:
        model, tested = entrant.model, self.lineup.tested
        is_answered = entrant.predictions != NO_ANSWER
        if not is_answered.any():
            fault = entrant.answers[0].table()["fault"][0]
            raise RunError(f"{name.model} classifies no text. {tested.where(0)}: {fault}")
        if name.defence == NONE:
            labels = classes_of(tested, {label: i for i, label in enumerate(model.matched)})
            counts = np.zeros((len(model.matched), len(model.classes)), np.int32)
            np.add.at(counts, (labels[is_answered], entrant.predictions[is_answered]), 1)
            is_trusted = self.lineup.settings.label_map is not None or model.design is not None
            check_accuracy(counts, model.matched, model.classes, name.model, is_trusted)
        return entrant

    def plan(self, entrant: Entrant, attack: str) -> Plan:
        settings, limits = self.lineup.settings, self.lineup.settings.limits
        encoder = None if limits.min_similarity is None else self.lineup.encoder
        how = plugins.located(attack), self.lexicon, limits, settings.seed, encoder
        return Plan(entrant.source, entrant.model.matched, *how)

    def attack(self, entrants: Mapping[Name, Entrant]) -> dict[Arm, Chunks]:
        jobs = {
            (name, attack): (self.plan(entrant, attack), entrant.texts, entrant.answers)
            for name, entrant in entrants.items()
            for attack in self.lineup.settings.attacks
        }
        return self.pipeline.attack(f"Attacking {counted(len(self.lineup.tested), 'text')}", jobs)

    def adversarial_texts(self, name: Name, entrant: Entrant, wanted: int) -> pa.Table:
        """The first attack's successes on training texts, drawn in a seeded order, wave by wave."""
        training, size = self.lineup.training, entrant.source.chunk
        assert training
        is_tested = pc.is_in(training.table["text"], self.lineup.tested.table["text"])
        pool = training.take(np.flatnonzero(~is_tested.to_numpy()))
        order = pool.shuffled(self.pipeline.seed, "hardening") if len(pool) else np.arange(0)
        plan = replace(
            self.plan(entrant, self.lineup.settings.attacks[0]), classes=entrant.model.taught
        )
        found, done = ADDITIONS.empty_table(), 0
        while len(found) < wanted and done < len(pool):
            per_success = min(8, (done + 1) / (len(found) + 1))
            count = size * int(np.ceil((wanted - len(found)) * per_success / size))
            texts = self.pipeline.chunks(pool.take(order[done : done + count]), size)
            title = f"Attacking training texts, {len(found):,} of {wanted:,} broken so far"
            answers = self.pipeline.classify(
                "Classifying training texts", {0: (plan.source, texts)}
            )[0]
            for chunk in self.pipeline.attack(title, {0: (plan, texts, answers)}, explain=False)[0]:
                broken = chunk.table().filter(pc.field("status") == SUCCESS)
                found = pa.concat_tables([found, broken.select(ADDITIONS.names)])
            done += count
        if len(found) < wanted:
            self.run.note(
                f"{plan.attack} broke only {len(found):,} of the {len(pool):,} training texts on "
                f"{name.model}, so fewer are added than the {wanted:,} asked for."
            )
        return found[:wanted]

    def harden(
        self, entrants: Mapping[Name, Entrant]
    ) -> tuple[dict[Name, Entrant], dict[str, pa.Table]]:
        """Each model under each defence, and the adversarial texts that it had added."""
        sizes = {defence: added_by(defence) for defence in self.lineup.defences}
        wanted: dict[Name, tuple[Dataset | None, int]] = {}
        additions = {}
        for name, entrant in entrants.items() if sizes else ():
            with self.run.stage("attack"):
                found = additions[name.model] = self.adversarial_texts(
                    name, entrant, max(sizes.values())
                )
            # A user's model may have learnt from other data, so it needs a control.
            if not entrant.model.design:
                wanted[Name(name.model, f"{ADVERSARIAL}:added=0")] = None, 0
            for defence, size in sizes.items():
                count = min(size, len(found))
                wanted[Name(name.model, defence)] = self.pipeline.store(found[:count]), count
        with self.run.stage("train"):
            return self.train(wanted), additions

    def cross(
        self, pairs: Mapping[tuple[Arm, Name], tuple[Chunks, Entrant]]
    ) -> dict[tuple[Arm, Name], np.ndarray]:
        """What other victims make of an arm's adversarial texts."""
        jobs = {key: (entrant.source, attempts) for key, (attempts, entrant) in pairs.items()}
        answers = self.pipeline.classify("Classifying adversarial texts", jobs, "adversarial_text")
        return {key: predictions_in(each) for key, each in answers.items()}


def classes_of(examples: Examples, matched: Mapping[str, int]) -> np.ndarray:
    places = pc.index_in(examples.table["label"], pa.array(list(matched), pa.string()))
    return np.array([*matched.values(), NO_ANSWER])[places.fill_null(-1).to_numpy()]
