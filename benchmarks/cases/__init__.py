"""Every case. They are made from the registries, so a new model or attack is timed on arrival."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache

from benchmarks.bench import Bench
from benchmarks.cases import graph, kernels, pykeen, readers, recsys, start, text
from benchmarks.figures import Case
from benchmarks.sizes import SIZES, TINY

BENCHES = {
    "start": Bench,
    "graph": graph.GraphBench,
    "text": text.TextBench,
    "recsys": recsys.RecsysBench,
}


@cache
def every_case() -> list[Case]:
    modules = (start, readers, graph, kernels, pykeen, text, recsys)
    return [case for module in modules for case in module.cases()]


def chosen(domain: str, size: str, only: Sequence[str] = ()) -> list[Case]:
    """A pattern takes a case whose name it matches, whole or up to a slash."""
    tier, patterns = SIZES[size].tier, [f"{each.rstrip('/')}/*" for each in only] or ["*"]
    return [
        case
        for case in every_case()
        if case.name.startswith(domain)
        and SIZES[size].has(domain)
        and tier in (TINY, *case.tiers)
        and any(fnmatchcase(f"{case.name}/", pattern) for pattern in patterns)
    ]
