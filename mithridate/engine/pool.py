"""Where calls run: in this process, or on Ray actors."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import psutil
import torch

from mithridate.engine.errors import InputError

T = TypeVar("T")
RAY_WORTH_SECONDS = 60  # on one core or GPU; below that, starting Ray costs more than it saves
GPU_CORES = 20  # about how many cores' work one GPU does
CORES_PER_WORKER = 2  # one process uses two cores as well as two processes do, but not more
WORKER_BYTES = 500 * 2**20  # an idle worker with torch imported


@dataclass
class Worker:
    """What a call may use: a device, and whatever earlier calls left loaded."""

    device: torch.device
    _loaded: dict[str, tuple[Hashable, Any]] = field(default_factory=dict)

    def keep(self, slot: str, key: Hashable, load: Callable[[], T]) -> T:
        """The value for `key`, loaded at most once. A slot holds one value at a time.

        Calls find their state this way, so a restarted worker needs no set-up.
        """
        if slot not in self._loaded or self._loaded[slot][0] != key:
            self._loaded.pop(slot, None)
            self._loaded[slot] = (key, load())
        return self._loaded[slot][1]


@dataclass(frozen=True)
class Call:
    """A piece of work that is safe to run twice."""

    name: str
    function: Callable[[Worker], None]
    cost: float = 1.0
    shard: int | None = None  # the worker that must run it; None for any


class Pool(Protocol):
    def run(self, calls: Sequence[Call]) -> Iterator[int]:
        """Run all the calls, and yield each one's index as it finishes."""


@dataclass
class LocalPool:
    worker: Worker

    def run(self, calls: Sequence[Call]) -> Iterator[int]:
        for index, call in enumerate(calls):
            with torch.enable_grad():  # as in an actor, whatever the caller has set
                call.function(self.worker)
            yield index


@contextmanager
def open_pool(workers: int, device: torch.device) -> Iterator[Pool]:
    if workers == 1:
        yield LocalPool(Worker(device))
        return
    from mithridate.engine.launcher import embedded_ray

    threads = max(1, torch.get_num_threads() // workers)
    with embedded_ray(cpus=workers * threads, gpus=gpu_count(device)):
        from mithridate.engine.actors import actor_pool  # imports Ray, so only after the launcher

        with actor_pool(workers, threads, gpu_count(device)) as pool:
            yield pool


@dataclass(frozen=True)
class Workload:
    """A rough size of a job, for choosing the number of workers."""

    core_seconds: float
    parallel_calls: int
    bytes_per_worker: int


def choose_workers(requested: int | None, device: torch.device, workload: Workload) -> int:
    """The requested number if it fits in memory; else as many as pay off."""
    memory = psutil.virtual_memory().total
    each = WORKER_BYTES + workload.bytes_per_worker
    wanted = requested or 1
    if wanted * each > memory:
        raise InputError(
            f"the job needs about {wanted * each / 2**30:.1f} GB and this machine has "
            f"{memory / 2**30:.1f} GB; use fewer workers or a smaller model"
        )
    seconds = workload.core_seconds / (GPU_CORES if gpu_count(device) else 1)
    if requested or seconds < RAY_WORTH_SECONDS:
        return wanted
    processors = gpu_count(device) or torch.get_num_threads() // CORES_PER_WORKER
    return max(1, min(processors, workload.parallel_calls, memory // 2 // each))


def gpu_count(device: torch.device) -> int:
    return torch.cuda.device_count() if device.type == "cuda" else 0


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
