"""`mithridate run`"""

from typing import Annotated

from typer import Argument, Context, Option

from mithridate.cli.derive import Json, running
from mithridate.cli.output import present


def run(
    context: Context,
    job: Annotated[str, Argument(metavar="JOB.toml", help="A command's settings, or several's.")],
    out: Annotated[
        str | None,
        Option(
            metavar="URI",
            help="The run folder, or the folder that holds those of several runs.",
            show_default="runs/ and the file's name",
        ),
    ] = None,
    seed: Annotated[int | None, Option(help="In place of the file's.")] = None,
    workers: Annotated[int | None, running("workers")] = None,
    device: Annotated[str | None, running("device")] = None,
    gpus: Annotated[float | None, running("gpus")] = None,
    address: Annotated[str | None, running("address")] = None,
    dashboard: Annotated[bool, running("dashboard")] = False,
    require: Annotated[list[str] | None, running("require")] = None,
    dry_run: Annotated[bool, running("dry_run")] = False,
    json: Json = False,
) -> None:
    """Do the runs of a job file, with these options in place of its own. Repeat it to resume."""
    from mithridate.jobs import run_job

    given = {k: v for k, v in context.params.items() if v is not False and v not in (None, (), [])}
    overrides = {key: value for key, value in given.items() if key not in ("job", "json")}
    present(lambda: run_job(job, progress=True, **overrides), json)
