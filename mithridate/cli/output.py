"""Results on stdout."""

import json
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING, Any

from mithridate.engine.words import figure, printable

if TYPE_CHECKING:
    from mithridate.engine.results import Result

HIDDEN = ("budget", "retrains", "targets_without_edit", "decoy_mrr_before")
NOT_REPEATED = ("targets", "edits", "hits_at_1", "damage", "test_mrr", "decoy_mrr")  # for defences
BLANK = (None, "none")


def working() -> AbstractContextManager[object]:
    """Ray prints its warnings on stdout, which is for results alone."""
    return redirect_stdout(sys.stderr)


def show(result: "Result", as_json: bool, sentences: Sequence[str] = ()) -> None:
    if as_json:
        print(json.dumps(result.summary, indent=2))
        return
    show_rows([row for row in result.rows if row.get("defence") in BLANK], HIDDEN)
    if defended := [row for row in result.rows if row.get("defence") not in BLANK]:
        print()
        show_rows(defended, HIDDEN + NOT_REPEATED)
    for paragraph in (*sentences, *([f"Report: {result.out}/report.html"] if result.out else [])):
        print(f"\n{printable(paragraph)}")


def show_rows(rows: list[dict[str, Any]], hidden: tuple[str, ...]) -> None:
    keys = [key for key in rows[0] if key not in hidden and not key.endswith(("_low", "_high"))]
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
