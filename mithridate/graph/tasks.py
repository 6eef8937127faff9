"""What workers do. Each task reads earlier steps from the store and writes one part of its own.

Attacks and defences travel as their specs, so that a worker loads a user's own from its file.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine import plugins
from mithridate.engine.checkpoints import Checkpoints
from mithridate.engine.datasets import Dataset
from mithridate.engine.errors import RunError
from mithridate.engine.pool import Worker
from mithridate.engine.store import Store
from mithridate.graph import shortlists
from mithridate.graph.attacks import find_attack
from mithridate.graph.attacks.base import Attacker
from mithridate.graph.defences import Plan, find_defence
from mithridate.graph.edits import SCHEMA, choose_edits, first_decoys, poison_of
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.models.ensemble import Ensemble
from mithridate.graph.own_trainer import OwnTrainer
from mithridate.graph.ranking import filtered_ranks, query_ranks
from mithridate.graph.recipe import Recipe
from mithridate.graph.rules import Rules
from mithridate.graph.shards import Shard
from mithridate.graph.training import fit
from mithridate.graph.triples import Graph, TripleSet, no_triples, triples_of

Learner = Recipe | OwnTrainer


def load_graph(stored: Dataset, worker: Worker) -> Graph:
    return worker.keep("graph", stored, lambda: Graph.of(**stored.arrays()))


@dataclass(frozen=True)
class Victim:
    """Where a worker finds a model and its graph."""

    graph: Dataset
    recipe: Recipe
    defence: str
    tables: Dataset
    seed: int

    def load(self, worker: Worker) -> Embeddings:
        return worker.keep("victim", (self.tables, self.recipe), partial(self.read, worker))

    def read(self, worker: Worker) -> Embeddings:
        arrays, model = self.tables.arrays(), self.recipe.model
        members = arrays["relations"].shape[1] // self.recipe.columns
        model = model if members == 1 else Ensemble(model, members)
        return Embeddings.from_arrays(model, arrays).to(worker.device)


@dataclass(frozen=True)
class Campaign:
    """The settings that all attacks on one victim share."""

    victim: Victim
    targets: np.ndarray
    budget: int
    seed: int

    def attacker(self, worker: Worker, replicas: Sequence[Victim] = ()) -> Attacker:
        victim, tables = self.victim, self.victim.load(worker)
        rules = Rules(tables.size, self.targets, partial(load_graph, victim.graph, worker))
        known = tables, victim.recipe, rules, self.budget, self.seed
        return Attacker(
            *known, find_defence(victim.defence), [each.read(worker) for each in replicas]
        )


@dataclass(frozen=True)
class Trial:
    """Training on the graph after some edits: all of an attack's, or one target's `only`."""

    learner: Learner
    defence: str
    targets: np.ndarray
    edits: Dataset | None = None
    only: int | None = None
    ranks_test: bool = True

    def chosen(self) -> pa.Table:
        edits = self.edits.table() if self.edits else SCHEMA.empty_table()
        return edits if self.only is None else edits.filter(pc.field("target") == self.only)


def fit_members(
    graph: Graph, recipe: Recipe, plan: Plan, worker: Worker, pace: Checkpoints
) -> Embeddings:
    for slot in ("victim", "shard"):  # to make room
        worker.release(slot)
    pace.trainings = len(plan.members)
    with plugins.blamed(recipe.name, RunError):
        members = [fit(graph, recipe, seed, worker.device, p, pace) for p, seed in plan.members]
    return Embeddings.joined(members)


def train(victim: Victim, worker: Worker, part: Store) -> None:
    graph = load_graph(victim.graph, worker)
    plan = find_defence(victim.defence).plan(graph, None, victim.seed, worker.device)
    with Checkpoints(worker, part) as pace:
        part.write_arrays(fit_members(graph, victim.recipe, plan, worker, pace).arrays())


def rank_test(victim: Victim, rows: slice, worker: Worker, part: Store) -> None:
    graph = load_graph(victim.graph, worker)
    part.write_arrays({"test": filtered_ranks(victim.load(worker), graph.test[rows], graph.known)})


def rate(
    campaign: Campaign,
    attack: str,
    shard: Store | None,
    batch: np.ndarray,
    worker: Worker,
    part: Store,
) -> None:
    """Shortlist, for a batch of targets, the neighbours in one shard, or in the whole graph."""
    attacker, rater = campaign.attacker(worker), find_attack(attack).rater
    assert rater
    held = worker.keep(
        "shard",
        shard or campaign.victim.graph,
        lambda: Shard(**shard.read_arrays()) if shard else Shard.whole(attacker.rules.graph),
    )
    near = held.neighbourhoods(campaign.targets[batch])
    with plugins.blamed(attack, RunError):
        ratings = rater.rate(attacker, near)
    part.write_table(shortlists.shortlist(near, ratings, attacker.rules, batch, campaign.budget))


def choose(
    campaign: Campaign,
    attack: str,
    rated: Dataset | None,
    replicas: Sequence[Victim],
    worker: Worker,
    part: Store,
) -> None:
    chosen, attacker = find_attack(attack), campaign.attacker(worker, replicas)
    lists = [shortlists.of(chosen, each.read_table()) for each in (rated.parts() if rated else ())]
    with plugins.blamed(attack, RunError):
        edits = choose_edits(chosen, attacker, lists, worker.report)
    part.write_table(edits)


def retrain(stored: Dataset, trial: Trial, seed: int, worker: Worker, part: Store) -> None:
    with Checkpoints(worker, part) as pace:
        part.write_arrays(retrained_ranks(load_graph(stored, worker), trial, seed, worker, pace))


def retrained_ranks(
    graph: Graph, trial: Trial, seed: int, worker: Worker, pace: Checkpoints
) -> dict[str, np.ndarray]:
    """Train from scratch on the edited graph, and rank under the clean graph's filter."""
    edits, learner = trial.chosen(), trial.learner
    size, poison = graph.size, poison_of(edits, graph.size)
    with plugins.blamed(trial.defence, RunError):
        plan = find_defence(trial.defence).plan(graph, poison, seed, worker.device)
    rank: Callable[[np.ndarray, TripleSet], np.ndarray]
    if isinstance(learner, Recipe):
        rank = partial(query_ranks, fit_members(graph, learner, plan, worker, pace))
    else:
        rank = partial(learner.ranks, [learner.fit(graph, its, each) for each, its in plan.members])

    triples = {"targets": trial.targets, "test": graph.test if trial.ranks_test else no_triples()}
    found = {
        name: rank(size.both_ways(some).reshape(-1, 3), graph.known).reshape(-1, 2)
        for name, some in triples.items()
    }
    decoys = triples_of(first_decoys(edits, size), "decoy_")
    found["decoys"] = rank(decoys, TripleSet(size, no_triples()))
    if plan.flagged is not None:
        found["flagged"] = TripleSet(size, poison.added).contains(plan.flagged)  # true if poison
    return found
