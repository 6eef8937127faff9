import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mithridate import InputError, RunError
from mithridate.engine import lease
from mithridate.engine.lease import Lease
from mithridate.engine.store import Store


@pytest.fixture(params=["file", "memory"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.02)
    return Store.at(f"{request.param}://{tmp_path}/lease")


def take(folder):
    return Lease(folder, "the folder", lambda message: None)


def test_a_folder_is_free_again_once_its_run_ends(folder):
    with take(folder), pytest.raises(InputError, match=r"another run \(process \d+ on"):
        take(folder).__enter__()
    assert not folder.tree()
    with take(folder) as held:
        held.check(afresh=True)


def test_a_run_on_another_machine_is_known_by_its_beat(folder, monkeypatch):
    with take(folder):
        monkeypatch.setattr(lease, "machine", lambda: "elsewhere")
        with pytest.raises(InputError, match="another run"):
            take(folder).__enter__()


@pytest.mark.parametrize("left", [b"", json.dumps({"machine": "elsewhere", "pid": 1}).encode()])
def test_a_silent_run_is_taken_over(folder, left, monkeypatch):
    monkeypatch.setattr(lease, "SILENT_SECONDS", 0.1)
    (folder / "4").write(left)
    with take(folder) as held:
        assert held.file.name == "5"


def test_a_dead_runs_process_id_may_belong_to_another_program_now(folder):
    holder = {"machine": lease.machine(), "pid": 1, "started": lease.age_of(1) + 100}
    (folder / "1").write_json(holder)
    with take(folder) as held:
        assert held.file.name == "2"


def test_a_run_that_was_taken_over_stops_and_leaves_the_new_lease(folder):
    with take(folder) as held:
        (folder / "2").write(b"{}")
        while not held.is_lost:
            time.sleep(0.01)
        with pytest.raises(RunError, match="taken over"):
            held.check()
    assert (folder / "2").exists()


def test_of_many_that_start_at_once_one_wins(tmp_path):
    folder, barrier = Store.at(tmp_path / "lease"), threading.Barrier(8)

    def contend(_):
        barrier.wait()
        try:
            with take(folder):
                barrier.wait()
                return True
        except InputError:
            barrier.wait()
            return False

    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(contend, range(8))) == 1
