"""The graph benchmark: Mithridate and each baseline, one after the other, on the same cores.

    python -m benchmarks.graph DATA --pykeen PYKEEN_ENV/bin/python

DATA is a folder of train, valid and test files. docs/benchmarks.md explains each part.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import torch

from benchmarks.timing import timed
from mithridate.engine.devices import fast_dtype, inner
from mithridate.graph import DEFAULT_ATTACKS, MODELS
from mithridate.graph.attacks.base import Attacker
from mithridate.graph.attacks.gradients import gradient_similarity
from mithridate.graph.data import read_data
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.ranking import filtered_ranks, mrr
from mithridate.graph.recipe import EXACT, Recipe
from mithridate.graph.rules import Rules
from mithridate.graph.shards import Shard
from mithridate.graph.targets import best_ranked
from mithridate.graph.training import fit
from tests import oracles

CPU = torch.device("cpu")
PEER = Path(__file__).parent / "peers" / "pykeen_peer.py"
TABLES = ("entities", "relations", "inverse_relations")


class Benchmark:
    def __init__(self, args):
        self.args, self.graph = args, read_data(args.data, args.seed).graph
        self.recipe = Recipe.of("complex", self.graph)
        self.victim = fit(self.graph, self.recipe, args.seed, CPU)

    def mrr(self, model, split):
        return mrr(filtered_ranks(model, self.graph.splits[split], self.graph.known))

    def pykeen(self, task, *options, **arrays):
        with tempfile.TemporaryDirectory() as folder:
            source, result = Path(folder, "in.npz"), Path(folder, "out.npz")
            np.savez(source, **self.graph.splits, **arrays)
            command = [self.args.pykeen, PEER, task, source, result, "--threads", self.args.threads]
            subprocess.run(list(map(str, [*command, *options])), check=True)
            return dict(np.load(result))

    def quality(self):
        """Default training: its MRR, its time, and its share of the matrix-product rate."""
        square = torch.randn(2048, 2048).to(fast_dtype(CPU))
        peak = 2 * 2048**3 / timed(lambda: inner(square, square), repeats=20)[0]
        print(f"  matrix products in {square.dtype}: {peak / 1e9:.0f} GFLOP/s")
        for name in MODELS:
            recipe = Recipe.of(name, self.graph)
            seeds = range(self.args.seed, self.args.seed + 3)
            runs = [timed(lambda r=recipe, s=s: fit(self.graph, r, s, CPU)) for s in seeds]
            seconds = float(np.median([seconds for seconds, _ in runs]))
            scores = 2 * len(self.graph.train) * recipe.epochs * (recipe.negatives + EXACT)
            rate = 3 * 2 * scores * recipe.columns / seconds  # three products a step
            figures = ", ".join(f"{self.mrr(model, 'test'):.3f}" for _, model in runs)
            print(f"  {recipe}")
            print(f"    test MRR {figures}; {seconds:.2f} s; {rate / peak:.0%} of that rate")

    def training(self):
        """For each validation MRR that PyKEEN reaches, the time that we need to reach it."""
        ours = []
        for epochs in (*range(1, 13), 14, 16, 20):
            recipe = replace(self.recipe, epochs=epochs)
            seconds, model = timed(
                lambda r=recipe: fit(self.graph, r, self.args.seed, CPU), repeats=3
            )
            ours.append((seconds, self.mrr(model, "valid"), self.mrr(model, "test"), epochs))
        for setting in self.args.setting:
            theirs = self.pykeen("train", "--setting", setting, "--seconds", self.args.seconds)
            best = 0
            for index, seconds in enumerate(theirs["seconds"]):
                tables = (torch.from_numpy(theirs[name][index]) for name in TABLES)
                model = Embeddings(self.recipe.model, *tables)
                if (valid := self.mrr(model, "valid")) <= best:
                    continue
                best = valid
                test = self.mrr(model, "test")
                line = f"  {setting} {seconds:5.0f} s: valid {valid:.3f}, test {test:.3f}"
                match = next((run for run in ours if run[1] >= valid), None)
                if match is None:
                    print(f"{line} | we do not reach it")
                    continue
                print(
                    f"{line} | {match[3]:2} epochs, {match[0]:.2f} s: valid {match[1]:.3f}, "
                    f"test {match[2]:.3f} | {seconds / match[0]:.0f}x"
                )

    def ranking(self):
        """The victim's filtered ranks of the test set, beside PyKEEN's at its best batch size."""
        graph, arrays = self.graph, {k: v.numpy() for k, v in self.victim.tables.items()}

        def rank():  # on a new graph, so that building the filter is timed on our side too
            return filtered_ranks(self.victim, graph.test, replace(graph).known)

        # Each side has four runs, and its fastest counts.
        seconds, ranks = min((timed(rank) for _ in range(4)), key=lambda run: run[0])
        runs = {
            size: self.pykeen("rank", "--batch-size", size, **arrays) for size in (32, 64, 128, 256)
        }
        size = min(runs, key=lambda size: runs[size]["seconds"])
        theirs, gaps = runs[size]["seconds"], np.abs(runs[size]["ranks"] - ranks)
        print(f"  {seconds:.3f} s; PyKEEN {theirs:.2f} s (batch {size}): {theirs / seconds:.0f}x")
        print(f"  {(gaps == 0).sum():,} of {gaps.size:,} ranks equal; largest gap {gaps.max():g}")
        print(f"  MRR {mrr(ranks):.7f} and {mrr(runs[size]['ranks'].astype(float)):.7f}")

    def attribution(self):
        """Gradient similarity for 100 targets, beside one dense autograd call per neighbour."""
        graph, shard = self.graph, Shard.whole(self.graph)
        ranks = filtered_ranks(self.victim, graph.test, graph.known)
        targets = best_ranked(graph, ranks, 100, self.args.seed)
        near = shard.neighbourhoods(targets)
        attacker = Attacker(self.victim, self.recipe, Rules.of(graph, targets), 1, 0)
        seconds, ours = timed(
            lambda: gradient_similarity(attacker, shard.neighbourhoods(targets)), repeats=3
        )
        tables = oracles.tables_of(self.victim, torch.float32)
        neighbourhoods = [oracles.neighbours(graph.train, target) for target in targets]
        dense_seconds, dense = timed(
            lambda: [
                oracles.similarities(oracles.gradient, self.victim.model, tables, target, triples)
                for target, triples in zip(targets, neighbourhoods, strict=True)
            ]
        )
        print(f"  {len(targets)} targets, {len(near.target_of):,} neighbours")
        print(
            f"  ours {seconds:.3f} s; dense {dense_seconds:.1f} s: {dense_seconds / seconds:.0f}x"
        )
        for measure, scores in ours.items():
            same = sum(
                scores[near.target_of == index].argmax() == theirs[measure].argmax()
                for index, theirs in enumerate(dense)
            )
            print(f"  {measure}: the same choice for {same} of {len(targets)}")

    def audit(self):
        """The whole command: its harm, wall time and each process's peak memory (Linux)."""
        attacks = [word for name in self.args.attack for word in ("--attack", name)]
        for workers in (2, 1):
            with tempfile.TemporaryDirectory() as out:
                options = ["--workers", workers, "--seed", self.args.seed, "--device", "cpu"]
                command = ["graph", "audit", self.args.data, *attacks, *options, "--out", out]
                seconds, (summary, peaks) = timed(lambda words=command: watch(words))
            print(f"  {workers} worker(s): {seconds:.1f} s, of which {summary['seconds']}")
            print(f"    peak memory {max(peaks) / 2**30:.2f} GB; processes: {len(peaks)}")
            for row in summary["rows"]:
                print(
                    f"    {row['attack']:16} MRR {row['mrr']:.3f}, damage {row['damage']:.3f} "
                    f"({row['damage_low']:.3f} to {row['damage_high']:.3f})"
                )


def watch(words):
    command = [sys.executable, "-m", "mithridate", *map(str, words), "--json"]
    peaks = {}
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as program:
        while program.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):  # a process may end at any time
                for process in [program, *program.children(recursive=True)]:
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks[process.pid] = 1024 * int(status.split("VmHWM:")[1].split()[0])
            time.sleep(0.25)
        return json.load(program.stdout), list(peaks.values())


def main():
    parts = ["quality", "training", "ranking", "attribution", "audit"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--pykeen", help="the Python of an environment that has PyKEEN")
    parser.add_argument(
        "--setting", nargs="+", default=["neg-8", "neg-16-light"], help=f"see {PEER}"
    )
    parser.add_argument("--attack", nargs="+", default=DEFAULT_ATTACKS, help="for the part audit")
    parser.add_argument("--seconds", type=float, default=120, help="PyKEEN's cap for each setting")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not args.pykeen and {"training", "ranking"} & set(args.part):
        parser.error("the parts training and ranking need --pykeen")
    torch.set_num_threads(args.threads)
    benchmark = Benchmark(args)
    for part in args.part:
        print(f"{part}, {args.data}, {args.threads} thread(s)", flush=True)
        getattr(benchmark, part)()


if __name__ == "__main__":
    main()
