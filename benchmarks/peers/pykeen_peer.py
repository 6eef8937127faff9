"""PyKEEN's side of the graph benchmark. It runs in PyKEEN's own environment.

    python pykeen_peer.py train IN.npz OUT.npz --model complex --setting NAME --seconds 300
    python pykeen_peer.py rank IN.npz OUT.npz --model complex

IN.npz holds the id triples `train`, `valid` and `test`, and for `rank` a model's three tables
and the triples `asked`. ComplEx's tables are real arrays that alternate real and imaginary parts.
"""

import argparse
import contextlib
import logging
import time

import numpy as np
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import ComplEx, DistMult, TransE
from pykeen.regularizers import PowerSumRegularizer
from pykeen.training import LCWATrainingLoop, SLCWATrainingLoop, TrainingCallback
from pykeen.triples import CoreTriplesFactory

# Without `negatives`, a setting takes the softmax over all entities (PyKEEN's LCWA).
SETTINGS = {
    "all": dict(dim=32, batch=256, rate=0.3, n3=0.05),
    "all-large": dict(dim=64, batch=512, rate=0.3, n3=0.05),
    "all-light": dict(dim=32, batch=256, rate=0.15, n3=0.02),
    "neg-1": dict(dim=64, batch=4096, rate=0.3, n3=0.02, negatives=1),
    "neg-2": dict(dim=64, batch=4096, rate=0.3, n3=0.02, negatives=2),
    "neg-4": dict(dim=64, batch=2048, rate=0.3, n3=0.02, negatives=4),
    "neg-4-narrow": dict(dim=32, batch=4096, rate=0.3, n3=0.02, negatives=4),
    "neg-4-strong": dict(dim=64, batch=4096, rate=0.3, n3=0.05, negatives=4),
    "neg-4-light": dict(dim=64, batch=4096, rate=0.15, n3=0.007, negatives=4),
    "neg-8": dict(dim=64, batch=2048, rate=0.15, n3=0.02, negatives=8),
    "neg-8-light": dict(dim=64, batch=4096, rate=0.1, n3=0.007, negatives=8),
    "neg-8-lighter": dict(dim=64, batch=4096, rate=0.15, n3=0.003, negatives=8),
    "neg-16-light": dict(dim=64, batch=1024, rate=0.1, n3=0.01, negatives=16),
    "neg-16": dict(dim=64, batch=1024, rate=0.3, n3=0.05, negatives=16),
    "neg-4-adam": dict(dim=64, batch=4096, rate=0.01, n3=0.02, negatives=4, adam=True),
    "neg-4-nssa": dict(dim=64, batch=4096, rate=0.3, n3=0.02, negatives=4, loss="nssa"),
}
MODELS = {  # the class, its numbers to a dimension, and what makes it score as ours does
    "complex": (ComplEx, 2, {}),
    "distmult": (DistMult, 1, dict(entity_constrainer=None)),
    "transe": (TransE, 1, dict(entity_constrainer=None, scoring_fct_norm=2)),
}
BATCH_SIZES = (32, 64, 128, 256)


class OutOfTimeError(Exception):
    pass


class Snapshots(TrainingCallback):
    """Keep the tables at equal steps of training time, and stop after the last."""

    def __init__(self, seconds, count=12):
        super().__init__()
        self.due = [seconds * (i + 1) / count for i in range(count)]
        self.kept = []
        self.start = time.perf_counter()

    def post_batch(self, epoch, batch, **kwargs):
        elapsed = time.perf_counter() - self.start
        if elapsed >= self.due[len(self.kept)]:
            self.kept.append((elapsed, *(table.numpy().copy() for table in tables(self.model))))
        if len(self.kept) == len(self.due):
            raise OutOfTimeError


def tables(model):
    entities = next(model.entity_representations[0].parameters()).detach()
    relations = next(model.relation_representations[0].parameters()).detach()
    return entities, relations[0::2], relations[1::2]


def factory_of(data):
    train = torch.from_numpy(data["train"]).long()
    return CoreTriplesFactory.create(train, create_inverse_triples=True)


def small_normal(tensor):
    return torch.nn.init.normal_(tensor, std=1e-3)


def fit(data, name, seconds, dim, batch, rate, n3, negatives=None, adam=False, loss="crossentropy"):
    factory, (kind, parts, options) = factory_of(data), MODELS[name]
    if name == "transe":  # as ours: a distance needs no penalty, and fewer dimensions
        n3, dim = 0, dim // 2
    penalty = dict(weight=n3, p=3.0)
    model = kind(
        triples_factory=factory,
        embedding_dim=2 * dim // parts,
        loss=loss,
        entity_initializer=small_normal,
        relation_initializer=small_normal,
        **(dict(regularizer=PowerSumRegularizer, regularizer_kwargs=penalty) if n3 else {}),
        random_seed=0,
        **options,
    )
    if name == "distmult":  # whose own `regularizer` covers only the relations
        model.entity_representations[0].regularizer = PowerSumRegularizer(**penalty)
    optimizer = (torch.optim.Adam if adam else torch.optim.Adagrad)(
        model.parameters(), lr=rate, fused=True
    )
    common = dict(
        model=model,
        triples_factory=factory,
        optimizer=optimizer,
        automatic_memory_optimization=False,
    )
    if negatives is None:
        loop = LCWATrainingLoop(**common)
    else:
        sampler = dict(num_negs_per_pos=negatives, corruption_scheme=("tail",))
        loop = SLCWATrainingLoop(**common, negative_sampler_kwargs=sampler)
    snapshots = Snapshots(seconds)
    with contextlib.suppress(OutOfTimeError):
        loop.train(factory, 10**6, batch, use_tqdm=False, pin_memory=False, callbacks=snapshots)
    columns = map(np.stack, zip(*snapshots.kept, strict=True))
    return dict(
        zip(("seconds", "entities", "relations", "inverse_relations"), columns, strict=True)
    )


def rank(data, name, batch_size):
    kind, parts, options = MODELS[name]
    dim = data["entities"].shape[1] // parts
    model = kind(triples_factory=factory_of(data), embedding_dim=dim, random_seed=0, **options)
    names = ("entities", "relations", "inverse_relations")
    for table, key in zip(tables(model), names, strict=True):
        table.copy_(torch.from_numpy(data[key]))
    asked, *known = (torch.from_numpy(data[s]).long() for s in ("asked", "train", "valid", "test"))
    evaluator = RankBasedEvaluator(clear_on_finalize=False)
    start = time.perf_counter()
    evaluator.evaluate(model, asked, batch_size, additional_filter_triples=known, use_tqdm=False)
    seconds = time.perf_counter() - start
    sides = [np.concatenate(evaluator.ranks[side, "realistic"]) for side in ("tail", "head")]
    return dict(seconds=seconds, ranks=np.stack(sides, axis=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["train", "rank"])
    parser.add_argument("source")
    parser.add_argument("result")
    parser.add_argument("--setting", choices=SETTINGS)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--model", choices=MODELS, default="complex")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    logging.disable(logging.WARNING)
    data = np.load(args.source)
    if args.task == "train":
        np.savez(args.result, **fit(data, args.model, args.seconds, **SETTINGS[args.setting]))
    else:
        runs = [rank(data, args.model, size) | dict(batch_size=size) for size in BATCH_SIZES]
        np.savez(args.result, **min(runs, key=lambda run: run["seconds"]))


if __name__ == "__main__":
    main()
