"""A filter of suspicious training triples: those that fit the rest of the graph worst.

A small model is trained on everything, since it has little room to learn a stray triple by heart.
A triple's fit is the cosine between its query vectors and their answers. It is compared only with
triples of the same relation whose rarer end is about as rare, because those are the easiest to fit.
"""

from dataclasses import dataclass

import numpy as np
import torch

from mithridate.engine import seeds
from mithridate.engine.specs import number
from mithridate.graph.defences.base import Defence, Plan, without
from mithridate.graph.embeddings import CHUNK, Embeddings
from mithridate.graph.recipe import Recipe
from mithridate.graph.training import fit
from mithridate.graph.triples import ENDS, Graph, Poison

JUDGE = "complex:dim=16"
DEGREE_BANDS = (2, 3, 5)  # where each starts


@dataclass(frozen=True)
class Filter(Defence):
    name = "filter"
    summary = "drop the training triples that fit the rest of the graph worst"
    trainings = 2

    fraction: float = number(0.01, float, 0, 0.5)  # of the triples, to drop

    def plan(self, graph: Graph, poison: Poison | None, seed: int, device: torch.device) -> Plan:
        triples = (poison or Poison()).applied(graph)
        judge = fit(graph, Recipe.of(JUDGE, graph), seeds.derive(seed, "judge"), device, poison)
        ends = triples[:, ENDS]
        bands = np.searchsorted(DEGREE_BANDS, np.bincount(ends.ravel())[ends].min(1), "right")
        groups = triples[:, 1] * (len(DEGREE_BANDS) + 1) + bands
        order = standardised(fits(judge, triples), groups).argsort(kind="stable")
        filtered, flagged = without(
            graph, triples, order.argsort() < round(self.fraction * len(order))
        )
        return Plan([(filtered, seed)], flagged)


def fits(judge: Embeddings, triples: np.ndarray) -> np.ndarray:
    found = []
    for queries in judge.ids(judge.size.both_ways(triples)).split(CHUNK):
        given, relations, answers = judge.rows(queries)
        found.append(torch.cosine_similarity(judge.query(given, relations), answers, dim=2).mean(1))
    return torch.cat(found).cpu().numpy()


def standardised(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each value's distance from its group's mean, in the group's standard deviations."""
    counts = np.bincount(groups)[groups]
    gaps = values - np.bincount(groups, values)[groups] / counts
    return gaps / (np.sqrt(np.bincount(groups, gaps**2)[groups] / counts) + 1e-3)
