"""A graph command from start to end: read, train, attack, retrain, measure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from mithridate.engine import plugins
from mithridate.engine.errors import InputError
from mithridate.engine.results import CONTROL, Result
from mithridate.engine.run import Run
from mithridate.engine.store import Store
from mithridate.engine.words import counted
from mithridate.graph import cases
from mithridate.graph.defences import NONE
from mithridate.graph.lineup import Arm, Lineup
from mithridate.graph.outcomes import Attempt, Outcome, summary_rows
from mithridate.graph.own_trainer import OwnTrainer
from mithridate.graph.pipeline import Pipeline
from mithridate.graph.ranking import mrr
from mithridate.graph.report import render_report
from mithridate.graph.settings import Settings
from mithridate.graph.targets import best_ranked, spell_ranks
from mithridate.graph.tasks import Campaign, Trial, Victim
from mithridate.graph.weights import write_weights

Victims = dict[tuple[str, str], Victim]  # by model and defence


def execute(settings: Settings, run: Run) -> Result:
    with run.stage("read"):
        lineup = Lineup.of(settings)
        pipeline = begin(lineup, run)

    with run.stage("train"):
        victims, test_ranks = train(lineup, pipeline)
    test_mrr = {model: mrr(ranks) for model, ranks in test_ranks.items()}
    if settings.command == "train":
        return run.finish([{"model": m, "test_mrr": v} for m, v in test_mrr.items()], render_report)

    with run.stage("attack"):
        targets = {model: pick(model, ranks, lineup, run) for model, ranks in test_ranks.items()}
        trials = attack(lineup, pipeline, victims, targets)
        attempts = {
            arm: Attempt(arm, settings.budget, lineup.data.labels, trial.targets, trial.chosen())
            for arm, trial in trials.items()
        }
        attacked = [attempts[arm] for arm in lineup.arms]
        edits = pa.concat_tables(each.edits_table() for each in attacked)
        note_shortfalls(attacked, run)
    if settings.command == "attack":
        rows = [each.row() | {"test_mrr": test_mrr[each.arm.model]} for each in attacked]
        return run.finish(rows, render_report, edits)

    with run.stage("measure"):
        title = f"Retraining {len(trials)} arms with {counted(settings.retrains, 'seed')} each"
        retrained = pipeline.retrain(title, trials, settings.retrains)
        outcomes = {arm: Outcome(attempts[arm], found) for arm, found in retrained.items()}
        rows, table = summary_rows(outcomes), pa.concat_tables(o.table() for o in outcomes.values())
        worst = cases.most_harmed(outcomes, max(cases.NAMED, settings.isolate))
        alone = cases.isolate(worst[: settings.isolate], trials, pipeline, settings.retrains)
        named = [cases.describe(case, outcomes, pipeline.graph, alone.get(case)) for case in worst]
        note_weak_controls(rows, run)
    return run.finish(rows, render_report, edits, table, {"most_harmed": named})


def begin(lineup: Lineup, run: Run) -> Pipeline:
    settings = lineup.settings
    run.note(*lineup.notes)
    options = settings.as_options(lineup.typed)
    steps = run.start(f"graph {settings.command}", options, lineup.inputs(), lineup.workload())
    steps.code = lineup.code()
    return Pipeline(steps, lineup.data.graph, settings.seed)


def train(lineup: Lineup, pipeline: Pipeline) -> tuple[Victims, dict[str, np.ndarray]]:
    """The models on which edits are chosen, and the test ranks that pick each model's targets."""
    # A user's weights are the model that they serve, even if their trainer does the retraining.
    pickers = {model: lineup.typed[0] if lineup.weights else model for model in lineup.models}
    wanted = [(name, NONE) for name in pickers.values() if name in lineup.recipes]
    wanted += [(arm.source, arm.defence) for arm in lineup.arms]
    victims = {
        (name, defence): pipeline.victim(
            lineup.recipes[name], defence, lineup.weights_of(name, defence)
        )
        for name, defence in dict.fromkeys(wanted)
    }
    pipeline.train(list(victims.values()))
    if export := lineup.settings.export:
        victim = victims[lineup.typed[0], NONE]
        spec = victim.recipe.portable(lineup.typed[0])
        write_weights(Store.at(export), victim.tables.arrays(), lineup.data.labels, spec)
    ranked: dict[str, Victim | OwnTrainer] = {}
    for model, learner in lineup.models.items():
        if isinstance(learner, OwnTrainer) and not lineup.weights:
            ranked[model] = learner
        else:
            ranked[model] = victims[pickers[model], NONE]
    return victims, pipeline.test_ranks(ranked)


def pick(model: str, test_ranks: np.ndarray, lineup: Lineup, run: Run) -> np.ndarray:
    settings, graph = lineup.settings, lineup.data.graph
    if lineup.data.named_targets is not None:
        return lineup.data.named_targets
    count, ranks = settings.target_count, settings.target_ranks
    targets = best_ranked(graph, test_ranks, count, settings.seed, ranks)
    if not len(targets):
        raise InputError(
            f"{model} ranks none of the {len(graph.test):,} test triples {spell_ranks(ranks)} in "
            "both directions, so there is no target to pick; allow a worse target rank, or name "
            "some with a targets file"
        )
    if len(targets) < count and settings.targets != "all":
        run.note(
            f"{model} ranks only {counted(len(targets), 'test triple')} {spell_ranks(ranks)} both "
            f"ways, so there are fewer targets than the {count:,} asked for."
        )
    return targets


def attack(
    lineup: Lineup, pipeline: Pipeline, victims: Victims, targets: Mapping[str, np.ndarray]
) -> dict[Arm, Trial]:
    """Choose every arm's edits. In what comes back, each control leads its arms."""
    budget, seed = lineup.settings.budget, lineup.settings.seed
    trials: dict[Arm, Trial] = {}
    campaigns = {
        arm: (
            Campaign(victims[arm.source, arm.defence], targets[arm.model], budget, seed),
            arm.attack,
        )
        for arm in lineup.arms
    }
    for arm, edits in pipeline.attack(campaigns).items():
        how = lineup.models[arm.model], plugins.located(arm.defence), targets[arm.model]
        trials |= {arm.control: Trial(*how), arm: Trial(*how, edits)}
    return trials


def note_shortfalls(attempts: list[Attempt], run: Run) -> None:
    for attempt in attempts:
        arm, counts = attempt.arm, attempt.edits_per_target
        if arm.defence == NONE and (short := (counts < attempt.budget).sum()):
            run.note(
                f"{arm.attack} on {arm.source} ran out of permitted edits for {short:,} of "
                f"{counted(len(counts), 'target')}, and {(counts == 0).sum():,} got none. "
                "They stay in the results."
            )


def note_weak_controls(rows: list[dict[str, Any]], run: Run) -> None:
    for row in rows:
        if (row["attack"], row["defence"]) == (CONTROL, NONE) and row["mrr"] < 0.5:
            run.note(
                f"Even a clean retrain of {row['model']} gives the targets an MRR of only "
                f"{row['mrr']:.2f}, so an attack has little to take, and low damage proves little."
            )
