"""Reports from stored results: rebuild a run's page, compare runs, and export tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import PurePosixPath
from types import ModuleType

import jinja2
import pyarrow as pa

from mithridate.engine import specs
from mithridate.engine.comparison import MAX_RUNS, Comparison, Entry
from mithridate.engine.errors import InputError
from mithridate.engine.exports import Sheet, as_csv, as_latex, as_markdown, columns_of
from mithridate.engine.options import Location
from mithridate.engine.report import fill
from mithridate.engine.results import REPORT, TABLES, Result, Row
from mithridate.engine.store import Store, shown

__all__ = ["Comparison", "compare", "export", "finding", "load", "page", "rebuild"]

DOMAINS = ("graph", "text", "recsys")
WRITERS = {".md": as_markdown, ".tex": as_latex}
FORMATS = (".html", ".csv", *WRITERS)
Run = Location | Result


def load(run: Run) -> Result:
    """The results in a run folder, of any domain."""
    return run if isinstance(run, Result) else Result.load(run)


def finding(run: Run) -> list[str]:
    """The sentences that open the run's report."""
    with opened(run) as result:
        return domain_module(result, "findings").headline(result)


def page(run: Run) -> str:
    """The run's report, as HTML."""
    with opened(run) as result:
        if "prediction" in result.summary:
            raise InputError("an explanation has no page; export it as .csv, .md or .tex")
        return domain_module(result, "report").render_report(result)


def rebuild(folder: Location) -> Result:
    """Write the folder's `report.html` anew from its other files, and return its results."""
    result = Result.load(folder)
    write(Store.at(folder) / REPORT, page(result))
    return result


def compare(*runs: Run) -> Comparison:
    """Set runs beside the first: settings that differ, matching rows, and reasons for doubt."""
    if not 2 <= len(runs) <= MAX_RUNS:
        raise InputError(f"a comparison takes 2 to {MAX_RUNS} runs, and not {len(runs)}")
    entries = []
    for run in runs:
        with opened(run) as result:
            name = (run.out or "a run in memory") if isinstance(run, Result) else shown(run)
            findings = domain_module(result, "findings")
            entries.append(Entry(name, result, findings.headline(result), findings.terms(result)))
    return Comparison(entries)


def export(source: Run | Comparison, to: Location, table: str = "rows") -> None:
    """Write a run or a comparison to a file, whose ending picks the format.

    Args:
        source: A run folder, a result or a comparison.
        to: An `.html` file takes the whole page, and a `.csv`, `.md` or `.tex` file one table.
        table: `rows`, or a run's `edits`, `outcomes` or `additions`.
    """
    suffix = PurePosixPath(shown(to)).suffix.lower()
    if suffix not in FORMATS:
        raise InputError(f"cannot export to {shown(to)}: end its name in {', '.join(FORMATS)}")
    specs.look_up(table, dict.fromkeys(("rows", *TABLES)), "table")
    if table != "rows" and (suffix == ".html" or isinstance(source, Comparison)):
        raise InputError(f"the table {table} exports from one run, as .csv, .md or .tex")
    if isinstance(source, Comparison):
        text = source.page() if suffix == ".html" else rows_as(suffix, source.rows, [source.rows])
    else:
        text = page(source) if suffix == ".html" else table_as(suffix, source, table)
    write(Store.at(to), text)


def notebook_html(result: Result) -> str:
    """The finding and the tables, with no style sheet, which would restyle the whole notebook."""
    findings = domain_module(result, "findings")
    requirements = [each["text"] for each in result.summary.get("requirements", [])]
    return fill(
        "notebook.html",
        finding=findings.headline(result),
        sheets=[Sheet.of(rows) for rows in findings.tabled(result)],
        notes=requirements + result.notes,
    )


def table_as(suffix: str, run: Run, name: str) -> str:
    with opened(run) as result:
        if name == "rows":
            return rows_as(suffix, result.rows, domain_module(result, "findings").tabled(result))
    table: pa.Table | None = getattr(result, name)
    if table is None:
        raise InputError(f"this run of {result.record['command']} has no table {name}")
    rows = (row for batch in table.to_batches(10_000) for row in batch.to_pylist())
    if suffix == ".csv":
        return as_csv(table.column_names, rows)
    return WRITERS[suffix](Sheet.of(list(rows), table.column_names))


def rows_as(suffix: str, rows: list[Row], printed: list[list[Row]]) -> str:
    """Programs get every column. Documents get the printed tables, which fit a page."""
    if suffix == ".csv":
        return as_csv(columns_of(rows), rows)
    return "\n".join(WRITERS[suffix](Sheet.of(each)) for each in printed)


def domain_module(result: Result, name: str) -> ModuleType:
    """A record is only data, so it picks among the known domains and never names a module."""
    domain = result.record["command"].partition(" ")[0]
    specs.look_up(domain, dict.fromkeys(DOMAINS), "kind of run")
    return import_module(f"mithridate.{domain}.{name}")


@contextmanager
def opened(run: Run) -> Iterator[Result]:
    """The run's results. Files that were edited since may lack anything that a report reads."""
    result = load(run)
    try:
        yield result
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, jinja2.UndefinedError) as error:
        where = shown(result.out or "this run")
        raise InputError(f"the results of {where} are damaged ({error!r})") from error


def write(file: Store, text: str) -> None:
    try:
        if file.is_folder():
            raise InputError(f"{file} is a folder; name a file")
        file.write(text.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"cannot write {file}: {error}") from None
