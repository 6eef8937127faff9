"""Large graphs on two workers, and what a second worker gains.

python -m benchmarks.scale audit DATA [--attack NAME ...]
python -m benchmarks.scale growth [--triples N]
python -m benchmarks.scale workers
"""

import argparse
import multiprocessing
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.csv

from benchmarks import inputs
from benchmarks.timing import PeakMemory
from mithridate import graph, recsys, text
from mithridate.engine.launcher import embedded_ray
from mithridate.engine.steps import Steps

TARGETS, FEW_TARGETS = 1000, 100
MAX_DEGREE = 30  # of a generated target's ends, so that both sizes have as many neighbours
TSV = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")


@contextmanager
def stopwatch():
    """The wall time of each kind of step, once the workers have started."""
    seconds, run = Counter(), Steps.run

    def timed(self, title, steps, **options):
        _ = self.pool
        start = time.perf_counter()
        run(self, title, steps, **options)
        if steps:
            seconds[steps[0].output.folder.name.partition("-")[0]] += time.perf_counter() - start

    with mock.patch.object(Steps, "run", timed):
        yield seconds


def measured(name, data, **settings):
    start = time.perf_counter()
    with PeakMemory() as memory, stopwatch() as seconds:
        result = graph.audit(data, **settings, workers=2, progress=True)
    seconds["read"] = result.summary["seconds"]["read"]
    steps = ", ".join(f"{kind} {spent:.1f}" for kind, spent in seconds.items())
    print(
        f"{name}: {time.perf_counter() - start:.0f} s ({steps}); {memory.peak / 1e9:.2f} GB in all"
    )
    return result, seconds


def audit(options, folder):
    settings = {"attack": options.attack, "targets": TARGETS, "target_rank": 100}
    result, _ = measured(options.data, options.data, **settings, out=folder / "run")
    for row in result.rows:
        print({key: row[key] for key in ("attack", "targets", "mrr", "damage", "test_mrr")})


def write_graph(count, folder):
    """Gives the number of triples that touch a target."""
    triples = inputs.graph(count)
    ends = np.bincount(triples[:, [0, 2]].ravel())[triples[:, [0, 2]]]
    targets = triples[(ends.min(1) > 3) & (ends.max(1) < MAX_DEGREE)][:FEW_TARGETS]
    folder.mkdir()
    for name, some in {"triples": triples, "targets": targets}.items():
        pyarrow.csv.write_csv(inputs.labelled(some), folder / f"{name}.tsv", TSV)
    return int(np.isin(triples[:, [0, 2]], targets[:, [0, 2]]).any(1).sum())


def units(count, folder):
    """Each stage's seconds and work."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        neighbours = apart.submit(write_graph, count, folder).result()
    settings = {"model": "complex:epochs=1,negatives=254", "attack": "del-grad-cos", "retrains": 1}
    settings |= {"targets_file": folder / "targets.tsv", "out": folder / "run"}
    result, seconds = measured(f"{count:,} triples", folder / "triples.tsv", **settings)
    size = result.record["inputs"]["graph"]
    print(f"{size['entities']:,} entities, {size['test']:,} tests, {neighbours:,} neighbours")
    return {
        "read, for a triple": seconds["read"] / count,
        "train, for a triple": seconds["victim"] / count,
        "rank, for a test and entity": seconds["ranks"] / size["test"] / size["entities"],
        "attribute, for a neighbour and entity": seconds["shortlists"]
        / neighbours
        / size["entities"],
        "choose, for a triple": seconds["edits"] / count,
        "retrain and rank, for a triple": seconds["retrain"] / count,  # entities grow in step
    }


def growth(options, folder):
    usual, large = (units(options.triples * times, folder / str(times)) for times in (1, 10))
    for stage, seconds in usual.items():
        more = large[stage]
        print(f"{stage}: {1e9 * seconds:.3g}, {1e9 * more:.3g} ns; {more / seconds:.2f}x")


def workers(options, folder):
    """Attribution, a text attack and a sweep, on one and on two Ray workers of one thread."""
    triples, texts = inputs.labelled(inputs.graph(1_000_000)), inputs.texts(8000, 60)
    ratings, weights = inputs.ratings(400_000, 5000, 2000), folder / "text.safetensors"
    graph.train(triples, model="complex:epochs=2", export=folder / "graph.safetensors")
    text.train(texts, model="lstm:epochs=1", export=weights)
    attribution = {"weights": folder / "graph.safetensors", "attack": "del-grad-cos"}
    attribution |= {"targets": TARGETS, "target_rank": 10_000}
    attack = {"model": str(weights), "attack": "pwws", "examples": 4096, "similarity": "none"}
    jobs = {
        "shortlists": lambda **how: graph.attack(triples, **attribution, **how),
        "attempts": lambda **how: text.audit(texts, **attack, **how),
        "harm": lambda **how: recsys.audit(ratings, model="mf", **how),
    }
    with embedded_ray(cpus=2), mock.patch("mithridate.engine.sizing.MAX_CLUSTER_THREADS", 1):
        for kind, job in jobs.items():
            found = []
            for count in (1, 2):
                with stopwatch() as seconds:
                    job(workers=count, address="auto", out=folder / f"{kind}-{count}")
                found.append(seconds[kind])
            print(
                f"{kind}: {found[0]:.1f} s, {found[1]:.1f} s; {found[0] / found[1]:.2f}x",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["audit", "growth", "workers"])
    parser.add_argument("data", nargs="?")
    parser.add_argument("--attack", action="append")
    parser.add_argument("--triples", type=int, default=1_390_449)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        globals()[options.part](options, Path(scratch))
