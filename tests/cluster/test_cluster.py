"""Placement, monitoring, and what workers on other nodes can reach."""

import json
import os
import re
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
import torch

from mithridate import InputError, graph
from mithridate.engine.launcher import environment
from tests.cluster.audits import Audit
from tests.cluster.conftest import PROGRAM, until
from tests.conftest import QUICK, snapshot
from tests.text.conftest import reviews, save_transformer, write_csv


def fetch(url, token):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    return (
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read().decode()
    )


def listed(url, token, kind):
    return json.loads(fetch(f"{url}/api/v0/{kind}?detail=1&limit=5000", token))["data"]["result"][
        "result"
    ]


@pytest.fixture
def audit(cluster, tmp_path):
    audit = Audit(tmp_path, cluster.env, "--address", cluster.address)
    yield audit
    until(lambda: not cluster.actors())


def test_each_gpu_gets_one_named_actor(audit, cluster):
    driver, actor = audit.held_at("rating")
    ask = cluster.dashboard_url, cluster.env["RAY_AUTH_TOKEN"]
    actors = [each for each in listed(*ask, "actors") if each["state"] == "ALIVE"]
    assert sorted(each["name"].rpartition(":")[0] for each in actors) == [
        "graph-audit:worker-0",
        "graph-audit:worker-1",
    ]
    assert [each["required_resources"] for each in actors] == [{"CPU": 1, "GPU": 1}] * 2
    assert len({each["node_id"] for each in actors}) == 2
    assert actor.pid in [each["pid"] for each in actors]
    until(lambda: any(re.match("shortlists-.*/shard-0", t["name"]) for t in listed(*ask, "tasks")))
    audit.release("rating")
    assert "2 workers with 1 core and 1 GPU each" in audit.finish(driver)[1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--workers 3 --gpus 1", "has room for only 2 of 3 workers"),
        ("--device cuda", "finds no CUDA GPU"),
        ("--out memory://mine", "cannot use the run folder"),
    ],
)
def test_what_the_cluster_cannot_do_is_an_error_before_work_starts(audit, options, words):
    if "cuda" in options and torch.cuda.is_available():
        pytest.skip("the nodes have CUDA")
    assert words in audit.failure(audit.start(*options.split()), 2)
    assert not (audit.folder / "steps.log").exists()


def test_a_wrong_token_is_one_line(audit):
    audit.env["RAY_AUTH_TOKEN"] = "wrong"
    assert "needs its token" in audit.failure(audit.start(), 2)


SHARES = """
import os, sys
from contextlib import ExitStack
from pathlib import Path

from mithridate.engine import crew, launcher, pool, progress, sizing, store
from mithridate.engine.options import Running

def meet(worker):
    import ray, time
    Path(FOLDER, f"gpu-{ray.get_gpu_ids()[0]}-{os.getpid()}").touch()
    while len(list(Path(FOLDER).glob("gpu-*"))) < 3:
        time.sleep(0.02)

FOLDER = sys.argv[1]
with launcher.embedded_ray(cpus=3, gpus=2), ExitStack() as resources:
    running = Running(address="auto", gpus=0.5)
    workload = sizing.Workload([sizing.Stage("", "", 9, 0)], 0)
    team = crew.Crew(running, workload, progress.Progress(False), resources)
    actors = team.start("test", store.Store.at(FOLDER), [])
    list(actors.run([pool.Call("meet", meet)] * 3, lambda amount: None))
"""


def test_workers_share_gpus_by_fractions(tmp_path):
    subprocess.run([sys.executable, "-c", SHARES, tmp_path], check=True, timeout=300)
    gpus = [file.name.split("-")[1] for file in tmp_path.glob("gpu-*")]
    assert sorted(map(gpus.count, "01")) == [1, 2]


def test_workers_are_sent_the_files_that_only_the_driver_has(cluster, tmp_path):
    """The driver sees its folder through a mount of its own, as if on another machine."""
    own, seen = tmp_path / "own", tmp_path / "seen"
    own.mkdir(), seen.mkdir()
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("a private mount needs root")
    save_transformer(own / "model")
    write_csv(own / "texts.csv", reviews(8))
    (own / "words.py").write_text("GOOD = 'superb'")
    (own / "mine.py").write_text(
        "from words import GOOD\n"
        "def predict(texts): return [[0.2, 0.8] if GOOD in t else [0.8, 0.2] for t in texts]"
    )
    command = [*PROGRAM, "text", "audit", "texts.csv", "--model", "mine.py:predict", "--json"]
    command += ["--model", "hf:model", "--similarity", "none", "--attack", "pwws"]
    command += ["--label-map", "neg=0,pos=1", "--max-queries", "50"]
    script = 'mount --bind "$1" "$2" && cd "$2" && shift 2 && exec "$@"'

    def rows(*options):
        hidden = ["unshare", "--mount", "sh", "-c", script, "sh", own, seen]
        done = subprocess.run([*hidden, *command, *options], env=cluster.env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)["rows"]

    remote = rows("--address", cluster.address, "--workers", "1", "--out", tmp_path / "remote")
    assert not list(seen.iterdir())
    assert remote == rows("--out", tmp_path / "local")


