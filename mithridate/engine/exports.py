"""Tables as CSV, Markdown and LaTeX, in each of which users' text stays text."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from mithridate.engine.results import NONE, Row
from mithridate.engine.words import bounded, printable

FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# An underscore inside a word means nothing to Markdown, and column names are full of them.
MARKDOWN_MARKS = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # or the \\ before a row would take them as its own
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


class Sheet(NamedTuple):
    """A table for people: figures are rounded, and each has its interval beside it."""

    titles: list[str]
    is_numeric: list[bool]
    cells: list[list[str]]

    @classmethod
    def of(cls, rows: Sequence[Row], columns: Sequence[str] = ()) -> "Sheet":
        """Without `columns`, those that say something in some row."""
        names = list(columns) or [
            key for key in columns_of(rows) if any(row.get(key) not in (None, NONE) for row in rows)
        ]
        keys = [key for key in names if not is_bound(key, names)]
        rows = [{key: flat(row.get(key)) for key in names} for row in rows]
        return cls(
            keys,
            [not any(isinstance(row[key], str) for row in rows) for key in keys],
            [[bounded(row, key) for key in keys] for row in rows],
        )


def columns_of(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def is_bound(key: str, columns: Sequence[str]) -> bool:
    stem, _, end = key.rpartition("_")
    return end in ("low", "high") and stem in columns


def flat(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def as_csv(columns: Sequence[str], rows: Iterable[Row]) -> str:
    """With every digit of each figure."""
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(map(csv_cell, columns))
    writer.writerows([csv_cell(row.get(key)) for key in columns] for row in rows)
    return stream.getvalue()


def csv_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    if isinstance(value, str) and FORMULA.match(value) and not NEGATIVE_NUMBER.fullmatch(value):
        return f"'{value}"
    return flat(value)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def as_markdown(sheet: Sheet) -> str:
    def escaped(cells: Sequence[str]) -> list[str]:
        return [MARKDOWN_MARKS.sub(r"\\\g<0>", one_line(c)).translate(ENTITIES) for c in cells]

    rule = ["---:" if is_numeric else "---" for is_numeric in sheet.is_numeric]
    lines = [escaped(sheet.titles), rule, *map(escaped, sheet.cells)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_latex(sheet: Sheet) -> str:
    """A plain `tabular`, which needs no package."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(one_line(cell).translate(LATEX) for cell in cells) + r" \\"

    alignment = "".join("r" if is_numeric else "l" for is_numeric in sheet.is_numeric)
    head = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", line(sheet.titles), r"\hline"]
    return "\n".join([*head, *map(line, sheet.cells), r"\hline", r"\end{tabular}", ""])
