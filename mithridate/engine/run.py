"""One command's life: take the folder, time the stages, publish the results."""

import importlib.metadata
import platform
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from numbers import Real
from types import TracebackType
from typing import Any

import pyarrow as pa

import mithridate
from mithridate.engine import specs
from mithridate.engine.crew import Crew
from mithridate.engine.errors import InputError, MithridateError
from mithridate.engine.lease import Lease
from mithridate.engine.options import Running
from mithridate.engine.progress import Progress
from mithridate.engine.requirements import Requirement
from mithridate.engine.results import FORMAT_VERSION, RECORD, STEPS, Result, read_record
from mithridate.engine.sizing import Workload
from mithridate.engine.spool import Spool
from mithridate.engine.steps import Steps
from mithridate.engine.store import Store, impatient

MAX_WORKERS, MIN_GPU_SHARE = 1024, 0.01
PACKAGES = ("torch", "numpy", "pyarrow", "ray", "dgl", "transformers")
RAY_START_SECONDS = 8


class Planned(Exception):
    """Ends a dry run at the point where work would start."""

    def __init__(self, result: Result) -> None:
        self.result = result


class Run:
    """Nothing is written before `start`, and earlier results stay whole until `finish`.

    A run that never `publishes` uses the folder's steps, and leaves its record and results alone.
    """

    def __init__(
        self, running: Running, required: Sequence[Requirement] = (), publishes: bool = True
    ) -> None:
        check(running)
        self.running, self.required = running, required
        self.progress, self.resources = Progress(running.progress), ExitStack()
        self.is_kept = publishes and running.out is not None
        scratch = tempfile.TemporaryDirectory
        self.folder = Store.at(
            running.out or self.resources.enter_context(scratch(prefix="mithridate-"))
        )
        self.inspect()
        self.record: dict[str, Any] = {}
        self.seconds: dict[str, float] = {}
        self.notes: list[str] = []

    def __enter__(self) -> "Run":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # A failing store must neither hide the first error nor hold it up.
        with impatient(), self.resources, suppress(OSError, MithridateError):
            if error is not None and self.record:
                self.mark("failed" if isinstance(error, Exception) else "interrupted")

    def inspect(self) -> None:
        try:
            earlier = read_record(self.folder)
        except OSError as error:
            raise InputError(f"cannot use {self.folder}: {error}") from None
        is_finished = earlier and earlier["status"] == "finished"
        self.finished_command = str(earlier["command"]) if earlier and is_finished else None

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
        running, workers = self.running, ExitStack()
        self.resources.push(workers)
        self.crew = crew = Crew(running, workload, self.progress, workers)
        how = {"workers": crew.layout.workers, "device": crew.device, "gpus": running.gpus}
        how["require"] = [each.typed for each in self.required]
        record = {
            "format_version": FORMAT_VERSION,
            "command": command,
            "settings": settings | how,
            "inputs": inputs,
            "versions": versions(),
        }
        if running.dry_run:
            raise Planned(self.plan(record, workload))
        chosen = "" if running.workers else " (chosen for this job's size; see --workers)"
        self.progress.say(f"Running {crew}{chosen}")
        self.take_folder(record)
        self.resources.push(workers)  # again, so that they end before the folder is given up
        self.steps = Steps(self.folder / STEPS, command, crew, self.progress, self.lease.check)
        return self.steps

    def take_folder(self, record: dict[str, Any]) -> None:
        try:
            lease = Lease(self.folder / STEPS / "lease", str(self.folder), self.progress.say)
            self.lease = self.resources.enter_context(lease)
            self.inspect()  # again, as the run that held it may have finished meanwhile
            self.record = record
            self.mark("running")
        except OSError as error:
            raise InputError(f"cannot write to {self.folder}: {error}") from None

    def plan(self, record: dict[str, Any], workload: Workload) -> Result:
        layout = self.crew.layout
        rows = [
            {"stage": each.name, "work": each.work, "seconds": round(layout.seconds(each), 1)}
            for each in workload.stages
        ]
        seconds = sum(map(layout.seconds, workload.stages))
        estimate = {
            "place": str(self.crew),
            "seconds": round(seconds + RAY_START_SECONDS * self.crew.uses_ray, 1),
            "bytes": layout.memory(workload),
        }
        summary = {"status": "planned", "rows": rows, "estimate": estimate, "notes": self.notes}
        return Result(record | {"status": "planned"}, summary | self.judged(None))

    def judged(self, rows: Sequence[dict[str, Any]] | None) -> dict[str, Any]:
        return {"requirements": [r.judged(rows) for r in self.required]} if self.required else {}

    def mark(self, status: str) -> None:
        if self.is_kept and not self.finished_command:
            self.lease.check()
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
            **self.judged(rows),
            "notes": self.notes,
        }
        self.record["settings"]["device"] = self.crew.device
        out = str(self.folder) if self.is_kept else None
        tables = {"edits": edits, "outcomes": outcomes, "additions": additions}
        spools = {name: table for name, table in tables.items() if isinstance(table, Spool)}
        tables |= {name: spool.finish() for name, spool in spools.items()}
        result = Result(self.record | {"status": "finished"}, summary, out=out, **tables)
        if self.is_kept and render:
            page = render(result)
            self.lease.check(afresh=True)
            result.save(self.folder, page, spools, self.archive())
        return result

    def archive(self) -> Store | None:
        """Commands share a folder for its steps, so another command's results are kept."""
        if self.finished_command in (None, self.record["command"]):
            return None
        place = self.folder / ("earlier-" + re.sub(r"\W", "-", str(self.finished_command)))
        read_record(place)  # refuses a folder that is someone else's
        self.progress.say(f"The results of {self.finished_command} move to {place}")
        return place


def check(running: Running) -> None:
    specs.look_up(
        specs.text("device", running.device), dict.fromkeys(["auto", "cpu", "cuda"]), "device"
    )
    if running.workers is not None:
        specs.whole("workers", running.workers, 1, MAX_WORKERS)
    if (share := running.gpus) is not None and not (
        isinstance(share, Real) and MIN_GPU_SHARE <= float(share) <= 1
    ):
        raise InputError(f"gpus is {share!r}; give a worker's share of one, from 0.01 to 1")
    for name in ("dashboard", "dry_run"):
        if not isinstance(getattr(running, name), bool):
            raise InputError(f"{name} is {getattr(running, name)!r}; give true or false")
    if running.address:
        specs.text("address", running.address)
        if running.dashboard:
            raise InputError("a cluster has its own dashboard; give an address or ask for one")
        if running.out is None:
            raise InputError("on a cluster, give an out that every node can read and write")


def versions() -> dict[str, str]:
    found = {"mithridate": mithridate.__version__, "python": platform.python_version()}
    for package in PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found
