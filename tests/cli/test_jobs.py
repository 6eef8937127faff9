import json
from pathlib import Path

import pytest

from mithridate import graph, jobs
from tests.conftest import QUICK, friends, write_splits
from tests.recsys.conftest import tastes, write_ratings

EXAMPLES = sorted((Path(__file__).parents[2] / "examples/jobs").glob("*.toml"))
JOB = f"""# Café
command = "graph audit"
data = "data"
model = "{QUICK}"
attack = ["del-cos", "add-symmetry:decoy=cos"]
targets = 5
target-rank = 10
retrains = 1
"""
RUNS = '[[run]]\nname = "one"\n[[run]]\nname = "two"\nbudget = 2\n'


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\n"), ("cp1252", "\n")]
)
def test_a_job_file_gives_what_its_settings_give(encoding, newline, cli, data):
    Path("job.toml").write_text(JOB, encoding, newline=newline)
    code, out, _ = cli("run", "job.toml", "--json", "--seed", 4)
    attacks = ["del-cos", "add-symmetry:decoy=cos"]
    expected = graph.audit(
        data, model=QUICK, attack=attacks, targets=5, target_rank=10, retrains=1, seed=4
    )
    assert code == 0
    assert json.loads(out)["rows"] == expected.rows == graph.Result.load("runs/job").rows


def test_several_runs_get_a_folder_each_and_resume(cli, data):
    Path("job.toml").write_text(JOB + RUNS)
    code, out, _ = cli("run", "job.toml", "--out", "table")
    assert code == 0
    assert "table/two/report.html" in out
    runs = json.loads(cli("run", "job.toml", "--out", "table", "--json")[1])["runs"]
    assert {name: (run["rows"][1]["edits"], run["steps"]["run"]) for name, run in runs.items()} == {
        "one": (5, 0),
        "two": (10, 0),
    }


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("budget = ", "not a TOML file: Invalid value (at end of document)"),
        ("buget = 2\n", "job.toml: unknown setting 'buget'. Did you mean 'budget'?"),
        ("budget = true\n", "budget is True"),
        ("weights = 7\n", "weights is 7"),
        ("Targets = 7\n", "targets is given twice"),
        ("run = 3\n", "[[run]]"),
        (RUNS + "attack = 'del-coss'\n", "job.toml, run two: unknown attack"),
        (RUNS + "data = 'absent'\n", "run two: absent: no such file"),
        (RUNS + "data = 5\n", "run two: "),
        (RUNS + "command = 'graph train'\n", "unknown setting 'attack'"),
        (RUNS + "out = 'runs/job/one'\n", "another run writes to"),
        (RUNS.replace("two", "one"), "a name of its own"),
        (RUNS.replace("two", "../two"), "a name of its own"),
    ],
)
def test_a_mistake_in_any_run_is_found_before_the_first_starts(more, message, cli, data):
    Path("job.toml").write_text(JOB + more)
    code, out, error = cli("run", "job.toml")
    assert (code, out) == (2, "")
    assert message in error
    assert not Path("runs").exists()


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.stem)
def test_the_shipped_jobs_pass_their_checks(file, tmp_path):
    given = {"data": str(write_splits(tmp_path / "data", friends())), "out": str(tmp_path / "runs")}
    if file.stem == "shilling":
        given["data"] = str(write_ratings(tmp_path / "ratings.csv", tastes()))
        given["items"] = [("001", 1)]
    runs = jobs.read_job(file, given)
    assert len(runs) > 1
    for command, options in runs.values():
        jobs.api_of(command).commands().check(command.split()[1], options)
