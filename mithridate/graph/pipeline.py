"""The steps of a graph audit: what each is keyed by, and how its work is shared out."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from mithridate.engine import seeds
from mithridate.engine.datasets import Dataset, digest
from mithridate.engine.steps import Step, Steps, Task
from mithridate.engine.words import counted
from mithridate.graph import shards, tasks
from mithridate.graph.attacks.base import Attack, Rater
from mithridate.graph.batches import Poison
from mithridate.graph.edits import poison_of
from mithridate.graph.recipe import Recipe
from mithridate.graph.tasks import Campaign, Victim
from mithridate.graph.triples import Graph
from mithridate.graph.weights import Weights

CONTROL = "control"
BATCH_PAIRS = 200_000  # of targets and neighbours in one call, which bounds its memory


@dataclass(frozen=True)
class Trained:
    victim: Victim
    key: str  # of the graph, the model and its tables' content
    test_ranks: np.ndarray


class Pipeline:
    """Each method runs one stage for all models together. Models go by their names as typed."""

    def __init__(self, steps: Steps, graph: Graph, seed: int) -> None:
        self.steps, self.graph, self.seed = steps, graph, seed
        self.graph_key = digest(*graph.splits.values())
        self.stored_graph = steps.dataset("graph", self.graph_key)
        steps.write(self.stored_graph, graph.splits)

    def train(self, recipes: Mapping[str, Recipe], weights: Weights | None) -> dict[str, Trained]:
        victims = {model: self.victim(recipe, weights) for model, recipe in recipes.items()}
        if not weights:
            training = [
                single(v.tables, "tables.safetensors", partial(tasks.train, v, self.seed))
                for v in victims.values()
            ]
            self.steps.run("Training the victim", training)
        keys, ranking = {}, {}
        for model, victim in victims.items():
            keys[model] = digest(self.graph_key, victim.recipe.name, victim.tables.digest())
            output = self.steps.dataset("ranks", keys[model])
            ranking[model] = single(output, "ranks.safetensors", partial(tasks.rank_test, victim))
        self.steps.run("Ranking the test triples", list(ranking.values()))
        return {
            model: Trained(victim, keys[model], ranking[model].output.arrays()["test"])
            for model, victim in victims.items()
        }

    def victim(self, recipe: Recipe, weights: Weights | None) -> Victim:
        if weights:
            tables = self.steps.dataset("victim", *weights.arrays.values())
            self.steps.write(tables, weights.arrays)
        else:
            tables = self.steps.dataset("victim", self.graph_key, asdict(recipe), self.seed)
        return Victim(self.stored_graph, recipe, tables)

    def attack(
        self, campaigns: Mapping[str, Campaign], attacks: Mapping[str, Attack]
    ) -> dict[tuple[str, str], Dataset]:
        """The edits of each (model, attack). Attacks with one rater share its shortlists."""
        rating: dict[Dataset, Step] = {}
        choosing = {}
        for model, campaign in campaigns.items():
            inputs = (campaign.victim_key, campaign.targets, campaign.budget, campaign.seed)
            for name, attack in attacks.items():
                rated = None
                if attack.rater:
                    rated = self.steps.dataset("shortlists", attack.rater.name, *inputs)
                    rating[rated] = rating.get(rated) or self.fan_out(rated, campaign, attack.rater)
                output = self.steps.dataset("edits", attack.name, *inputs)
                choose = partial(tasks.choose, campaign, attack, rated)
                choosing[model, name] = single(output, "part-0.parquet", choose)
        self.steps.run("Rating the targets' neighbours", list(rating.values()))
        self.steps.run("Choosing edits", list(choosing.values()))
        return {arm: step.output for arm, step in choosing.items()}

    def fan_out(self, output: Dataset, campaign: Campaign, rater: Rater) -> Step:
        """Send each target to the shards that hold its neighbours, in batches of like cost."""
        count, parts = self.steps.workers, {}
        for shard, loads in enumerate(shards.loads(self.graph, campaign.targets, count)):
            held = np.flatnonzero(loads)
            batches = math.ceil(loads.sum() / BATCH_PAIRS)
            batch_of = (loads.cumsum() - loads)[held] * batches // max(loads.sum(), 1)
            for number in np.unique(batch_of):
                batch = held[batch_of == number]
                rate = partial(tasks.rate, campaign, rater, (shard, count), batch)
                name = f"shard-{shard}-of-{count}-batch-{number}.parquet"
                parts[name] = Task(rate, float(loads[batch].sum()), shard)
        return Step(output, parts)

    def retrain(
        self,
        campaigns: Mapping[str, Campaign],
        edits: Mapping[tuple[str, str], Dataset],
        retrains: int,
    ) -> dict[tuple[str, str], list[Dataset]]:
        """The ranks after each retrain of each (model, attack), and of each model's control.

        All arms share their seeds, and none is the seed that picked the targets.
        """
        arms: dict[tuple[str, str], Dataset | None] = {}
        for (model, attack), dataset in edits.items():
            arms.setdefault((model, CONTROL), None)
            arms[model, attack] = dataset
        jobs: dict[tuple[str, str], list[Step]] = {}
        for arm, chosen in arms.items():
            campaign = campaigns[arm[0]]
            poison = poison_of(chosen.table(), self.graph.size) if chosen else Poison()
            inputs = (self.graph_key, asdict(campaign.victim.recipe), campaign.targets)
            for number in range(1, retrains + 1):
                seed = seeds.derive(self.seed, "retrain", number)
                output = self.steps.dataset("retrain", *inputs, poison.deleted, poison.added, seed)
                retrain = partial(tasks.retrain, campaign, chosen, seed)
                jobs.setdefault(arm, []).append(single(output, "ranks.safetensors", retrain))
        steps = [step for of_arm in jobs.values() for step in of_arm]
        self.steps.run(f"Retraining {len(arms)} arms with {counted(retrains, 'seed')} each", steps)
        return {arm: [step.output for step in of_arm] for arm, of_arm in jobs.items()}


def single(output: Dataset, part: str, write: Callable[..., None]) -> Step:
    return Step(output, {part: Task(write)})
