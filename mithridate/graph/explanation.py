"""`graph explain`: the training triples that one prediction rests on."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.engine.pool import Worker
from mithridate.engine.results import Result
from mithridate.engine.run import Run
from mithridate.engine.statistics import as_columns
from mithridate.engine.steps import Step
from mithridate.engine.store import Store
from mithridate.graph import driver
from mithridate.graph.attacks import ATTACKS, find_attack, keys_of
from mithridate.graph.defences import NONE
from mithridate.graph.edits import SCHEMA
from mithridate.graph.labels import Labels
from mithridate.graph.lineup import Arm, Lineup
from mithridate.graph.outcomes import difference
from mithridate.graph.pipeline import Pipeline
from mithridate.graph.ranking import filtered_ranks
from mithridate.graph.rules import Rules
from mithridate.graph.settings import MAX_RETRAINS, Settings
from mithridate.graph.shards import Shard
from mithridate.graph.tasks import Campaign, Trial
from mithridate.graph.triples import ROLES

MAX_TOP = 100_000
METHODS = {
    name.removeprefix("del-"): name
    for name, attack in ATTACKS.items()
    if attack.action == "delete" and attack.rater and "random" not in name
}


def explain(
    settings: Settings, named: tuple[str, str, str], by: str, top: int, retrains: int, run: Run
) -> Result:
    with run.stage("read"):
        top = specs.whole("top", top, 1, MAX_TOP)
        retrains = specs.whole("retrains", retrains, 0, MAX_RETRAINS)
        name, parameters = specs.parse(specs.text("by", by))
        attack = specs.spell(specs.look_up(name, METHODS, "method"), parameters)
        lineup = Lineup.of(replace(settings, command="train"))
        (model, *others), graph, labels = lineup.typed, lineup.data.graph, lineup.data.labels
        if others:
            raise InputError("name one model to explain")
        if reason := lineup.objection(Arm(model, attack)):
            raise InputError(reason)
        target = ids_of(named, labels)
        if graph.training.contains(target)[0]:
            run.note("This is a training triple, so it rests on itself too.")
        pipeline = driver.begin(lineup, run)
        run.record["command"] = "graph explain"

    with run.stage("train"):
        victim = pipeline.victim(lineup.recipes[model], NONE, lineup.weights)
        pipeline.train([victim])

    with run.stage("attack"):
        inputs = pipeline.key(victim), keys_of(attack)[0], target, settings.seed
        output = run.steps.dataset("explanation", *inputs)
        rate = partial(rate_neighbours, Campaign(victim, target, 1, settings.seed), attack)
        run.steps.run("Rating its neighbours", [Step.single(output, "arrays.safetensors", rate)])
        found = output.arrays()
        triples, scores = found["triples"][:top], found["scores"][:top].tolist()
        rows: list[dict[str, Any]] = [
            dict(zip(ROLES, triple, strict=True)) | {"score": score}
            for triple, score in zip(labels.spelt(triples), scores, strict=True)
        ]

    if retrains:
        with run.stage("measure"):
            control = Trial(victim.recipe, NONE, target, ranks_test=False)
            for row, damage in zip(
                rows, damages(triples, control, pipeline, retrains), strict=True
            ):
                row |= damage
    object_rank, subject_rank = found["ranks"][0].tolist()
    prediction: dict[str, Any] = dict(zip(ROLES, named, strict=True)) | {"model": model, "by": by}
    prediction |= {"object_rank": object_rank, "subject_rank": subject_rank}
    prediction["neighbours"] = len(found["scores"])
    return run.finish(rows, extras={"prediction": prediction})


def ids_of(named: tuple[str, str, str], labels: Labels) -> np.ndarray:
    ids = []
    for (role, known), label in zip(labels.by_role.items(), named, strict=True):
        ids.append(known.index(specs.text(role, label).strip()).as_py())
        if ids[-1] < 0:
            near = specs.suggestion(label, known[:100_000].to_pylist())
            raise InputError(f"the {role} {label!r} is not in the training triples.{near}")
    return np.array([ids])


def rate_neighbours(campaign: Campaign, spec: str, worker: Worker, part: Store) -> None:
    attacker, attack = campaign.attacker(worker), find_attack(spec)
    assert attack.rater
    graph = attacker.rules.graph
    near = Shard.whole(graph).neighbourhoods(campaign.targets)
    scores = attack.rater.rate(attacker, near)[attack.measure]
    order = np.argsort(-scores, kind="stable")
    ranks = filtered_ranks(attacker.victim, near.targets, graph.known)
    part.write_arrays({"triples": near.triples[order], "scores": scores[order], "ranks": ranks})


def damages(
    triples: np.ndarray, control: Trial, pipeline: Pipeline, retrains: int
) -> list[dict[str, Any]]:
    """What deleting each triple alone does to the prediction; nulls, if it may not be deleted."""
    edits, numbers = pipeline.steps.dataset("edits", triples), range(len(triples))
    if pipeline.steps.is_missing(edits):
        rows = [
            dict(zip(SCHEMA.names, (i, 1, "delete", *triples[i]), strict=False)) for i in numbers
        ]
        edits.write_table(pa.Table.from_pylist(rows, SCHEMA))
    deletable = np.flatnonzero(
        Rules.of(pipeline.graph, control.targets).may_delete(triples)
    ).tolist()
    trials = {None: control} | {i: replace(control, edits=edits, only=i) for i in deletable}
    found = pipeline.retrain("Retraining without each triple", trials, retrains)
    ranks = {name: np.stack([each["targets"] for each in some], 1) for name, some in found.items()}
    unknown = as_columns("damage", None)
    return [difference("damage", ranks[None], ranks[i]) if i in ranks else unknown for i in numbers]
