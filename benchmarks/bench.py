"""What the cases of one domain and size share: options, a scratch folder, and other processes."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path

import pyarrow.csv

from benchmarks.figures import Cost, Figure, measured
from benchmarks.sizes import SIZES, TINY
from benchmarks.timing import PeakMemory

ROOT = Path(__file__).parent.parent
PEERS = ROOT / "benchmarks" / "peers"
IN_PROCESS = {"workers": 1, "device": "cpu"}


class Bench:
    def __init__(self, options: Namespace, size: str, folder: Path) -> None:
        self.options, self.size, self.folder = options, SIZES[size], folder
        self.seed, self.numbers, self.is_tiny = options.seed, itertools.count(), size == TINY
        self.real = [str(Path(options.data, name)) for name in self.size.files]

    def warm_up(self) -> None:
        """Pay for imports and compiling, which the cases of the command line time instead."""

    def fresh(self, suffix: str = "") -> str:
        return str(self.folder / f"{next(self.numbers)}{suffix}")

    def written(self, table: pyarrow.Table) -> str:
        pyarrow.csv.write_csv(table, file := self.fresh(".csv"))
        return file

    def call(self, command, *arguments, **options):
        """The cost and the result of a command of the API, by default in a new run folder."""
        options = {"out": self.fresh(), "seed": self.seed} | IN_PROCESS | options
        return measured(lambda: command(*arguments, **options))

    def stage(self, name: str, command, *arguments, **options):
        """As `call`, but the time is that of one stage."""
        cost, result = self.call(command, *arguments, **options)
        return cost._replace(seconds=result.summary["seconds"][name]), result

    def both_ways(self, domain: str, command, *arguments, **options) -> Figure:
        """A command as a process of its own, beside the same call in this one, which is warm."""
        options = {"seed": self.seed} | IN_PROCESS | options
        api, _ = self.call(command, *arguments, **options)
        flags = [
            f"--{name.replace('_', '-')}={value}"
            for name, given in (options | {"out": self.fresh()}).items()
            for value in (given if isinstance(given, list) else [given])
            if value is not None
        ]
        cli = mithridate(domain, command.__name__, *arguments, *flags)
        return Figure(cli, "Python API", api, note=f"start-up {cli.seconds - api.seconds:.1f} s")


def process(*words, stdin: str = "") -> tuple[Cost, str]:
    """The cost of a program, start-up included, and its last line of output."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with tempfile.TemporaryFile("w+") as errors:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        start = time.perf_counter()
        with (
            subprocess.Popen(list(map(str, words)), env=environment, text=True, **pipes) as program,
            PeakMemory(program.pid) as memory,
        ):
            output, _ = program.communicate(stdin)
            seconds = time.perf_counter() - start
        if program.returncode:
            errors.seek(0)
            raise RuntimeError(f"exit code {program.returncode}: {errors.read()[-2000:]}")
    return Cost(seconds, memory.peak), output.strip().rpartition("\n")[2]


def mithridate(*words) -> Cost:
    return process(sys.executable, "-m", "mithridate", *words)[0]


def absent(ours: Cost, peer: str, option: str, **rest) -> Figure:
    return Figure(ours, peer, note=f"not compared: give {option}", **rest)
