"""Whether retraining can be made cheaper: by branching from the control, or by batching arms.

python -m benchmarks.evidence.shortcuts DATA [--attack NAME ...]
"""

import argparse
import itertools

import numpy as np
import torch

from benchmarks.timing import timed
from mithridate import graph as api
from mithridate.engine.devices import spread
from mithridate.graph.data import read_data
from mithridate.graph.ranking import filtered_ranks, mrr
from mithridate.graph.recipe import Recipe
from mithridate.graph.training import fit, start
from mithridate.graph.triples import ROLES, Poison

CPU, SEEDS, SHARES, ARMS = torch.device("cpu"), range(1, 6), (0, 0.25, 0.5), 4


def branched(graph, recipe, seed, poison, share):
    """The first share of the steps is the control's, which all arms could have in common."""
    clean, edited = (start(graph, recipe, seed, CPU, each) for each in (Poison(), poison))
    first = int(share * clean.step_count)
    for _, step in itertools.islice(clean.steps(), first):
        step()
    for name, tensor in edited.state().items():
        tensor.copy_(clean.state()[name])
    for _, step in itertools.islice(edited.steps(), first, None):
        step()
    return edited.embeddings()


def ids(table, labels, prefix=""):
    columns = [
        map(labels.by_role[r].to_pylist().index, table[prefix + r].to_pylist()) for r in ROLES
    ]
    return np.unique(np.array([list(each) for each in columns]).T, axis=0)


def branching(source, data, recipe, attack):
    graph, edits = data.graph, api.attack(source, attack=attack).edits
    targets, triples = ids(edits, data.labels, "target_"), ids(edits, data.labels)
    poison = Poison(added=triples) if attack.startswith("add") else Poison(deleted=triples)

    def mrrs(poison, share):
        models = (branched(graph, recipe, seed, poison, share) for seed in SEEDS)
        return np.array([mrr(filtered_ranks(model, targets, graph.known)) for model in models])

    control = mrrs(Poison(), 0)
    for share in SHARES:
        damages = control - mrrs(poison, share)
        print(
            f"{attack}, {share:.0%} shared: damage {damages.mean():.3f} ± {damages.std(ddof=1):.3f}"
        )


def batching(graph, recipe):
    """A step of several arms would do the work of a step with as many times the batch."""
    wide = Recipe.of(f"complex:batch={ARMS * recipe.batch},epochs={recipe.epochs}", graph)
    ways = {
        "one after another": lambda: [fit(graph, recipe, seed, CPU) for seed in range(ARMS)],
        "as wide steps": lambda: [fit(graph, wide, seed, CPU) for seed in range(ARMS)],
        "a thread each": lambda: spread(
            lambda seed: fit(graph, recipe, seed, CPU), range(ARMS), CPU
        ),
    }
    for name, way in ways.items():
        print(f"{ARMS} trainings {name}: {timed(way)[0]:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--attack", action="append", default=[])
    options = parser.parse_args()
    data = read_data(options.data, 0)
    recipe = Recipe.of("complex", data.graph)
    batching(data.graph, recipe)
    for attack in options.attack:
        branching(options.data, data, recipe, attack)
