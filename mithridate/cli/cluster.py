"""`mithridate submit`, `status`, `logs` and `stop`"""

import re
import shlex
import sys
from dataclasses import asdict
from json import dumps
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Argument, Exit, Option

from mithridate.cli.output import show_table
from mithridate.engine.words import figure, printable

if TYPE_CHECKING:
    from mithridate.submission import Job

Address = Annotated[
    str,
    Option(
        metavar="URL",
        envvar="RAY_API_SERVER_ADDRESS",
        help="Ray's dashboard, as in http://127.0.0.1:8265. The token is taken from "
        "RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or ~/.ray/auth_token.",
    ),
]
Id = Annotated[str, Argument(metavar="ID", help="As `submit` printed it.")]
Json = Annotated[bool, Option("--json", help="Print the job's state as JSON.")]
INSTEAD = "In place of the file's."


def submit(
    job: Annotated[str, Argument(metavar="JOB.toml", help="A command's settings, or several's.")],
    address: Address,
    out: Annotated[
        str | None, Option(metavar="URI", help="A URI, or an absolute path on the cluster.")
    ] = None,
    seed: Annotated[int | None, Option(help=INSTEAD)] = None,
    workers: Annotated[int | None, Option(help=INSTEAD)] = None,
    device: Annotated[str | None, Option(help=INSTEAD)] = None,
    gpus: Annotated[float | None, Option(metavar="SHARE", help=INSTEAD)] = None,
    require: Annotated[
        list[str] | None, Option(metavar="LIMIT", help=f"{INSTEAD} Repeatable.")
    ] = None,
    wait: Annotated[
        bool, Option("--wait", help="Follow the log, and exit with the job's exit code.")
    ] = False,
    json: Json = False,
) -> None:
    """Send a job file and its plug-ins to a Ray cluster, and print the job's id."""
    from mithridate import submission

    overrides: dict[str, Any] = {"out": out, "seed": seed, "workers": workers, "device": device}
    overrides |= {"gpus": gpus, "require": require or None}
    given = {key: value for key, value in overrides.items() if value is not None}
    sent = submission.submit(job, address, progress=True, **given)
    if not json:
        print(sent.id, flush=True)
    if wait:
        sent = watch(sent.id, address, sys.stderr)
    else:
        say(f"Follow it with: {following(sent.id, address)}")
    if json:
        print(dumps(asdict(sent), indent=2))
    raise Exit((sent.exit_code or 0) if wait else 0)


def status(
    address: Address,
    job_id: Annotated[
        str | None, Argument(metavar="[ID]", help="Without it, every job that `submit` started.")
    ] = None,
    json: Json = False,
) -> None:
    """Show the state of a cluster's jobs."""
    from mithridate import submission

    if job_id is not None:
        show_job(submission.status(job_id, address), json)
    elif json:
        print(dumps([asdict(job) for job in submission.jobs(address)], indent=2))
    elif jobs := submission.jobs(address):
        show_table([row(job) for job in jobs])
    else:
        say("No job has been submitted to this cluster.")


def logs(
    job_id: Id,
    address: Address,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Go on until the job ends, and exit with its code.")
    ] = False,
) -> None:
    """Print a job's log."""
    from mithridate import submission

    if follow:
        raise Exit(watch(job_id, address, sys.stdout).exit_code or 0)
    print(plain(submission.logs(job_id, address)), end="")


def stop(job_id: Id, address: Address, json: Json = False) -> None:
    """End a job. Submitting its file again resumes it."""
    from mithridate import submission

    show_job(submission.stop(job_id, address), json)


def watch(job_id: str, address: str, stream: TextIO) -> "Job":
    from mithridate import submission

    try:
        for piece in submission.follow(job_id, address):
            print(plain(piece), end="", file=stream, flush=True)
    except KeyboardInterrupt:
        say(f"\nThe job goes on. Follow it with: {following(job_id, address)}")
        raise
    job = submission.status(job_id, address)
    say(f"{job.id}: {job.state}" + f". {job.reason}" * bool(job.reason))
    return job


def following(job_id: str, address: str) -> str:
    return shlex.join(["mithridate", "logs", job_id, "--follow", "--address", address])


def show_job(job: "Job", as_json: bool) -> None:
    if as_json:
        print(dumps(asdict(job), indent=2))
        return
    show_table([row(job)])
    if job.reason:
        print(f"\n{plain(job.reason)}")


def row(job: "Job") -> dict[str, str]:
    more = f" and {len(job.out) - 1} more" * (len(job.out) > 1)
    cells = {key: getattr(job, key) for key in ("id", "state", "exit_code", "started", "ended")}
    cells["out"] = job.out[0] + more if job.out else None
    return {key: printable(figure(value)) for key, value in cells.items()}


def plain(log: str) -> str:
    """Without Ray's colours, and with nothing else that could steer the terminal."""
    return printable(re.sub(r"\x1b\[[\d;]*m", "", log).expandtabs())


def say(message: str) -> None:
    print(plain(message), file=sys.stderr)
