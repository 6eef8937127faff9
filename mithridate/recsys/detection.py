"""`recsys detect`: suspect users, groups and items in ratings as they are."""

from typing import Any

import numpy as np
import pyarrow as pa

from mithridate.engine import plugins
from mithridate.engine.results import Result, Row
from mithridate.engine.run import Run
from mithridate.recsys import measures, pipeline
from mithridate.recsys.detectors import find_detector
from mithridate.recsys.inputs import Inputs
from mithridate.recsys.outcomes import figure
from mithridate.recsys.ratings import Ratings
from mithridate.recsys.report import render_report
from mithridate.recsys.settings import Settings

LISTED_USERS, PLOTTED_ITEMS = 20, 4
WINDOW, MAX_WINDOWS = 10, 80  # ratings to a point of an item's plot


def detect(settings: Settings, run: Run) -> Result:
    with run.stage("read"):
        inputs = Inputs.of(settings)
        run.note(*inputs.data.notes)
        steps = run.start(
            "recsys detect", settings.as_options(), inputs.record(), inputs.workload(1)
        )
        steps.code = plugins.fingerprints(settings.detectors)
        world = pipeline.store_world(steps, inputs.arrays(), inputs.key, settings.seed)
    with run.stage("measure"):
        stored = pipeline.verdicts(steps, world, settings.detectors, [])
        rows, tables, extras = [], [], dict[str, list[Row]](users=[], groups=[], items=[], roc=[])
        for spec, dataset in stored.items():
            verdict = dataset.parts()[0].read_json()
            tables.append(table := outcomes_table(spec, verdict, inputs))
            rows.append(summary_row(spec, verdict, table, inputs, extras["roc"]))
            extras["users"] += most_suspect(table)
            extras["groups"] += groups(spec, verdict, inputs)
            extras["items"] += alarms(spec, verdict, inputs)
    return run.finish(rows, render_report, None, pa.concat_tables(tables), extras)


def outcomes_table(spec: str, verdict: Any, inputs: Inputs) -> pa.Table:
    count, labels = inputs.data.ratings.user_count, inputs.labels
    return pa.table(
        {
            "user": inputs.data.users,
            "score": pa.array(verdict["scores"], pa.float64()),
            "flagged": np.isin(np.arange(count), verdict["flagged"]),
            "reason": pa.array(
                [verdict["reasons"].get(str(user)) for user in range(count)], pa.string()
            ),
            "ratings": inputs.data.ratings.counts,
            "is_fake": pa.nulls(count, pa.bool_())
            if labels is None
            else pa.array(labels == 1, mask=labels < 0),
            "detector": pa.repeat(spec, count),
        }
    )


def summary_row(spec: str, verdict: Any, table: pa.Table, inputs: Inputs, curves: list[Row]) -> Row:
    counts = {"users": len(table), "flagged": len(verdict["flagged"])}
    row = {"detector": spec, **counts, "flagged_fraction": counts["flagged"] / len(table)}
    row |= {
        "groups": len(verdict["groups"]),
        "items": len({item for item, *_ in verdict["alarms"]}),
    }
    if (labels := inputs.labels) is None:
        return row
    scores, flagged = (table[name].to_numpy()[labels >= 0] for name in ("score", "flagged"))
    marks = measures.marks(scores, flagged, labels[labels >= 0] == 1)
    curves.append(
        {"detector": spec, "title": spec, "caught": marks[len(measures.MARKS) :].tolist()}
    )
    row |= {"labelled": len(scores), "cross_validated": find_detector(spec).uses_labels}
    return row | dict(zip(measures.MARKS, map(figure, marks), strict=False))


def most_suspect(table: pa.Table) -> list[Row]:
    flagged = table.filter(table["flagged"]).sort_by([("score", "descending")])
    return (
        flagged[:LISTED_USERS]
        .select(["detector", "user", "score", "ratings", "reason"])
        .to_pylist()
    )


def groups(spec: str, verdict: Any, inputs: Inputs) -> list[Row]:
    def spelt(labels: pa.Array, ids: list[int]) -> list[str]:
        return labels.take(np.array(ids, int)).to_pylist()

    return [
        {
            "detector": spec,
            "users": spelt(inputs.data.users, users),
            "items": spelt(inputs.data.items, items),
            "reason": reason,
        }
        for users, items, reason in verdict["groups"]
    ]


def alarms(spec: str, verdict: Any, inputs: Inputs) -> list[Row]:
    found, plotted = [], set[int]()
    for item, score, reason, start, end in verdict["alarms"]:
        row = {"detector": spec, **inputs.named(item), "score": score, "reason": reason}
        is_plotted = len(plotted) < PLOTTED_ITEMS and item not in plotted
        plotted.add(item)
        found.append(
            row
            | {
                "start": start,
                "end": end,
                "timeline": timeline(inputs.data.ratings, item) if is_plotted else None,
            }
        )
    return found


def timeline(ratings: Ratings, item: int) -> list[list[float]] | None:
    """The item's ratings in order, in even windows: the middle time and the mean of each."""
    if ratings.times is None or not (is_own := ratings.items == item).any():
        return None
    times, values = ratings.times[is_own], ratings.values[is_own]
    windows = np.array_split(
        np.argsort(times, kind="stable"),
        min(len(times), MAX_WINDOWS, max(WINDOW, len(times) // WINDOW)),
    )
    return [
        [float(np.median(times[each])), round(float(values[each].mean()), 4)] for each in windows
    ]
