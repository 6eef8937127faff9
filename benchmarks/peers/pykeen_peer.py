"""PyKEEN's side of the graph benchmark. It runs in PyKEEN's own environment.

    python pykeen_peer.py train IN.npz OUT.npz --setting NAME --seconds 300
    python pykeen_peer.py rank IN.npz OUT.npz --batch-size 256

IN.npz holds the id triples `train`, `valid` and `test`, and for `rank` a model's three tables.
Tables are real arrays whose rows alternate real and imaginary parts.
"""

import argparse
import contextlib
import logging
import time

import numpy as np
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import ComplEx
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


def fit(data, seconds, dim, batch, rate, n3, negatives=None, adam=False, loss="crossentropy"):
    factory = factory_of(data)
    model = ComplEx(
        triples_factory=factory,
        embedding_dim=dim,
        loss=loss,
        entity_initializer=small_normal,
        relation_initializer=small_normal,
        regularizer=PowerSumRegularizer if n3 else "no",
        regularizer_kwargs=dict(weight=n3, p=3.0) if n3 else dict(weight=0.0),
        random_seed=0,
    )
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


def rank(data, batch_size):
    model = ComplEx(
        triples_factory=factory_of(data),
        embedding_dim=data["entities"].shape[1] // 2,
        random_seed=0,
    )
    names = ("entities", "relations", "inverse_relations")
    for table, name in zip(tables(model), names, strict=True):
        table.copy_(torch.from_numpy(data[name]))
    train, valid, test = (torch.from_numpy(data[s]).long() for s in ("train", "valid", "test"))
    evaluator = RankBasedEvaluator(clear_on_finalize=False)
    start = time.perf_counter()
    evaluator.evaluate(
        model, test, batch_size, additional_filter_triples=[train, valid], use_tqdm=False
    )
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
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    logging.disable(logging.WARNING)
    data = np.load(args.source)
    if args.task == "train":
        np.savez(args.result, **fit(data, args.seconds, **SETTINGS[args.setting]))
    else:
        np.savez(args.result, **rank(data, args.batch_size))


if __name__ == "__main__":
    main()
