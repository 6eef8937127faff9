"""A client of Ray's Jobs API, which is HTTP on the dashboard's port.

Ray's own client lets RAY_ADDRESS override the address that it is given, may connect as a driver
to resolve that, and has no time limit. This one sends the token to the named address alone: it
follows no redirect and uses no proxy.
"""

import hashlib
import http.client
import json
import os
import re
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from mithridate.engine.errors import InputError, RunError

CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
CONNECT_SECONDS, ANSWER_SECONDS, POLL_SECONDS = 10, 120, 1
STOP_SECONDS = 30  # for a driver to end its workers and record that it was interrupted
TOKEN_PLACES = "RAY_AUTH_TOKEN, a file named by RAY_AUTH_TOKEN_PATH, or ~/.ray/auth_token"


@dataclass(frozen=True)
class Job:
    """A job as the cluster knows it.

    Attributes:
        state: "pending", "running", "succeeded", "failed" or "stopped".
        exit_code: As `mithridate run` gives it, 1 for any other end, and None before the end.
        file: The name of the job file.
        out: The folder of each of its runs.
        reason: Why it failed, if that lay with Ray and so is not in its log.
    """

    id: str
    state: str
    exit_code: int | None
    file: str | None
    out: list[str]
    started: str | None
    ended: str | None
    reason: str | None

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> "Job":
        state, code = record["status"].lower(), record.get("driver_exit_code")
        ends = {"succeeded": 0, "stopped": 1, "failed": code if code in (2, 3) else 1}
        metadata = record.get("metadata") or {}
        return cls(
            id=record.get("submission_id") or record["job_id"],
            state=state,
            exit_code=ends.get(state),
            file=metadata.get("mithridate_file"),
            out=json.loads(metadata.get("mithridate_out", "[]")),
            started=moment(record.get("start_time")),
            ended=moment(record.get("end_time")),
            reason=record.get("message") if state == "failed" and code is None else None,
        )

    @property
    def has_ended(self) -> bool:
        return self.exit_code is not None


