"""Spreadsheets in the xlsx format. Formulas give the values that were saved with them."""

import io
import re
import zipfile
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

import numpy as np
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from mithridate.engine.cells import (
    SAMPLE_ROWS,
    SHEET,
    Cells,
    Record,
    Shape,
    check_size,
    find_header,
    headed,
    is_filled,
    outline,
    spelt,
    tabulate,
)
from mithridate.engine.errors import InputError

MAX_XML_BYTES, MAX_CELLS = 2**29, 20_000_000
REFERENCE = re.compile(r"([A-Z]*)(\d+)")


def read_sheet(data: bytes, source: str, shape: Shape) -> Cells:
    """Of several sheets, the longest of those that have a header, or else the longest."""
    sheets = filled_sheets(data, source)
    if not sheets:
        return Cells(None, [], np.arange(0), "row", format=SHEET)
    has_header = {n: find_header(s[:SAMPLE_ROWS], shape) is not None for n, s in sheets.items()}
    name = max(sheets, key=lambda name: (has_header[name], len(sheets[name])))
    plan = outline(sheets[name][:SAMPLE_ROWS], shape)
    rows = [row for row in sheets[name] if row.number >= plan.start and row.cells != plan.header]
    width = min(plan.width, len(sheets[name][0].cells))
    check_size(source, columns=width)
    note = f"{source} has {len(sheets)} sheets, of which {name!r} was read."
    return Cells(
        headed(plan.header, width),
        tabulate(rows, width),
        np.array([row.number for row in rows], int),
        "row",
        format=SHEET,
        original=name,
        notes=[note] * (len(sheets) > 1),
    )


def filled_sheets(data: bytes, source: str) -> dict[str, list[Record]]:
    found = {}
    try:
        check_unfolded(zipfile.ZipFile(io.BytesIO(data)), source)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible):
            first, values = typed_rows(book, name)
            rows = (Record(n, list(map(spelt, cells))) for n, cells in enumerate(values, first))
            found[name] = [row for row in rows if is_filled(row.cells)]
    except InputError:
        raise
    except Exception as error:  # zip, XML and the spreadsheet library have errors of their own
        raise InputError(f"{source}: not a readable xlsx file ({error})") from None
    return {name: rows for name, rows in found.items() if rows}


def typed_rows(book: CalamineWorkbook, name: str) -> tuple[int, list[list[Any]]]:
    """The number of the first row that holds anything, and the values from there on."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return 1 + (sheet.start or (0, 0))[0], sheet.to_python()


def check_unfolded(archive: zipfile.ZipFile, source: str) -> None:
    """The library makes each sheet a full rectangle, with a copy of a shared text in each cell."""
    if sum(member.file_size for member in archive.infolist()) > MAX_XML_BYTES:
        raise InputError(f"{source} is larger than the limit of 512 MB, unzipped; save it as CSV")
    if broken := archive.testzip():  # which also finds a member that is larger than it says
        raise zipfile.BadZipFile(f"{broken} is damaged")
    names = [name for name in archive.namelist() if name.lower().endswith(".xml")]
    survey = Survey(source)
    for name in sorted(names, key=lambda name: "sharedstrings" not in name.lower()):
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.CharacterDataHandler = survey.start, survey.text
        parser.buffer_text = True
        parser.ParseFile(archive.open(name))


@dataclass
class Survey:
    """Follows a workbook's XML, and stops at the first cell that takes it past a limit."""

    source: str
    lengths: list[int] = field(default_factory=list)  # of the shared texts
    tag: str = ""
    is_shared: bool = False
    in_sheet: bool = False
    row: int = 0
    column: int = 0
    height: int = 0
    width: int = 0
    earlier_cells: int = 0
    characters: int = 0

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self.tag = name.rpartition(":")[2]
        if self.tag == "si":
            self.lengths.append(0)
        elif self.tag == "sheetData":
            self.earlier_cells += self.height * self.width
            self.in_sheet, self.row, self.height, self.width = True, 0, 0, 0
        elif self.tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0
        elif self.tag == "c":
            self.is_shared, self.column = attributes.get("t") == "s", self.column + 1
            if place := REFERENCE.fullmatch(attributes.get("r", "").upper()):
                letters = enumerate(reversed(place[1]))
                self.row, self.column = (
                    int(place[2]),
                    sum((ord(c) - 64) * 26**i for i, c in letters),
                )
        elif self.tag in ("v", "is"):
            self.height, self.width = max(self.height, self.row), max(self.width, self.column)
            if self.earlier_cells + self.height * self.width > MAX_CELLS:
                raise InputError(
                    f"{self.source} spans more than the limit of {MAX_CELLS:,} cells (row "
                    f"{self.row:,}, column {self.column:,}); delete stray cells, or save it as CSV"
                )

    def text(self, text: str) -> None:
        if self.tag == "t" and self.lengths and not self.in_sheet:
            self.lengths[-1] += len(text)
        elif self.tag == "v" and self.is_shared and text.strip():
            self.characters += self.lengths[int(text)]
            check_size(self.source, self.characters)
