"""Options that every kind of audit shares."""

from pathlib import PurePosixPath
from typing import Annotated

from typer import Option

RUNNING = "Running"

Out = Annotated[
    str | None,
    Option(
        metavar="URI",
        help="The run folder. Finished steps found there are reused.",
        show_default="runs/ and the data's name",
        rich_help_panel=RUNNING,
    ),
]
Seed = Annotated[int, Option(help="Decides everything random.", rich_help_panel=RUNNING)]
Workers = Annotated[
    int | None,
    Option(
        help="1 works in this process; more start Ray on loopback.",
        show_default="by the job's size",
        rich_help_panel=RUNNING,
    ),
]
Device = Annotated[str, Option(help="auto, cpu or cuda.", rich_help_panel=RUNNING)]
Json = Annotated[
    bool, Option("--json", help="Print only the summary, as JSON.", rich_help_panel=RUNNING)
]


def default_out(data: str) -> str:
    return f"runs/{PurePosixPath(data.partition('?')[0]).name.split('.')[0] or 'run'}"