def moment(milliseconds: int | None) -> str | None:
    if not milliseconds:
        return None
    return datetime.fromtimestamp(milliseconds // 1000, UTC).isoformat()


class JobsApi:
    def __init__(self, address: str) -> None:
        self.url = dashboard_url(address)
        self.address = self.url.geturl()
        self.token = find_token()

    def submit(
        self, job_id: str, entrypoint: str, package: bytes, file: str, out: list[str]
    ) -> Job:
        """Run a shell command in a folder that holds the contents of a zip archive."""
        name = f"_ray_pkg_{hashlib.sha256(package).hexdigest()[:32]}.zip"
        self.send("PUT", f"packages/gcs/{name}", package)
        request = {
            "submission_id": job_id,
            "entrypoint": f"{driver_only(job_id)} {entrypoint}",
            "runtime_env": {
                "working_dir": f"gcs://{name}",
                "env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)},
            },
            "metadata": {"mithridate_file": file, "mithridate_out": json.dumps(out)},
        }
        self.ask("POST", "jobs/", json.dumps(request).encode())
        return self.job(job_id)

    def check(self) -> None:
        """That the address is Ray's, and the token is right."""
        answer = self.ask("GET", "version")
        if not isinstance(answer, dict) or "ray_version" not in answer:
            raise self.stranger()

    def jobs(self) -> list[Job]:
        """Those that Mithridate submitted, oldest first."""
        records = sorted(self.ask("GET", "jobs/"), key=lambda each: each.get("start_time") or 0)
        return [job for job in map(Job.of, records) if job.file]

    def job(self, job_id: str) -> Job:
        return Job.of(self.ask("GET", path_of(job_id)))

    def logs(self, job_id: str) -> str:
        return self.ask("GET", f"{path_of(job_id)}/logs")["logs"]

    def follow(self, job_id: str) -> Iterator[str]:
        """The log from its start, in pieces of whole lines, until the job ends."""
        seen = 0
        while True:
            has_ended = self.job(job_id).has_ended  # asked first, so that no last line is missed
            log = self.logs(job_id)
            end = len(log) if has_ended else log.rfind("\n") + 1
            if end > seen:
                yield log[seen:end]
                seen = end
            if has_ended:
                return
            time.sleep(POLL_SECONDS + len(log) / 1e6)  # each answer holds the whole log

    def stop(self, job_id: str) -> Job:
        """Returns once the job has ended."""
        self.ask("POST", f"{path_of(job_id)}/stop")
        deadline = time.monotonic() + STOP_SECONDS + ANSWER_SECONDS
        while not (job := self.job(job_id)).has_ended:
            if time.monotonic() > deadline:
                raise RunError(f"{job_id} was told to stop, and is still {job.state}")
            time.sleep(POLL_SECONDS)
        return job

    def ask(self, method: str, path: str, body: bytes | None = None) -> Any:
        answer = self.send(method, path, body)
        try:
            return json.loads(answer)
        except ValueError:
            raise self.stranger() from None

    def send(self, method: str, path: str, body: bytes | None) -> str:
        status, answer = self.exchange(method, f"{self.url.path}/api/{path}", body)
        if status == 200:
            return answer
        if status in (401, 403):
            raise InputError(
                f"{self.address} refused the token; put the cluster's in {TOKEN_PLACES}"
                if self.token
                else f"{self.address} needs a token, and RAY_AUTH_MODE=disabled sends none"
            )
        if status == 404 and (job := re.fullmatch(r"Job (\S+) does not exist", answer)):
            raise InputError(f"{self.address} has no job {job[1]}; `mithridate status` lists them")
        if status < 400 or status in (404, 405):
            raise self.stranger()
        last_line = answer.strip().rpartition("\n")[2][:300]  # Ray answers with its traceback
        raise RunError(f"{self.address} answered {status}: {last_line}")

    def exchange(self, method: str, path: str, body: bytes | None) -> tuple[int, str]:
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        try:
            with closing(
                CONNECTIONS[self.url.scheme](self.url.netloc, timeout=CONNECT_SECONDS)
            ) as connection:
                connection.connect()
                connection.sock.settimeout(ANSWER_SECONDS)
                connection.request(method, path, body, headers)
                response = connection.getresponse()
                return response.status, response.read().decode(errors="replace")
        except OSError as error:
            raise RunError(f"cannot reach Ray at {self.address}: {error}") from None
        except (http.client.HTTPException, UnicodeError):
            raise self.stranger() from None

    def stranger(self) -> InputError:
        return InputError(f"{self.address} is not Ray's dashboard, whose port is usually 8265")


def driver_only(job_id: str) -> str:
    """A shell assignment that keeps the job's files from the workers, which get theirs as luggage.

    Each node would unpack them afresh, and one on the driver's machine would delete the driver's
    working directory to do so. The id is what ties the driver to its job in the dashboard.
    """
    config = {"runtime_env": {}, "metadata": {"job_submission_id": job_id}}
    return f"RAY_JOB_CONFIG_JSON_ENV_VAR={shlex.quote(json.dumps(config))}"


def dashboard_url(address: str) -> SplitResult:
    if re.search("[@?#]", address):  # and so the address is not repeated
        raise InputError(f"the address must hold no credentials; the token goes in {TOKEN_PLACES}")
    with suppress(ValueError):
        url = urlsplit(address.rstrip("/"))
        if url.scheme in CONNECTIONS and url.hostname and url.port != 0:
            return url
    raise InputError(
        f"address is {address!r}; give the URL of Ray's dashboard, as in http://127.0.0.1:8265"
    )


def path_of(job_id: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", job_id, re.ASCII):
        raise InputError(f"{job_id!r} is no job's id; `mithridate status` lists them")
    return f"jobs/{job_id}"


def find_token() -> str | None:
    """Where Ray looks for it, in Ray's order. A cluster without authentication refuses one."""
    if os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled":
        return None
    token = os.environ.get("RAY_AUTH_TOKEN", "").strip() or token_in_file()
    if not re.fullmatch("[!-~]+", token):
        raise InputError(f"the token is empty, or not one word of ASCII; check {TOKEN_PLACES}")
    return token


def token_in_file() -> str:
    named = os.environ.get("RAY_AUTH_TOKEN_PATH")
    try:
        return Path(named or Path.home() / ".ray/auth_token").read_text(errors="replace").strip()
    except OSError as error:
        if named:
            raise InputError(f"cannot read RAY_AUTH_TOKEN_PATH: {error.strerror}") from None
        raise InputError(f"no token for Ray; put the cluster's in {TOKEN_PLACES}") from None
