"""The steps of a text audit: what each is keyed by. Each chunk of texts is a step of its own."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain, zip_longest
from typing import Any, TypeVar

import pyarrow as pa

from mithridate.engine import plugins, specs
from mithridate.engine.datasets import Dataset, table_digest
from mithridate.engine.steps import Step, Steps
from mithridate.engine.store import Store
from mithridate.text import tasks
from mithridate.text.examples import Examples
from mithridate.text.lexicon import Lexicon
from mithridate.text.similarity import Encoder
from mithridate.text.tasks import Lessons, Plan
from mithridate.text.victims.base import Source
from mithridate.text.victims.network import Design
from mithridate.text.victims.weights import Stored

K = TypeVar("K", bound=Hashable)
Chunks = list[Dataset]

PART, WEIGHTS = "part-0.parquet", "weights.safetensors"
COUNTED_TEXTS, COUNTED_AT_ONCE = 4096, 512  # for the commonest names, a sample is enough
EXPLAINED = 6  # texts of an attack's first chunk whose words' saliency is kept


class Pipeline:
    """Each method runs one stage for many things together, under the caller's names for them."""

    def __init__(self, steps: Steps, seed: int) -> None:
        self.steps, self.seed = steps, seed

    def store(self, table: pa.Table) -> Dataset:
        output = self.steps.dataset("texts", table_digest(table))
        if self.steps.is_missing(output):
            output.write_table(table)
        return output

    def chunks(self, examples: Examples, size: int) -> Chunks:
        return [self.store(examples.table[i : i + size]) for i in range(0, len(examples), size)]

    def step(self, kind: str, inputs: Sequence[Any], write: Callable[..., None]) -> Step:
        return self.steps.single(kind, inputs, write, PART)

    def run(self, title: str, steps: Mapping[K, list[Step]]) -> dict[K, Chunks]:
        """Chunk by chunk, so that what a worker has cached about some texts serves every arm."""
        self.steps.run(title, [step for step in chain(*zip_longest(*steps.values())) if step])
        return {name: [step.output for step in each] for name, each in steps.items()}

    def train(self, courses: Mapping[K, tuple[Design, Lessons, list[str]]]) -> dict[K, Stored]:
        steps = {}
        for name, (design, lessons, classes) in courses.items():
            settings = specs.values(design)
            if settings.get("glove"):
                settings["glove"] = Store.at(settings["glove"]).sha256()
            inputs = design.name, settings, lessons.key, classes, self.seed
            write = partial(tasks.train, design, lessons, classes, self.seed)
            steps[name] = [self.steps.single("network", inputs, write, WEIGHTS)]
        done = self.run("Training", steps)
        return {name: Stored(output.folder / WEIGHTS) for name, (output,) in done.items()}

    def classify(
        self, title: str, jobs: Mapping[K, tuple[Source, Chunks]], column: str = "text"
    ) -> dict[K, Chunks]:
        def step(source: Source, chunk: Dataset) -> Step:
            write = partial(tasks.classify, source, chunk, column)
            return self.step("answers", [source.key, chunk.digest(), column], write)

        return self.run(title, {k: [step(s, c) for c in chunks] for k, (s, chunks) in jobs.items()})

    def name_entities(self, lexicon: Lexicon, examples: Examples) -> Lexicon:
        if not lexicon.recogniser:
            return lexicon
        sample = examples.usable().sample(COUNTED_TEXTS, self.seed, "entities")
        steps = [
            self.step(
                "entities",
                [lexicon.recogniser_key, c.folder.name],
                partial(tasks.count_entities, lexicon, c),
            )
            for c in self.chunks(sample, COUNTED_AT_ONCE)
        ]
        (counts,) = self.run("Counting named entities", {None: steps}).values()
        return lexicon.with_names(map(Dataset.table, counts), sample.labels())

    def attack(
        self, title: str, jobs: Mapping[K, tuple[Plan, Chunks, Chunks]], explain: bool = True
    ) -> dict[K, Chunks]:
        """Each job is a plan, its texts, and the victim's answers to them."""
        steps: dict[K, list[Step]] = {name: [] for name in jobs}
        for name, (plan, chunks, answers) in jobs.items():
            shared: list[Any] = [plan.source.key, plan.classes, plugins.key(plan.attack), plan.seed]
            shared += [plan.lexicon.key, asdict(plan.limits), plan.encoder and plan.encoder.key]
            for number, (chunk, clean) in enumerate(zip(chunks, answers, strict=True)):
                explained = EXPLAINED if explain and not number else 0
                write = partial(tasks.attack, plan, chunk, clean, explained)
                steps[name].append(
                    self.step("attempts", [*shared, chunk.folder.name, explained], write)
                )
        return self.run(title, steps)

    def compare(self, encoder: Encoder, attempts: Mapping[K, Chunks]) -> dict[K, Chunks]:
        def step(chunk: Dataset) -> Step:
            write = partial(tasks.compare, encoder, chunk)
            return self.step("similarity", [encoder.key, chunk.digest()], write)

        steps = {name: list(map(step, chunks)) for name, chunks in attempts.items()}
        return self.run("Measuring similarity (--similarity none skips this)", steps)
