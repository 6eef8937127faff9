"""Job files on a Ray cluster: send one, follow it, and stop it."""

import re
import secrets
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from mithridate.engine.jobs_api import Job, JobsApi
from mithridate.engine.options import Location
from mithridate.engine.progress import Progress
from mithridate.engine.store import shown
from mithridate.jobs import job_text, naming, read_job
from mithridate.packing import JOB_FILE, Package

__all__ = ["Job", "follow", "jobs", "logs", "status", "stop", "submit"]

# Every setting travels in the job file, so no text of the user's meets the cluster's shell.
ENTRYPOINT = f"python -m mithridate run {JOB_FILE} --address auto"


def submit(file: Location, address: str, *, progress: bool = False, **overrides: Any) -> Job:
    """Start a job file's runs on a cluster, and return at once. `overrides` beat its settings.

    Args:
        address: The URL of Ray's dashboard.
    """
    cluster, package = JobsApi(address), Package()
    given = read_job(file, overrides)
    runs = {}
    for name, (command, options) in given.items():
        with naming(file, name, len(given)):
            runs[name] = {"command": command} | package.settings(command.split()[0], options)
    archive = package.archive(job_text(runs), cluster.token)
    cluster.check()
    Progress(progress).say(f"Sending the job and {package} to {cluster.address}")
    path = PurePosixPath(shown(file))
    job_id = re.sub(r"[^\w-]", "_", path.stem[:40], flags=re.ASCII)
    out = [run["out"] for run in runs.values()]
    return cluster.submit(
        f"mithridate-{job_id}-{secrets.token_hex(4)}", ENTRYPOINT, archive, path.name, out
    )


def status(job_id: str, address: str) -> Job:
    return reached(address).job(job_id)


def jobs(address: str) -> list[Job]:
    """The jobs that `submit` started on the cluster, oldest first."""
    return reached(address).jobs()


def logs(job_id: str, address: str) -> str:
    return reached(address).logs(job_id)


def follow(job_id: str, address: str) -> Iterator[str]:
    """The log from its start, piece by piece, until the job ends."""
    return reached(address).follow(job_id)


def stop(job_id: str, address: str) -> Job:
    """End the job, and wait until it has. Submitting its file again resumes the runs."""
    return reached(address).stop(job_id)


def reached(address: str) -> JobsApi:
    cluster = JobsApi(address)
    cluster.check()
    return cluster
