"""One command's life: check the folder, time the stages, publish the results."""

import importlib.metadata
import platform
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from types import TracebackType
from typing import Any

import pyarrow as pa

import mithridate
from mithridate.engine import specs
from mithridate.engine.devices import choose_device
from mithridate.engine.errors import InputError
from mithridate.engine.pool import Workload, choose_workers
from mithridate.engine.progress import Progress
from mithridate.engine.results import FORMAT_VERSION, RECORD, STEPS, Result, read_record
from mithridate.engine.spool import Spool
from mithridate.engine.steps import Steps
from mithridate.engine.store import Location, Store

MAX_WORKERS = 1024
PACKAGES = ("torch", "numpy", "pyarrow", "ray", "dgl", "transformers")


class Run:
    """Nothing is written before `start`, and earlier results stay whole until `finish`.

    A run that never `publishes` uses the folder's steps, and leaves its record and results alone.
    """

    def __init__(
        self,
        out: Location | None,
        workers: int | None,
        device: str,
        progress: bool,
        publishes: bool = True,
    ) -> None:
        self.workers = None if workers is None else specs.whole("workers", workers, 1, MAX_WORKERS)
        self.device = choose_device(device)
        self.progress = Progress(progress)
        self.resources = ExitStack()
        self.is_kept = publishes and out is not None
        if out is None:
            out = self.resources.enter_context(tempfile.TemporaryDirectory(prefix="mithridate-"))
        self.folder = Store.at(out)
        earlier = read_record(self.folder)
        self.holds_results = earlier is not None and earlier["status"] == "finished"
        self.record: dict[str, Any] = {}
        self.seconds: dict[str, float] = {}
        self.notes: list[str] = []

    def __enter__(self) -> "Run":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self.resources, suppress(OSError):  # a full disk must not hide the first error
            if error is not None and self.record:
                self.mark("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - start, 3)

    def note(self, *messages: str) -> None:
        """Something that the reader of the results needs to know."""
        for message in messages:
            self.notes.append(message)
            self.progress.say(f"Note: {message}")

    def start(
        self, command: str, settings: dict[str, Any], inputs: dict[str, Any], workload: Workload
    ) -> Steps:
        workers = choose_workers(self.workers, self.device, workload)
        place = "in this process" if workers == 1 else f"on {workers} workers"
        chosen = "" if self.workers else " (chosen for this job's size; see --workers)"
        self.progress.say(f"Running {place}, on {self.device.type}{chosen}")
        self.record = {
            "format_version": FORMAT_VERSION,
            "command": command,
            "settings": settings | {"workers": workers, "device": self.device.type},
            "inputs": inputs,
            "versions": versions(),
        }
        try:
            self.mark("running")
        except OSError as error:
            raise InputError(f"cannot write to {self.folder}: {error}") from None
        self.steps = Steps(self.folder / STEPS, workers, self.device, self.progress, self.resources)
        return self.steps

    def mark(self, status: str) -> None:
        if self.is_kept and not self.holds_results:
            (self.folder / RECORD).write_json(self.record | {"status": status})

    def finish(
        self,
        rows: list[dict[str, Any]],
        render: Callable[[Result], str] | None = None,
        edits: pa.Table | Spool | None = None,
        outcomes: pa.Table | Spool | None = None,
        extras: dict[str, Any] | None = None,
        additions: pa.Table | None = None,
    ) -> Result:
        summary = {
            "status": "finished",
            "steps": self.steps.counts(),
            "seconds": self.seconds,
            "rows": rows,
            **(extras or {}),
            "notes": self.notes,
        }
        out = str(self.folder) if self.is_kept else None
        tables = {"edits": edits, "outcomes": outcomes, "additions": additions}
        spools = {name: table for name, table in tables.items() if isinstance(table, Spool)}
        tables |= {name: spool.finish() for name, spool in spools.items()}
        result = Result(self.record | {"status": "finished"}, summary, out=out, **tables)
        if self.is_kept and render:
            result.save(self.folder, render(result), spools)
        return result


@dataclass(frozen=True)
class Commands:
    """A domain's commands. Each call has all of a command's options, as the API names them."""

    settings: Callable[..., Any]
    prepare: Callable[[Any], object]  # reads and checks, as `work` does before it starts
    work: Callable[[Any, Run], Result]

    def execute(self, command: str, **options: Any) -> Result:
        with self.run(options) as run:
            return self.work(self.settings(command, **options), run)

    def check(self, command: str, **options: Any) -> None:
        with self.run(options):
            self.prepare(self.settings(command, **options))

    @staticmethod
    def run(options: dict[str, Any]) -> Run:
        """Takes out the options that say how to run, and not what."""
        return Run(*map(options.pop, ("out", "workers", "device", "progress")))


def versions() -> dict[str, str]:
    found = {"mithridate": mithridate.__version__, "python": platform.python_version()}
    for package in PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found
