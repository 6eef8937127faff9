"""The report of a recommender run."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from mithridate.engine.charts import Bar, Chart, Intervals, Line, chart, intervals, percent
from mithridate.engine.report import render
from mithridate.engine.results import NONE, Result, Row, grouped, matching
from mithridate.recsys import findings
from mithridate.recsys.goals import harm_of, sign
from mithridate.recsys.ratings import DAY
from mithridate.recsys.roc import ROC_RATES

SIZES = {"attack_size": "Attack size", "filler_size": "Filler size"}
MEASURES = {"prediction_shift": "Prediction shift", "hit_ratio_gain": "Hit-ratio gain"}
SHOWN_RATINGS, SHOWN_PROFILES = 24, 6


def render_report(result: Result) -> str:
    victims = grouped(result.rows, "model", "defence") if findings.is_audit(result) else {}
    return render(
        "mithridate.recsys",
        result,
        findings.headline(result),
        findings=findings,
        victims=victims,
        harm_plot=harm_plot,
        defence_plot=lambda model: defence_plot(grouped(result.rows, "model")[model]),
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
        profiles=list(first_profiles(result)) if victims else [],
    )


def at_their_strongest(rows: Sequence[Row]) -> list[Row]:
    """A row for each attack, the most harmful first."""
    best = map(findings.strongest, grouped(rows, "attack").values())
    return sorted(best, key=harm_of, reverse=True)


def sized(row: Row) -> str:
    return f"{row['attack']} ({percent(row['attack_size'])}, {percent(row['filler_size'])})"


def harm_plot(rows: Sequence[Row], measure: str) -> Intervals:
    bars = [
        Bar.of(sized(row), row, measure).toned("harm", sign(row))
        for row in at_their_strongest(rows)
    ]
    title = f"{MEASURES[measure]} of each attack at its strongest (attack size, filler size)"
    return intervals(bars, title, form="+z.1%" if measure == "hit_ratio_gain" else "+z.2f")


def defence_plot(rows: Sequence[Row]) -> Intervals:
    """Of one model: each attack at its strongest, without a defence and under each."""
    bars, defences = [], list(grouped(rows, "defence"))
    for attack in at_their_strongest([row for row in rows if row["defence"] == NONE]):
        for row in (row for row in rows if sized(row) == sized(attack)):
            bar = Bar.of(sized(row) if row is attack else "", row, "prediction_shift")
            bars.append(bar._replace(series=defences.index(row["defence"]), tag=row["defence"]))
    return intervals(bars, "Prediction shift, by defence", form="+z.2f")


def first_profiles(result: Result) -> Iterator[Row]:
    """Each attack's first profile, with the rating of its target in front."""
    scale = result.record["inputs"]["ratings"]["scale"]
    low, span = scale["low"], scale["high"] - scale["low"] or 1
    arms = at_their_strongest([row for row in result.rows if row["defence"] == NONE])
    for arm in arms[:SHOWN_PROFILES]:
        if ratings := first_profile(result, arm):
            ratings.sort(key=lambda edit: edit["item"] != edit["target"])
            for edit in ratings:
                edit["height"] = (edit["rating"] - low) / span
            yield ratings[0] | {"count": len(ratings), "ratings": ratings[:SHOWN_RATINGS]}


def first_profile(result: Result, arm: Row) -> list[Row]:
    wanted = {key: arm[key] for key in ("attack", *SIZES)}
    edits = (edit for batch in matching(result.edits, wanted) for edit in batch.to_pylist())
    if (first := next(edits, None)) is None:
        return []
    keys = ("model", "target", "user")
    return [first, *takewhile(lambda edit: all(edit[key] == first[key] for key in keys), edits)]


def harm_charts(rows: Sequence[Row]) -> Iterator[Chart]:
    """Against each size that varies within an attack, with the other at its middle value."""
    for size, other in zip(SIZES, reversed(SIZES), strict=True):
        values = sorted({row[other] for row in rows})
        held = values[(len(values) - 1) // 2]
        own = sorted((row for row in rows if row[other] == held), key=lambda row: row[size])
        attacks, by_attack = list(grouped(rows, "attack")), grouped(own, "attack")
        if len(own) <= len(attacks):
            continue
        x_title = f"{SIZES[size]}, at {SIZES[other].lower()} {percent(held)}"
        for measure, title in MEASURES.items():
            lines = [Line.of(name, by_attack.get(name, []), size, measure) for name in attacks]
            yield chart(lines, x_title, title, x_label=percent)


def detector_charts(curves: Sequence[Row]) -> Iterator[Chart]:
    def line(curve: Row) -> Line:
        pairs = zip(ROC_RATES, curve["caught"], strict=True)
        return Line(curve["title"], [(x, y, None, None) for x, y in pairs])

    for detector, own in grouped(curves, "detector").items():
        y_title = f"Fakes caught by the scores of {detector}"
        yield chart(list(map(line, own)), "Real users flagged", y_title, (0, 1), percent)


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
