"""Results on stdout."""

import json
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, redirect_stdout
from importlib import import_module
from typing import TYPE_CHECKING, Any

import mithridate
from mithridate.cli.options import default_out
from mithridate.engine.words import figure, printable

if TYPE_CHECKING:
    from mithridate.engine.results import Result

BLANK = (None, "none")


def working() -> AbstractContextManager[object]:
    """Ray prints its warnings on stdout, which is for results alone."""
    return redirect_stdout(sys.stderr)


def call(domain: str, command: str, data: str, out: str | None, json: bool, **options: Any) -> None:
    """Hand a command's options to the API function of the same name, and show the result."""
    function = getattr(getattr(mithridate, domain), command)
    given = {name: value for name, value in options.items() if value not in (None, (), [])}
    with working():
        result = function(data, out=out or default_out(data), progress=True, **given)
    show(result, json)


def show(result: "Result", as_json: bool, sentences: Sequence[str] | None = None) -> None:
    """The tables and sentences that the run's domain makes of it."""
    if as_json:
        print(json.dumps(result.summary, indent=2))
        return
    findings = import_module(f"mithridate.{result.record['command'].split()[0]}.findings")
    for number, rows in enumerate(findings.tabled(result)):
        print(end="\n" * bool(number))
        show_rows(rows)
    sentences = findings.told(result) if sentences is None else sentences
    for paragraph in (*sentences, *([f"Report: {result.out}/report.html"] if result.out else [])):
        print(f"\n{printable(paragraph)}")


def show_rows(rows: list[dict[str, Any]]) -> None:
    keys = [key for key in rows[0] if not key.endswith(("_low", "_high"))]
    keys = [key for key in keys if key == "test_mrr" or any(row[key] not in BLANK for row in rows)]
    show_table([{key: cell(row, key) for key in keys} for row in rows])


def cell(row: dict[str, Any], key: str) -> str:
    bounds = [row.get(f"{key}_{end}") for end in ("low", "high")]
    interval = "" if None in bounds else f" ({', '.join(map(figure, bounds))})"
    return printable(figure(row[key]) + interval)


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
