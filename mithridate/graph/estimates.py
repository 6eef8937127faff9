"""About how long a graph command takes on one core, and how much memory a worker needs."""

from collections.abc import Mapping, Sequence

from mithridate.engine import specs
from mithridate.engine.sizing import Stage, Workload
from mithridate.engine.words import counted
from mithridate.graph import shards
from mithridate.graph.attacks import find_attack
from mithridate.graph.defences import NONE, find_defence
from mithridate.graph.models.bilinear import Bilinear
from mithridate.graph.recipe import Recipe
from mithridate.graph.settings import Settings
from mithridate.graph.triples import ENDS, Graph

# Seconds for each column: to learn a triple, and to score a candidate in training or in ranking.
ROW, CANDIDATE, RANKED = 8e-9, 3e-11, 8e-12
AUTOGRAD, NETWORK = 2, 8  # how many times dearer a row is without the gradients by hand
SWEPT = 1.5e-11  # to compare gradients: for each neighbour, entity and column
CHOOSING = {"search": 0.15, "influence": 0.3, "criage": 0.05, "direct": 0.02}  # for each target
USUAL_CELLS = 128 * 40_000  # the entity table for which those hold
TRAINING_COPIES, TRIPLE_BYTES = 3, 150  # the table, the optimiser's sums, and one being saved

Arm = tuple[str, str, str, str]  # model, source, defence, attack


def training_seconds(recipe: Recipe, graph: Graph, defence: str) -> float:
    model = recipe.model
    row = ROW * (1 if isinstance(model, Bilinear) else NETWORK if recipe.options else AUTOGRAD)
    candidates = recipe.negatives if recipe.loss == "sampled" else graph.size.entities
    each = recipe.epochs * len(graph.train) * recipe.columns * (row + CANDIDATE * candidates)
    ranking = RANKED * len(graph.test) * graph.size.entities * recipe.columns
    return find_defence(defence).trainings * (each + ranking)


def attack_seconds(spec: str, recipe: Recipe, graph: Graph, defence: str, targets: int) -> float:
    name, cells = specs.parse(spec)[0], graph.size.entities * recipe.columns
    if (rater := find_attack(spec).rater) and rater.replays_training:
        return training_seconds(recipe, graph, defence)
    if "grad-" in name and len(graph.test):
        # Targets at one hub share its neighbours, and no triple is swept twice.
        neighbours = targets * graph.degrees[graph.test[:, ENDS]].sum(1).mean()
        return SWEPT * cells * min(neighbours, len(graph.train)) * 0.6
    each = next((seconds for word, seconds in CHOOSING.items() if word in name), 0.002)
    return targets * each * max(1, cells / USUAL_CELLS)


def estimate(
    settings: Settings,
    graph: Graph,
    recipes: Mapping[str, Recipe],
    arms: Sequence[Arm],
    targets: int,
) -> Workload:
    """A user's own trainer is taken to be as quick as the model that stands in for it."""
    victims = dict.fromkeys([*((name, NONE) for name in recipes), *(arm[1:3] for arm in arms)], 0)
    for _, source, defence, attack in arms:
        victims[source, defence] = max(victims[source, defence], find_attack(attack).replicas)
    once = {(name, d): training_seconds(recipes[name], graph, d) for name, d in victims}
    stages = [Stage("train", counted(len(once), "victim"), len(once), sum(once.values()))]
    if replicas := sum(victims.values()):
        seconds = sum(once[victim] * count for victim, count in victims.items())
        stages.append(Stage("attack", counted(replicas, "replica"), replicas, seconds, True))
    if chosen := {arm[1:] for arm in arms}:
        each = {a: attack_seconds(a[2], recipes[a[0]], graph, a[1], targets) for a in chosen}
        shared = any(find_attack(a[2]).rater for a in chosen if each[a] == max(each.values()))
        work = f"{counted(len(chosen), 'attack')} on up to {counted(targets, 'target')}"
        calls = len(chosen) * (shards.shard_count(graph) if shared else 1)
        stages.append(Stage("attack", work, calls, sum(each.values())))
    if settings.command == "audit":
        controls = {(model, defence): once[source, defence] for model, source, defence, _ in arms}
        times = [*controls.values(), *(once[arm[1:3]] for arm in arms)] * settings.retrains
        stages.append(
            Stage("measure", counted(len(times), "retraining"), len(times), sum(times), True)
        )
    members = max(find_defence(spec).trainings for spec in settings.defences)
    table = 4 * members * max(recipe.columns for recipe in recipes.values()) * graph.size.entities
    tables = (TRAINING_COPIES + max(victims.values())) * table
    return Workload(stages, tables + TRIPLE_BYTES * len(graph.train), tables)
