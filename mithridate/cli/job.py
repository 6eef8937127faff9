"""`mithridate run`"""

from json import dumps
from typing import Annotated

from typer import Argument, Option

from mithridate.cli.options import Json, Workers
from mithridate.cli.output import show, working


def run(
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
    workers: Workers = None,
    device: Annotated[str | None, Option(help="In place of the file's.")] = None,
    json: Json = False,
) -> None:
    """Do the runs of a job file. Repeating the command resumes them."""
    from mithridate.jobs import run_job

    overrides = {"out": out, "seed": seed, "workers": workers, "device": device}
    with working():
        results = run_job(
            job, progress=True, **{k: v for k, v in overrides.items() if v is not None}
        )
    if json and len(results) > 1:
        runs = {name: result.summary for name, result in results.items()}
        print(dumps({"status": "finished", "runs": runs}, indent=2))
        return
    for name, result in results.items():
        if len(results) > 1:
            print(f"\n{name}\n")
        show(result, json)
