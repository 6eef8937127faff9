"""Results on stdout."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

import mithridate
from mithridate.engine.errors import RequirementError
from mithridate.engine.lazy import import_quickly
from mithridate.engine.words import bounded, printable

if TYPE_CHECKING:
    from mithridate.engine.results import Result

BLANK = (None, "none")
WIDE = 100  # beyond which, what is the same in every row is said once, above the table


@contextmanager
def working() -> Iterator[None]:
    """Ray prints its warnings on stdout, which is for results alone."""
    try:
        with redirect_stdout(sys.stderr):
            import_quickly("mithridate.engine.commands")
            yield
    except KeyboardInterrupt:
        print("Interrupted. Repeat the command to resume.", file=sys.stderr)
        raise


def call(function: Callable[..., "Result"], json: bool, **options: Any) -> None:
    """Hand a command's options to its API function, and show the result."""
    options.setdefault("out", default_out(options["data"]))
    present(lambda: {"": function(progress=True, **options)}, json)


def default_out(data: str) -> str:
    return f"runs/{PurePosixPath(data.partition('?')[0]).name.split('.')[0] or 'run'}"


def present(work: Callable[[], Mapping[str, "Result"]], as_json: bool) -> None:
    """Results that miss a requirement are shown too, before the error."""
    try:
        with working():
            results = work()
    except RequirementError as error:
        show_all(error.results, as_json)
        raise
    show_all(results, as_json)


def show_all(results: Mapping[str, "Result"], as_json: bool) -> None:
    if as_json and len(results) > 1:
        runs = {name: result.summary for name, result in results.items()}
        status = next(iter(runs.values()))["status"]
        print(json.dumps({"status": status, "runs": runs}, indent=2))
        return
    for name, result in results.items():
        if len(results) > 1:
            print(f"\n{name}\n")
        show(result, as_json)


def show_plan(summary: Mapping[str, Any]) -> None:
    from mithridate.engine.progress import duration

    rows, estimate = summary["rows"], summary["estimate"]
    show_table(
        [{"stage": r["stage"], "work": r["work"], "time": duration(r["seconds"])} for r in rows]
    )
    print(
        f"\nIt would run {estimate['place']}, in roughly {duration(estimate['seconds'])} and "
        f"{estimate['bytes'] / 2**30:.1f} GB, or less time if finished steps are found. "
        "Nothing was written."
    )


def show(result: "Result", as_json: bool, sentences: Sequence[str] | None = None) -> None:
    """The tables and sentences that the run's domain makes of it."""
    if as_json:
        print(json.dumps(result.summary, indent=2))
        return
    if result.summary["status"] == "planned":
        return show_plan(result.summary)
    findings = mithridate.reports.domain_module(result, "findings")
    for number, rows in enumerate(findings.tabled(result)):
        print(end="\n" * bool(number))
        show_rows(rows)
    sentences = findings.told(result) if sentences is None else sentences
    met = [each["text"] for each in result.summary.get("requirements", ()) if each["met"]]
    sentences = [*sentences, *met]
    for paragraph in (*sentences, *([f"Report: {result.out}/report.html"] if result.out else [])):
        print(f"\n{printable(paragraph)}")


def show_rows(rows: list[dict[str, Any]]) -> None:
    keys = [key for key in rows[0] if not key.endswith(("_low", "_high"))]
    keys = [key for key in keys if key == "test_mrr" or any(row[key] not in BLANK for row in rows)]
    columns = {key: [printable(bounded(row, key)) for row in rows] for key in keys}
    if len(rows) > 2 and sum(max(map(len, [k, *cells])) + 2 for k, cells in columns.items()) > WIDE:
        alike = [key for key in keys if len(set(columns[key])) == 1]
        print(", ".join(f"{key}: {columns.pop(key)[0]}" for key in alike), end="\n" * bool(alike))
    show_table(
        [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    )


def show_table(rows: Sequence[dict[str, Any]]) -> None:
    """Never cut a cell to fit the terminal: a clipped figure is worse than a wrapped line."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(
        *rows[0], box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for row in rows:
        table.add_row(*row.values())
    Console(markup=False, emoji=False, width=1000).print(table)
