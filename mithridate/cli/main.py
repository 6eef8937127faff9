"""The `mithridate` command, and its exit codes."""

import io
import signal
import sys
from typing import Annotated

from typer import Exit, Option, Typer

import mithridate
from mithridate.cli import cluster, derive
from mithridate.cli.demo import demo
from mithridate.cli.export import export
from mithridate.cli.job import run
from mithridate.cli.listing import list_registered
from mithridate.cli.output import call
from mithridate.cli.report import report
from mithridate.engine.credentials import scrubbed
from mithridate.engine.errors import InputError, MithridateError
from mithridate.engine.words import printable

DOMAINS = {
    "graph": ("Poison knowledge-graph embeddings.", "train attack audit explain"),
    "text": ("Swap words for synonyms until a classifier errs.", "train audit harden transfer"),
    "recsys": ("Inject fake profiles into a recommender, and find them.", "audit detect"),
}

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for domain, (summary, names) in DOMAINS.items():
    app.add_typer(
        group := Typer(no_args_is_help=True, help=summary), name=domain, rich_help_panel="Audits"
    )
    for name in names.split():
        group.command(name)(derive.command(getattr(mithridate, domain).api, name, call))
app.command()(demo)
app.command()(run)
app.command()(report)
app.command()(export)
app.command("list")(list_registered)
app.command(rich_help_panel="Clusters")(cluster.submit)
app.command(rich_help_panel="Clusters")(cluster.status)
app.command(rich_help_panel="Clusters")(cluster.logs)
app.command(rich_help_panel="Clusters")(cluster.stop)


@app.command(
    hidden=True, context_settings={"allow_extra_args": True, "ignore_unknown_options": True}
)
def audit() -> None:
    raise InputError(f"say what to audit: {', '.join(f'mithridate {d} audit' for d in DOMAINS)}")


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


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a user's letters
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as schedulers stop a job
    try:
        app(prog_name="mithridate")
    except MithridateError as error:
        fail(str(error), error.exit_code)
    except OSError as error:
        fail(str(error), 1)


def fail(message: str, exit_code: int) -> None:
    print(f"Error: {printable(scrubbed(message))}", file=sys.stderr)
    sys.exit(exit_code)
