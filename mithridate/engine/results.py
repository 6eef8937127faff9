"""What a finished run leaves in its folder, and reading it back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from mithridate.engine.datasets import Dataset
from mithridate.engine.errors import InputError
from mithridate.engine.spool import Spool
from mithridate.engine.store import Location, Store

FORMAT_VERSION = 1
RECORD, SUMMARY, REPORT, STEPS = "run.json", "summary.json", "report.html", "steps"
TABLES = ("edits", "outcomes", "additions")


@dataclass(frozen=True, repr=False)
class Result:
    """A run's results. `edits` and `outcomes` are None if the run stopped short of them."""

    record: dict[str, Any]  # run.json
    summary: dict[str, Any]  # summary.json
    edits: pa.Table | None = None
    outcomes: pa.Table | None = None
    out: str | None = None
    additions: pa.Table | None = None  # what a defence added to the training data

    @property
    def rows(self) -> list[dict[str, Any]]:
        return self.summary["rows"]

    @property
    def notes(self) -> list[str]:
        return self.summary["notes"]

    def __repr__(self) -> str:
        return f"Result(out={self.out!r}, rows={self.rows!r})"

    def save(self, folder: Store, report: str, spools: Mapping[str, Spool]) -> None:
        """Replace the folder's results. The record says `finished` only when all are in place."""
        (folder / RECORD).write_json(self.record | {"status": "running"})
        for name in (SUMMARY, REPORT, *TABLES):
            (folder / name).remove()
        for name in TABLES:
            if (table := getattr(self, name)) is not None:
                parts = spools[name].parts() if name in spools else [table]
                Dataset(folder / name).write_tables(parts)
        (folder / REPORT).write(report.encode(errors="replace"))
        (folder / SUMMARY).write_json(self.summary)
        (folder / RECORD).write_json(self.record)

    @classmethod
    def load(cls, out: Location) -> "Result":
        folder = Store.at(out)
        record = read_record(folder)
        if record is None or record["status"] != "finished":
            raise InputError(f"{folder} holds no finished run")
        datasets = {name: Dataset(folder / name) for name in TABLES}
        tables = {name: data.table() for name, data in datasets.items() if data.is_complete()}
        return cls(record, (folder / SUMMARY).read_json(), **tables, out=str(folder))


def read_record(folder: Store) -> dict[str, Any] | None:
    """The folder's record, or None if it has none. Refuses a folder that a run would damage."""
    if folder.exists() and not folder.is_folder():
        raise InputError(f"{folder} is a file; name a folder for the run")
    if not (folder / RECORD).exists():
        for name in (SUMMARY, REPORT, *TABLES):
            if (folder / name).exists():
                raise InputError(f"{folder / name} is not part of a run; name another folder")
        return None
    try:
        record = (folder / RECORD).read_json()
        ours = "mithridate" in record["versions"] and "status" in record
        newer = record["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        ours = newer = False
    if not ours:
        raise InputError(f"{folder / RECORD} is not a Mithridate run record; name another folder")
    if newer:
        raise InputError(f"{folder} was written by a newer Mithridate; upgrade to open it")
    return record
