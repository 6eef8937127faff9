"""Long-lived Ray actors, and the scheduler that keeps them busy.

Import this only inside `launcher.embedded_ray`: any use of Ray outside it starts a default cluster.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
import torch
from ray.exceptions import RayError, RayTaskError

from mithridate.engine.errors import MithridateError, RunError
from mithridate.engine.pool import Call, Worker

RETRIES = 2  # after an actor dies; an exception in a call is not retried


class WorkerActor:
    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        self.worker = Worker(torch.device("cuda" if ray.get_gpu_ids() else "cpu"))

    def run(self, function: Callable[[Worker], None]) -> None:
        function(self.worker)


@dataclass
class ActorPool:
    actors: list[Any]

    def run(self, calls: Sequence[Call]) -> Iterator[int]:
        """One call in flight per actor: its own shard's first, then shared ones, dearest first."""
        queues: dict[int | None, list[int]] = {}
        for index in sorted(range(len(calls)), key=lambda i: (calls[i].cost, -i)):
            queues.setdefault(calls[index].shard, []).append(index)
        in_flight: dict[Any, tuple[int, int]] = {}

        def feed(actor: int) -> None:
            if queue := queues.get(actor) or queues.get(None):
                index = queue.pop()
                method = self.actors[actor].run.options(name=calls[index].name)
                in_flight[method.remote(calls[index].function)] = (actor, index)

        for actor in range(len(self.actors)):
            feed(actor)
        while in_flight:
            (finished,), _ = ray.wait(list(in_flight))
            actor, index = in_flight.pop(finished)
            raise_failure(finished, calls[index])
            feed(actor)
            yield index


def raise_failure(result: Any, call: Call) -> None:
    try:
        ray.get(result)
    except RayError as error:
        if isinstance(error, RayTaskError) and isinstance(error.cause, MithridateError | OSError):
            raise error.cause from None
        raise RunError(f"{call.name} failed: {error}") from error


@contextmanager
def actor_pool(workers: int, threads: int, gpus: int) -> Iterator[ActorPool]:
    # Ray counts resources in steps of 1/10,000, so a third of a GPU must be rounded down.
    gpu_share = 10_000 // math.ceil(workers / gpus) / 10_000 if gpus else 0
    capacity = ray.cluster_resources()
    for resource, needed in (("CPU", workers * threads), ("GPU", workers * gpu_share)):
        if needed > capacity.get(resource, 0):  # Ray would wait for them for ever
            raise RunError(
                f"{workers} workers need {needed:g} {resource}s, "
                f"and the running Ray has {capacity.get(resource, 0):g}"
            )
    actor = ray.remote(
        num_cpus=threads, num_gpus=gpu_share, max_restarts=RETRIES, max_task_retries=RETRIES
    )(WorkerActor)
    pool = ActorPool([actor.remote(threads) for _ in range(workers)])
    try:
        yield pool
    finally:
        for handle in pool.actors:
            ray.kill(handle)
