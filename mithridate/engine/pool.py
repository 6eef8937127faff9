"""Calls, the workers that run them, and the pool that does so in this process."""

import gc
import os
import threading
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, field, replace
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

import torch

from mithridate.engine import devices
from mithridate.engine.errors import RunError

T = TypeVar("T")
Advance = Callable[[float], None]


def checkpoint_seconds() -> float:
    return float(os.environ.get("MITHRIDATE_CHECKPOINT_SECONDS", 60))


@dataclass
class Worker:
    """What a call may use: a device, and whatever earlier calls left loaded."""

    device: torch.device
    gpu_share: float = 1.0
    checkpoint_seconds: float = field(default_factory=checkpoint_seconds)
    report: Callable[[float], None] = lambda fraction: None  # how much of this call is done
    halvings: int = 0  # of its batches, one for each time that memory ran out
    _loaded: dict[str, tuple[Hashable, Any]] = field(default_factory=dict)

    def keep(self, slot: str, key: Hashable, load: Callable[[], T]) -> T:
        """The value for `key`, loaded at most once. A slot holds one value at a time.

        Calls find their state this way, so a restarted worker needs no set-up.
        """
        if slot not in self._loaded or self._loaded[slot][0] != key:
            self._loaded.pop(slot, None)
            self._loaded[slot] = (key, load())
        return self._loaded[slot][1]

    def release(self, slot: str) -> None:
        self._loaded.pop(slot, None)

    def run(self, call: "Call") -> None:
        """Each time that memory runs out, unload everything and repeat with smaller batches."""
        while True:
            try:
                with torch.enable_grad(), devices.rationed(self.gpu_share, self.halvings):
                    return call.function(self)
            except devices.OUT_OF_MEMORY as error:
                if self.halvings == devices.MAX_HALVINGS:
                    raise RunError(
                        f"{call.name} ran out of memory on {self.device.type} even in small "
                        "batches; use a smaller model or training batch, or fewer workers"
                    ) from error
            self.halvings += 1
            self._loaded.clear()
            gc.collect()
            torch.cuda.empty_cache()


@dataclass(frozen=True)
class Call:
    """A piece of work that is safe to run twice."""

    name: str
    function: Callable[[Worker], None]
    cost: float = 1.0
    shard: int | None = None  # calls with one shard go to one worker, unless another is idle
    is_narrow: bool = False  # safe in a thread, and of many small operations that cores share badly


class Pool(Protocol):
    def run(self, calls: Sequence[Call], advance: Advance) -> Generator[int, None, None]:
        """Yield each call's index as it finishes. `advance` gets their costs, bit by bit."""


@dataclass
class Tally:
    """Turns reports of how far a call has come into advances."""

    cost: float
    advance: Advance
    done: float = 0.0

    def __call__(self, fraction: float) -> None:
        if fraction > self.done:
            self.advance((fraction - self.done) * self.cost)
            self.done = fraction


@dataclass
class LocalPool:
    """Narrow calls run side by side in `lanes`, each of which has a fixed share of the cores."""

    worker: Worker
    lanes: int = 1

    def run(self, calls: Sequence[Call], advance: Advance) -> Generator[int, None, None]:
        if self.lanes > 1 and all(call.is_narrow for call in calls):
            yield from self.side_by_side(calls, advance)
            return
        for index in sorted(range(len(calls)), key=lambda i: calls[i].shard or 0):
            self.worker.report = Tally(calls[index].cost, advance)
            self.worker.run(calls[index])
            self.worker.report(1)
            yield index

    def side_by_side(self, calls: Sequence[Call], advance: Advance) -> Generator[int, None, None]:
        idle, ended = SimpleQueue[Worker](), threading.Event()
        for lane in range(self.lanes):
            idle.put(replace(self.worker, _loaded={}) if lane else self.worker)

        def run(index: int) -> int:
            worker, tally = idle.get(), Tally(calls[index].cost, advance)

            def report(fraction: float) -> None:
                if ended.is_set():  # another call failed, or the user has interrupted
                    raise KeyboardInterrupt
                tally(fraction)

            try:
                worker.report = report
                worker.run(calls[index])
            finally:
                idle.put(worker)
            tally(1)
            return index

        with devices.lanes(self.lanes) as executor:
            try:
                futures = [executor.submit(run, index) for index in range(len(calls))]
                yield from (future.result() for future in as_completed(futures))
            finally:
                ended.set()


def batches(items: Iterable[T], weight: Callable[[T], float], limit: float) -> Iterator[list[T]]:
    """Runs of items, each ended by the item that takes its weight to the limit."""
    batch: list[T] = []
    load = 0.0
    for item in items:
        batch.append(item)
        if (load := load + weight(item)) >= limit:
            yield batch
            batch, load = [], 0
    if batch:
        yield batch
