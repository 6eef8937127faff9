import ipaddress
import os
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from mithridate import InputError, RunError, graph
from mithridate.engine.pool import Call, open_pool
from tests.conftest import QUICK
from tests.graph.test_own_code import MIRROR, MIXER

pytestmark = pytest.mark.usefixtures("ray_cluster")
CPU = torch.device("cpu")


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


def test_every_socket_is_on_loopback():
    with open_pool(2, CPU) as pool:
        list(pool.run([Call("idle", lambda worker: None, shard=shard) for shard in (0, 1)]))
        found = from_each_process(lambda process: process.net_connections("inet"))
    sockets = [socket for _, of_process in found for socket in of_process]
    assert sum(socket.status == "LISTEN" for socket in sockets) >= 4
    assert all(is_loopback(end.ip) for s in sockets for end in (s.laddr, s.raddr) if end)


def test_the_process_that_would_ask_cloud_metadata_finds_the_file_that_stops_it():
    commands = from_each_process(lambda process: " ".join(process.cmdline()))
    (head,) = [process for process, command in commands if "dashboard/dashboard.py" in command]
    home = Path(head.environ()["HOME"])
    assert (home / "ray_bootstrap_config.yaml").read_text() == "{}"
    assert home != Path.home()


def test_shard_calls_stay_on_their_actor_and_the_rest_are_shared(tmp_path):
    def call(name, shard):
        def record(worker):
            (tmp_path / name).write_text(f"{os.getpid()} {Path.home()}")

        return Call(name, record, shard=shard)

    calls = [call(f"{shard}-{n}", shard) for shard in (0, 1, None) for n in range(3)]
    with open_pool(2, CPU) as pool:
        assert sorted(pool.run(calls)) == list(range(9))
    first, second, shared = ({f.read_text() for f in tmp_path.glob(f"{s}-*")} for s in (0, 1, None))
    assert len(first) == len(second) == 1
    assert first != second
    assert shared <= first | second
    assert first.pop().endswith(f" {Path.home()}")


def test_a_call_survives_the_death_of_its_actor(tmp_path):
    def die_once(worker):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        (tmp_path / "done").touch()

    with open_pool(2, CPU) as pool:
        assert list(pool.run([Call("die once", die_once)])) == [0]
    assert (tmp_path / "done").exists()


def test_errors_come_back_from_actors():
    def refuse(worker):
        raise InputError("no good")

    with open_pool(2, CPU) as pool:
        with pytest.raises(InputError, match=r"^no good$"):
            list(pool.run([Call("refuse", refuse)]))
        with pytest.raises(RunError, match="divide failed"):
            list(pool.run([Call("divide", lambda worker: 1 / 0)]))


def test_more_workers_than_ray_has_room_for_is_an_error():
    with pytest.raises(RunError, match="the running Ray has"), open_pool(999, CPU):
        pass


def test_actors_give_the_results_of_one_process(data, tmp_path):
    attacks = ["del-grad-cos", "add-cos", "del-random-near", "add-random-global"]
    settings = dict(model=QUICK, attack=attacks, budget=2, retrains=1, device="cpu")
    local = graph.audit(data, **settings, workers=1, export=tmp_path / "victim")
    settings["weights"] = tmp_path / "victim"
    shared = graph.audit(data, **settings, workers=3, out=tmp_path / "run")
    assert shared.edits.drop("score") == local.edits.drop("score")
    np.testing.assert_allclose(shared.edits["score"], local.edits["score"], rtol=1e-4)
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
