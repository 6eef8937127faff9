"""Starting Ray so that it listens on loopback only and contacts nothing outside, or joining one.

Left to itself, Ray listens on every interface, finds its address with a socket aimed at a public
DNS server, and asks cloud metadata addresses where it runs. No public switch stops all three,
so this leans on internals: pyproject.toml bounds Ray's version, and tests/engine checks the result.
"""

import functools
import ipaddress
import logging
import os
import secrets
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import psutil

from mithridate.engine import janitor
from mithridate.engine.credentials import scrubbed
from mithridate.engine.errors import InputError

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` builds the workers a new environment
}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on every system
CONNECT_SECONDS = 5
TOKEN_ADVICE = "set RAY_AUTH_TOKEN to the cluster's token, or put that in ~/.ray/auth_token"


class Dashboard(NamedTuple):
    url: str
    token_file: Path


@contextmanager
def embedded_ray(cpus: int, gpus: int = 0, dashboard: bool = False) -> Iterator[Dashboard | None]:
    """Start Ray for the block. A Ray that the program has already started is used and left up."""
    secret = os.environ.get("RAY_AUTH_TOKEN") or token()
    with environment(**QUIET, **LOOPBACK, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secret):
        import ray

        if ray.is_initialized():
            yield None
            return
        apply_environment()
        with ExitStack() as stack:
            private = stack.enter_context(private_home())
            stack.callback(ray.shutdown, wait_for_processes=True)
            real_home = str(Path.home())
            with environment(HOME=str(private)):
                context = initialise(
                    address="local",
                    num_cpus=cpus,
                    num_gpus=gpus,
                    include_dashboard=dashboard,
                    runtime_env={"env_vars": {"HOME": real_home}},
                    _temp_dir=str(private / "ray"),  # which Ray opens to all users
                )
            stack.enter_context(janitor.watched(private, rays_processes(private)))
            if dashboard:
                (private / "token").write_text(secret + "\n")
                yield Dashboard(f"http://{context.dashboard_url}", private / "token")
            else:
                yield None


def rays_processes(private: Path) -> list[psutil.Process]:
    """This process's children that name Ray's folder, and all that those have started."""
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if str(private) in " ".join(child.cmdline()):
                found += [child, *child.children(recursive=True)]
    return found


def initialise(**options: Any) -> Any:
    """`ray.init`, with two changes.

    The command line in Ray's job record loses any credentials, and the program keeps its own
    answer to SIGTERM, where Ray's is to abort.
    """
    import ray
    from ray._private import utils

    handler, command = signal.getsignal(signal.SIGTERM), scrubbed(utils.get_entrypoint_name())
    try:
        with mock.patch.object(utils, "get_entrypoint_name", lambda: command):
            return ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
    finally:
        if callable(handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def private_home() -> Iterator[Path]:
    """Only its owner can read it. Ray puts sockets there, whose paths may be about 100 bytes."""
    with tempfile.TemporaryDirectory(prefix="mith", dir="/tmp", ignore_cleanup_errors=True) as home:
        # Finding this file in HOME is what keeps Ray from asking the metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield Path(home)


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """Connect to a running cluster for the block. This never starts one."""
    with environment(**QUIET):
        import ray

        if ray.is_initialized():
            yield
            return
        host, port = head_of(address)
        with environment(**(LOOPBACK if is_loopback(host, port) else {})):
            apply_environment()
            try:
                connect(f"{host}:{port}")
                yield
            finally:
                ray.shutdown()


def head_of(address: str) -> tuple[str, int]:
    if address == "auto":
        from ray._private.services import get_ray_address_from_environment

        try:
            address = get_ray_address_from_environment(address, None)
        except ConnectionError:
            raise InputError("no Ray cluster runs here; give its head's HOST:PORT") from None
    host, _, port = address.rpartition(":")
    if "/" in address or not host or not port.isdecimal() or int(port) > 65_535:
        raise InputError(
            f"address is {scrubbed(address)!r}; give the head's HOST:PORT, usually port 6379, on "
            "one of the cluster's nodes. From elsewhere, use `mithridate submit`"
        )
    return host, int(port)


def is_loopback(host: str, port: int) -> bool:
    """Asked of a connection, since Ray would try an address that does not answer for minutes."""
    try:
        with socket.create_connection((host.strip("[]"), port), CONNECT_SECONDS) as connection:
            return ipaddress.ip_address(connection.getpeername()[0]).is_loopback
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {host}:{port} ({error})") from None


def connect(address: str) -> None:
    from ray.exceptions import AuthenticationError

    try:
        initialise(address=address)
    except AuthenticationError:
        raise InputError(f"the cluster at {address} needs its token; {TOKEN_ADVICE}") from None
    except (ConnectionError, RuntimeError) as error:
        raise InputError(f"cannot join the cluster at {address}: {error}") from None


def apply_environment() -> None:
    """Ray reads these two variables on import, which the user's program may have done already."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = not os.environ.items() >= LOOPBACK.items()
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False


@functools.cache
def token() -> str:
    """One secret per process, because Ray keeps the first token that it reads."""
    return secrets.token_hex(32)


@contextmanager
def environment(**values: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
