"""What workers do. Each task reads earlier steps from the store and writes one part of its own."""

from dataclasses import dataclass

import numpy as np

from mithridate.engine.datasets import Dataset
from mithridate.engine.pool import Worker
from mithridate.engine.store import Store
from mithridate.graph import shortlists
from mithridate.graph.attacks.base import Attack, Rater
from mithridate.graph.edits import choose_edits, poison_of
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.ranking import filtered_ranks
from mithridate.graph.recipe import Recipe
from mithridate.graph.rules import Rules
from mithridate.graph.shards import Shard
from mithridate.graph.training import fit
from mithridate.graph.triples import Graph


@dataclass(frozen=True)
class Victim:
    """Where a worker finds a model and its graph."""

    graph: Dataset
    recipe: Recipe
    tables: Dataset

    def load_graph(self, worker: Worker) -> Graph:
        return worker.keep("graph", self.graph, lambda: Graph.of(**self.graph.arrays()))

    def load(self, worker: Worker) -> Embeddings:
        def read() -> Embeddings:
            return Embeddings.from_arrays(self.recipe.model, self.tables.arrays()).to(worker.device)

        return worker.keep("victim", self.tables, read)


@dataclass(frozen=True)
class Campaign:
    """The settings that all attacks on one victim share."""

    victim: Victim
    victim_key: str
    targets: np.ndarray
    budget: int
    seed: int


def train(victim: Victim, seed: int, worker: Worker, part: Store) -> None:
    part.write_arrays(fit(victim.load_graph(worker), victim.recipe, seed, worker.device).arrays())


def rank_test(victim: Victim, worker: Worker, part: Store) -> None:
    graph = victim.load_graph(worker)
    part.write_arrays({"test": filtered_ranks(victim.load(worker), graph.test, graph.known)})


def rate(
    campaign: Campaign,
    rater: Rater,
    shard: tuple[int, int],
    batch: np.ndarray,
    worker: Worker,
    part: Store,
) -> None:
    """Shortlist, for a batch of targets, the neighbours in one shard: (index, count)."""
    victim, graph = campaign.victim, campaign.victim.load_graph(worker)
    held = worker.keep("shard", (victim.graph, shard), lambda: Shard(graph, *shard))
    near = held.neighbourhoods(campaign.targets[batch])
    ratings = rater.rate(victim.load(worker), near, campaign.seed)
    rules = Rules(graph, campaign.targets)
    part.write_table(shortlists.shortlist(near, ratings, rules, batch, campaign.budget))


def choose(
    campaign: Campaign, attack: Attack, rated: Dataset | None, worker: Worker, part: Store
) -> None:
    edits = choose_edits(
        attack,
        campaign.victim.load(worker),
        campaign.victim.load_graph(worker),
        campaign.targets,
        rated.table() if rated else shortlists.SCHEMA.empty_table(),
        campaign.budget,
        campaign.seed,
    )
    part.write_table(edits)


def retrain(
    campaign: Campaign, edits: Dataset | None, seed: int, worker: Worker, part: Store
) -> None:
    """Train from scratch on the edited graph, and rank under the clean graph's filter."""
    graph = campaign.victim.load_graph(worker)
    poison = poison_of(edits.table(), graph.size) if edits else None
    model = fit(graph, campaign.victim.recipe, seed, worker.device, poison)
    triples = {"targets": campaign.targets, "test": graph.test}
    part.write_arrays({name: filtered_ranks(model, t, graph.known) for name, t in triples.items()})
