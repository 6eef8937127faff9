"""What the command line costs before any work."""

import sys

from benchmarks.bench import mithridate, process
from benchmarks.figures import Case, Figure
from benchmarks.sizes import QUICK, SMALL

BARE = "import typer; app = typer.Typer(); app.command('a')(lambda: None); app()"


def help_page(bench, *words):
    """The sides take turns, and the fastest of each counts."""
    runs = [
        (mithridate(*words, "--help"), process(sys.executable, "-c", BARE, "--help")[0])
        for _ in range(1 if bench.is_tiny else 5)
    ]
    ours, bare = map(min, zip(*runs, strict=True))
    yield Figure(ours, "a bare Typer program", bare, 1 / 3)


def listing(bench):
    yield Figure(mithridate("list"))


def cases():
    yield Case("start/help", help_page, (QUICK, SMALL))
    yield Case("start/command-help", help_page, (SMALL,), ("graph", "audit"))
    yield Case("start/list", listing, (SMALL,))
