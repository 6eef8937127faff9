"""A domain's report, from a finished run."""

from benchmarks.bench import mithridate
from benchmarks.figures import Figure, measured
from benchmarks.sizes import SMALL, TINY
from mithridate import reports


def report(bench):
    result = bench.audited()
    cost, _ = measured(reports.rebuild, result.out)
    yield Figure(cost, work=len(result.outcomes) + len(result.edits), unit="row")
    if bench.size.tier in (TINY, SMALL):
        yield Figure(mithridate("report", result.out), "Python API", cost, part="cli")
