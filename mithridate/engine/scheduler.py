"""Keeps Ray actors busy, and replaces those that die.

Import this only once `launcher` has Ray up: any use of Ray before that starts a default cluster.
"""

import itertools
import time
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import (
    NodeDiedError,
    OutOfMemoryError,
    RayActorError,
    RayError,
    RayTaskError,
)
from ray.util import metrics

from mithridate.engine.actors import Arrival, Briefing, WorkerActor
from mithridate.engine.credentials import scrubbed
from mithridate.engine.errors import InputError, MithridateError, RunError
from mithridate.engine.pool import Advance, Call, Tally
from mithridate.engine.sizing import Layout, Node

RETRIES = 2  # of a call whose worker died; one that raised an exception is not repeated
WATCH_SECONDS = 1
FREEING_SECONDS = 10  # in which Ray frees what an earlier run held
STARTING_SECONDS = 300
DEATHS = (RayActorError, NodeDiedError, OutOfMemoryError)


def cluster_nodes() -> list[Node]:
    """With the resources that are free. The memory is each node's whole."""
    free, alive = ray._private.state.available_resources_per_node(), ray.nodes()
    return [
        Node(
            free.get(node["NodeID"], {}).get("CPU", 0),
            free.get(node["NodeID"], {}).get("GPU", 0),
            sum(node["Resources"].get(name, 0) for name in ("memory", "object_store_memory")),
        )
        for node in alive
        if node["Alive"]
    ]


def is_idle() -> bool:
    free, totals = ray.available_resources(), ray.cluster_resources()
    return all(free.get(name, 0) >= totals.get(name, 0) for name in ("CPU", "GPU"))


@dataclass(eq=False)
class Seat:
    """One actor. It takes calls once it has arrived."""

    number: int
    actor: Any
    born: float = field(default_factory=time.monotonic)
    arrival: Arrival | None = None
    shard: int | None = None  # which it has loaded


class Backlog:
    """Calls by their shard, dearest first."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls, self.queues = calls, dict[int | None, list[int]]()
        for index in sorted(range(len(calls)), key=lambda i: (calls[i].cost, -i)):
            self.put(index)

    def put(self, index: int) -> None:
        self.queues.setdefault(self.calls[index].shard, []).append(index)

    def take(self, seat: Seat, held: set[int | None]) -> int:
        """Of the shard that it holds; else of one that nobody holds; else another worker's."""

        def claim(shard: int | None) -> tuple[bool, bool, float]:
            is_own = shard is not None and shard == seat.shard
            return (
                is_own,
                shard is None or shard not in held,
                self.calls[self.queues[shard][-1]].cost,
            )

        shard = max(self.queues, key=claim)
        index = self.queues[shard].pop()
        if not self.queues[shard]:
            del self.queues[shard]
        return index


