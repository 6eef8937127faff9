"""`mithridate graph ...`"""

from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from mithridate.cli.options import Device, Json, Out, Seed, Workers, default_out
from mithridate.cli.output import show, working

app = Typer(no_args_is_help=True, help="Poison knowledge-graph embeddings.")

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A folder of train, valid and test files, or one file of triples, which is split.",
    ),
]
Model = Annotated[
    list[str] | None,
    Option(
        help="complex or distmult, with any parameters: complex:dim=128,epochs=20. Repeatable.",
        show_default="complex",
    ),
]
Attack = Annotated[
    list[str] | None,
    Option(
        help="An attack from `mithridate list`. Repeatable.",
        show_default="del-grad-cos, del-cos, add-cos, del-random-near",
    ),
]
Targets = Annotated[
    int | None,
    Option(help="How many test triples to attack, among those ranked first.", show_default="100"),
]
TargetsFile = Annotated[
    str | None, Option(metavar="FILE", help="Triples to attack instead, whatever their rank.")
]
Budget = Annotated[int, Option(help="Edits per target.")]
Retrains = Annotated[int, Option(help="Seeds with which each attack and the control retrain.")]
Weights = Annotated[
    str | None, Option(metavar="FILE", help="A safetensors file to use as the victim.")
]
Export = Annotated[str | None, Option(metavar="FILE", help="Write the victim as safetensors.")]


@app.command()
def train(
    context: Context,
    data: Data,
    model: Model = None,
    weights: Weights = None,
    export: Export = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Train a victim and measure its filtered test MRR."""
    call("train", **context.params)


@app.command()
def attack(
    context: Context,
    data: Data,
    model: Model = None,
    attack: Attack = None,
    targets: Targets = None,
    targets_file: TargetsFile = None,
    budget: Budget = 1,
    weights: Weights = None,
    export: Export = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Train a victim and choose each attack's edits."""
    call("attack", **context.params)


@app.command()
def audit(
    context: Context,
    data: Data,
    model: Model = None,
    attack: Attack = None,
    targets: Targets = None,
    targets_file: TargetsFile = None,
    budget: Budget = 1,
    retrains: Retrains = 3,
    weights: Weights = None,
    export: Export = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Train, attack, retrain, and measure the harm beside a clean retrain."""
    call("audit", **context.params)


def call(command: str, data: str, out: str | None, json: bool, **options: Any) -> None:
    """Hand a command's options to the API function of the same name."""
    from mithridate import graph
    from mithridate.graph.findings import verdicts

    given = {name: value for name, value in options.items() if value not in (None, (), [])}
    with working():
        result = getattr(graph, command)(data, out=out or default_out(data), progress=True, **given)
    show(result, json, verdicts(result))
