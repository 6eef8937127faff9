import json
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from mithridate import graph
from mithridate.graph import tasks
from tests.conftest import QUICK, friends, snapshot, write_splits

PROGRAM = [sys.executable, "-m", "mithridate"]


def test_the_command_line_gives_what_the_api_gives(cli, data):
    options = "--attack del-l2 --attack add-dot --targets 5 --budget 2 --retrains 2 --seed 3 --json"
    code, out, _ = cli("graph", "audit", data, "--model", QUICK, *options.split())
    result = graph.audit(
        data, model=QUICK, attack=["del-l2", "add-dot"], targets=5, budget=2, retrains=2, seed=3
    )
    assert code == 0
    assert json.loads(out) == json.loads(Path("runs/data/summary.json").read_text())
    assert json.loads(out)["rows"] == result.rows
    assert pq.read_table("runs/data/edits") == result.edits
    assert pq.read_table("runs/data/outcomes") == result.outcomes


def test_the_reports_command_repeats_the_run(cli, data):
    options = (
        "--seed 2 --budget 2 --targets all --target-rank 10 --defence filter --surrogate distmult"
    )
    cli("graph", "attack", data, "--model", QUICK, *options.split())
    command = re.search("<pre>(.*)</pre>", Path("runs/data/report.html").read_text())[1]
    code, out, _ = cli(*shlex.split(command)[1:], "--json")
    assert code == 0
    assert json.loads(out)["steps"]["run"] == 0


def test_unreadable_input_exits_with_2_and_leaves_the_run_untouched(cli, data, tmp_path):
    code, out, _ = cli("graph", "train", data, "--model", QUICK)
    assert code == 0
    assert "test_mrr" in out
    before = snapshot(tmp_path / "runs")
    with (data / "test.txt").open("a") as file:
        file.write("p1\tfriend\n")
    code, out, error = cli("graph", "audit", data)
    assert (code, out) == (2, "")
    assert error.startswith(f"Error: {data / 'test.txt'}, line 17: expected 3 cells")
    assert snapshot(tmp_path / "runs") == before


def test_json_is_alone_on_stdout_even_if_a_library_prints(cli, data, monkeypatch):
    fit = tasks.fit
    monkeypatch.setattr(tasks, "fit", lambda *args: print("(raylet) a warning") or fit(*args))
    _, out, error = cli("graph", "train", data, "--model", QUICK, "--json")
    assert json.loads(out)["status"] == "finished"
    assert "(raylet) a warning" in error


def test_an_audit_tells_its_findings_and_explain_lists_triples(cli, data):
    options = [
        "--attack",
        "del-cos",
        "--targets",
        "5",
        "--retrains",
        "2",
        "--isolate",
        "1",
        "--defence",
        "filter",
    ]
    code, out, _ = cli("graph", "audit", data, "--model", QUICK, *options)
    assert code == 0
    for words in (
        "can be poisoned",
        "the defence filter",
        "most harmed",
        "Alone, its edits suffice",
    ):
        assert words in out
    subject, relation, object_ = friends()["test"][0]
    code, out, _ = cli("graph", "explain", data, subject, relation, object_, "--model", QUICK)
    assert code == 0
    assert out.splitlines()[2].split()[:3] == [object_, relation, subject]
    assert "gives the object rank 1 " in out


def test_list_names_every_model_and_attack(cli):
    _, out, _ = cli("list")
    assert {*graph.ATTACKS, *graph.MODELS, *graph.DEFENCES} <= set(out.split())


def test_a_killed_run_resumes_to_the_undisturbed_result(tmp_path):
    data, out = write_splits(tmp_path / "data", friends()), tmp_path / "run"
    command = [*PROGRAM, "graph", "audit", data, "--model", QUICK, "--out", out, "--json"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not list(out.glob("steps/retrain-*/_manifest.json")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert json.loads((out / "run.json").read_text())["status"] == "running"
    summary = json.loads(subprocess.check_output(command))
    assert summary["steps"]["reused"] >= 11
    assert summary["steps"]["run"] >= 1
    assert pq.read_table(out / "outcomes") == graph.audit(data, model=QUICK).outcomes


def test_the_demo_runs_on_ray_tells_its_story_and_leaves_no_process(tmp_path):
    with subprocess.Popen(
        [*PROGRAM, "demo"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as demo:
        started = set()
        while demo.poll() is None:
            started.update(psutil.Process(demo.pid).children(recursive=True))
            time.sleep(0.2)
        out = demo.stdout.read()
    assert demo.returncode == 0
    assert "(Sam, allied_with, Joe)" in out
    assert re.search(r"delete \(Joe, allied_with, Sam\), and Joe falls to rank \d+", out)
    assert (tmp_path / "runs/demo/report.html").exists()
    assert len(started) > 3
    _, alive = psutil.wait_procs(started, timeout=20)
    assert not [process for process in alive if process.status() != "zombie"]
