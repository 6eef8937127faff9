"""Several runs side by side: what differs between them, and what they measured."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import Any, NamedTuple

from mithridate.engine.charts import Bar, Intervals, intervals
from mithridate.engine.exports import Sheet, columns_of
from mithridate.engine.report import command_line, fill
from mithridate.engine.results import NONE, Result, Row, grouped
from mithridate.engine.words import counted, listed

MAX_RUNS = len(ascii_uppercase)
PARTS = ("", "_low", "_high")


class Terms(NamedTuple):
    """How a domain's run is compared."""

    rows: list[Row]
    identity: Sequence[str]  # the columns that tell rows apart
    measures: Mapping[str, str]  # the columns to compare, with their titles
    basis: Mapping[str, Any]  # what a fair comparison holds equal, each under a noun


class Entry(NamedTuple):
    name: str
    result: Result
    finding: list[str]
    terms: Terms


@dataclass(frozen=True, repr=False)
class Comparison:
    """The runs are lettered from A, and every difference is from A."""

    entries: Sequence[Entry]

    @property
    def runs(self) -> dict[str, Entry]:
        return dict(zip(ascii_uppercase, self.entries, strict=False))

    @cached_property
    def settings(self) -> list[Row]:
        """The settings, inputs and package versions that are not the same in all runs."""
        records = {run: dict(leaves(entry.result.record)) for run, entry in self.runs.items()}
        return [
            {"setting": key.removeprefix("settings.")}
            | {run: record.get(key) for run, record in records.items()}
            for key in columns_of(records.values())
            if varies([record.get(key) for record in records.values()]) and is_telling(key, records)
        ]

    @cached_property
    def identity(self) -> list[str]:
        """The columns on which rows are matched.

        One with a single value in each run is left out, so that a run of one model meets a run of
        another. What is left out shows among the settings.
        """
        names = dict.fromkeys(key for entry in self.entries for key in entry.terms.identity)
        return [key for key in names if self.tells_apart(key)]

    def tells_apart(self, key: str) -> bool:
        columns = [[row.get(key) for row in entry.terms.rows] for entry in self.entries]
        if key == "attack":  # names the row, and one attack's figures are never another's
            return any(map(any, columns))
        return any(map(varies, columns))

    @cached_property
    def matches(self) -> dict[tuple[Any, ...], dict[str, Row]]:
        found: dict[tuple[Any, ...], dict[str, Row]] = {}
        for run, entry in self.runs.items():
            for row in entry.terms.rows:
                found.setdefault(tuple(map(row.get, self.identity)), {})[run] = row
        return found

    @cached_property
    def measures(self) -> dict[str, str]:
        return {
            key: title
            for entry in self.entries
            for key, title in entry.terms.measures.items()
            if any(row.get(key) is not None for row in entry.terms.rows)
        }

    @cached_property
    def rows(self) -> list[Row]:
        """For each measure and matched row: each run's figure and interval, and the differences."""
        return [
            {"measure": measure, **dict(zip(self.identity, key, strict=True))}
            | self.figures(own, measure)
            for measure in self.measures
            for key, own in self.matches.items()
            if any(row.get(measure) is not None for row in own.values())
        ]

    def figures(self, rows: Mapping[str, Row], measure: str) -> Row:
        found: Row = {
            run + part: rows.get(run, {}).get(measure + part) for run in self.runs for part in PARTS
        }
        for run in list(self.runs)[1:]:
            is_known = None not in (found["A"], found[run])
            found[f"{run}_minus_A"] = found[run] - found["A"] if is_known else None
            found[f"{run}_clear_of_A"] = are_apart(found, run)
        return found

    @cached_property
    def warnings(self) -> list[str]:
        first, *others = self.entries
        found = []
        for run, other in zip(ascii_uppercase[1:], others, strict=False):
            commands = [entry.result.record["command"] for entry in (first, other)]
            ours, theirs = first.terms.basis, other.terms.basis
            if varies(commands):
                found.append(f"A is a run of {commands[0]}, and {run} of {commands[1]}.")
            if unequal := [noun for noun in ours if noun in theirs and ours[noun] != theirs[noun]]:
                found.append(
                    f"A and {run} differ in their {listed(unequal)}, which alone may explain a "
                    "difference."
                )
            if not any({"A", run} <= set(own) for own in self.matches.values()):
                found.append(f"No row of {run} matches one of A.")
        if varies([entry.result.record["versions"]["mithridate"] for entry in self.entries]):
            found.append("Different versions of Mithridate made these runs.")
        if 0 < (shared := sum(map(len, self.tables().values()))) < len(self.rows):
            lone = counted(len(self.rows) - shared, "figure")
            found.append(f"Not shown: {lone} that only one run has. A CSV export has all.")
        return found

    @cached_property
    def finding(self) -> list[str]:
        return [self.verdict(run) for run in list(self.runs)[1:]]

    def verdict(self, run: str) -> str:
        """By the first measure that both runs have."""
        change = f"{run}_minus_A"
        if not (shared := [row for row in self.rows if row[change] is not None]):
            return f"{run} has no figure to set beside one of A."
        if not any(row[change] for row in shared):
            return f"{run} equals A in {counted(len(shared), 'shared figure')}."
        measure = next(row["measure"] for row in shared if row[change])
        own = [row for row in shared if row["measure"] == measure]
        row = max(own, key=lambda row: (bool(row[f"{run}_clear_of_A"]), abs(row[change])))
        doubt = {
            True: "Their intervals do not overlap.",
            False: "Their intervals overlap, so this may be noise.",
            None: "There are no intervals to judge that by.",
        }[row[f"{run}_clear_of_A"]]
        return (
            f"The clearest change in {measure.replace('_', ' ')} is for {self.label(row)}: from "
            f"{row['A']:z,.3f} in A to {row[run]:z,.3f} in {run}. {doubt}"
        )

    def label(self, row: Row) -> str:
        words = [
            row[key] if key in ("model", "attack") else f"{key.replace('_', ' ')} {row[key]}"
            for key in self.identity
            if row[key] not in (None, NONE)
        ]
        return ", ".join(words) or "the whole run"

    def plot(self, measure: str) -> Intervals:
        bars = []
        for row in self.tables()[measure]:
            label = self.label(row)
            for number, run in enumerate(self.runs):
                if row[run] is not None:
                    bars.append(Bar.of(label, row, run)._replace(series=number, tag=run))
                    label = ""
        return intervals(bars, "Each run's figure")

    def tables(self) -> dict[str, list[Row]]:
        """By measure, the rows in which at least two runs have a figure."""
        shared = [row for row in self.rows if sum(row[run] is not None for run in self.runs) > 1]
        return grouped(shared, "measure")

    @property
    def summary(self) -> Row:
        names = {run: entry.name for run, entry in self.runs.items()}
        parts = ("finding", "warnings", "settings", "rows")
        return {"runs": names} | {part: getattr(self, part) for part in parts}

    def page(self) -> str:
        commands = {run: command_line(entry.result.record) for run, entry in self.runs.items()}
        return fill("comparison.html", comparison=self, commands=commands)

    def __repr__(self) -> str:
        return f"Comparison({', '.join(repr(entry.name) for entry in self.entries)})"

    def _repr_html_(self) -> str:
        names = [f"{run}: {entry.name}" for run, entry in self.runs.items()]
        sheets = [Sheet.of(rows) for rows in (self.settings, *self.tables().values()) if rows]
        notes = names + self.warnings
        return fill("notebook.html", finding=self.finding, sheets=sheets, notes=notes)


def varies(values: Sequence[Any]) -> bool:
    return any(value != values[0] for value in values)


def are_apart(figures: Row, run: str) -> bool | None:
    """Runs may share targets and seeds, so their difference gets no interval of its own."""
    ends = [figures[name + part] for name in ("A", run) for part in PARTS[1:]]
    return None if None in ends else ends[0] > ends[3] or ends[2] > ends[1]


def leaves(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            yield prefix + key, ", ".join(map(str, value)) or None
        else:
            yield prefix + key, None if value is None else str(value)


def is_telling(key: str, records: Mapping[str, Row]) -> bool:
    """The description of a model or a method that only some runs have repeats their settings."""
    is_description = key.startswith(("inputs.methods.", "inputs.recipes.", "inputs.models."))
    return not is_description or all(key in record for record in records.values())
