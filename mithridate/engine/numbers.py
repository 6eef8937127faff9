"""A table's column of text as numbers or as times, with the line of a cell that is neither."""

from contextlib import suppress
from datetime import UTC, datetime

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.errors import InputError
from mithridate.engine.tables import TextTable

NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
LATEST_SECONDS = 1e11  # the year 5138; larger stamps count thousandths, or less


def as_numbers(table: TextTable, role: str, largest: float = 1e300) -> np.ndarray:
    """A comma is a decimal point."""
    column = table.columns[role]
    with suppress(pa.ArrowInvalid):  # plain numbers need no look at each distinct cell
        if (np.abs(found := column.cast(pa.float64()).to_numpy()) <= largest).all():
            return found
    cells = column.unique()
    commas = cells.filter(pc.match_substring(cells, ","))
    if pc.all(pc.match_substring_regex(commas, r"^[1-9]\d{0,2},\d{3}$")).as_py():
        where, cell = table.where(pc.index(column, commas[0]).as_py()), commas[0].as_py()
        raise InputError(f"{where}: the comma in {cell!r} may mark decimals or thousands; drop it")
    is_number = pc.match_substring_regex(cells, NUMBER)
    values = pc.replace_substring(pc.if_else(is_number, cells, "nan"), ",", ".").cast(pa.float64())
    found = values.take(pc.index_in(column, cells)).to_numpy()
    if (broken := np.flatnonzero(~(np.abs(found) <= largest))).size:
        cell = column[broken[0]].as_py()
        fault = "is not a number" if np.isnan(found[broken[0]]) else f"is beyond {largest:g}"
        raise InputError(f"{table.where(broken[0])}: the {role} {cell[:80]!r} {fault}")
    return found


def as_seconds(table: TextTable, role: str) -> np.ndarray:
    """Since 1970, from stamps or from dates in any usual spelling. With no zone, UTC."""
    column = table.columns[role]
    if pc.all(pc.match_substring_regex(column[:100], NUMBER)).as_py():
        stamps = as_numbers(table, role)
        if ((stamps > 20_000) & (stamps < 80_000)).all():  # a spreadsheet's days since 1900
            return ((stamps - 25_569) * 86_400).round()
        if not ((stamps > 19_000_000) & (stamps < 21_000_000)).all():  # else dates, as 20240131
            while np.abs(stamps).max() > LATEST_SECONDS:
                stamps = stamps / 1000
            return stamps
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        try:
            return column.cast(kind).cast(pa.int64()).to_numpy() / 1e9
        except pa.ArrowInvalid:
            continue
    return spelt_dates(table, role)


def spelt_dates(table: TextTable, role: str) -> np.ndarray:
    """Whether the day or the month comes first is told by any date whose day is past the 12th."""
    column = table.columns[role]
    cells = column.unique()
    parts = pc.extract_regex(
        cells, r"^(?P<first>\d{1,2})[-/.](?P<second>\d{1,2})[-/.]\d"
    ).drop_null()
    first, second = (np.array(parts.field(name).cast(pa.int8())) for name in ("first", "second"))
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first == month_first and (first != second).any():
        raise InputError(
            f"{table.where(0)}: in dates such as {column[0].as_py()!r}, the day cannot be told "
            "from the month; write them as 2024-01-31"
        )
    seconds = []
    for cell in cells.to_pylist():
        try:
            when = dateutil.parser.parse(
                cell, default=datetime(1970, 1, 1), dayfirst=bool(day_first)
            )
            seconds.append(when.replace(tzinfo=when.tzinfo or UTC).timestamp())
        except (ValueError, OverflowError):
            where = table.where(pc.index(column, cell).as_py())
            raise InputError(
                f"{where}: the {role} {cell[:80]!r} is no date or time stamp"
            ) from None
    return np.array(seconds)[pc.index_in(column, cells).to_numpy()]
