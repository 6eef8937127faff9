"""Line charts and plots of intervals, laid out for `templates/parts.html`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

COLOURS = ("#3b7dd8", "#e39b1b", "#d6453d", "#2a9d74", "#9467bd", "#8c6d5a", "#d864b0", "#7f8894")
Point = tuple[float, float, float | None, float | None]  # x, y, and the ends of y's interval


class Line(NamedTuple):
    title: str
    points: Sequence[Point]

    @classmethod
    def of(cls, title: str, rows: Sequence[Mapping[str, Any]], x: str, y: str) -> "Line":
        """Through the rows in which `y` was measured."""
        measured = [row for row in rows if row[y] is not None]
        return cls(title, [(r[x], r[y], r[f"{y}_low"], r[f"{y}_high"]) for r in measured])


@dataclass(frozen=True)
class Chart:
    """All places are in pixels."""

    lines: list[Line]
    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    width, height = 480, 280
    left, right, top, bottom = 44, 460, 26, 236

    @staticmethod
    def colour(number: int) -> str:
        return COLOURS[number % len(COLOURS)]


def chart(
    lines: Sequence[Line],
    x_title: str,
    y_title: str,
    y_range: Sequence[float] = (0,),
    x_label: Callable[[float], str] = "{:,.10g}".format,
) -> Chart:
    """The y axis takes in `y_range` as well as the points."""
    points = [point for line in lines for point in line.points]
    ys = [*y_range, *(y for point in points for y in point[1:] if y is not None)]
    x, x_ticks = axis([point[0] for point in points] or [0], Chart.left, Chart.right)
    y, y_ticks = axis(ys, Chart.bottom, Chart.top)

    def placed(point: Point) -> Point:
        low, high = (point[1] if end is None else end for end in point[2:])
        return x(point[0]), y(point[1]), y(low), y(high)

    return Chart(
        [Line(line.title, list(map(placed, line.points))) for line in lines],
        x_title,
        y_title,
        [(x(tick), x_label(tick)) for tick in x_ticks],
        [(y(tick), f"{tick:z,.10g}") for tick in y_ticks],
    )


class Bar(NamedTuple):
    """One estimate in a plot of intervals."""

    label: str
    value: float | None
    low: float | None = None
    high: float | None = None
    tone: str = "plain"  # or harm, or help
    series: int | None = None  # picks a colour in place of the tone's
    tag: str = ""  # names the series

    @classmethod
    def of(cls, label: str, row: Mapping[str, Any], key: str) -> "Bar":
        return cls(label, row[key], row.get(f"{key}_low"), row.get(f"{key}_high"))

    def toned(self, tone: str, sign: int = 1) -> "Bar":
        """In that tone only if the whole interval is on this side of zero."""
        is_clear = all(end is not None and sign * end > 0 for end in (self.low, self.high))
        return self._replace(tone=tone) if is_clear else self


@dataclass(frozen=True)
class Intervals:
    """All places are in per cent of the width, so that the text keeps its size on any screen."""

    title: str
    bars: Sequence[Bar]
    place: Callable[[float], float]
    ticks: list[tuple[float, str]]
    form: str

    def spell(self, value: float) -> str:
        return format(value, self.form)

    colour = staticmethod(Chart.colour)


def intervals(
    bars: Sequence[Bar], title: str, takes_in: Sequence[float] = (0,), form: str = "z,.3f"
) -> Intervals:
    values = [v for bar in bars for v in (bar.value, bar.low, bar.high) if v is not None]
    low, high = min([*takes_in, *values]), max([*takes_in, *values])
    high += low == high

    def place(value: float) -> float:
        return round(100 * (value - low) / (high - low), 1)

    # The ends are the figures' own: a round tick below a slightly negative bound wastes a third.
    ticks = [tick for tick in axis([low, high], 0, 1, 7)[1] if 0 <= place(tick) <= 100]
    label = percent if form.endswith("%") else "{:z,.10g}".format
    return Intervals(title, bars, place, [(place(tick), label(tick)) for tick in ticks], form)


def percent(share: float) -> str:
    return f"{100 * share:z.6g}%"


def axis(
    values: Sequence[float], start: int, end: int, steps: int = 5
) -> tuple[Callable[[float], float], list[float]]:
    """A value's place, and round ticks that take in the values, which span at most `steps`."""
    span = (max(values) - min(values)) or 1
    unit = 10 ** math.floor(math.log10(span / steps))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= span / (steps + 0.001))
    first = math.floor(min(values) / step + 1e-9)
    count = max(1, math.ceil(max(values) / step - 1e-9) - first)
    ticks = [(first + i) * step for i in range(count + 1)]
    return lambda value: round(start + (end - start) * (value / step - first) / count, 1), ticks
