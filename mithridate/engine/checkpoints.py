"""Long training saves its state now and then, so that a repeated call goes on from there."""

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.pool import Worker
from mithridate.engine.store import Store

T = TypeVar("T")
POSITION = "steps taken"
REPORTS = 200  # of progress, in one training
MAX_SAVING_SHARE = 0.05  # of the time


class Pace(Protocol):
    def __call__(self, steps: Iterable[T], count: int, state: Mapping[str, Tensor]) -> Iterator[T]:
        """The steps that are left of about `count`. `state` is all that steps change, in place."""


def straight(steps: Iterable[T], count: int, state: Mapping[str, Tensor]) -> Iterator[T]:
    return iter(steps)


@dataclass
class Checkpoints:
    """The pace of a call's trainings, one after another. Its files go once the call is done."""

    worker: Worker
    part: Store  # which the call is to write
    trainings: int = 1
    files: list[Store] = field(default_factory=list)
    begun: int = 0

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, kind: type | None, *error: object) -> None:
        for file in self.files if kind is None else ():
            file.discard()

    def __call__(self, steps: Iterable[T], count: int, state: Mapping[str, Tensor]) -> Iterator[T]:
        file, earlier = self.part.parent / f"_checkpoint-{self.begun}.safetensors", self.begun
        self.begun += 1
        first = self.restore(file, state)
        interval = self.worker.checkpoint_seconds  # 0 asks for every step
        due = time.monotonic() + interval
        for taken, step in enumerate(itertools.islice(steps, first, None), first + 1):
            yield step
            if not taken % (1 + count // REPORTS):
                self.worker.report(min(0.99, (earlier + taken / count) / self.trainings))
            if (start := time.monotonic()) >= due:
                self.save(file, state, taken)
                spent = time.monotonic() - start
                due = start + (interval and max(interval, spent / MAX_SAVING_SHARE))

    def save(self, file: Store, state: Mapping[str, Tensor], taken: int) -> None:
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in state.items()}
        file.write_arrays(arrays | {POSITION: np.array([taken])})
        self.files += [file] * (file not in self.files)

    def restore(self, file: Store, state: Mapping[str, Tensor]) -> int:
        if not file.exists():
            return 0
        self.files.append(file)
        arrays = file.read_arrays()
        taken = int(arrays.pop(POSITION)[0])
        with torch.no_grad():
            for name, tensor in state.items():
                tensor.copy_(torch.from_numpy(arrays[name]).view(tensor.shape))
        return taken
