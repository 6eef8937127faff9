"""Steps keyed by content: a finished one is found on disk and never run again."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

import mithridate
from mithridate.engine import plugins
from mithridate.engine.datasets import Dataset, digest
from mithridate.engine.pool import Call, Pool, open_pool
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

    def calls(self) -> list[Call]:
        folder = self.output.folder
        return [
            Call(
                f"{folder.name}/{name}",
                partial(task.write, part=folder / name),
                task.cost,
                task.shard,
            )
            for name, task in self.tasks.items()
        ]


@dataclass
class Steps:
    """The steps of one run folder, and the workers that fill in the missing ones."""

    folder: Store
    workers: int
    device: torch.device
    progress: Progress
    resources: ExitStack
    reused: dict[Dataset, bool] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)  # the fingerprints of the run's plug-ins

    @cached_property
    def pool(self) -> Pool:
        """Started on first use, so that a fully resumed run never waits for Ray."""
        if self.workers > 1:
            self.progress.say(f"Starting {self.workers} workers on embedded Ray")
        return self.resources.enter_context(open_pool(self.workers, self.device))

    def dataset(self, kind: str, *inputs: Any) -> Dataset:
        """The place of the step that these settings and contents determine."""
        return Dataset(self.folder / f"{kind}-{digest(mithridate.__version__, *inputs)}")

    def single(
        self, kind: str, inputs: Sequence[Any], write: Callable[..., None], part: str
    ) -> Step:
        """A step of one task."""
        return Step(self.dataset(kind, *inputs), {part: Task(write)})

    def is_missing(self, output: Dataset) -> bool:
        """Whether a step has to run. Each is counted, and reported missing, only once."""
        if output in self.reused:
            return False
        self.reused[output] = output.is_complete()
        return not self.reused[output]

    def write(self, output: Dataset, arrays: Mapping[str, np.ndarray]) -> None:
        """A step that only puts this process's arrays where workers can read them."""
        if self.is_missing(output):
            output.write_arrays(arrays)

    def run(self, title: str, steps: Sequence[Step]) -> None:
        """Run the missing steps side by side, and commit each as soon as its last part is in."""
        missing = [step for step in steps if self.is_missing(step.output)]
        if not missing:
            return
        owners = [step for step in missing for _ in step.tasks]
        calls = [call for step in missing for call in step.calls()]
        waiting = {step.output: len(step.tasks) for step in missing}
        pool = self.pool
        with self.progress.bar(title, sum(call.cost for call in calls)) as advance:
            for index in pool.run(calls):
                step = owners[index]
                waiting[step.output] -= 1
                if not waiting[step.output]:
                    plugins.check_unchanged(self.code)
                    step.output.commit(list(step.tasks))
                advance(calls[index].cost)

    def counts(self) -> dict[str, int]:
        reused = sum(self.reused.values())
        return {"run": len(self.reused) - reused, "reused": reused}
