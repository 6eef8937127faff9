"""`--require`: limits that a run's rows must meet, for gating a CI job."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.engine.options import Names
from mithridate.engine.results import Row

SIGNS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
LIMIT = re.compile(r"\s*(\w+)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*", re.I)


@dataclass(frozen=True)
class Measures:
    """The columns of a command's rows. An interval's ends are measures too, as `damage_high`."""

    names: str  # that tell the rows apart
    plain: str
    intervals: str = ""  # the measures that have one

    @property
    def known(self) -> list[str]:
        ends = ("", "_low", "_high")
        return [*self.plain.split(), *(n + end for n in self.intervals.split() for end in ends)]


@dataclass(frozen=True)
class Requirement:
    """It must hold in every row that it selects. Nothing that was not measured passes."""

    typed: str
    measure: str
    sign: str
    limit: float
    selection: Mapping[str, str]
    names: Sequence[str]

    @classmethod
    def parse(cls, typed: str, measures: Measures) -> "Requirement":
        limit, *filters = re.split(r"\s+for\s+", typed)
        pairs = [[part.strip() for part in each.split("=", 1)] for each in filters]
        if not (match := LIMIT.fullmatch(limit)) or any(len(pair) != 2 for pair in pairs):
            raise InputError(
                f"require is {typed!r}; write it as 'MEASURE<=0.1' or "
                "'MEASURE>=0.1 for attack=NAME', in quotes"
            )
        specs.look_up(match[1].lower(), dict.fromkeys(measures.known), "measure")
        for name, _ in pairs:
            specs.look_up(name, dict.fromkeys(measures.names.split()), "column")
        selection = {name: value for name, value in pairs}
        return cls(
            typed, match[1].lower(), match[2], float(match[3]), selection, measures.names.split()
        )

    def judged(self, rows: Sequence[Row] | None) -> dict[str, Any]:
        met, why = (False, "a dry run measures nothing") if rows is None else self.verdict(rows)
        text = f"{self.typed} is {'met' if met else 'missed'}: {why}."
        return {"requirement": self.typed, "met": met, "text": text}

    def verdict(self, rows: Sequence[Row]) -> tuple[bool, str]:
        for name, value in self.selection.items():
            present = dict.fromkeys(str(row.get(name)) for row in rows)
            if not (rows := [row for row in rows if is_alike(row.get(name), value)]):
                return (
                    False,
                    f"no row was measured with that {name}, only with {', '.join(present)}",
                )
        if not rows:
            return False, "no row was measured"
        if blank := [row for row in rows if row.get(self.measure) is None]:
            return False, (
                f"{self.measure} was not measured for {self.named(blank[0])}; "
                "to leave that row out, select others with 'for COLUMN=VALUE'"
            )
        worst = (min if ">" in self.sign else max)(rows, key=lambda row: row[self.measure])
        met = all(SIGNS[self.sign](row[self.measure], self.limit) for row in rows)
        return met, f"the worst is {worst[self.measure]:.4g}, for {self.named(worst)}"

    def named(self, row: Row) -> str:
        return ", ".join(f"{name}={row[name]}" for name in self.names if row.get(name) is not None)


def is_alike(value: Any, typed: str) -> bool:
    """A share may be typed as it was for its option: 0.03, .03 or 3%."""
    if isinstance(value, float):
        with suppress(ValueError):
            return math.isclose(value, specs.fraction(typed))
    return str(value) == typed


def parse_all(given: Names, measures: Measures) -> list[Requirement]:
    typed = specs.listed(given, "require") if given not in (None, [], ()) else []
    return [Requirement.parse(each, measures) for each in typed]
