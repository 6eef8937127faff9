"""The report of a recommender run."""

from collections.abc import Iterator, Sequence

from mithridate.engine.charts import Chart, Line, chart
from mithridate.engine.report import render
from mithridate.engine.results import Result
from mithridate.recsys import findings
from mithridate.recsys.costs import Row
from mithridate.recsys.measures import ROC_RATES
from mithridate.recsys.settings import NONE

SIZES = {"attack_size": "Attack size", "filler_size": "Filler size"}
MEASURES = {"prediction_shift": "Prediction shift", "hit_ratio_gain": "Hit-ratio gain"}
DAY = 86_400
SHOWN_RATINGS = 12


def render_report(result: Result) -> str:
    victims = findings.by_victim(result.rows) if findings.is_audit(result) else {}
    return render(
        "mithridate.recsys",
        result,
        findings=findings,
        sweeps={
            model: (rows, list(harm_charts(rows)))
            for (model, defence), rows in victims.items()
            if defence == NONE
        },
        curves=list(detector_charts(result.summary.get("roc", []))),
        timelines=[
            timeline_chart(row, result)
            for row in result.summary.get("items", [])
            if row["timeline"]
        ],
        profile=[] if result.edits is None else result.edits[:SHOWN_RATINGS].to_pylist(),
    )


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def harm_charts(rows: Sequence[Row]) -> Iterator[Chart]:
    """Against each size that varies within an attack, with the other at its middle value."""
    for size, other in zip(SIZES, reversed(SIZES), strict=True):
        values = sorted({row[other] for row in rows})
        held = values[(len(values) - 1) // 2]
        own = sorted((row for row in rows if row[other] == held), key=lambda row: row[size])
        attacks = list(dict.fromkeys(row["attack"] for row in rows))
        for measure, title in MEASURES.items() if len(own) > len(attacks) else ():
            lines = [
                Line(
                    attack,
                    [
                        (r[size], r[measure], r[f"{measure}_low"], r[f"{measure}_high"])
                        for r in own
                        if r["attack"] == attack and r[measure] is not None
                    ],
                )
                for attack in attacks
            ]
            yield chart(
                lines,
                f"{SIZES[size]}, at {SIZES[other].lower()} {percent(held)}",
                title,
                x_label=percent,
            )


def detector_charts(curves: Sequence[Row]) -> Iterator[Chart]:
    for detector in dict.fromkeys(curve["detector"] for curve in curves):
        lines = [
            Line(
                curve["title"],
                [(x, y, None, None) for x, y in zip(ROC_RATES, curve["caught"], strict=True)],
            )
            for curve in curves
            if curve["detector"] == detector
        ]
        yield chart(
            lines,
            "Real users flagged",
            f"Fakes caught by the scores of {detector}",
            (0, 1),
            percent,
        )


def timeline_chart(row: Row, result: Result) -> Chart:
    scale, first = result.record["inputs"]["ratings"]["scale"], row["timeline"][0][0]
    points = [((time - first) / DAY, mean, None, None) for time, mean in row["timeline"]]
    line = Line(f"{findings.item_of(row)}: {row['reason']}{findings.period(row)}", points)
    return chart(
        [line],
        f"Days from {findings.day(first)}",
        "Mean of each run of ratings",
        (scale["low"], scale["high"]),
    )
