"""The benchmark suite covers what is registered, and its cases run. No time is asserted."""

import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch

from benchmarks import devices, inputs, runner, table
from benchmarks.__main__ import parse
from benchmarks.cases import BENCHES, chosen, every_case, readers
from benchmarks.figures import Case, Cost, Figure, Quality
from benchmarks.sizes import DOMAINS, LARGE, SMALL, TENFOLD, TINY
from benchmarks.timing import PeakMemory, held_bytes
from mithridate import graph, recsys, text
from mithridate.engine import files

REGISTRIES = {
    "graph/model": graph.MODELS,
    "graph/attack": graph.ATTACKS,
    "graph/defence": graph.DEFENCES.keys() - {"none"},
    "text/model": text.MODELS,
    "text/attack": text.ATTACKS,
    "text/candidates": text.RULES,
    "text/defence": text.DEFENCES,
    "recsys/model": recsys.MODELS,
    "recsys/attack": recsys.ATTACKS,
    "recsys/detector": recsys.DETECTORS,
}
ONE_OF_EACH_KIND = """
    start/help
    graph/read/nt graph/model/complex graph/attack/del-cos/complex graph/defence/filter graph/audit
    graph/report graph/ranking/complex graph/attribution/complex graph/influence/complex
    graph/preset/attribution/complex graph/peer/ranking/complex
    text/read/csv text/model/word-cnn text/attack/pwws/word-cnn text/defence/adversarial text/audit
    recsys/read/csv recsys/model/mf recsys/attack/average recsys/detector/pca
""".split()


@pytest.fixture(scope="module")
def benches(tmp_path_factory):
    options = parse(["--patience", "0.05"])
    return {d: kind(options, TINY, tmp_path_factory.mktemp(d)) for d, kind in BENCHES.items()}


@pytest.mark.parametrize("kind", REGISTRIES)
def test_everything_registered_has_a_case(kind):
    domain = kind.partition("/")[0]
    assert [
        name for name in REGISTRIES[kind] if not chosen(domain, SMALL, [f"{kind}/{name}"])
    ] == []


def test_every_format_has_a_case_and_every_domain_its_report_and_commands():
    covered = {files.named_format(f"data.{ending}") for ending in readers.FORMATS}
    assert covered == {files.DELIMITED, *files.SUFFIXES}
    for domain in DOMAINS[1:]:
        assert all(chosen(domain, size, ["*/report"]) for size in (SMALL, LARGE, TENFOLD))
        assert all(chosen(domain, size, ["*/cli"]) for size in (SMALL, LARGE))
    assert len({case.name for case in every_case()}) == len(every_case())


@pytest.mark.parametrize("name", ONE_OF_EACH_KIND)
def test_a_tiny_case_runs(benches, name):
    domain = name.partition("/")[0]
    (case,) = chosen(domain, TINY, [name])
    rows = list(runner.rows_of(case, benches[domain], TINY))
    assert rows
    for row in rows:
        assert "seconds" in row, row
        assert table.line(row).startswith(name)
    assert "/read/" not in name or rows[0]["quality"]["is_matched"]
    assert "/peer/" not in name or ("ratio" not in rows[0] and "--pykeen" in rows[0]["note"])


def test_a_case_that_breaks_is_listed_as_failed():
    (row,) = runner.rows_of(Case("graph/broken", lambda bench: [1 / 0], ()), None, TINY)
    assert "Failed:\ngraph/broken" in table.summary([row])


def test_the_summary_puts_the_worst_gap_first():
    def row(name, ours, size=SMALL, **rest):
        return table.row_of(name, size, Figure(Cost(ours), "a peer", Cost(1), **rest))

    usual, tenfold = (
        row("grows", 1, work=1, unit="row"),
        row("grows", 130, TENFOLD, work=10, unit="row"),
    )
    unequal = row("met", 0.1, target=2, quality=Quality("MRR", 0.3, 0.4, False))
    rows = [row("near", 1, target=2), unequal, tenfold | table.growth(tenfold, [usual])]
    _, gaps, doubtful, _ = table.summary([*rows, row("far", 3, target=2)]).split("\n\n")
    assert [line.split()[0] for line in gaps.splitlines()[1:]] == ["grows", "far", "near"]
    assert "10x?" in doubtful


def test_generated_triples_repeat_are_distinct_and_have_hubs():
    triples = inputs.graph(20_000, seed=3)
    assert np.array_equal(triples, inputs.graph(20_000, seed=3))
    assert len(np.unique(triples, axis=0)) == 20_000
    degrees = np.bincount(triples[:, [0, 2]].ravel())
    assert degrees.max() > 20 * np.median(degrees)


def test_peak_memory_counts_child_processes():
    script = "held = b'x' * 2**27; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        child.stdout.readline()
        with PeakMemory() as memory:
            own = held_bytes(psutil.Process())
        child.communicate(b"\n")
    assert memory.peak > own + 2**26


@pytest.mark.parametrize(("second", "agrees"), [(1.05, True), (1.2, False), (np.nan, False)])
def test_devices_disagree_beyond_the_tolerance(second, agrees):
    results = iter([1, second])
    check = devices.Check("a check", lambda device: next(results), devices.largest, "size", 0.1)
    assert devices.agrees(check, torch.device("cpu"), repeats=1) == agrees
