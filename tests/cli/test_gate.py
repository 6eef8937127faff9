"""`--require` and `--dry-run`, and what the command line says to mistakes."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest

import mithridate
from mithridate import RequirementError, graph
from mithridate.cli.main import DOMAINS
from mithridate.engine.progress import Logbook
from tests.conftest import QUICK
from tests.recsys.conftest import tastes, write_ratings
from tests.text.conftest import reviews

AUDIT = ["--model", QUICK, "--attack", "del-cos", "--attack", "add-random-near", "--retrains", 1]
COMMANDS = [(domain, name) for domain, (_, names) in DOMAINS.items() for name in names.split()]


@pytest.mark.parametrize(
    ("limit", "code", "words"),
    [
        ("damage<=0.5", 3, "is missed: the worst is 0.9"),
        ("damage <= 0.5 for attack=add-random-near", 0, "is met"),
        (f"mrr>0.5 for attack=control for model={QUICK}", 0, "is met"),
        ("damage<=0.5 for attack=absent", 3, "no row was measured"),
        ("decoy_mrr<=1", 3, "decoy_mrr was not measured"),
    ],
)
def test_a_requirement_decides_the_exit_code(cli, data, limit, code, words):
    found, out, error = cli("graph", "audit", data, *AUDIT, "--require", limit)
    assert found == code
    assert words in (error if code else out)
    assert "del-cos" in out
    summary = json.loads(Path("runs/data/summary.json").read_text())
    assert [each["met"] for each in summary["requirements"]] == [not code]
    assert words in Path("runs/data/report.html").read_text()


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--require", "damgae<=0.1", "Did you mean 'damage'?"),
        ("--require", "damage", "write it as"),
        ("--require", "damage<=nan", "write it as"),
        ("--require", "damage<=1 for defense=filter", "Did you mean 'defence'?"),
        ("--device", "gpu", "Choose from: auto, cpu, cuda"),
        ("--gpus", "2", "from 0.01 to 1"),
        ("--address", "http://127.0.0.1:8265", "mithridate submit"),
        ("--retrain", "2", "--retrains"),
        ("--model", "complex:dim=s3://me:hunter2@bucket/x", "leave out the credentials"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(cli, data, option, value, words):
    code, out, error = cli("graph", "audit", data, option, value)
    assert (code, out) == (2, "")
    assert words in error
    assert "hunter2" not in error
    assert not Path("runs").exists()


def test_python_raises_with_the_result(data):
    with pytest.raises(RequirementError, match="is missed") as missed:
        graph.train(data, model=QUICK, require=["test_mrr>0.5", "test_mrr>1"])
    assert missed.value.results["train"].rows[0]["test_mrr"] > 0.5


def test_a_job_does_all_its_runs_before_it_fails(cli, data):
    runs = '[[run]]\nname = "a"\nrequire = "test_mrr>1"\n[[run]]\nname = "b"\n'
    Path("j.toml").write_text(f'command = "graph train"\ndata = "data"\nmodel = "{QUICK}"\n{runs}')
    code, out, error = cli("run", "j.toml", "--json")
    assert code == 3
    assert list(json.loads(out)["runs"]) == ["a", "b"]
    assert "Error: a: test_mrr>1 is missed" in error


def test_a_dry_run_gives_the_plan_writes_nothing_and_passes_no_gate(cli, data):
    code, out, _ = cli("graph", "audit", data, "--dry-run")
    assert code == 0
    assert "15 retrainings" in out
    assert "4 replicas" in out
    assert not Path("runs").exists()
    assert cli("graph", "audit", data, "--dry-run", "--require", "damage<=1")[0] == 3
    few, many = (graph.audit(data, retrains=n, dry_run=True).summary for n in (10, 1000))
    assert few["status"] == "planned"
    assert many["estimate"]["seconds"] > 10 * few["rows"][-1]["seconds"] > 0


def small_job(domain, name, folder):
    if domain == "graph":
        more = (
            {"attack": "add-symmetry", "defence": "filter", "targets": 3} if name != "train" else {}
        )
        return folder / "data", more | {"model": QUICK} | (
            {"retrains": 1} if name == "audit" else {}
        )
    if domain == "text":
        models = ["word-cnn:epochs=1", "word-cnn:epochs=2"][: 1 + (name == "transfer")]
        more = {"audit": {"defence": "adversarial:added=2"}, "harden": {"added": 2}}.get(name, {})
        more |= {"attack": "pwws", "similarity": "none"} if name != "train" else {}
        return reviews(60), more | {"model": models, "examples": 4}
    ratings = write_ratings(folder / "ratings.csv", tastes())
    if name == "detect":
        users = dict.fromkeys(line.split(",")[0] for line in ratings.read_text().splitlines()[1:])
        return ratings, {
            "labels": [(u, n % 2) for n, u in enumerate(users)],
            "detector": "combined",
        }
    return ratings, {
        "model": "mf",
        "attack": "average",
        "targets": 2,
        "defence": "combined",
        "profile_price": 1,
    }


@pytest.mark.parametrize(("domain", "name"), [c for c in COMMANDS if c[1] != "explain"])
def test_each_command_plans_and_gives_the_measures_that_it_declares(domain, name, data):
    api = getattr(mithridate, domain).api
    given, options = small_job(domain, name, data.parent)
    assert getattr(api, name)(given, **options, dry_run=True).summary["estimate"]["bytes"] > 2**28
    declared, row = api.commands().measures[name], getattr(api, name)(given, **options).rows[0]
    assert {*declared.names.split(), *declared.known} <= set(row)


@pytest.mark.parametrize(("domain", "name"), COMMANDS)
def test_help_has_every_option_of_the_api(cli, domain, name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    _, out, _ = cli(domain, name, "--help")
    for key, given in inspect.signature(
        getattr(getattr(mithridate, domain), name)
    ).parameters.items():
        spelt = key.upper() if given.default is given.empty else f"--{key.replace('_', '-')}"
        assert spelt in out or key == "progress"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "mithridate", "graph", "audit", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "ray", "numpy", "pyarrow"}


def test_a_log_gets_a_line_a_minute(monkeypatch):
    lines = []
    logbook = Logbook(lines.append, "Training", 100, start=0)
    for second in range(1, 151):
        monkeypatch.setattr("time.monotonic", lambda second=second: second)
        logbook(100 / 300)
    assert lines == ["Training: 20%, about 4 min left", "Training: 40%, about 3 min left"]


def test_a_share_is_selected_as_it_was_typed(tmp_path):
    ratings = write_ratings(tmp_path / "ratings.csv", tastes())
    options = {"model": "mf", "attack": "average", "targets": 2, "attack_size": ["10%", 0.2]}
    result = mithridate.recsys.audit(ratings, **options, require="rmse<9 for attack_size=10%")
    assert "attack_size=0.1," in result.summary["requirements"][0]["text"]


def test_another_commands_results_are_kept(cli, data):
    cli("graph", "audit", data, *AUDIT)
    before = graph.Result.load("runs/data")
    _, _, said = cli("graph", "train", data, "--model", QUICK)
    kept = graph.Result.load("runs/data/earlier-graph-audit")
    assert "earlier-graph-audit" in said
    assert (kept.record, kept.rows, kept.outcomes) == (before.record, before.rows, before.outcomes)
    assert graph.Result.load("runs/data").outcomes is None


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("audit odd.csv --model mf", "mithridate recsys audit"),
        ("list atacks", "Did you mean 'attack'?"),
        ("recsys audit od.csv", "Did you mean 'odd.csv'?"),
        ("recsys audit odd.csv", "does not tell users from items"),
        ("graph audit prose.csv", "expected 3 cells separated by semicolons"),
    ],
)
def test_a_newcomers_slip_names_its_fix(cli, command, words):
    Path("odd.csv").write_text("Artikel;Kunde;Note\na;u;2,5\nb;u;4\n")
    Path("prose.csv").write_text("".join(f"{'a word ' * n}more;pos\n" for n in range(1, 9)))
    code, _, error = cli(*command.split())
    assert code == 2
    assert words in error


def test_list_takes_a_domain_and_a_kind(cli):
    _, out, _ = cli("list", "recsys", "attacks")
    assert "bandwagon" in out
    assert "del-cos" not in out and "user-knn" not in out
