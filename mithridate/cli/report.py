"""`mithridate report`"""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mithridate.cli.derive import Json
from mithridate.cli.output import show_table
from mithridate.engine.errors import InputError
from mithridate.engine.words import printable

if TYPE_CHECKING:
    from mithridate.engine.comparison import Comparison

COMPARISON = "comparison.html"
OUR_MARK = b'<meta name="generator" content="Mithridate">'


def report(
    runs: Annotated[
        list[str], Argument(metavar="RUN...", help="A run folder, or several to compare.")
    ],
    to: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Write the page (.html) or a table (.csv, .md, .tex) here.",
            show_default=f"the run's report.html, or {COMPARISON}",
        ),
    ] = None,
    table: Annotated[
        str, Option(metavar="NAME", help="What --to writes: rows, edits, outcomes or additions.")
    ] = "rows",
    json: Json = False,
) -> None:
    """Rebuild a run's report from its stored results, compare runs, or export a table."""
    from mithridate import reports
    from mithridate.engine.store import shown

    if to is None and table != "rows":
        raise InputError(f"--table needs a file to write; add --to {table}.csv")
    if len(runs) > 1:
        comparison, to = reports.compare(*runs), to or comparison_page()
        reports.export(comparison, to, table)
        if json:
            print(dumps(comparison.summary, indent=2))
            return
        show_comparison(comparison)
    else:
        result = reports.load(runs[0]) if to else reports.rebuild(runs[0])
        if to:
            reports.export(result, to, table)
        if json:
            print(dumps(result.summary, indent=2))
            return
        print(printable(" ".join(reports.finding(result))))
        to = to or f"{result.out}/report.html"
    print(printable(f"\nWrote {shown(to)}"))


def comparison_page() -> str:
    """Nobody named this file, so it takes the place only of an earlier comparison."""
    file = Path(COMPARISON)
    if file.is_file() and OUR_MARK not in file.read_bytes():
        raise InputError(f"{file} exists and is not Mithridate's; name another file with --to")
    return COMPARISON


def show_comparison(comparison: "Comparison") -> None:
    from mithridate.engine.exports import Sheet

    for run, entry in comparison.runs.items():
        print(printable(f"{run}: {entry.name}"))
    for warning in comparison.warnings:
        print(printable(f"Warning: {warning}"))
    for rows in filter(None, (comparison.settings, *comparison.tables().values())):
        sheet = Sheet.of(rows)
        print()
        show_table([dict(zip(sheet.titles, map(printable, c), strict=True)) for c in sheet.cells])
    for paragraph in comparison.finding:
        print(f"\n{printable(paragraph)}")
