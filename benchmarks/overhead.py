"""A whole run: each stage's time, and the share that goes to scheduling and storage."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

from benchmarks.figures import Cost, Figure
from mithridate.engine.pool import Worker
from mithridate.engine.run import Run
from mithridate.engine.store import Store

LONG_SECONDS, TARGET = 60, 10  # a tenth of a run of a minute or more
STORAGE = (
    "ask write create move read_json write_json read_table write_table read_arrays write_arrays"
).split()


class Ledger:
    """Seconds by the nesting in which they passed, such as ("worker", "store")."""

    def __init__(self) -> None:
        self.seconds, self.nests = Counter(), threading.local()
        self.calls, self.spans = [], []  # of each that a worker ran: its seconds, and when

    def wrapped(self, kind: str, function):
        def timed(*arguments, **options):
            nest = vars(self.nests).setdefault("open", [])
            if kind in nest:
                return function(*arguments, **options)
            nest.append(kind)
            start = time.perf_counter()
            try:
                return function(*arguments, **options)
            finally:
                self.seconds[tuple(nest)] += (seconds := time.perf_counter() - start)
                if nest.pop() == "worker":
                    self.calls.append(seconds)
                    self.spans.append((start, start + seconds))

        return timed

    @property
    def work(self) -> float:
        """The time in which some call ran, less all that calls spent in the store."""
        busy = reached = 0.0
        for start, end in sorted(self.spans):
            busy, reached = busy + max(0, end - max(start, reached)), max(reached, end)
        return busy - self.seconds["worker", "store"]


@contextmanager
def ledger() -> Iterator[Ledger]:
    kept = Ledger()
    places = [("worker", Worker, "run"), ("finish", Run, "finish")]
    with ExitStack() as patches:
        for kind, owner, name in places + [("store", Store, name) for name in STORAGE]:
            timed = kept.wrapped(kind, getattr(owner, name))
            patches.enter_context(mock.patch.object(owner, name, timed))
        yield kept


def whole_run(bench, works: dict[str, tuple[float, str]], command, *arguments, **options):
    """`works` has each stage's work and its unit.

    All that the stages spend outside a worker counts as overhead, reading the input included, so
    the figure is an upper bound.
    """
    with ledger() as kept:
        cost, result = bench.call(command, *arguments, **options)
    stages = result.summary["seconds"]
    yield Figure(cost)
    for name, seconds in stages.items():
        yield Figure(Cost(seconds), part=name, work=works[name][0], unit=works[name][1])
    overhead = sum(stages.values()) - kept.work + kept.seconds["finish", "store"]
    stored = sum(seconds for nest, seconds in kept.seconds.items() if nest[-1] == "store")
    is_long = cost.seconds >= LONG_SECONDS
    note = f"{overhead / cost.seconds:.1%}; reading {stages['read']:.2f} s, store {stored:.2f} s"
    yield Figure(
        Cost(overhead),
        "the whole run",
        Cost(cost.seconds),
        TARGET if is_long else None,
        part="overhead",
        note=note + "; no target under a minute" * (not is_long),
    )
