"""The `mithridate` command, and its exit codes."""

import io
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any

from typer import Exit, Option, Typer

import mithridate
from mithridate.cli import cluster, derive
from mithridate.cli.demo import demo
from mithridate.cli.job import run
from mithridate.cli.output import call, show_table
from mithridate.cli.report import report
from mithridate.engine.credentials import scrubbed
from mithridate.engine.errors import MithridateError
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
app.command(rich_help_panel="Clusters")(cluster.submit)
app.command(rich_help_panel="Clusters")(cluster.status)
app.command(rich_help_panel="Clusters")(cluster.logs)
app.command(rich_help_panel="Clusters")(cluster.stop)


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
    """List the models, attacks, defences and detectors, with their parameters."""
    from mithridate.engine import specs

    def section(
        title: str, entries: Iterable[Any], settings: Callable[[Any], Sequence[Any]]
    ) -> None:
        rows = []
        for each in entries:
            parameters = specs.spell("", specs.values(*settings(each))).removeprefix(":")
            rows.append(
                {title: each.name, "": each.summary + f" ({parameters})" * bool(parameters)}
            )
        show_table(rows)
        print()

    graph, text, recsys = mithridate.graph, mithridate.text, mithridate.recsys
    section("graph model", graph.MODELS.values(), lambda model: [])
    section("graph attack", graph.ATTACKS.values(), lambda a: [a.propose, a.rater and a.rater.rate])
    section("graph defence", graph.DEFENCES.values(), lambda defence: [defence])
    section("text model", text.MODELS.values(), lambda model: [model])
    section("text attack", text.ATTACKS.values(), lambda attack: [attack.run])
    section("text candidates", text.RULES.values(), lambda rule: [])
    section("text defence", text.DEFENCES.values(), lambda defence: [defence])
    section("recsys model", recsys.MODELS.values(), lambda model: [model])
    attacks = [
        replace(a, summary=f"{a.summary}. Knows {a.knowledge}") for a in recsys.ATTACKS.values()
    ]
    section("recsys attack", attacks, lambda attack: [attack.propose])
    section("recsys detector", recsys.DETECTORS.values(), lambda detector: [detector])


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
