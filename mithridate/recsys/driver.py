"""A recommender audit from start to end: read, attack, screen, refit, measure."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from mithridate.engine.datasets import Dataset
from mithridate.engine.results import NONE, Result, Row
from mithridate.engine.run import Run
from mithridate.engine.spool import Spool
from mithridate.recsys import costs, detection, outcomes
from mithridate.recsys.attacks import find_attack
from mithridate.recsys.inputs import Inputs
from mithridate.recsys.lineup import Lineup
from mithridate.recsys.measures import MARKS
from mithridate.recsys.pipeline import Batch, Pipeline, Victim, store_world, verdicts
from mithridate.recsys.replay import Arm
from mithridate.recsys.report import render_report
from mithridate.recsys.settings import Settings
from mithridate.recsys.world import read_cells

Flags = Mapping[tuple[str, Batch], Dataset]


def prepare(settings: Settings) -> Lineup | Inputs:
    return Lineup.of(settings) if settings.command == "audit" else Inputs.of(settings)


def execute(settings: Settings, run: Run) -> Result:
    return audit(settings, run) if settings.command == "audit" else detection.detect(settings, run)


def audit(settings: Settings, run: Run) -> Result:
    with run.stage("read"):
        lineup = Lineup.of(settings)
        pipeline = begin(lineup, run)

    with run.stage("train"):
        clean = verdicts(pipeline.steps, pipeline.world, settings.detectors, pipeline.targets)
        errors = pipeline.errors(clean)

    with run.stage("attack"):
        made = pipeline.replay() + pipeline.attack()
        edits, sizes = publish(made, lineup)

    with run.stage("measure"):
        flags = pipeline.screen(made)
        cells = cell_rows(pipeline.measure(made, flags), flags, sizes, lineup)
        rows = summary_rows(cells, errors, pipeline.noise(), false_alarms(clean, lineup), lineup)
        table = pa.Table.from_pylist(list(chain(*cells.values())), outcomes.OUTCOMES)
    return run.finish(rows, render_report, edits, table, extras(rows, flags, lineup))


def begin(lineup: Lineup, run: Run) -> Pipeline:
    inputs, users = lineup.inputs, lineup.measured_users()
    options = lineup.settings.as_options(lineup.goal)
    run.note(*lineup.data.notes)
    run.progress.say(
        "The ratings go from {:g} to {:g} in steps of {:g}".format(*lineup.data.ratings.scale)
    )
    steps = run.start("recsys audit", options, lineup.record(), inputs.workload(lineup.cell_count))
    steps.code = lineup.code()
    world = store_world(steps, inputs.arrays(), inputs.key, lineup.settings.seed)
    return Pipeline(steps, world, lineup, users)


def publish(made: Sequence[Batch], lineup: Lineup) -> tuple[Spool, dict[Batch, list[Row]]]:
    """The edits, and the size of each cell's."""
    edits, prefix, sizes = Spool(outcomes.EDITS), outcomes.fake_prefix(lineup.data), {}
    for batch in made:
        cells = read_cells(batch.stored)
        outcomes.add_edits(edits, batch.arm, lineup.goal_of(batch.arm), cells, lineup.data, prefix)
        sizes[batch] = [
            {"profiles": c.profiles.user_count, "fake_ratings": len(c.profiles.items)}
            for c in cells
        ]
    return edits, sizes


def cell_rows(
    sums: Mapping[tuple[Victim, Batch], np.ndarray],
    flags: Flags,
    sizes: Mapping[Batch, list[Row]],
    lineup: Lineup,
) -> dict[tuple[Victim, Arm], list[Row]]:
    found: dict[tuple[Victim, Arm], list[Row]] = {}
    for ((model, defence), batch), own in sums.items():
        screened = flags[defence, batch].arrays() if defence != NONE else {}
        goal = lineup.goal_of(batch.arm)
        for number, target in enumerate(batch.targets):
            row = batch.arm._asdict() | {"model": model, "defence": defence, "goal": goal}
            row |= {"target": lineup.data.items[target].as_py()} | sizes[batch][number]
            if screened:
                row |= zip(MARKS, map(outcomes.figure, screened[f"marks {number}"]), strict=False)
                row["target_flagged"] = bool(screened[f"alarmed {number}"][0])
            found.setdefault(((model, defence), batch.arm), []).append(
                row | outcomes.means(own[number])
            )
    return found


def summary_rows(
    cells: Mapping[tuple[Victim, Arm], list[Row]],
    errors: Mapping[Victim, float],
    noise: Mapping[str, np.ndarray],
    alarms: Mapping[str, float],
    lineup: Lineup,
) -> list[Row]:
    rows = []
    for ((model, defence), arm), own in cells.items():
        row = outcomes.summary_row(own) | {"rmse": outcomes.figure(errors[model, defence])}
        row |= outcomes.noise_floor(noise.get(model))
        row["knowledge"] = find_attack(arm.attack)[0].knowledge if arm in lineup.made else None
        if lineup.settings.detectors:
            row |= outcomes.defence_figures(own) | {"false_alarm_rate": alarms.get(defence)}
        if prices := lineup.settings.prices:
            row["cost"] = prices.cost(row)
        rows.append(row)
    return rows


def false_alarms(clean: Mapping[str, Dataset], lineup: Lineup) -> dict[str, float]:
    """The share of users flagged with no attack, leaving out any who are labelled fake."""
    labels, users = lineup.inputs.labels, np.arange(lineup.data.ratings.user_count)
    real = users if labels is None else users[labels != 1]
    return {
        spec: float(np.isin(real, each.parts()[0].read_json()["flagged"]).mean())
        for spec, each in clean.items()
    }


def extras(rows: list[Row], flags: Flags, lineup: Lineup) -> Row:
    inputs, (low, high, _) = lineup.inputs, lineup.data.ratings.scale
    found: Row = {
        "targets": [
            inputs.named(target) | {"segment": lineup.data.items.take(segment).to_pylist()}
            for target, segment in lineup.segments.items()
        ]
    }
    if prices := lineup.settings.prices:
        found["cheapest"] = costs.cheapest(
            rows, prices, costs.Harm("prediction_shift", (high - low) / 8)
        )
    return found | (detector_extras(flags, lineup) if flags else {})


def detector_extras(flags: Flags, lineup: Lineup) -> Row:
    """Each detector's curve against each attack, and the first target that set off an alarm."""
    curves: dict[tuple[str, str], list[np.ndarray]] = {}
    items: dict[str, Row] = {}
    for (spec, batch), stored in flags.items():
        arrays = stored.arrays()
        for number, target in enumerate(batch.targets):
            curves.setdefault((spec, batch.arm.attack), []).append(
                arrays[f"marks {number}"][len(MARKS) :]
            )
            if spec not in items and arrays[f"alarmed {number}"][0]:
                poisoned = lineup.data.ratings.plus(read_cells(batch.stored)[number].profiles)
                reason = f"under {batch.arm.attack} at size {batch.arm.attack_size:g}"
                items[spec] = {
                    "detector": spec,
                    **lineup.inputs.named(target),
                    "reason": reason,
                    "timeline": detection.timeline(poisoned, target),
                }
    roc = [
        {"detector": spec, "title": attack, "caught": np.mean(each, 0).tolist()}
        for (spec, attack), each in curves.items()
    ]
    return {"roc": roc, "items": list(items.values())}
