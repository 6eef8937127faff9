"""Wall time, and peak memory over a tree of processes."""

import statistics
import sys
import threading
import time
from contextlib import suppress

import psutil

SAMPLE_SECONDS = 0.02
SAMPLER_SHARE = 0.02  # of one core, at most; reading a large process's PSS takes milliseconds


def timed(function, *arguments, repeats=1):
    """The median wall time, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments)
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def held_bytes(process: psutil.Process) -> int:
    """PSS, which counts a shared page once over all who map it; RSS where there is none."""
    with suppress(psutil.AccessDenied, AttributeError):
        return process.memory_full_info().pss
    return process.memory_info().rss


class PeakMemory:
    """While entered, samples a process (by default this one) and all its descendants.

    `peak` is the most bytes that they held together, and `largest` the most that one held.
    A spike between two samples is missed.
    """

    def __init__(self, pid: int | None = None) -> None:
        self.root, self.peak, self.largest = psutil.Process(pid), 0, 0
        self.stopped, self.thread = threading.Event(), threading.Thread(target=self.watch)

    def __enter__(self) -> "PeakMemory":
        self.sample()
        self.thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stopped.set()
        self.thread.join()
        self.sample()

    def watch(self) -> None:
        cost = 0.0
        while not self.stopped.wait(max(SAMPLE_SECONDS, cost / SAMPLER_SHARE)):
            start = time.thread_time()
            self.sample()
            cost = time.thread_time() - start

    def sample(self) -> None:
        held = [0]
        with suppress(psutil.Error):  # a process may end at any time
            for process in [self.root, *self.root.children(recursive=True)]:
                with suppress(psutil.Error):
                    held.append(held_bytes(process))
        self.peak, self.largest = max(self.peak, sum(held)), max(self.largest, *held)
