"""Each fault ends in the undisturbed run's results, at once or after the command is repeated."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from mithridate.engine.launcher import environment
from tests.cluster.audits import Audit
from tests.cluster.conftest import until


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """In one process, with no Ray at all."""
    audit = Audit(tmp_path_factory.mktemp("calm"), os.environ | {"OMP_NUM_THREADS": "1"})
    audit.finish()
    assert audit.tables()[2][1]["damage"] > 0.3
    return audit


@pytest.fixture
def audit(cluster, tmp_path):
    audit = Audit(tmp_path, cluster.env, "--address", cluster.address, "--workers", "2")
    yield audit
    until(lambda: not cluster.actors())


@pytest.fixture
def on_minio(audit, minio, tmp_path):
    audit.out = f"s3://{minio.bucket}/{tmp_path.name}"
    with environment(**minio.env):
        yield audit


def status(audit):
    return json.loads(Path(audit.out, "run.json").read_text())["status"]


def test_a_shard_actor_is_killed(audit, undisturbed):
    driver, actor = audit.held_at("rating")
    actor.kill()
    _, said = audit.finish(driver)
    assert re.search(r"died; repeating shortlists-\S+/shard-0", said)
    assert audit.tables() == undisturbed.tables()
    assert audit.steps_trained == undisturbed.steps_trained


def test_a_training_actor_is_killed_and_training_goes_on_from_its_checkpoint(audit, undisturbed):
    audit.env["MITHRIDATE_CHECKPOINT_SECONDS"] = "0"
    driver, actor = audit.held_at("training")
    actor.kill()
    audit.finish(driver)
    assert audit.tables() == undisturbed.tables()
    assert audit.steps_trained == undisturbed.steps_trained + 1  # the step that was cut short
    assert not list(Path(audit.out).rglob("_checkpoint*"))


def test_a_node_is_lost_and_the_other_does_the_rest(audit, cluster, undisturbed):
    driver, actor = audit.held_at("rating")
    (raylet,) = {parent.pid for parent in actor.parents()} & set(cluster.raylets)
    try:
        cluster.order(f"kill {raylet}")
        audit.finish(driver)
    finally:
        cluster.order("add")
    assert audit.tables() == undisturbed.tables()
    assert audit.steps_trained == undisturbed.steps_trained
    assert not psutil.wait_procs([actor], 60)[1] or actor.status() == "zombie"


def test_a_second_run_is_refused_and_a_killed_driver_never_blocks_the_next(on_minio, undisturbed):
    audit = on_minio
    driver, _ = audit.held_at("rating")
    second = audit.start("--address", "", "--workers", "1")
    assert f"another run (process {driver.pid} on" in audit.failure(second, 2)
    driver.kill()
    summary, said = audit.finish()
    assert "making sure" not in said
    assert summary["steps"]["reused"] >= 4
    assert audit.tables() == undisturbed.tables()
    assert audit.steps_trained == undisturbed.steps_trained


def test_the_store_stops_for_a_while(on_minio, minio, undisturbed):
    audit = on_minio
    driver, _ = audit.held_at("rating")
    minio.stop()
    try:
        audit.release("rating")
        time.sleep(20)  # longer than the S3 client itself keeps trying
        assert driver.poll() is None
    finally:
        minio.start()
    _, said = audit.finish(driver)
    assert audit.tables() == undisturbed.tables()
    assert "does not answer; waiting" in said
    stored = minio.fs.cat(minio.fs.find(audit.out)).values()
    for secret in (minio.key, minio.secret, audit.env["RAY_AUTH_TOKEN"]):
        assert not any(secret.encode() in content for content in (*stored, said.encode()))


def test_ctrl_c_ends_the_workers_and_the_run_resumes(audit, cluster, undisturbed):
    driver, _ = audit.held_at("rating")
    os.killpg(driver.pid, signal.SIGINT)
    assert "Interrupted" in audit.failure(driver, 130)
    assert status(audit) == "interrupted"
    assert sorted(file.name for file in Path(audit.out).iterdir()) == ["run.json", "steps"]
    until(lambda: not cluster.actors())
    audit.finish()
    assert audit.tables() == undisturbed.tables()
    assert audit.steps_trained == undisturbed.steps_trained


@pytest.fixture
def small_volume(tmp_path):
    (volume := tmp_path / "volume").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=2m", "scratch", volume]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a small tmpfs needs root")
    yield volume
    subprocess.run(["umount", "--lazy", volume], check=True)


def test_the_volume_fills_up(small_volume, audit, undisturbed):
    audit.out, filler = str(small_volume / "run"), small_volume / "filler"
    driver, _ = audit.held_at("rating")
    with pytest.raises(OSError):
        filler.write_bytes(bytes(2**22))
    audit.release("rating")
    assert "No space left on device" in audit.failure(driver, 1)
    assert status(audit) != "finished"
    assert not Path(audit.out, "edits").exists()
    filler.unlink()
    audit.finish()
    assert audit.tables() == undisturbed.tables()
    assert audit.steps_trained == undisturbed.steps_trained


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 130)])
def test_a_driver_takes_its_embedded_ray_with_it(sent, code, tmp_path, undisturbed):
    audit = Audit(tmp_path, os.environ | {"OMP_NUM_THREADS": "1"}, "--workers", "2")
    driver, _ = audit.held_at("rating")
    started = psutil.Process(driver.pid).children(recursive=True)
    (home,) = {
        re.search(r"/tmp/mith\w+", " ".join(p.cmdline()))[0]
        for p in started
        if p.name() == "raylet"
    }
    driver.send_signal(sent)
    assert driver.wait(60) == code
    _, alive = psutil.wait_procs(started, 30)
    assert len(started) > 3
    assert not [process for process in alive if process.status() != "zombie"]
    assert not Path(home).exists()
    audit.finish(audit.start("--workers", "1"))
    assert audit.tables() == undisturbed.tables()
