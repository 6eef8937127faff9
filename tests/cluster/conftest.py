"""Real servers on loopback: MinIO, and a Ray cluster of a head and two worker nodes."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import s3fs

from mithridate.engine import launcher

ROOT = Path(__file__).parents[2]
PROGRAM = [sys.executable, "-m", "mithridate"]
DRIVERS = []


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def store_env():
    """What a client of MinIO needs. The cluster has it too, whether or not MinIO is installed."""
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": f"key{secrets.token_hex(8)}",
        "AWS_SECRET_ACCESS_KEY": f"secret{secrets.token_hex(8)}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class Minio:
    bucket = "audits"

    def __init__(self, folder, env):
        self.folder, self.env = folder, env
        self.port = int(env["AWS_ENDPOINT_URL"].rpartition(":")[2])
        self.key, self.secret = env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"]
        self.fs = s3fs.S3FileSystem(
            key=self.key,
            secret=self.secret,
            endpoint_url=env["AWS_ENDPOINT_URL"],
            client_kwargs={"region_name": env["AWS_DEFAULT_REGION"]},
            use_listings_cache=False,
        )

    def start(self):
        quiet = dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
        keys = {"MINIO_ROOT_USER": self.key, "MINIO_ROOT_PASSWORD": self.secret}
        command = ["minio", "server", self.folder / "data", "--address", f"127.0.0.1:{self.port}"]
        self.process = subprocess.Popen(
            [*command, "--quiet", "--certs-dir", self.folder / "certs"],
            env=os.environ | quiet | keys,
        )
        until(lambda: is_open(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="session")
def minio(tmp_path_factory, store_env):
    if not shutil.which("minio"):
        pytest.skip("MinIO is not on PATH; .ci/run installs it from conda-forge (minio-server)")
    with launcher.environment(AWS_EC2_METADATA_DISABLED="true"):
        server = Minio(tmp_path_factory.mktemp("minio"), store_env)
        server.start()
        try:
            server.fs.mkdir(server.bucket)
            yield server
        finally:
            server.stop()


class Cluster:
    """`env` is the whole environment of a client."""

    def __init__(self, process, env):
        self.process, self.env = process, env
        self.listen()

    def listen(self):
        vars(self).update(json.loads(self.process.stdout.readline()))

    def order(self, line):
        print(line, file=self.process.stdin, flush=True)
        self.listen()

    def actors(self):
        return [p for p in psutil.Process(self.process.pid).children(True) if is_actor(p)]


def is_actor(process):
    try:
        title = " ".join(process.cmdline())
    except psutil.Error:
        return False
    return title.startswith("ray::") and not title.startswith(
        ("ray::IDLE", "ray::Dashboard", "ray::RuntimeEnv")
    )


@pytest.fixture(scope="package")
def cluster(store_env):
    """Each worker node has one core and one logical GPU."""
    env = os.environ | store_env | launcher.QUIET | launcher.LOOPBACK
    env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    env["PYTHONPATH"] = str(ROOT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-m", "tests.cluster.nodes"]
    with subprocess.Popen(command, env=env, cwd=ROOT, **pipes) as process:
        yield Cluster(process, env)


@pytest.fixture(autouse=True)
def no_driver_is_left():
    """A test that fails may leave one waiting at a tripwire."""
    yield
    while DRIVERS:
        with DRIVERS.pop() as driver:
            driver.kill()
