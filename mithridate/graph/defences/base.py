"""What a defence is: a change to the triples that a model is trained on, whatever the model."""

from dataclasses import dataclass

import numpy as np
import torch

from mithridate.engine.results import NONE
from mithridate.graph.triples import Graph, Poison


@dataclass(frozen=True)
class Plan:
    members: list[tuple[Poison, int]]  # a training set and a seed for each model to average
    flagged: np.ndarray | None = None  # the triples that a filter took for poison


class Defence:
    """On its own, no defence."""

    name = NONE
    summary = "train on the triples as they are"
    trainings = 1  # about how many a plan and its members take

    def plan(self, graph: Graph, poison: Poison | None, seed: int, device: torch.device) -> Plan:
        """The defender sees only `poison.applied(graph)`, and never which triples are poison."""
        return Plan([(poison or Poison(), seed)])


def without(graph: Graph, triples: np.ndarray, leaving: np.ndarray) -> tuple[Poison, np.ndarray]:
    """The training set without the `leaving` triples, and those that left. Every id keeps one."""
    leaving = leaving & ~graph.size.needed(triples, leaving)
    return Poison.between(graph.size, graph.train, triples[~leaving]), triples[leaving]
