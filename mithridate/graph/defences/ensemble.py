"""Bagging: the mean score of several models, each trained on a random part of the triples."""

from dataclasses import dataclass

import torch

from mithridate.engine import seeds
from mithridate.engine.specs import number
from mithridate.graph.defences.base import Defence, Plan, without
from mithridate.graph.triples import Graph, Poison


@dataclass(frozen=True)
class Bagging(Defence):
    name = "ensemble"
    summary = "average the scores of several models, each trained on a subsample"

    members: int = number(4, int, 2, 64)
    fraction: float = number(0.75, float, 0.01, 1)  # of the triples, in each member

    @property
    def trainings(self) -> int:  # type: ignore[override]
        return self.members

    def plan(self, graph: Graph, poison: Poison | None, seed: int, device: torch.device) -> Plan:
        """The subsamples are evenly spaced, so each triple is in about as many as any other."""
        triples = (poison or Poison()).applied(graph)
        lots = seeds.lots(seeds.derive(seed, "subsample"), triples)
        members = []
        for index in range(self.members):
            subsample, _ = without(
                graph, triples, (lots + index / self.members) % 1 >= self.fraction
            )
            members.append((subsample, seeds.derive(seed, "member", index)))
        return Plan(members)
