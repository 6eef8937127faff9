import inspect
import io
import json
import os
import re
import socket
import subprocess
import sys
import threading
import tomllib
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from mithridate import InputError, RunError, packing, submission
from mithridate.engine.jobs_api import JobsApi, find_token
from mithridate.jobs import COMMANDS, api_of, read_job, toml
from tests.cli.conftest import cli  # noqa: F401
from tests.cluster.conftest import until
from tests.conftest import QUICK, friends, write_splits
from tests.recsys.conftest import tastes, write_ratings
from tests.text.conftest import reviews, write_csv

TOKEN = "0123456789abcdef" * 4
GRAPH = {"command": "graph audit", "data": "s3://b/data", "out": "s3://b/run"}


def write(name, text=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def write_job(settings, name="job.toml"):
    write(name, "".join(f"{key} = {toml(value)}\n" for key, value in settings.items()))
    return name


# What is sent, and what is refused. These need no cluster.


@pytest.fixture
def token(monkeypatch, tmp_path):
    """A user with a token, in a folder of their home."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)
    for name in ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN_PATH"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def packed(monkeypatch, token):
    """Submits settings to no cluster, and gives the job file and the other files that would go."""
    monkeypatch.setattr(JobsApi, "check", lambda self: None)
    monkeypatch.setattr(JobsApi, "submit", lambda self, id, entrypoint, package, *_: package)

    def pack(settings, **overrides):
        package = submission.submit(write_job(settings), "http://127.0.0.1:1", **overrides)
        with zipfile.ZipFile(io.BytesIO(package)) as archive:
            files = {name: archive.read(name).decode() for name in archive.namelist()}
        return tomllib.loads(files.pop("job.toml")), files

    return pack


def test_only_the_files_that_a_job_names_are_sent(packed):
    write("code/own.py", "import helper\nimport numpy")
    for name in ("code/helper.py", "code/other.py", "keys.txt", "data/train.txt", "data/.env"):
        write(name)
    job, files = packed(GRAPH | {"data": "data", "attack": ["del-cos", "code/own.py:mirror"]})
    assert files.keys() == {"code/own.py", "code/helper.py", "data/train.txt"}
    assert (job["data"], job["attack"]) == ("data", ["del-cos", "code/own.py:mirror"])


@pytest.mark.parametrize("start", ["..", "~", "{home}"])
def test_a_plugin_from_outside_the_folder_is_sent_with_its_modules(start, packed, tmp_path):
    write("../own.py", "import helper")
    write("../helper.py", "SIZE = 1")
    job, files = packed(GRAPH | {"model": f"{start.format(home=tmp_path)}/own.py:Own:dim=8"})
    file, rest = job["model"].split(":", 1)
    assert rest == "Own:dim=8"
    assert files == {file: "import helper", file.replace("own.py", "helper.py"): "SIZE = 1"}


def test_a_text_job_takes_its_vectors_models_and_class_names(packed):
    wanted = {"test.csv", "classes.txt", "glove.txt", "mine/config.json", "old.safetensors"}
    for name in (*wanted, "lstm/notes.txt"):
        write(name)
    models = ["lstm:glove=glove.txt", "lstm", "hf:mine", "hf:someone/theirs", "old.safetensors"]
    job, files = packed(GRAPH | {"command": "text audit", "data": "test.csv", "model": models})
    assert (files.keys(), job["model"]) == (wanted, models)


def test_what_the_cluster_has_is_left_to_it(packed, tmp_path):
    write("targets.txt")
    theirs = {"data": "wn18rr", "targets_file": f"{tmp_path}/work/targets.txt"}
    theirs |= {"trainer": "/shared/own.py:fit", "weights": "s3://b/w", "out": "/shared/run"}
    job, files = packed(GRAPH | theirs)
    assert not files and theirs.items() <= job.items()


def test_the_cluster_reads_the_same_runs_with_the_overrides(packed):
    targets = ['"$(x)"\\\n\x7f é😀', "http://shop/?id=1"]
    runs = [{"name": "a b", "target": targets}, {"top": 3}]
    settings = GRAPH | {"command": "recsys audit", "attack_size": [1e-5, 0.5], "run": runs}
    overrides = {"out": "s3://b/other", "seed": 4}
    job, _ = packed(settings, **overrides)
    assert job["run"][0]["target"] == targets
    assert read_job(write_job(job, "sent.toml"), {}) == read_job("job.toml", overrides)


def test_every_setting_that_takes_a_path_is_known_to_be_one():
    for command in COMMANDS:
        function = getattr(api_of(command), command.split()[1])
        parameters = inspect.signature(function).parameters.values()
        paths = {p.name for p in parameters if re.search("PathLike|Location", str(p.annotation))}
        assert "out" in paths and paths <= {*packing.INPUTS, *packing.OUTPUTS}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"atack": "del-cos"}, "Did you mean 'attack'"),
        ({"out": "runs/x"}, "lost with the job"),
        ({"out": "file://runs"}, "lost with the job"),
        ({"out": "memory://runs"}, "lost with the job"),
        ({"export": "w.safetensors"}, "lost with the job"),
        ({"data": "missing.tsv"}, "missing.tsv is not here"),
        ({"data": "."}, "would be sent"),
        ({"data": "large.tsv"}, "over the limit of 50 MB"),
        ({"model": "missing.py:Own"}, "missing.py: no such file"),
        ({"out": "s3://key:hush/@b/run"}, "cluster's own environment"),
        ({"data": {"train": "https://host/train?signature=hush"}}, "cluster's own environment"),
        ({"data": "https://hush@host/train"}, "cluster's own environment"),
        ({"command": "text audit", "model": "lstm:glove=s3://key:hush@b/g"}, "own environment"),
        ({"trainer": "leak.py:fit"}, "leak.py holds Ray's token"),
    ],
)
def test_a_job_that_would_fail_lose_its_results_or_leak_is_not_sent(settings, message, packed):
    write("leak.py", f"TOKEN = {TOKEN!r}")
    with open("large.tsv", "wb") as file:
        file.truncate(packing.MAX_BYTES + 1)
    with pytest.raises(InputError, match=message) as caught:
        packed(GRAPH | settings)
    assert "hush" not in str(caught.value) and TOKEN not in str(caught.value)


def test_the_token_is_looked_for_in_rays_order(token, monkeypatch):
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    with pytest.raises(InputError, match=r"no token.*RAY_AUTH_TOKEN"):
        find_token()
    write("../.ray/auth_token", "home\n")
    assert find_token() == "home"
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", "token")
    with pytest.raises(InputError, match="cannot read RAY_AUTH_TOKEN_PATH"):
        find_token()
    write("token", "named")
    assert find_token() == "named"
    monkeypatch.setenv("RAY_AUTH_TOKEN", "given")
    assert find_token() == "given"


@pytest.mark.parametrize("address", ["auto", "ray://127.0.0.1:1", "http://127.0.0.1:x", "http://["])
def test_the_address_must_be_a_dashboards_url(address, token):
    with pytest.raises(InputError, match="URL of Ray's dashboard"):
        submission.jobs(address)


def test_an_address_that_does_not_answer_is_an_error(token):
    with socket.socket() as unused, pytest.raises(RunError, match="cannot reach Ray"):
        unused.bind(("127.0.0.1", 0))
        submission.jobs(f"http://127.0.0.1:{unused.getsockname()[1]}")


@pytest.mark.parametrize(
    ("status", "body"), [(200, b"<html>"), (200, b"7"), (302, b""), (404, b"")]
)
def test_another_server_is_told_from_ray(status, body, token):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(InputError, match="is not Ray's dashboard"):
            submission.jobs(f"http://127.0.0.1:{server.server_port}")


def test_a_client_imports_no_ray():
    program = "import sys, mithridate.submission; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


# On a cluster.

MIRROR = """
from mithridate.graph import Attack, Edit
from helper import NAME

mirror = Attack(NAME, "delete", "", lambda situation: [Edit(situation.target[::-1])])
"""
KEYWORDS = """
def predict(texts):
    return [[0.2, 0.8] if "superb" in text else [0.8, 0.2] for text in texts]

predict.classes = ["neg", "pos"]
"""
MEANS = """
import numpy as np

def fit(ratings, seed):
    means = ratings.sum(0) / np.bincount(ratings.indices, minlength=ratings.shape[1]).clip(min=1)
    return lambda users: np.tile(means, (len(users), 1))
"""
# Waits in its second training, by when the first is a finished step, for as long as a file exists.
WAITING = """
import os, time
import numpy as np

trainings = []

def fit(triples, seed):
    trainings.append(seed)
    while len(trainings) > 1 and os.path.exists({hold!r}):
        open({hold!r} + "ing", "w").close()
        time.sleep(0.5)
    table = np.zeros((triples.max() + 1,) * 2)
    table[triples[:, 2], triples[:, 0]] = 1
    return lambda entities, relations, side: (table if side == "object" else table.T)[entities]
"""


@pytest.fixture
def client(cli, cluster, monkeypatch):  # noqa: F811
    """Runs a command against the cluster."""
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    return lambda *words: cli(*words, "--address", cluster.dashboard_url)


def test_every_domain_runs_with_its_plugin_and_leaves_no_secret_on_record(client, cluster, minio):
    write_splits(Path("graph"), friends())
    write_csv("test.csv", reviews(12))
    write_ratings(Path("ratings.csv"), tastes(120, 80, 0.2))
    code = {"mirror": MIRROR, "keywords": KEYWORDS, "means": MEANS, "helper": "NAME = 'mirror'"}
    for name, text in code.items():
        write(f"code/{name}.py", text)
    runs = {
        "graph": {"data": "graph", "model": QUICK, "attack": "code/mirror.py:mirror"},
        "text": {"data": "test.csv", "model": "code/keywords.py:predict", "similarity": "none"},
        "recsys": {"data": "ratings.csv", "model": "code/means.py:fit", "attack": "average"},
    }
    runs["graph"] |= {"retrains": 2, "targets": 3}
    tables = [{"name": name, "command": f"{name} audit", **run} for name, run in runs.items()]
    out = f"s3://{minio.bucket}/submitted"
    words = ["submit", write_job({"run": tables}), "--out", out, "--workers", 2, "--wait", "--json"]
    exit_code, printed, log = client(*words)
    assert exit_code == 0, log
    job = json.loads(printed)
    assert (job["state"], job["out"]) == ("succeeded", [f"{out}/{name}" for name in runs])
    for name, key in {"graph": "attack", "text": "model", "recsys": "model"}.items():
        rows = json.loads(minio.fs.cat_file(f"{out}/{name}/summary.json"))["rows"]
        assert runs[name][key] in [row[key] for row in rows]

    assert job in json.loads(client("status", "--json")[1])
    assert job["id"] in client("status")[1]
    assert "Run 3 of 3: recsys" in client("logs", job["id"])[1]
    api = JobsApi(cluster.dashboard_url)
    assert api.ask("GET", f"jobs/{job['id']}")["driver_info"]
    on_record = api.send("GET", "jobs/", None) + log
    assert job["id"] in on_record
    assert find_token() not in on_record and minio.secret not in on_record


def test_waiting_gives_the_jobs_exit_code(client, tmp_path):
    job = write_job(GRAPH | {"data": f"{tmp_path}/missing.tsv", "out": f"{tmp_path}/run"})
    exit_code, printed, log = client("submit", job, "--wait")
    assert exit_code == 2 and "missing.tsv: no such file" in log
    assert json.loads(client("status", printed.strip(), "--json")[1])["exit_code"] == 2


def test_a_stopped_job_resumes(client, cluster, tmp_path):
    write("hold")
    write("own.py", WAITING.format(hold=str(tmp_path / "hold")))
    write_splits(Path("graph"), friends())
    settings = {"data": "graph", "model": QUICK, "trainer": "own.py:fit", "attack": "del-cos"}
    settings |= {"target_rank": 100, "targets": 3, "retrains": 2, "workers": 1}
    job = write_job(GRAPH | settings | {"out": f"{tmp_path}/run"})
    job_id = client("submit", job)[1].strip()
    until(
        lambda: (
            os.path.exists("holding") or submission.status(job_id, cluster.dashboard_url).has_ended
        )
    )
    assert json.loads(client("stop", job_id, "--json")[1])["state"] == "stopped"
    assert json.loads(Path("run/run.json").read_text())["status"] == "interrupted"
    assert client("logs", job_id, "--follow")[0] == 1

    os.remove("hold")
    exit_code, _, log = client("submit", job, "--wait", "--require", "damage>=2")
    assert exit_code == 3, log
    assert json.loads(Path("run/summary.json").read_text())["steps"]["reused"] > 0


def test_a_wrong_token_or_id_gets_one_line(client, monkeypatch):
    answers = {"has no job nothing": client("stop", "nothing")}
    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    answers["refused the token"] = client("submit", write_job(GRAPH))
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    answers["needs a token"] = client("status")
    for message, (exit_code, printed, error) in answers.items():
        assert (exit_code, printed, error.count("\n")) == (2, "", 1) and message in error
