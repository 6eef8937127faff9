import ipaddress
import os
import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from mithridate import InputError, RunError, graph
from mithridate.engine.crew import Crew
from mithridate.engine.options import Running
from mithridate.engine.pool import Call
from mithridate.engine.progress import Progress
from mithridate.engine.sizing import Stage, Workload
from mithridate.engine.store import Store
from mithridate.graph import shards
from tests.conftest import QUICK
from tests.graph.test_own_code import MIRROR, MIXER

pytestmark = pytest.mark.usefixtures("ray_cluster")


def started(workers, folder, resources):
    running, workload = Running(workers=workers, device="cpu"), Workload([Stage("", "", 1, 0)], 0)
    return Crew(running, workload, Progress(False), resources).start("test", Store.at(folder), [])


@pytest.fixture(scope="class")
def run(tmp_path_factory):
    with ExitStack() as resources:
        pool = started(2, tmp_path_factory.mktemp("run"), resources)
        yield lambda calls, advance=lambda amount: None: list(pool.run(calls, advance))


def is_loopback(address):
    ip = ipaddress.ip_address(address)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


def from_each_process(read):
    """For this process and Ray's. An idle or killed worker may end at any moment."""
    found = []
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            found.append((process, read(process)))
    return found


def test_the_process_that_would_ask_cloud_metadata_finds_the_file_that_stops_it():
    commands = from_each_process(lambda process: " ".join(process.cmdline()))
    (head,) = [process for process, command in commands if "dashboard/dashboard.py" in command]
    home = Path(head.environ()["HOME"])
    assert (home / "ray_bootstrap_config.yaml").read_text() == "{}"
    assert home != Path.home()


class TestTwoActors:
    def test_every_socket_is_on_loopback(self, run):
        run([Call("idle", lambda worker: None)])
        found = from_each_process(lambda process: process.net_connections("inet"))
        sockets = [socket for _, of_process in found for socket in of_process]
        assert sum(socket.status == "LISTEN" for socket in sockets) >= 4
        assert all(is_loopback(end.ip) for s in sockets for end in (s.laddr, s.raddr) if end)

    def test_an_idle_worker_helps_with_the_others_shard(self, run, tmp_path):
        def meet(worker):
            (tmp_path / str(os.getpid())).write_text(str(Path.home()))
            while len(list(tmp_path.iterdir())) < 2:
                time.sleep(0.01)

        assert sorted(run([Call("meet", meet, shard=7)] * 2)) == [0, 1]
        assert [file.read_text() for file in tmp_path.iterdir()] == [str(Path.home())] * 2

    def test_progress_arrives_while_a_call_runs(self, run, tmp_path):
        def half(worker):
            worker.report(0.25)
            while not (tmp_path / "seen").exists():
                time.sleep(0.01)

        amounts = []
        run([Call("half", half, 8)], lambda n: (amounts.append(n), (tmp_path / "seen").touch()))
        assert amounts == [2, 6]

    def test_errors_come_back(self, run):
        def refuse(worker):
            raise InputError("no good")

        with pytest.raises(InputError, match=r"^no good$"):
            run([Call("refuse", refuse)])
        with pytest.raises(RunError, match="divide failed"):
            run([Call("divide", lambda worker: 1 / 0)])

    def test_a_call_that_always_kills_its_worker_is_given_up(self, run):
        with pytest.raises(RunError, match="fatal lost its worker 3 times"):
            run([Call("fatal", lambda worker: os.kill(os.getpid(), signal.SIGKILL))])


def test_more_workers_than_a_programs_own_ray_has_room_for_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr("mithridate.engine.scheduler.FREEING_SECONDS", 0)
    monkeypatch.setattr("mithridate.engine.sizing.WORKER_BYTES", 1)
    with pytest.raises(InputError, match="the running Ray has room for"), ExitStack() as resources:
        started(999, tmp_path, resources)


def test_actors_give_the_results_of_one_process(data, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_TRIPLES", 256)
    attacks = ["del-grad-cos", "add-cos", "del-random-near", "add-random-global"]
    settings = dict(model=QUICK, attack=attacks, budget=2, retrains=1, device="cpu")
    local = graph.audit(data, **settings, workers=1, export=tmp_path / "victim")
    settings["weights"] = tmp_path / "victim"
    shared = graph.audit(data, **settings, workers=3, out=tmp_path / "run")
    assert shared.edits == local.edits
    for ours, theirs in zip(shared.rows, local.rows, strict=True):
        assert ours["mrr"] == pytest.approx(theirs["mrr"], abs=0.1)  # thread counts round apart
    assert len(list(tmp_path.glob("run/steps/shortlists-*/shard-*-of-3-*.parquet"))) == 9


def test_actors_load_plug_ins_and_run_attacks_that_need_more_than_a_shard(
    data, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # which is not the workers' directory
    Path("own.py").write_text(MIXER + MIRROR)
    Path("settings.py").write_text("WEIGHT = 5")
    attacks = ["del-influence", "del-rollback", "del-search:replicas=1"]
    settings = dict(model="own.py:Mixer:dim=32,epochs=25", trainer="own.py:fit", attack=attacks)
    control, *attacked = graph.audit(data, **settings, retrains=1, workers=2, device="cpu").rows
    assert control["mrr"] == 1
    assert all(row["damage"] > 0.5 for row in attacked)
