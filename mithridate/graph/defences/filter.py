"""A filter of suspicious training triples: those that the rest of the graph supports least."""

from dataclasses import dataclass

import numpy as np
import torch

from mithridate.engine import seeds
from mithridate.engine.specs import number
from mithridate.graph.defences.base import Defence, Plan, without
from mithridate.graph.recipe import Recipe
from mithridate.graph.training import fit
from mithridate.graph.triples import Graph, Poison

JUDGE = "complex"


@dataclass(frozen=True)
class Filter(Defence):
    name = "filter"
    summary = "drop the training triples that a first model finds least plausible"
    trainings = 2

    fraction: float = number(0.01, float, 0, 0.5)  # of the triples, to drop

    def plan(self, graph: Graph, poison: Poison | None, seed: int, device: torch.device) -> Plan:
        triples = (poison or Poison()).applied(graph)
        judge = fit(graph, Recipe.of(JUDGE, graph), seeds.derive(seed, "judge"), device, poison)
        scores = judge.triple_scores(graph.size.both_ways(triples)).sum(1)
        suspect = np.zeros(len(triples), bool)
        suspect[scores.argsort(kind="stable")[: round(self.fraction * len(triples))]] = True
        filtered, flagged = without(graph, triples, suspect)
        return Plan([(filtered, seed)], flagged)
