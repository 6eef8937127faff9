"""Training and ranking beside PyKEEN. ConvE is left out, as its network is not the same as ours."""

from dataclasses import replace

import numpy as np
import torch

from benchmarks.bench import PEERS, absent, process
from benchmarks.figures import PEER_TARGET, Case, Figure, Quality, measured
from benchmarks.sizes import LARGE, SMALL
from mithridate.graph.embeddings import TABLES, Embeddings
from mithridate.graph.ranking import filtered_ranks, mrr
from mithridate.graph.settings import DEFAULT_MODEL
from mithridate.graph.training import fit

MODELS = ("complex", "distmult", "transe")
SETTINGS = ("neg-4", "neg-4-light")  # among the best for ComplEx, on WN18RR and on FB15k-237
TRAINING_TARGET, RANKING_TARGET = 10, 20
EPOCHS = (1, 2, 3, 4, 6, 8, 12, 16, 20)
PATIENCES = 3  # that PyKEEN gets for each setting
JUDGED_TRIPLES, RANKED_PAIRS = 2000, 40_000_000


def pykeen(bench, task, model, *options, **arrays):
    source, result = bench.fresh(".npz"), bench.fresh(".npz")
    np.savez(source, **bench.graph.splits, **arrays)
    words = [task, source, result, "--model", model, "--threads", torch.get_num_threads()]
    cost, _ = process(bench.options.pykeen, PEERS / "pykeen_peer.py", *words, *options)
    return cost, dict(np.load(result))


def some(triples, count):
    return triples[:: -(-len(triples) // count)]


def valid_mrr(graph, model):
    return mrr(filtered_ranks(model, some(graph.valid, JUDGED_TRIPLES), graph.known))


def snapshots(bench, model, setting):
    """The validation MRR and the cost of each, at equal steps of PyKEEN's training time."""
    seconds, kind = PATIENCES * bench.options.patience, bench.trained(model).recipe.model
    cost, found = pykeen(bench, "train", model, "--setting", setting, "--seconds", seconds)
    for index, spent in enumerate(found["seconds"]):
        tables = Embeddings(kind, *(torch.from_numpy(found[name][index]) for name in TABLES))
        yield valid_mrr(bench.graph, tables), cost._replace(seconds=spent), setting


def training(bench, model):
    """The time in which we reach PyKEEN's best validation MRR, training from scratch."""
    graph, trained = bench.graph, bench.trained(model)
    if not bench.options.pykeen:
        yield absent(trained.training, "PyKEEN", "--pykeen")
        return
    settings = bench.options.setting or SETTINGS
    points = [point for setting in settings for point in snapshots(bench, model, setting)]
    wanted, theirs, setting = max(points, key=lambda point: (point[0], -point[1].seconds))
    for epochs in EPOCHS:
        recipe = replace(trained.recipe, epochs=epochs)
        cost, victim = measured(fit, graph, recipe, bench.seed, torch.device("cpu"))
        if (reached := valid_mrr(graph, victim)) >= wanted:
            break
    quality = Quality("validation MRR", reached, wanted, reached >= wanted)
    note = f"{epochs} epochs; its setting {setting}"
    yield Figure(cost, "PyKEEN", theirs, TRAINING_TARGET, quality, note=note)


def ranking(bench, model):
    """The same tables and triples. Each side builds its filter, and has the best of four runs."""
    graph, victim = bench.graph, bench.trained(model).victim
    asked = some(graph.test, max(100, RANKED_PAIRS // graph.size.entities))
    runs = [measured(lambda: filtered_ranks(victim, asked, replace(graph).known)) for _ in range(4)]
    cost, ranks = min(runs, key=lambda run: run[0])
    if not bench.options.pykeen:
        yield absent(cost, "PyKEEN", "--pykeen")
        return
    tables = {name: table.numpy() for name, table in victim.tables.items()}
    theirs, found = pykeen(bench, "rank", model, asked=asked, **tables)
    mine, other = mrr(ranks), mrr(found["ranks"].astype(float))
    yield Figure(
        cost,
        "PyKEEN",
        theirs._replace(seconds=float(found["seconds"])),
        RANKING_TARGET if model == DEFAULT_MODEL else PEER_TARGET,
        Quality("MRR", mine, other, abs(mine - other) < 1e-4),
        note=f"{(found['ranks'] == ranks).sum():,} of {ranks.size:,} ranks equal",
    )


def cases():
    for model in MODELS:
        tiers = (SMALL, LARGE) if model == DEFAULT_MODEL else (SMALL,)
        yield Case(f"graph/peer/training/{model}", training, tiers, (model,))
        yield Case(f"graph/peer/ranking/{model}", ranking, tiers, (model,))
