"""Results on stdout."""

import json
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING, Any

from mithridate.engine.words import figure, printable

if TYPE_CHECKING:
    from mithridate.engine.results import Result

HIDDEN = ("defence", "budget", "retrains", "targets_without_edit", "damage_low", "damage_high")


def working() -> AbstractContextManager[object]:
    """Ray prints its warnings on stdout, which is for results alone."""
    return redirect_stdout(sys.stderr)


def show(result: "Result", as_json: bool, sentences: Sequence[str] = ()) -> None:
    if as_json:
        print(json.dumps(result.summary, indent=2))
        return
    rows = []
    for row in result.rows:
        cells = {key: figure(value) for key, value in row.items() if key not in HIDDEN}
        if "damage" in row:
            cells["damage"] += f" ({figure(row['damage_low'])}, {figure(row['damage_high'])})"
        rows.append(cells)
    show_table(rows)
    for paragraph in (*sentences, f"Report: {result.out}/report.html"):
        print(f"\n{printable(paragraph)}")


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
