"""Large graphs on two workers, and what a second worker gains.

python -m benchmarks.scale audit DATA [--attack NAME ...]
python -m benchmarks.scale growth [--triples N]
python -m benchmarks.scale workers
"""

import json
import os
import subprocess
import sys
import time

import pyarrow.csv

from benchmarks import inputs
from benchmarks.timing import PeakMemory

TARGETS = 1000


def command(*words, threads=None):
    """The summary, with the whole command's time and its processes' peak memory together."""
    line = [sys.executable, "-m", "mithridate", *map(str, words), "--json"]
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    start = time.perf_counter()
    with (
        subprocess.Popen(line, stdout=subprocess.PIPE, env=environment) as process,
        PeakMemory(process.pid) as memory,
    ):
        summary = json.loads(process.stdout.read())
    return summary | {"wall": time.perf_counter() - start, "bytes": memory.peak}


def show(name, summary):
    stages = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in summary["seconds"].items())
    print(
        f"{name}: {summary['wall']:.0f} s ({stages}), {summary['bytes'] / 1e9:.2f} GB", flush=True
    )


def audit(options, folder):
    attacks = [word for name in options.attack for word in ("--attack", name)]
    more = ["--targets", TARGETS, "--target-rank", 100, "--workers", 2, "--out", folder / "run"]
    show("audit", summary := command("graph", "audit", options.data, *attacks, *more))
    for row in summary["rows"]:
        print({key: row[key] for key in ("attack", "targets", "mrr", "damage", "test_mrr")})


def growth(options, folder):
    """Each stage alone, on actors that have started, for a graph and one ten times its size."""
    found = [stages(options.triples * times, folder / str(times)) for times in (1, 10)]
    for stage, (seconds, work, unit) in found[0].items():
        more_seconds, more_work, _ = found[1][stage]
        each, more_each = 1e9 * seconds / work, 1e9 * more_seconds / more_work
        print(
            f"{stage}: {seconds:.1f} and {more_seconds:.1f} s; {each:.3g} and {more_each:.3g} ns "
            f"for each {unit}: {more_each / each:.2f}x"
        )


def stages(count, folder):
    triples = inputs.graph(count)
    data, named = folder / "triples.tsv", folder / "targets.tsv"
    folder.mkdir()
    layout = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(inputs.labelled(triples), data, layout)
    degrees = np.bincount(triples[:, [0, 2]].ravel())
    ends = degrees[triples[:, [0, 2]]]
    targets = triples[(ends.min(1) > 3) & (ends.max(1) < MAX_DEGREE)][:TARGETS]
    pyarrow.csv.write_csv(inputs.labelled(targets), named, layout)
    entities = np.count_nonzero(degrees)
    neighbours = np.isin(triples[:, [0, 2]], targets[:, [0, 2]]).any(1).sum()
    del triples, ends
    words = ["graph", "audit", data, "--targets-file", named, "--retrains", 1, "--workers", 2]
    words += ["--model", "complex:epochs=1,negatives=254", "--attack", "del-grad-cos"]
    show(
        f"{count:,} triples, {entities:,} entities",
        summary := command(*words, "--out", folder / "run"),
    )
    calls = summary["call_seconds"]
    tested = json.loads((folder / "run/run.json").read_text())["inputs"]["graph"]["test"]
    return {
        "read": (summary["seconds"]["read"], count, "triple"),
        "train": (calls["victim"], count, "triple"),
        "rank": (calls["ranks"], tested * entities, "test triple and entity"),
        "attribute": (calls["shortlists"], neighbours * entities, "neighbour and entity"),
        "retrain": (calls["retrain"] - 2 * calls["ranks"], 2 * count, "triple, less its ranking"),
    }
