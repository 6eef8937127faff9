"""The steps of a graph audit: what each is keyed by, and how its work is shared out."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from mithridate.engine import plugins, seeds
from mithridate.engine.datasets import Dataset, digest
from mithridate.engine.steps import Step, Steps, Task
from mithridate.engine.store import Store
from mithridate.graph import shards, tasks
from mithridate.graph.attacks import find_attack, keys_of
from mithridate.graph.defences import NONE, defence_key
from mithridate.graph.edits import first_decoys, poison_of
from mithridate.graph.own_trainer import OwnTrainer
from mithridate.graph.recipe import Recipe
from mithridate.graph.tasks import Campaign, Trial, Victim
from mithridate.graph.triples import ENDS, Graph, no_triples, triples_of
from mithridate.graph.weights import Weights

K = TypeVar("K", bound=Hashable)
Arrays = dict[str, np.ndarray]

BATCH_PAIRS = 200_000  # of targets and neighbours in one call, which bounds its memory
SPREAD_CALLS, MIN_BATCH_PAIRS = 32, 8192  # so many calls keep workers level, if worth making
RANKED_SCORES, MAX_RANKING_PARTS = 2**29, 8  # in one call, unless that takes more calls
BATCH_TARGETS = 10  # in one call of a rater that works target by target


class Pipeline:
    """Each method runs one stage for many things together, under the caller's names for them."""

    def __init__(self, steps: Steps, graph: Graph, seed: int) -> None:
        self.steps, self.graph, self.seed = steps, graph, seed
        self.graph_key = digest(*graph.splits.values())
        self.stored_graph = steps.dataset("graph", self.graph_key)
        self.contents: dict[Dataset, str] = {}
        steps.write(self.stored_graph, graph.splits)

    def victim(
        self, recipe: Recipe, defence: str, weights: Weights | None, replica: int = 0
    ) -> Victim:
        seed = seeds.derive(self.seed, "replica", replica) if replica else self.seed
        if weights:
            tables = self.steps.dataset("victim", *weights.arrays, *weights.arrays.values())
            self.steps.write(tables, weights.arrays)
        else:
            tables = self.steps.dataset(
                "victim", self.graph_key, recipe.key, defence_key(defence), seed
            )
        return Victim(self.stored_graph, recipe, plugins.located(defence), tables, seed)

    def train(self, victims: Sequence[Victim], title: str = "Training the victim") -> None:
        steps = [
            Step.single(v.tables, "tables.safetensors", partial(tasks.train, v)) for v in victims
        ]
        self.steps.run(title, steps, narrow=len(steps) > 1)

    def key(self, victim: Victim) -> str:
        """Of a trained victim's content, and not only of how it was to be made."""
        if victim.tables not in self.contents:
            self.contents[victim.tables] = victim.tables.digest()
        content = self.contents[victim.tables]
        return digest(self.graph_key, victim.recipe.key, defence_key(victim.defence), content)

    def test_ranks(self, victims: Mapping[K, Victim | OwnTrainer]) -> dict[K, np.ndarray]:
        steps = {}
        for name, victim in victims.items():
            if isinstance(victim, Victim):
                steps[name] = self.ranking(victim)
            else:
                (steps[name],) = self.retraining(Trial(victim, NONE, no_triples()), [self.seed])
        self.steps.run("Ranking the test triples", list(steps.values()))
        return {
            name: np.concatenate([part.read_arrays()["test"] for part in step.output.parts()])
            for name, step in steps.items()
        }

    def ranking(self, victim: Victim) -> Step:
        tests = len(self.graph.test)
        count = min(MAX_RANKING_PARTS, 1 + tests * self.graph.size.entities // RANKED_SCORES)
        rows = [slice(tests * i // count, tests * (i + 1) // count) for i in range(count)]
        parts = {
            f"part-{number}.safetensors": Task(partial(tasks.rank_test, victim, some))
            for number, some in enumerate(rows)
        }
        return Step(self.steps.dataset("ranks", self.key(victim)), parts)

    def attack(self, arms: Mapping[K, tuple[Campaign, str]]) -> dict[K, Dataset]:
        """The edits of each attack. Attacks with one rater share its shortlists."""
        rating: dict[Dataset, Step] = {}
        choosing, all_replicas = {}, []
        for name, (campaign, spec) in arms.items():
            inputs = (self.key(campaign.victim), campaign.targets, campaign.budget, campaign.seed)
            (attack_key, rater_key), attack, rated = keys_of(spec), plugins.located(spec), None
            if rater_key:
                rated = self.steps.dataset("shortlists", rater_key, *inputs)
                rating[rated] = rating.get(rated) or self.fan_out(rated, campaign, attack)
            output = self.steps.dataset("edits", attack_key, *inputs)
            victim, numbers = campaign.victim, range(1, find_attack(spec).replicas + 1)
            replicas = [self.victim(victim.recipe, victim.defence, None, n) for n in numbers]
            all_replicas += replicas
            choose = partial(tasks.choose, campaign, attack, rated, replicas)
            choosing[name] = Step.single(output, "part-0.parquet", choose)
        self.train(all_replicas, "Training the attacker's replicas")
        self.steps.run("Rating the targets' neighbours", list(rating.values()))
        searches = sum(find_attack(spec).replicas > 0 for _, spec in arms.values())
        self.steps.run("Choosing edits", list(choosing.values()), narrow=searches > 1)
        return {name: step.output for name, step in choosing.items()}

    @cached_property
    def shards(self) -> list[Store]:
        """Each in a file of its own, so that a worker reads only the one that it works on."""
        count = shards.shard_count(self.graph)
        stored = self.steps.dataset("shards", self.graph_key, count)
        files = [stored.folder / f"shard-{index}.safetensors" for index in range(count)]
        if self.steps.is_missing(stored):
            for file, arrays in zip(files, shards.parts(self.graph, count), strict=True):
                file.write_arrays(arrays)
            stored.commit([file.name for file in files])
        return files

    def fan_out(self, output: Dataset, campaign: Campaign, attack: str) -> Step:
        """Send each target to the shards that hold its neighbours, in batches of like cost.

        A rater that needs whole neighbourhoods gets the graph as one shard.
        """
        rater, parts = find_attack(attack).rater, {}
        assert rater
        files = self.shards if rater.needs == "pair" else [None]
        count = len(files)
        ends = campaign.targets[:, ENDS]
        hubs = np.take_along_axis(ends, self.graph.degrees[ends].argmax(1)[:, None], 1).ravel()
        order = hubs.argsort(kind="stable")  # targets at one hub share most of their work
        for shard, loads in enumerate(shards.loads(self.graph, campaign.targets[order], count)):
            for number, batch in enumerate(target_batches(loads, rater.needs, count)):
                rate = partial(tasks.rate, campaign, attack, files[shard], order[batch])
                name = f"shard-{shard}-of-{count}-batch-{number}.parquet"
                parts[name] = Task(rate, float(loads[batch].sum()), shard if count > 1 else None)
        return Step(output, parts)

    def retrain(
        self, title: str, trials: Mapping[K, Trial], count: int, purpose: str = "retrain"
    ) -> dict[K, list[Arrays]]:
        """What `tasks.retrain` finds for each trial and seed.

        The trials of one purpose share their seeds, and none is the seed that picked the targets.
        """
        paired = [seeds.derive(self.seed, purpose, number) for number in range(1, count + 1)]
        steps = {name: self.retraining(trial, paired) for name, trial in trials.items()}
        self.steps.run(
            title, [step for of_trial in steps.values() for step in of_trial], narrow=True
        )
        return {
            name: [step.output.arrays() for step in of_trial] for name, of_trial in steps.items()
        }

    def retraining(self, trial: Trial, paired: Sequence[int]) -> list[Step]:
        """Keyed by the edits themselves, so that attacks that agree share their retrains."""
        edits, size = trial.chosen(), self.graph.size
        poison, decoys = poison_of(edits, size), triples_of(first_decoys(edits, size), "decoy_")
        how = self.graph_key, trial.learner.key, defence_key(trial.defence), trial.ranks_test
        inputs = digest(*how, trial.targets, poison.deleted, poison.added, decoys)
        return [
            Step.single(
                self.steps.dataset("retrain", inputs, seed),
                "ranks.safetensors",
                partial(tasks.retrain, self.stored_graph, trial, seed),
            )
            for seed in paired
        ]


def target_batches(loads: np.ndarray, needs: str, shard_count: int) -> list[np.ndarray]:
    """Runs of the targets that have neighbours in a shard, which has these numbers of them."""
    held, pairs = np.flatnonzero(loads), int(loads.sum())
    if needs == "target":
        batch_of = np.arange(len(held)) // BATCH_TARGETS
    else:
        wanted = min(math.ceil(SPREAD_CALLS / shard_count), pairs // MIN_BATCH_PAIRS)
        count = 1 if needs == "all" else max(wanted, math.ceil(pairs / BATCH_PAIRS))
        batch_of = (loads.cumsum() - loads)[held] * count // max(pairs, 1)
    return np.split(held, np.flatnonzero(np.diff(batch_of)) + 1) if pairs else []
