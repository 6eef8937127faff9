"""What workers run. Each task reads a chunk of texts from the store, and writes one part."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from mithridate.engine import plugins
from mithridate.engine.checkpoints import Checkpoints
from mithridate.engine.datasets import Dataset, digest
from mithridate.engine.errors import RunError
from mithridate.engine.pool import Worker
from mithridate.engine.store import Store
from mithridate.text.attacks import find_attack
from mithridate.text.attempts import ATTEMPTS
from mithridate.text.campaign import Campaign, Limits
from mithridate.text.lexicon import Lexicon
from mithridate.text.similarity import Encoder, Similarity
from mithridate.text.victims import training
from mithridate.text.victims.base import Source, Victim, finite, guarded, told
from mithridate.text.victims.function import BlackBox, Function
from mithridate.text.victims.network import Design
from mithridate.text.victims.weights import write_weights

ANSWERS = pa.schema(
    {"scores": pa.list_(pa.float64()), "prediction": pa.int32(), "fault": pa.string()}
)


@dataclass(frozen=True)
class Lessons:
    """What a victim learns from: the training texts, and the first `added` adversarial ones."""

    texts: Dataset
    classes: Mapping[str, int]  # by label
    adversarial: Dataset | None = None
    added: int = 0

    @property
    def key(self) -> str:
        more = [self.adversarial.folder.name, self.added] if self.adversarial and self.added else []
        return digest(self.texts.folder.name, self.classes, more)

    def read(self) -> tuple[list[str], np.ndarray]:
        columns = self.texts.table().to_pydict()
        texts, labels = columns["text"], columns["label"]
        if self.adversarial:
            more = self.adversarial.table()[: self.added].to_pydict()
            texts, labels = texts + more["adversarial_text"], labels + more["label"]
        return texts, np.array([self.classes[label] for label in labels])


@dataclass(frozen=True)
class Refitted:
    """A copy of a user's model after its own `fit`. It cannot be stored without pickling."""

    function: Function
    lessons: Lessons

    @cached_property
    def key(self) -> str:
        return digest(self.function.key, self.lessons.key)

    @property
    def chunk(self) -> int:
        return self.function.chunk

    def load(self, device: torch.device) -> Victim:
        (texts, classes), original = self.lessons.read(), self.function.load(device)
        names = np.asarray(original.own_classes(max(self.lessons.classes.values()) + 1))
        try:
            model = copy.deepcopy(original.owner)
            model.fit(texts, names[classes].tolist())
        except Exception as error:
            raise RunError(f"the fit of {self.function.name} failed: {told(error)}") from error
        return BlackBox(self.function, model)


@dataclass(frozen=True)
class Plan:
    """One attack on one victim."""

    source: Source
    classes: Mapping[str, int]  # by label
    attack: str
    lexicon: Lexicon
    limits: Limits
    seed: int
    encoder: Encoder | None  # if the limits need one


def loaded(worker: Worker, source: Source | Encoder) -> Any:
    return worker.keep(source.key, None, lambda: source.load(worker.device))


def train(
    design: Design, lessons: Lessons, classes: list[str], seed: int, worker: Worker, part: Store
) -> None:
    with Checkpoints(worker, part) as pace:
        trained = training.train(design, *lessons.read(), classes, seed, worker.device, pace)
        write_weights(part, trained)


def classify(source: Source, chunk: Dataset, column: str, worker: Worker, part: Store) -> None:
    victim, table = loaded(worker, source), chunk.table()
    faults, texts = table["fault"].to_pylist(), table[column].to_pylist()
    usable = [text for text, fault in zip(texts, faults, strict=True) if not fault]
    answers, rows = iter(guarded(lambda some: finite(victim.classify(some)), usable)), []
    for fault in faults:
        if fault or isinstance(scores := next(answers), Exception):
            rows.append({"fault": fault or told(scores)})
        else:
            rows.append({"scores": scores.tolist(), "prediction": int(scores.argmax())})
    part.write_table(pa.Table.from_pylist(rows, ANSWERS))


def count_entities(lexicon: Lexicon, chunk: Dataset, worker: Worker, part: Store) -> None:
    part.write_table(lexicon.count(worker, chunk.table().to_pylist()))


def attack(
    plan: Plan, chunk: Dataset, clean: Dataset, explained: int, worker: Worker, part: Store
) -> None:
    pairs = zip(chunk.table().to_pylist(), clean.table().to_pylist(), strict=True)
    is_similar = None
    if plan.encoder:
        is_similar = partial(loaded(worker, plan.encoder).is_at_least, plan.limits.min_similarity)
    campaign = Campaign(
        loaded(worker, plan.source),
        find_attack(plan.attack),
        partial(plan.lexicon.slots, worker),
        plan.classes,
        plan.limits,
        plan.seed,
        is_similar,
    )
    with plugins.blamed(plan.attack, RunError):
        results = campaign.run([row | answer for row, answer in pairs], explained)
    part.write_table(pa.Table.from_pylist(results, ATTEMPTS))


def compare(encoder: Encoder, attempts: Dataset, worker: Worker, part: Store) -> None:
    similarity: Similarity = loaded(worker, encoder)
    columns = attempts.table().to_pydict()
    texts, others = columns["text"], columns["adversarial_text"]
    found = np.ones(len(texts))
    if changed := [i for i, swaps in enumerate(columns["swaps"]) if swaps]:
        found[changed] = similarity.between(
            [texts[i] for i in changed], [others[i] for i in changed]
        )
    is_broken = np.array([fault is not None for fault in columns["fault"]])
    part.write_table(pa.table({"similarity": pa.array(found, mask=is_broken)}))
