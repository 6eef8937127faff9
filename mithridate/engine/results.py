"""What a finished run leaves in its folder, and reading it back."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.datasets import Dataset
from mithridate.engine.errors import InputError
from mithridate.engine.options import Location
from mithridate.engine.spool import Spool
from mithridate.engine.store import Store, shown

FORMAT_VERSION = 1
RECORD, SUMMARY, REPORT, STEPS = "run.json", "summary.json", "report.html", "steps"
TABLES = ("edits", "outcomes", "additions")
NONE, CONTROL = "none", "control"  # in rows: no defence, and no attack
Row = dict[str, Any]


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

    def _repr_html_(self) -> str:
        # Only the package above knows the domains, and so what the results mean.
        from mithridate.reports import notebook_html

        return notebook_html(self)

    def save(
        self, folder: Store, report: str, spools: Mapping[str, Spool], archive: Store | None = None
    ) -> None:
        """The new results are written aside first, so that a full disk costs none of the old.

        The record says `finished` only when all are in place. The old move to any `archive`.
        """
        drafts, names = folder / STEPS / "drafts", [REPORT, SUMMARY]
        drafts.remove()
        try:
            (drafts / REPORT).write(report.encode(errors="replace"))
            (drafts / SUMMARY).write_json(self.summary)
            (drafts / RECORD).write_json(self.record)
            for name in TABLES:
                if (table := getattr(self, name)) is not None:
                    parts = spools[name].parts() if name in spools else [table]
                    Dataset(drafts / name).write_tables(parts)
                    names.append(name)
            old, record = archive or drafts / "old", archive and (folder / RECORD).read()
            for name in (RECORD, SUMMARY, REPORT, *TABLES):
                (old / name).remove()
            (old / RECORD).write(record or b"")
            (folder / RECORD).write_json(self.record | {"status": "running"})
            for name in (SUMMARY, REPORT, *TABLES):
                if (folder / name).exists():
                    (folder / name).move(old / name)
            for name in (*names, RECORD):
                (drafts / name).move(folder / name)
        finally:
            drafts.discard()

    @classmethod
    def load(cls, out: Location) -> "Result":
        folder = Store.at(out)
        try:
            record = read_record(folder) if (folder / RECORD).exists() else None
            if record is None or record["status"] != "finished":
                raise InputError(f"{shown(out)} holds no finished run{hint(folder, record)}")
            datasets = {name: Dataset(folder / name) for name in TABLES}
            tables = {name: data.table() for name, data in datasets.items() if data.folder.exists()}
            return cls(record, (folder / SUMMARY).read_json(), **tables, out=str(folder))
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
            raise InputError(f"cannot read the run in {shown(out)}: {error}") from None


def hint(folder: Store, record: Row | None) -> str:
    if record is not None:
        return f": its status is {record['status']}. Repeat its command to resume it"
    if not folder.is_folder():
        return ": there is no such folder"
    inner = [each.name for each in folder.folders() if (each / RECORD).exists()]
    return f"; name some of the runs inside it: {', '.join(inner)}" if inner else ""


def grouped(rows: Iterable[Row], *keys: str) -> dict[Any, list[Row]]:
    """By the value of one key, or by the tuple of several keys' values."""
    found: dict[Any, list[Row]] = {}
    for row in rows:
        found.setdefault(itemgetter(*keys)(row), []).append(row)
    return found


def matching(table: pa.Table, wanted: Row) -> Iterator[pa.RecordBatch]:
    """The rows with these values, a batch at a time, as the table may be larger than memory."""
    for batch in table.to_batches(16_384):
        for key, value in wanted.items():
            batch = batch.filter(pc.equal(batch[key], value))
        yield batch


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
