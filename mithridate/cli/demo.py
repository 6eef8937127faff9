"""`mithridate demo`"""

from typing import Annotated

from typer import Option

from mithridate.cli.derive import Json, running
from mithridate.cli.output import show, working


def demo(
    out: Annotated[str, Option(metavar="URI", help="The run folder.")] = "runs/demo",
    seed: Annotated[int, Option(help="Decides everything random.")] = 0,
    workers: Annotated[int, Option(help="More than 1 starts Ray on loopback.")] = 2,
    device: Annotated[str, running("device")] = "auto",
    json: Json = False,
) -> None:
    """Audit a generated fraud graph on embedded Ray."""
    from mithridate.graph.demo import run_demo, story

    with working():
        result = run_demo(out, seed, workers, device)
    show(result, json, story(result))