def test_the_dashboard_needs_its_token_and_progress_is_a_metric(tmp_path):
    audit = Audit(tmp_path, os.environ, "--dashboard")
    driver, _ = audit.held_at("rating")
    line = next(line for line in driver.stderr if line.startswith("Dashboard"))
    url, file = re.search(r"(http://127.0.0.1:\d+) .*`cat (\S+)`", line).groups()
    token = Path(file).read_text().strip()
    assert not Path(file).parent.stat().st_mode & 0o077
    with pytest.raises(urllib.error.HTTPError, match=r"401|403"):
        listed(url, "wrong", "actors")
    family = psutil.Process(driver.pid).children(recursive=True)
    sockets = [each for p in family for each in p.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets} == {"127.0.0.1"}
    nodes = json.loads(fetch(f"{url}/nodes?view=summary", token))["data"]["summary"]
    metrics = f"http://127.0.0.1:{nodes[0]['raylet']['metricsExportPort']}/metrics"
    for wanted in (r'progress{.*stage="victim".*} 1', r'calls_total{.*stage="ranks".*} 1'):
        until(lambda wanted=wanted: re.search("ray_mithridate_" + wanted, fetch(metrics, token)))
    audit.release("rating")
    audit.finish(driver)


class TestObjectStore:
    @pytest.fixture(autouse=True)
    def keys(self, minio):
        with environment(**minio.env):
            yield
        type(minio.fs).clear_instance_cache()

    def test_data_and_results_live_there(self, minio, data, tmp_path):
        root = f"s3://{minio.bucket}/{tmp_path.name}"
        minio.fs.put(str(data), f"{root}/data", recursive=True)
        settings = {"model": QUICK, "attack": "del-cos", "retrains": 1}
        first = graph.audit(f"{root}/data", **settings, out=f"{root}/run", export=f"{root}/w")
        again = graph.audit(f"{root}/data", **settings, out=f"{root}/run")
        assert again.summary["steps"]["run"] == 0
        assert graph.Result.load(f"{root}/run").outcomes == first.outcomes
        assert first.outcomes == graph.audit(data, **settings, weights=f"{root}/w").outcomes
        assert not minio.fs.glob(f"{root}/run/steps/[dl]*")  # neither drafts nor a lease

    def test_a_misspelt_bucket_is_not_made(self, minio, data):
        with pytest.raises(InputError, match="s3://misspelt/run"):
            graph.train(data, model=QUICK, out="s3://misspelt/run")
        assert not minio.fs.exists("misspelt")

    def test_a_wrong_key_is_one_line_without_it(self, minio, tmp_path):
        audit = Audit(tmp_path, os.environ | {"AWS_SECRET_ACCESS_KEY": "hunter2hunter2"})
        audit.out = f"s3://{minio.bucket}/refused"
        line = audit.failure(audit.start(), 2)
        assert audit.out in line
        assert "hunter2" not in line


def test_a_password_in_a_uri_is_in_no_record(cluster, data, tmp_path):
    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *words):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=data)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        uri = f"http://me:hunter2@127.0.0.1:{server.server_port}/train.txt?signature=hunter3"
        command = [*PROGRAM, "graph", "train", uri, "--model", QUICK, "--out", tmp_path / "run"]
        done = subprocess.run(
            [*command, "--address", cluster.address], env=cluster.env, capture_output=True
        )
        server.shutdown()
    assert done.returncode == 0, done.stderr.decode()
    jobs = fetch(f"{cluster.dashboard_url}/api/jobs/", cluster.env["RAY_AUTH_TOKEN"]).encode()
    assert f"{server.server_port}/train.txt".encode() in jobs
    for content in (jobs, done.stdout, done.stderr, *snapshot(tmp_path / "run").values()):
        assert b"hunter" not in content