class ActorPool:
    """One call in flight on each actor. Any actor can run any call, so none idles."""

    def __init__(self, name: str, briefing: Briefing, say: Callable[[str], None]) -> None:
        self.name, self.briefing, self.say, layout = name, briefing, say, briefing.layout
        self.kind: Any = ray.remote(  # type: ignore[call-overload]
            num_cpus=layout.threads,
            num_gpus=layout.gpu_share,
            scheduling_strategy="SPREAD",
            concurrency_groups={"watch": 1},
        )(WorkerActor)
        self.seats: list[Seat] = []
        self.starting: dict[Any, Seat] = {}
        self.tickets, self.gauges = itertools.count(), Gauges(name)

    def hire(self, number: int) -> None:
        name = f"{self.name}:worker-{number}:{uuid.uuid4().hex[:6]}"
        seat = Seat(number, self.kind.options(name=name).remote())
        self.seats.append(seat)
        self.starting[seat.actor.start.options(name="start").remote(self.briefing)] = seat

    def admit(self, started: Any) -> None:
        seat = self.starting.pop(started)
        arrival = outcome(started, f"starting worker {seat.number}")
        for file in self.briefing.files if arrival.lacks_files else ():
            outcome(seat.actor.unpack.remote(file, file.read_bytes()), f"sending {file}")
        seat.arrival = arrival

    def open(self) -> list[Arrival]:
        check_room(self.briefing.layout)
        for number in range(self.briefing.layout.workers):
            self.hire(number)
        while self.starting:
            started, _ = ray.wait(list(self.starting), timeout=STARTING_SECONDS)
            if not started:
                raise RunError(f"Ray did not start {self.briefing.layout} in {STARTING_SECONDS} s")
            try:
                self.admit(started[0])
            except DEATHS as error:
                raise RunError(f"a worker could not start: {scrubbed(str(error))}") from None
        return [seat.arrival for seat in self.seats if seat.arrival]

    def run(self, calls: Sequence[Call], advance: Advance) -> Generator[int, None, None]:
        backlog, deaths = Backlog(calls), Counter[int]()
        advance = self.gauges.following(calls, advance)
        tallies = [Tally(call.cost, advance) for call in calls]
        running: dict[Any, tuple[Seat, int, int]] = {}
        watched = time.monotonic()
        while backlog.queues or running:
            self.feed(backlog, running)
            done, _ = ray.wait([*running, *self.starting], timeout=WATCH_SECONDS)
            if time.monotonic() - watched > WATCH_SECONDS:
                watch([each for ref, each in running.items() if ref not in done], tallies)
                watched = time.monotonic()
            if not done:
                self.check_alive()
            elif (ref := done[0]) in self.starting:
                self.welcome(ref)
            else:
                seat, index, _ = running.pop(ref)
                try:
                    outcome(ref, calls[index].name)
                except DEATHS as error:
                    deaths[index] += 1
                    self.replace(seat, calls[index], deaths[index], error)
                    backlog.put(index)
                    continue
                tallies[index](1)
                self.gauges.finished(calls[index])
                self.feed(backlog, running)  # before the caller takes its time over the result
                yield index

    def feed(self, backlog: Backlog, running: dict[Any, tuple[Seat, int, int]]) -> None:
        busy = {seat for seat, *_ in running.values()}
        for seat in self.seats:
            if backlog.queues and seat.arrival and seat not in busy:
                index = backlog.take(seat, {each.shard for each in self.seats})
                call, ticket = backlog.calls[index], next(self.tickets)
                seat.shard = seat.shard if call.shard is None else call.shard
                method = seat.actor.run.options(name=call.name)
                running[method.remote(ticket, call)] = seat, index, ticket

    def replace(self, seat: Seat, call: Call, deaths: int, error: Exception) -> None:
        """The new actor starts once there is room. Until then the others take its calls."""
        if deaths > RETRIES:
            raise RunError(
                f"{call.name} lost its worker {deaths} times, perhaps for lack of memory: "
                + scrubbed(str(error))
            )
        self.say(f"Worker {seat.number} died; repeating {call.name}")
        self.dismiss(seat)
        self.hire(seat.number)

    def welcome(self, started: Any) -> None:
        seat = self.starting[started]
        try:
            self.admit(started)
        except (*DEATHS, InputError) as error:
            self.say(f"Going on without worker {seat.number}: {scrubbed(str(error))}")
            self.dismiss(seat)
            self.check_alive()

    def dismiss(self, seat: Seat) -> None:
        self.seats.remove(seat)
        ray.kill(seat.actor)

    def check_alive(self) -> None:
        if any(seat.arrival for seat in self.seats):
            return
        waited = min((time.monotonic() - seat.born for seat in self.seats), default=float("inf"))
        layout, totals = self.briefing.layout, ray.cluster_resources()
        can_start = (
            totals.get("CPU", 0) >= layout.threads and totals.get("GPU", 0) >= layout.gpu_share
        )
        if waited > (STARTING_SECONDS if can_start else FREEING_SECONDS):
            raise RunError("every worker is gone, and none can start; repeat the command to resume")


def watch(running: Sequence[tuple[Seat, int, int]], tallies: Sequence[Tally]) -> None:
    asked = {seat.actor.watch.remote(): (index, ticket) for seat, index, ticket in running}
    for answer in ray.wait(list(asked), num_returns=len(asked), timeout=0.05)[0] if asked else ():
        with suppress(RayError):  # the call itself tells of a death
            (index, ticket), (answered, fraction) = asked[answer], ray.get(answer)
            tallies[index](fraction * (answered == ticket))


def outcome(result: Any, what: str) -> Any:
    try:
        return ray.get(result)
    except RayTaskError as error:
        if isinstance(error.cause, MithridateError | OSError):
            raise error.cause from None
        raise RunError(f"{what} failed: {scrubbed(str(error))}") from error
    except DEATHS:
        raise
    except RayError as error:
        raise RunError(f"{what} failed: {scrubbed(str(error))}") from error


def check_room(layout: Layout) -> None:
    """Ray itself would wait for the room for ever."""
    deadline = time.monotonic() + FREEING_SECONDS
    while (room := sum(n.room(layout.threads, layout.gpu_share) for n in cluster_nodes())) < (
        layout.workers
    ):
        if time.monotonic() > deadline:
            raise InputError(f"the running Ray has room for only {room} of {layout}")
        time.sleep(0.2)


class Gauges:
    """Progress and throughput as Ray metrics, by command and stage."""

    def __init__(self, command: str) -> None:
        tags = ("command", "stage")
        self.calls = metrics.Counter("mithridate_calls", "Calls finished", tags)
        self.work = metrics.Counter("mithridate_work", "Work done, in the stage's units", tags)
        self.progress = metrics.Gauge("mithridate_progress", "The share of a stage done", tags)
        self.command = command

    def tags(self, call: Call) -> dict[str, str]:
        return {"command": self.command, "stage": call.name.partition("-")[0]}

    def following(self, calls: Sequence[Call], advance: Advance) -> Advance:
        tags, total, done = self.tags(calls[0]), sum(call.cost for call in calls), 0.0

        def both(amount: float) -> None:
            nonlocal done
            done += amount
            self.work.inc(amount, tags)
            self.progress.set(min(1, done / total), tags)
            advance(amount)

        self.progress.set(0, tags)
        return both

    def finished(self, call: Call) -> None:
        self.calls.inc(1, self.tags(call))


@contextmanager
def actor_pool(name: str, briefing: Briefing, say: Callable[[str], None]) -> Iterator[ActorPool]:
    pool = ActorPool(name, briefing, say)
    try:
        yield pool
    finally:
        for seat in pool.seats:
            ray.kill(seat.actor)
