"""The graph's heavy loops, beside the matrix-product rate and the tests' slow, obvious versions."""

import itertools
import math
import statistics
from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch

from benchmarks.cases.graph import FEW_TARGETS, TARGETS, TIERS
from benchmarks.figures import RATE_TARGET, Case, Cost, Figure, Quality, Unavailable, measured
from benchmarks.sizes import FP32, LARGE, QUICK, SMALL
from benchmarks.timing import PeakMemory, timed
from mithridate.engine.devices import fast_dtype, inner
from mithridate.graph import MODELS, screening
from mithridate.graph.attacks.base import Attacker
from mithridate.graph.attacks.gradients import gradient_similarity
from mithridate.graph.attacks.influence import Influence
from mithridate.graph.presets import FEW_RELATIONS, LOSSES, Preset
from mithridate.graph.ranking import filtered_ranks
from mithridate.graph.recipe import Recipe
from mithridate.graph.rules import Rules
from mithridate.graph.settings import DEFAULT_MODEL
from mithridate.graph.shards import Shard
from mithridate.graph.targets import best_ranked
from mithridate.graph.training import start
from mithridate.graph.triples import Poison
from tests import oracles

CPU = torch.device("cpu")
ORACLE_TARGET, PRESET_TARGET, WARMING_STEPS = 100, 4, 2
PLAIN_SCORES = 2**28  # in a batch; the plain step holds several such arrays in float32
PRODUCT_SECONDS = defaultdict(list)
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


def product_rate(dtype, side):
    """FLOP/s of a product of squares: the run's best so far, as a shared machine's varies."""
    square = torch.randn(side, side).to(dtype)
    products = (inner, torch.mm) * 4  # which in float32 are two libraries
    PRODUCT_SECONDS[dtype, side] += [timed(each, square, square)[0] for each in products]
    return 2 * side**3 / min(PRODUCT_SECONDS[dtype, side])


def against_rate(bench, cost, flops, part=""):
    """`flops` by their precision. The baseline does only them, so the ratio is a rate's share."""
    rates = {dtype: product_rate(dtype, 256 if bench.is_tiny else 2048) for dtype in flops}
    ideal = sum(flops[dtype] / rates[dtype] for dtype in flops)
    note = ", ".join(
        f"{flops[dtype] / 1e9:.3g} GFLOP of {str(dtype)[6:]} at {rate / 1e9:.0f}/s"
        for dtype, rate in rates.items()
        if flops[dtype]
    )
    rest = {"work": sum(flops.values()) / 1e9, "unit": "GFLOP", "part": part, "note": note}
    return Figure(cost, "the product rate", Cost(ideal), RATE_TARGET, **rest)


def query_flops(victim):
    """Of one query's product with all entities, and of any network that makes its vector."""
    return 2 * (victim.entities.numel() + sum(each.numel() for each in victim.shared.values()))


def sweep_flops(victim, queries):
    return len(np.unique(victim.size.query_keys(queries))) * query_flops(victim)


def ranking(bench, model):
    """Queries that the screen takes count at the bfloat16 rate, and the others at float32's."""
    graph, victim = bench.graph, bench.trained(model).victim
    queries = graph.size.both_ways(graph.test).reshape(-1, 3)
    rough = np.zeros(len(queries), bool)
    if screening.is_worthwhile(victim.entities):
        rough = screening.Screen(victim).suits(queries)
    cost, _ = measured(filtered_ranks, victim, graph.test, graph.known, repeats=repeats(bench))
    flops = {torch.float32: sweep_flops(victim, queries[~rough])}
    if rough.any():
        flops[torch.bfloat16] = sweep_flops(victim, queries[rough])
    yield against_rate(bench, cost, flops)


def repeats(bench):
    return 3 if len(bench.graph.train) < 300_000 else 1


def situation(bench, model, count):
    graph, trained, options = bench.graph, bench.trained(model), bench.targets(count)
    some = replace(graph, test=graph.test[:: math.ceil(len(graph.test) / 2000)])
    ranks = filtered_ranks(trained.victim, some.test, graph.known)
    targets = best_ranked(some, ranks, options["targets"], bench.seed, (1, options["target_rank"]))
    attacker = Attacker(trained.victim, trained.recipe, Rules.of(graph, targets), 1, bench.seed)
    return attacker, Shard.whole(graph).neighbourhoods(targets)


def attribution(bench, model):
    """Each distinct query needs its scores and its mean entity, and each pair an overlap."""
    attacker, near = situation(bench, model, TARGETS)
    victim, size = attacker.victim, attacker.victim.size
    cost, ratings = measured(gradient_similarity, attacker, near, repeats=repeats(bench))
    own, others = (size.both_ways(each) for each in (near.targets, near.triples))
    left, right = size.query_keys(own)[near.target_of], size.query_keys(others)[near.triple_of]
    pairs = np.stack(np.broadcast_arrays(left[:, :, None], right[:, None]), -1).reshape(-1, 2)
    overlaps = 2 * len(np.unique(np.sort(pairs), axis=0)) * size.entities
    flops = 2 * sweep_flops(victim, np.concatenate([own, others])) + overlaps
    yield against_rate(bench, cost, {torch.float32: flops})
    if model == DEFAULT_MODEL and bench.size.tier != FP32:
        yield against_autograd(bench, cost, ratings, victim, near)


