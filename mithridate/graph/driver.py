"""A graph command from start to end: read, train, attack, retrain, measure."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from mithridate.engine.datasets import Dataset, digest
from mithridate.engine.errors import InputError
from mithridate.engine.pool import Workload
from mithridate.engine.results import Result
from mithridate.engine.run import Run
from mithridate.engine.store import Store
from mithridate.engine.words import counted
from mithridate.graph.data import Data, read_data
from mithridate.graph.outcomes import Arm
from mithridate.graph.pipeline import CONTROL, Pipeline, Trained
from mithridate.graph.ranking import mrr
from mithridate.graph.recipe import Recipe
from mithridate.graph.report import render_report
from mithridate.graph.settings import MAX_EDITS, Settings
from mithridate.graph.targets import best_ranked
from mithridate.graph.tasks import Campaign
from mithridate.graph.triples import Graph
from mithridate.graph.weights import Weights, read_weights, write_weights

SECONDS_PER_COLUMN = 2e-8  # to train one triple once on one core; only its order matters
TABLE_COPIES = 4  # the victim, a retrained model, Adagrad's sums, and a file being read


def execute(settings: Settings, run: Run) -> Result:
    with run.stage("read"):
        data, weights, recipes = read_inputs(settings, run)
        steps = run.start(
            f"graph {settings.command}",
            settings.as_options(list(recipes)),
            describe_inputs(data, weights, recipes),
            workload(settings, data.graph, recipes),
        )
        pipeline = Pipeline(steps, data.graph, settings.seed)

    with run.stage("train"):
        trained = pipeline.train(recipes, weights)
        if settings.export:
            ((model, only),) = trained.items()
            write_weights(
                Store.at(settings.export), only.victim.tables.arrays(), data.labels, model
            )
    test_mrr = {model: mrr(each.test_ranks) for model, each in trained.items()}
    if settings.command == "train":
        return run.finish([{"model": m, "test_mrr": v} for m, v in test_mrr.items()], render_report)

    with run.stage("attack"):
        campaigns = {m: campaign(m, each, data, settings, run) for m, each in trained.items()}
        edits = pipeline.attack(campaigns, settings.attacks())

        def arm(model: str, attack: str) -> Arm:
            table = None if attack == CONTROL else edits[model, attack].table()
            return Arm(model, attack, settings.budget, data.labels, campaigns[model].targets, table)

        attacked = [arm(*names) for names in edits]
        edits_table = pa.concat_tables(each.edits_table() for each in attacked)
        note_shortfalls(attacked, run)
    if settings.command == "attack":
        rows = [each.edits_row() | {"test_mrr": test_mrr[each.model]} for each in attacked]
        return run.finish(rows, render_report, edits_table)

    with run.stage("measure"):
        retrained = pipeline.retrain(campaigns, edits, settings.retrains)
        rows, outcomes = measure([arm(*names) for names in retrained], retrained)
        note_weak_controls(rows, run)
    return run.finish(rows, render_report, edits_table, outcomes)


def read_inputs(settings: Settings, run: Run) -> tuple[Data, Weights | None, dict[str, Recipe]]:
    """Everything that can be wrong with the input is found here, before anything is written."""
    settings.check()
    attacks = settings.attacks()
    data = read_data(settings.data, settings.seed, settings.targets_file)
    most = min(settings.target_count, len(data.graph.test))
    most = most if data.named_targets is None else len(data.named_targets)
    if attacks and not most:
        raise InputError("the data has no usable test triple to attack; name a targets file")
    if attacks and most * settings.budget > MAX_EDITS:
        raise InputError(f"targets x budget is over the limit of {MAX_EDITS:,} edits")
    weights = read_weights(settings.weights, data.labels) if settings.weights else None
    recipes = settings.recipes(data.graph, weights)
    run.note(*data.notes)
    if weights and weights.unused_entities:
        run.note(f"Left out {weights.unused_entities:,} of the weights' entities: not in train.")
    if weights and data.was_split:
        run.note("If the weights were trained on the held-out triples, their ranks flatter them.")
    if weights and settings.command == "audit":
        run.note(
            "Edits were chosen on the given weights. Harm was measured by retraining with "
            f"Mithridate's recipe, {next(iter(recipes.values()))}, which may differ from theirs."
        )
    return data, weights, recipes


def describe_inputs(
    data: Data, weights: Weights | None, recipes: Mapping[str, Recipe]
) -> dict[str, Any]:
    graph, labels = data.graph, data.labels
    names = [labels.entities.to_pylist(), labels.relations.to_pylist()]
    hashes = {"data": digest(*graph.splits.values(), names)}
    if weights:
        hashes["weights"] = digest(*weights.arrays.values())
    if data.named_targets is not None:
        hashes["targets_file"] = digest(data.named_targets)
    return {
        "hashes": hashes,
        "graph": asdict(graph.size) | {name: len(split) for name, split in graph.splits.items()},
        "recipes": {model: str(recipe) for model, recipe in recipes.items()},
    }


def workload(settings: Settings, graph: Graph, recipes: Mapping[str, Recipe]) -> Workload:
    retrains = (len(settings.attacks()) + 1) * settings.retrains * (settings.command == "audit")
    columns = sum(recipe.epochs * recipe.columns for recipe in recipes.values()) * len(graph.train)
    widest = max(recipe.columns for recipe in recipes.values())
    return Workload(
        core_seconds=(1 + retrains) * columns * SECONDS_PER_COLUMN,
        parallel_calls=len(recipes) * max(1, retrains),
        bytes_per_worker=TABLE_COPIES * 4 * widest * graph.size.entities + 250 * len(graph.train),
    )


def campaign(model: str, trained: Trained, data: Data, settings: Settings, run: Run) -> Campaign:
    targets = data.named_targets
    if targets is None:
        targets = best_ranked(data.graph, trained.test_ranks, settings.target_count, settings.seed)
        if not len(targets):
            raise InputError(
                f"{model} ranks none of the {len(data.graph.test):,} test triples first in both "
                "directions, so there is no target to pick; name some with a targets file"
            )
        if len(targets) < settings.target_count:
            run.note(
                f"{model} ranks only {counted(len(targets), 'test triple')} first both ways, so "
                f"there are fewer targets than the {settings.target_count:,} asked for."
            )
    return Campaign(trained.victim, trained.key, targets, settings.budget, settings.seed)


def measure(
    arms: list[Arm], retrained: Mapping[tuple[str, str], list[Dataset]]
) -> tuple[list[dict[str, Any]], pa.Table]:
    def ranks(model: str, attack: str, of: str) -> np.ndarray:
        return np.stack([dataset.arrays()[of] for dataset in retrained[model, attack]], axis=1)

    rows, tables = [], []
    for arm in arms:
        targets, test = (ranks(arm.model, arm.attack, of) for of in ("targets", "test"))
        rows.append(arm.harm_row(targets, ranks(arm.model, CONTROL, "targets"), test))
        tables.append(arm.outcomes_table(targets))
    return rows, pa.concat_tables(tables)


def note_shortfalls(arms: list[Arm], run: Run) -> None:
    for arm in arms:
        counts = arm.edits_per_target
        if short := (counts < arm.budget).sum():
            run.note(
                f"{arm.attack} on {arm.model} ran out of permitted edits for {short:,} of "
                f"{counted(len(counts), 'target')}, and {(counts == 0).sum():,} got none. "
                "They stay in the results."
            )


def note_weak_controls(rows: list[dict[str, Any]], run: Run) -> None:
    for row in rows:
        if row["attack"] == CONTROL and row["mrr"] < 0.5:
            run.note(
                f"Even a clean retrain of {row['model']} gives the targets an MRR of only "
                f"{row['mrr']:.2f}, so an attack has little to take, and low damage proves little."
            )
