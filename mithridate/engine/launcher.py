"""An embedded Ray that listens on loopback only and contacts nothing outside.

Left to itself, Ray listens on every interface, finds its address with a socket aimed at a public
DNS server, and asks cloud metadata addresses where it runs. No public switch stops all three,
so this leans on internals: pyproject.toml bounds Ray's version, and tests/engine checks the result.
"""

import functools
import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on every system
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` builds the workers a new environment
}


@contextmanager
def embedded_ray(cpus: int, gpus: int = 0) -> Iterator[None]:
    """Start Ray for the block. A Ray that the program has already started is used and left up."""
    with environment(**ENVIRONMENT, RAY_AUTH_TOKEN=os.environ.get("RAY_AUTH_TOKEN") or token()):
        import ray
        from ray._private import ray_constants

        if ray.is_initialized():
            yield
            return
        # Ray reads these two variables on import, which the user's program may have done already.
        ray_constants.ENABLE_RAY_CLUSTER = False
        ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
        real_home = str(Path.home())
        # Ray puts sockets in this folder, and their paths may be about 100 bytes at most.
        with tempfile.TemporaryDirectory(
            prefix="mith", dir="/tmp", ignore_cleanup_errors=True
        ) as private:
            # Finding this file in HOME is what keeps Ray from asking the metadata addresses.
            Path(private, "ray_bootstrap_config.yaml").write_text("{}")
            try:
                with environment(HOME=private):
                    ray.init(
                        address="local",
                        num_cpus=cpus,
                        num_gpus=gpus,
                        include_dashboard=False,
                        log_to_driver=False,
                        logging_level=logging.ERROR,
                        runtime_env={"env_vars": {"HOME": real_home}},
                        _temp_dir=private,
                    )
                yield
            finally:
                ray.shutdown(wait_for_processes=True)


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
