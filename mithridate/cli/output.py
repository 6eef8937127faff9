"""Results on stdout."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mithridate.engine.results import Result

HIDDEN = ("defence", "budget", "retrains", "targets_without_edit", "damage_low", "damage_high")


def show(result: "Result", as_json: bool, sentences: Sequence[str] = ()) -> None:
    from mithridate.engine.report import figure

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
    say(*sentences, f"Report: {result.out}/report.html")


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


def say(*paragraphs: str) -> None:
    from mithridate.engine.progress import printable

    for paragraph in paragraphs:
        print(f"\n{printable(paragraph)}")
