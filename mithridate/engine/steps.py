"""Steps keyed by content: a finished one is found on disk and never run again."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

import mithridate
from mithridate.engine import plugins
from mithridate.engine.crew import Crew
from mithridate.engine.datasets import Dataset, digest
from mithridate.engine.pool import Call, Pool
from mithridate.engine.progress import Progress
from mithridate.engine.store import Store


@dataclass(frozen=True)
class Task:
    """Writes one part of a step, when called as `write(worker, part=place)`."""

    write: Callable[..., None]
    cost: float = 1.0
    shard: int | None = None


@dataclass(frozen=True)
class Step:
    output: Dataset
    tasks: dict[str, Task]  # by the part's file name

    @classmethod
    def single(cls, output: Dataset, part: str, write: Callable[..., None]) -> "Step":
        return cls(output, {part: Task(write)})

    def calls(self, are_narrow: bool) -> list[Call]:
        folder = self.output.folder
        return [
            Call(
                f"{folder.name}/{name}",
                partial(task.write, part=folder / name),
                task.cost,
                task.shard,
                are_narrow,
            )
            for name, task in self.tasks.items()
        ]


@dataclass
class Steps:
    """The steps of one run folder, and the workers that fill in the missing ones."""

    folder: Store
    command: str
    crew: Crew
    progress: Progress
    check_lease: Callable[[], None]
    reused: dict[Dataset, bool] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)  # the fingerprints of the run's plug-ins

    @cached_property
    def pool(self) -> Pool:
        files = [file for name in self.code for file in plugins.sources(plugins.split(name)[0])]
        return self.crew.start(self.command.replace(" ", "-"), self.folder, files)

    @cached_property
    def present(self) -> set[Store]:
        """The files of earlier runs, from one listing: on an object store each question is slow."""
        return set(self.folder.tree())

    def dataset(self, kind: str, *inputs: Any) -> Dataset:
        """The place of the step that these settings and contents determine."""
        return Dataset(self.folder / f"{kind}-{digest(mithridate.__version__, *inputs)}")

    def single(
        self, kind: str, inputs: Sequence[Any], write: Callable[..., None], part: str
    ) -> Step:
        """A step of one task."""
        return Step.single(self.dataset(kind, *inputs), part, write)

    def is_missing(self, output: Dataset) -> bool:
        """Whether a step has to run. Each is counted, and reported missing, only once."""
        if output in self.reused:
            return False
        self.reused[output] = output.is_complete(self.present.__contains__)
        return not self.reused[output]

    def write(self, output: Dataset, arrays: Mapping[str, np.ndarray]) -> None:
        """A step that only puts this process's arrays where workers can read them."""
        if self.is_missing(output):
            output.write_arrays(arrays)

    def run(self, title: str, steps: Sequence[Step], narrow: bool = False) -> None:
        """Run the missing steps side by side, and commit each as soon as its last part is in.

        For `narrow`, see `Call`. A user's code is never taken to be safe in a thread.
        """
        missing = [step for step in steps if self.is_missing(step.output)]
        if not missing:
            return
        owners = [step for step in missing for _ in step.tasks]
        calls = [call for step in missing for call in step.calls(narrow and not self.code)]
        waiting = {step.output: len(step.tasks) for step in missing}
        pool = self.pool
        with (
            self.progress.bar(title, sum(call.cost for call in calls)) as advance,
            closing(pool.run(calls, advance)) as finished,
        ):
            for index in finished:
                step = owners[index]
                waiting[step.output] -= 1
                if not waiting[step.output]:
                    self.check_lease()
                    plugins.check_unchanged(self.code)
                    step.output.commit(list(step.tasks))

    def counts(self) -> dict[str, int]:
        reused = sum(self.reused.values())
        return {"run": len(self.reused) - reused, "reused": reused}
