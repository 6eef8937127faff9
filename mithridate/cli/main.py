"""The `mithridate` command, and its exit codes."""

import io
import sys
from typing import Annotated, Any

from typer import Exit, Option, Typer

import mithridate
from mithridate.cli import graph
from mithridate.cli.demo import demo
from mithridate.cli.job import run
from mithridate.cli.output import show_table
from mithridate.engine.errors import MithridateError
from mithridate.engine.words import printable

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(graph.app, name="graph")
app.command()(demo)
app.command()(run)


def print_version(wanted: bool) -> None:
    if wanted:
        print(f"mithridate {mithridate.__version__}")
        raise Exit


@app.callback()
def common(
    version: Annotated[
        bool, Option("--version", callback=print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Attack your own models offline and measure how much harm a small change can do."""


@app.command("list")
def list_registered() -> None:
    """List the models, attacks and defences, with the parameters of the last two."""
    from mithridate.engine import specs
    from mithridate.graph import ATTACKS, DEFENCES, MODELS

    def row(kind: str, each: Any, *settings: Any) -> dict[str, str]:
        parameters = specs.spell("", specs.values(*settings)).removeprefix(":")
        return {
            f"graph {kind}": each.name,
            "": each.summary + f" ({parameters})" * bool(parameters),
        }

    show_table([row("model", model) for model in MODELS.values()])
    print()
    show_table([row("attack", a, a.propose, a.rater and a.rater.rate) for a in ATTACKS.values()])
    print()
    show_table([row("defence", defence, defence) for defence in DEFENCES.values()])


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a user's letters
    try:
        app(prog_name="mithridate")
    except MithridateError as error:
        fail(str(error), error.exit_code)
    except OSError as error:
        fail(f"{type(error).__name__}: {error}", 1)


def fail(message: str, exit_code: int) -> None:
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(exit_code)
