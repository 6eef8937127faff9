"""Rows of results: as JSON Lines, as text, and sorted by how far they fall short."""

import json
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.sizes import SMALL, TENFOLD

MAX_GROWTH = 1.3  # of the time for a unit of work, from the usual size to ten times that
MIN_SECONDS = 0.05  # under which a growth is noise
LAYOUT = "{:<44} {:<7} {:>8} {:>6} {:>9} {:>6} {:>8} {:>6}  {}"
HEADER = LAYOUT.format("case", "size", "ours, s", "GB", "theirs, s", "GB", "ratio", "target", "")
LEGEND = (
    "A ratio is the baseline's time over ours. ! misses its target. "
    "? does not count: the quality is not shown to be as good."
)


def row_of(case: str, size: str, figure: Figure) -> dict:
    row = {"case": f"{case} {figure.part}".strip(), "size": size, **figure.ours._asdict()}
    if figure.theirs:
        row |= {f"baseline_{key}": value for key, value in figure.theirs._asdict().items()}
        row["ratio"] = figure.theirs.seconds / max(figure.ours.seconds, 1e-6)
    if figure.quality:
        row["quality"] = figure.quality._asdict()
    names = ("baseline", "target", "work", "unit", "note")
    return row | {name: value for name in names if (value := getattr(figure, name))}


def append(file: Path | str, row: dict) -> None:
    with open(file, "a") as stream:
        print(json.dumps(row, default=lambda number: number.item()), file=stream)


def read(file: Path) -> list[dict]:
    return [json.loads(each) for each in file.read_text().splitlines()]


def growth(row: dict, earlier: list[dict]) -> dict:
    """How time and memory for a unit of work have changed since the usual size."""
    usual = next((r for r in earlier if (r["case"], r["size"]) == (row["case"], SMALL)), {})
    if row["size"] != TENFOLD or not (row.get("work") and usual.get("work")):
        return {}
    scale = row["work"] / usual["work"]
    pairs = {"growth": "seconds", "memory_growth": "peak_bytes"}
    return {name: row[key] / usual[key] / scale for name, key in pairs.items() if usual[key]}


def shortfall(row: dict) -> float:
    """By what factor it misses a target. Up to 1, it does not."""
    factors = [row["target"] / row["ratio"]] if {"target", "ratio"} <= row.keys() else []
    if "growth" in row and row["seconds"] > MIN_SECONDS:
        factors += [row["growth"] / MAX_GROWTH, row.get("memory_growth", 0) / MAX_GROWTH]
    return max(factors, default=0)


def is_doubtful(row: dict) -> bool:
    return row.get("quality", {}).get("is_matched") is False


def number(value: float | None, suffix: str = "") -> str:
    if value is None:
        return ""
    return (f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}") + suffix


def duration(seconds: float) -> str:
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "us"))
    size, unit = next((each for each in units if seconds >= each[0]), (1e-9, "ns"))
    return number(seconds / size, f" {unit}")


def remarks(row: dict) -> list[str]:
    found = [f"against {row['baseline']}"] if "baseline" in row else []
    if quality := row.get("quality"):
        sides = filter(None, (number(quality["ours"]), number(quality["theirs"])))
        found.append(f"{quality['name']} {' / '.join(sides) or 'unknown'}")
    if "work" in row:
        found.append(f"{duration(row['seconds'] / row['work'])} per {row['unit']}")
    if "growth" in row:
        memory = f", memory {row['memory_growth']:.2f}x" if "memory_growth" in row else ""
        found.append(f"growth per unit {row['growth']:.2f}x{memory}")
    return found + [row.get("note")] * ("note" in row)


def line(row: dict) -> str:
    costs = [
        cell
        for side in ("", "baseline_")
        for peak in [row.get(f"{side}peak_bytes")]
        for cell in (number(row.get(f"{side}seconds")), f"{peak / 2**30:.2f}" if peak else "")
    ]
    ratio = number(row.get("ratio"), "x") + "?" * is_doubtful(row) + "!" * int(shortfall(row) > 1)
    target, rest = number(row.get("target"), "x"), "; ".join(remarks(row))
    return LAYOUT.format(row["case"], row["size"], *costs, ratio, target, rest).rstrip()


def summary(rows: list[dict]) -> str:
    gaps = sorted((row for row in rows if shortfall(row) > 1), key=shortfall, reverse=True)
    behind = [row for row in rows if row.get("ratio", 1) < 1 and "target" not in row]
    sections = {
        "Failed": [row for row in rows if row.get("failed")],
        f"Gaps, worst first (growth may be {MAX_GROWTH}x)": gaps,
        "Ratios that do not count": list(filter(is_doubtful, rows)),
        "Furthest behind a baseline with no target": sorted(behind, key=lambda r: r["ratio"])[:25],
    }
    return "\n".join(
        "\n".join([f"\n{title}:{' none' * (not some)}", *map(line, some)])
        for title, some in sections.items()
    )
