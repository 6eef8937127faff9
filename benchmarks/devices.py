"""Checks CUDA's results against the CPU's and times both. It needs neither Ray nor DGL.

python -m benchmarks.devices DATA
"""

import sys

import numpy as np
import torch

from benchmarks.timing import timed
from mithridate.graph.attacks.base import Attacker
from mithridate.graph.attacks.gradients import gradient_similarity
from mithridate.graph.data import read_data
from mithridate.graph.ranking import filtered_ranks, mrr
from mithridate.graph.recipe import Recipe
from mithridate.graph.rules import Rules
from mithridate.graph.shards import Neighbourhoods
from mithridate.graph.targets import best_ranked
from mithridate.graph.training import fit
from tests import oracles

DEVICES = [torch.device("cpu"), torch.device("cuda")]


def on_both(title, function):
    runs = [timed(lambda device=device: function(device), repeats=3) for device in DEVICES]
    print(f"{title}: CPU {runs[0][0]:.3f} s, CUDA {runs[1][0]:.3f} s")
    return [result for _, result in runs]


def main(data):
    print(f"{data}: {torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads")
    graph = read_data(data, seed=0).graph
    recipe = Recipe.of("complex", graph)
    models = on_both("training", lambda device: fit(graph, recipe, 0, device))
    figures = [mrr(filtered_ranks(model, graph.test, graph.known)) for model in models]
    repeats = torch.equal(models[1].entities, fit(graph, recipe, 0, DEVICES[1]).entities)
    print(f"  test MRR {figures[0]:.3f} and {figures[1]:.3f}; CUDA repeats its model: {repeats}")

    victims = {device: models[0].to(device) for device in DEVICES}
    ranks = on_both("ranking", lambda d: filtered_ranks(victims[d], graph.test, graph.known))
    gaps = np.abs(ranks[0] - ranks[1])
    print(f"  {(gaps == 0).sum():,} of {gaps.size:,} ranks equal; largest gap {gaps.max():g}")

    targets = best_ranked(graph, ranks[0], 100, seed=0)
    lists = [oracles.neighbours(graph.train, target) for target in targets]
    triples, triple_of = np.unique(np.vstack(lists), axis=0, return_inverse=True)
    target_of = np.repeat(np.arange(len(targets)), list(map(len, lists)))
    near = Neighbourhoods(targets, triples, target_of, triple_of, graph.can_spare(triples))
    attackers = {d: Attacker(victims[d], recipe, Rules.of(graph, targets), 1, 0) for d in DEVICES}
    rated = on_both("gradient similarity", lambda d: gradient_similarity(attackers[d], near))
    choices = [
        [scores[target_of == i].argmax() for scores in each.values() for i in range(len(targets))]
        for each in rated
    ]
    print(f"  {np.equal(*choices).sum()} of {len(choices[0])} choices equal")
    agree = abs(figures[0] - figures[1]) < 0.01 and gaps.max() <= 3 and choices[0] == choices[1]
    return 0 if agree and repeats else "CUDA and the CPU disagree"


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