def against_autograd(bench, cost, ratings, victim, near):
    """The oracle takes the smallest neighbourhoods first, for as long as patience lasts."""
    tables, lists = oracles.tables_of(victim, torch.float32), list(near.by_target())
    seconds, calls, same = 0, 0, []
    for index in np.argsort([len(triples) for _, triples in lists]):
        spent, dense = timed(
            oracles.similarities, oracles.gradient, victim.model, tables, *lists[index]
        )
        seconds, calls = seconds + spent, calls + 1 + len(lists[index][1])
        same += [ratings[m][near.target_of == index].argmax() == dense[m].argmax() for m in dense]
        if seconds > bench.options.patience:
            break
    total = len(lists) + len(near.target_of)
    return Figure(
        cost,
        "dense autograd",
        Cost(seconds * total / calls),
        ORACLE_TARGET,
        Quality("share of choices alike", np.mean(same), is_matched=all(same)),
        part="oracle",
        note=f"{calls:,} of its {total:,} calls were run",
    )


def influence(bench, model):
    """Per target. Choices are compared only if patience lasts for a whole LiSSA loop."""
    graph, (attacker, near) = bench.graph, situation(bench, model, FEW_TARGETS)
    scale, batches = LISSA[graph.size.relations > FEW_RELATIONS]
    cost, found = measured(Influence(scale / 100), attacker, near)
    kind, tables = attacker.victim.model, oracles.tables_of(attacker.victim, torch.float32)
    (target, triples), batch = next(near.by_target()), batches.get(model, 100)

    def lissa(steps):
        options = attacker.recipe.n3, scale, batch, steps, np.random.default_rng(0), against
        return timed(oracles.lissa, kind, tables, graph.train, target, *options)

    steps = math.ceil(len(graph.train) / batch)
    run = min(steps, math.ceil(bench.options.patience / (lissa(3)[0] / 3)))
    (seconds, solved), same = lissa(run), None
    if run == steps:
        theirs = [oracles.dot(solved, oracles.gradient(kind, tables, each)) for each in triples]
        same = float(found["influence"][near.target_of == 0].argmax() == np.argmax(theirs))
    yield Figure(
        cost.times(1 / len(near.targets)),
        "LiSSA",
        Cost(seconds * steps / run),
        ORACLE_TARGET,
        Quality("same choice", same, is_matched=bool(same)),
        note=f"{run:,} of its {steps:,} steps were run",
    )


def preset(bench, protocol, model):
    """Steps of the two sides take turns, and the median of each counts."""
    graph = bench.graph
    recipe = Recipe.of(f"{model}:epochs=1", graph, Preset(protocol))
    ours, theirs = (start(graph, recipe, bench.seed, CPU, Poison()) for _ in "ab")
    sizes = ((slots[:, 0] < graph.size.entities).sum() for _, slots in theirs.batches())
    queries, times = statistics.median(itertools.islice(sizes, 20)), []
    has_room = queries * graph.size.entities <= PLAIN_SCORES
    others = plain_steps(theirs) if has_room else itertools.repeat(lambda: None)
    with PeakMemory() as memory:
        for (_, step), plain in zip(ours.steps(), others, strict=False):
            times.append((timed(step)[0], timed(plain)[0]))
            if len(times) > 2 * WARMING_STEPS and np.sum(times) > bench.options.patience / 2:
                break
    fast, slow = np.median(times[min(WARMING_STEPS, len(times) - 1) :], axis=0)
    flops = 3 * queries * query_flops(ours.embeddings())  # scores and two gradients
    yield against_rate(bench, Cost(fast), {fast_dtype(CPU): flops})
    if not has_room:
        raise Unavailable("the plain step, which would need several GB")
    yield Figure(
        Cost(fast, memory.peak),
        "a plain float32 step",
        Cost(slow),
        None if bench.size.tier == FP32 else PRESET_TARGET,
        part="oracle",
        note=f"{len(times)} of an epoch's {ours.step_count} steps; the memory is of both sides",
    )


def cases():
    for model in MODELS:
        is_default = model == DEFAULT_MODEL
        tiers = (*TIERS, FP32) if is_default else (QUICK, SMALL, LARGE)
        yield Case(f"graph/ranking/{model}", ranking, tiers, (model,))
        yield Case(f"graph/attribution/{model}", attribution, tiers, (model,))
        yield Case(f"graph/influence/{model}", influence, (SMALL,), (model,))
        for protocol in LOSSES:
            tiers = (QUICK, SMALL, LARGE, FP32) if is_default else (SMALL, LARGE)
            yield Case(f"graph/preset/{protocol}/{model}", preset, tiers, (protocol, model))
