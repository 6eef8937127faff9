"""The papers' training and influence functions, beside plain torch loops on the same cores.

    python -m benchmarks.papers DATA

DATA is a folder of train, valid and test files. docs/benchmarks.md explains each part.
"""

import argparse
import itertools
import math
import statistics

import numpy as np
import torch

from benchmarks.timing import timed
from mithridate.graph import MODELS
from mithridate.graph.attacks.base import Attacker
from mithridate.graph.attacks.influence import Influence
from mithridate.graph.data import read_data
from mithridate.graph.presets import FEW_RELATIONS, LOSSES, Preset
from mithridate.graph.ranking import filtered_ranks
from mithridate.graph.recipe import Recipe
from mithridate.graph.rules import Rules
from mithridate.graph.shards import Shard
from mithridate.graph.targets import best_ranked
from mithridate.graph.training import fit, start
from mithridate.graph.triples import Poison
from tests import oracles

CPU = torch.device("cpu")
# LiSSA's scale, and its batch for each model, as published: on WN18RR, then on FB15k-237.
LISSA = (
    (500, {"distmult": 100, "complex": 100, "conve": 50, "transe": 50}),
    (400, {"distmult": 200, "complex": 200, "conve": 200, "transe": 30}),
)


def against(model, vectors, entities):
    """The oracle's scores, but with no array of batch x entities x dimensions for TransE."""
    if model.distance:
        return model.margin - torch.cdist(vectors, entities)
    return vectors @ entities.T


def plain_steps(training):
    """The same batches through the oracle's float32 loss, autograd and torch's default Adam."""
    recipe, size, model = training.recipe, training.size, training.model
    tables = oracles.tables_of(training.embeddings(), torch.float32)
    optimiser = torch.optim.Adam(oracles.trained(tables), recipe.lr)
    options = dict(training=True, rate=recipe.dropout, against=against)

    def step(triples, slots):
        if recipe.loss == "softmax":
            triples = triples[triples[:, 0] < size.entities]
            loss = oracles.batch_loss(model, tables, triples, recipe.n3, **options)
        else:
            queries = slots[slots[:, 0] < size.entities]
            answers, backward = training.answers.answers(queries), queries[0, 1] >= size.relations
            asked = queries[:, :2] % [size.entities, size.relations]
            loss = oracles.multi_label_loss(model, tables, asked, answers, backward, **options)
        if recipe.l2:
            loss = loss + recipe.l2 * sum(table.square().sum() for table in tables.values())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return (lambda batch=batch: step(*batch) for batch in training.batches())


def preset(graph, args):
    """Steps of the two sides take turns, and the median of each gives the time of an epoch."""
    for protocol, name in itertools.product(LOSSES, args.model):
        recipe = Recipe.of(f"{name}:epochs=1", graph, Preset(protocol))
        ours, theirs = (start(graph, recipe, 0, CPU, Poison()) for _ in "ab")
        count, times = sum(1 for _ in ours.batches()), []
        for (_, step), plain in zip(ours.steps(), plain_steps(theirs), strict=True):
            times.append((timed(step)[0], timed(plain)[0]))
            if len(times) > 6 and np.sum(times[2:]) > args.seconds:
                break
        fast, slow = (count * statistics.median(each) for each in zip(*times[2:], strict=True))
        print(
            f"  {protocol:11} {name:8} epoch {fast:5.1f} s; plain {slow:5.1f} s: "
            f"{slow / fast:.1f}x ({len(times) - 2} of {count} steps)",
            flush=True,
        )


def influence(graph, args):
    """All of ours for 100 targets, beside a whole LiSSA loop for each of the first few."""
    scale, batches = LISSA[graph.size.relations > FEW_RELATIONS]
    for name in args.model:
        recipe = Recipe.of(name, graph)
        victim = fit(graph, recipe, 0, CPU)
        ranks = filtered_ranks(victim, graph.test, graph.known)
        targets = best_ranked(graph, ranks, 100, 0, (1, 10 if name == "transe" else 1))
        attacker, rate = (
            Attacker(victim, recipe, Rules.of(graph, targets), 1, 0),
            Influence(scale / 100),
        )
        near = Shard.whole(graph).neighbourhoods(targets)
        seconds, found = timed(rate, attacker, near)
        print(f"  {name}: {seconds / len(targets):.3f} s per target", flush=True)

        model, tables = victim.model, oracles.tables_of(victim, torch.float32)
        steps = math.ceil(len(graph.train) / batches[name])
        for index, (target, triples) in enumerate(itertools.islice(near.by_target(), args.loops)):
            options = (
                recipe.n3,
                scale,
                batches[name],
                steps,
                np.random.default_rng(index),
                against,
            )
            slow, solved = timed(oracles.lissa, model, tables, graph.train, target, *options)
            theirs = np.array(
                [oracles.dot(solved, oracles.gradient(model, tables, x)) for x in triples]
            )
            ours = found["influence"][near.target_of == index]
            gap = np.abs(ours - theirs).max() / np.abs(theirs).max()
            print(
                f"    LiSSA, {steps} steps: {slow:.1f} s, {slow * len(targets) / seconds:.0f}x; "
                f"{len(triples)} neighbours, same choice: {ours.argmax() == theirs.argmax()}, "
                f"largest gap {gap:.1%} of the top score",
                flush=True,
            )


def main():
    parts = {"preset": preset, "influence": influence}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--part", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--model", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seconds", type=float, default=6, help="of steps, for each preset")
    parser.add_argument("--loops", type=int, default=1, help="targets that LiSSA does")
    args = parser.parse_args()
    graph = read_data(args.data, 0).graph
    for part in args.part:
        print(f"{part}, {args.data}, {torch.get_num_threads()} thread(s)", flush=True)
        parts[part](graph, args)


if __name__ == "__main__":
    main()
