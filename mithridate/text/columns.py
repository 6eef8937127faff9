"""Which columns of a table hold the text, and which the label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.cells import DELIMITED, SHEET, Cells
from mithridate.engine.errors import InputError
from mithridate.engine.tables import bare, column_number

LABELS = "label labels class classindex category sentiment target polarity topic intent y".split()
TEXTS = "text sentence review reviewtext tweet comment commenttext message document phrase".split()
PARTS = [  # of a text, joined if the table has no column of the whole
    *("title", "headline", "subject", "summary", "description", "content", "body"),
    *("question", "questiontitle", "questioncontent", "answer", "bestanswer"),
]
SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Columns:
    """The user's choices, by header or by number from 1. Those left out are found."""

    text: tuple[str, ...] = ()
    label: str | None = None

    def is_header(self, row: Sequence[str]) -> bool:
        """Titles and data may hold one such word too, but among longer cells or alone."""
        named = [bare(name) for name in (*self.text, self.label or "") if not name.isdigit()]
        known = {bare(cell) for cell in row} & {*LABELS, *TEXTS, *PARTS, *named} - {""}
        is_terse = sum(map(bool, row)) > 1 and all(len(cell.split()) < 3 for cell in row)
        return len(known) > 1 or (bool(known) and is_terse)

    def pick(self, cells: Cells, source: str) -> tuple[Cells, list[int], int]:
        """The cells without any header that passed for a row, the text columns, and the label's."""
        if cells.header is None and cells.format in (DELIMITED, SHEET):
            cells = behead(cells)
        names = list(map(bare, cells.header or []))
        texts = [column_number(name, cells, source) for name in self.text]
        label = next((names.index(name) for name in LABELS if name in names), None)
        if self.label:
            label = column_number(self.label, cells, source)
        texts = (
            texts or [names.index(n) for n in TEXTS if n in names and names.index(n) != label][:1]
        )
        texts = texts or [i for i, name in enumerate(names) if name in PARTS and i != label]
        others = [i for i in range(len(cells.columns)) if i != label and i not in texts]
        others = [i for i in others if not is_index(cells, i)]
        if label is None:
            label = likely_label(cells, others, bool(texts))
            others = [i for i in others if i != label]
        if not texts and (cells.header is None or len(others) == 1):
            texts = [i for i in others if len(others) == 1 or is_prose(cells.columns[i])]
        if label is None or not texts:
            what = "label" if label is None else "text"
            found = (
                ", ".join(map(repr, cells.header or [])) or f"{len(cells.columns)} without header"
            )
            raise InputError(
                f"{source}: found no {what} column (it has {found[:200]}); name it with "
                f"--{what}-column"
            )
        return cells, texts, label


def filled(column: pa.ChunkedArray) -> list[str]:
    return [cell for cell in column[:SAMPLE_ROWS].to_pylist() if cell.strip()]


def is_prose(column: pa.ChunkedArray) -> bool:
    cells = filled(column)
    return 2 * sum(len(cell.split()) > 1 for cell in cells) > len(cells)


def is_index(cells: Cells, column: int) -> bool:
    """Row numbers or ids beside two other columns, or a column with nothing in it."""
    values = filled(cells.columns[column])
    is_counter = all(map(str.isdigit, values)) and len(set(values)) == len(values) > 5
    is_unheaded = cells.header is not None and not cells.header[column].strip()
    return not values or ((is_counter or is_unheaded) and len(cells.columns) > 2)


def likely_label(cells: Cells, columns: list[int], has_text: bool) -> int | None:
    """The one column that is no prose, or of two columns the shorter."""
    terse = [i for i in columns if not is_prose(cells.columns[i])]
    if len(terse) == 1 and (has_text or len(columns) > 1):
        return terse[0]
    if len(columns) == 2 - has_text:
        return min(columns, key=lambda i: pc.sum(pc.binary_length(cells.columns[i])).as_py())
    return None


def behead(cells: Cells) -> Cells:
    """A first row of unknown words is a header if it has a new one where the others repeat."""
    first = [column[0].as_py() for column in cells.columns]
    if 0 in cells.faults or any(len(cell.split()) > 2 or cell.isdigit() for cell in first):
        return cells
    for name, column in zip(first, cells.columns, strict=True):
        below = column[1:].unique().to_pylist()
        is_label = 2 * len(below) < len(column) or all(cell.isdigit() for cell in below)
        if below and is_label and name not in below:
            faults = {row - 1: fault for row, fault in cells.faults.items()}
            columns, numbers = [column[1:] for column in cells.columns], cells.numbers[1:]
            return replace(cells, header=first, columns=columns, numbers=numbers, faults=faults)
    return cells


def joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """With ". " between them, as the authors join a title and its description."""
    text = parts[0]
    for part in parts[1:]:
        is_alone = pc.or_(pc.equal(text, ""), pc.equal(part, ""))
        stop = pc.if_else(pc.match_substring_regex(text, r"[.?!]\s*$"), " ", ". ")
        text = pc.binary_join_element_wise(text, part, pc.if_else(is_alone, "", stop))
    return text
