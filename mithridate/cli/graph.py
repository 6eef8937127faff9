"""`mithridate graph ...`"""

from typing import Annotated

from typer import Argument, Context, Option, Typer

from mithridate.cli.options import Device, Json, Out, Seed, Workers
from mithridate.cli.output import call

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
        help="complex, distmult, transe, conve or file.py:object, with any parameters: "
        "complex:dim=128,epochs=20. Repeatable.",
        show_default="complex",
    ),
]
Attack = Annotated[
    list[str] | None,
    Option(
        help="An attack from `mithridate list`, with any parameters. Repeatable.",
        show_default="del-search, add-search, del-random-near, add-random-near",
    ),
]
Defence = Annotated[
    list[str] | None,
    Option(help="filter or ensemble, with any parameters. Each is attacked anew. Repeatable."),
]
Surrogate = Annotated[
    list[str] | None,
    Option(help="A model on which to choose the edits, in place of the victim. Repeatable."),
]
Targets = Annotated[
    str | None, Option(metavar="N|all", help="How many test triples to attack.", show_default="100")
]
TargetRank = Annotated[
    str | None,
    Option(
        metavar="RANK",
        help="A target's ranks, both ways: 1, 10 (the top ten) or 11-100.",
        show_default="1",
    ),
]
TargetsFile = Annotated[
    str | None, Option(metavar="FILE", help="Triples to attack instead, whatever their rank.")
]
Budget = Annotated[int, Option(help="Edits per target.")]
Retrains = Annotated[int, Option(help="Seeds with which each attack and the control retrain.")]
Isolate = Annotated[
    int, Option(metavar="N", help="Retrain with each of the N most harmed targets' edits alone.")
]
Preset = Annotated[
    str | None,
    Option(
        metavar="paper",
        help="Train as the poisoning papers do: paper, or paper:protocol=patterns. Slow.",
    ),
]
Trainer = Annotated[
    str | None,
    Option(metavar="FILE.py:FIT", help="Your own training code, whose model's harm is measured."),
]
Weights = Annotated[
    str | None, Option(metavar="FILE", help="A safetensors file to use as the victim.")
]
Export = Annotated[str | None, Option(metavar="FILE", help="Write the victim as safetensors.")]


@app.command()
def train(
    context: Context,
    data: Data,
    model: Model = None,
    preset: Preset = None,
    trainer: Trainer = None,
    weights: Weights = None,
    export: Export = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Train a victim and measure its filtered test MRR."""
    call("graph", "train", **context.params)


@app.command()
def attack(
    context: Context,
    data: Data,
    model: Model = None,
    attack: Attack = None,
    defence: Defence = None,
    surrogate: Surrogate = None,
    targets: Targets = None,
    target_rank: TargetRank = None,
    targets_file: TargetsFile = None,
    budget: Budget = 1,
    preset: Preset = None,
    trainer: Trainer = None,
    weights: Weights = None,
    export: Export = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Train a victim and choose each attack's edits."""
    call("graph", "attack", **context.params)


@app.command()
def audit(
    context: Context,
    data: Data,
    model: Model = None,
    attack: Attack = None,
    defence: Defence = None,
    surrogate: Surrogate = None,
    targets: Targets = None,
    target_rank: TargetRank = None,
    targets_file: TargetsFile = None,
    budget: Budget = 1,
    retrains: Retrains = 3,
    isolate: Isolate = 0,
    preset: Preset = None,
    trainer: Trainer = None,
    weights: Weights = None,
    export: Export = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Train, attack, retrain, and measure the harm beside a clean retrain."""
    call("graph", "audit", **context.params)


@app.command()
def explain(
    context: Context,
    data: Data,
    subject: str,
    relation: str,
    object: str,
    by: Annotated[str, Option(help="A deletion attack's name, without del-.")] = "grad-cos",
    top: Annotated[int, Option(help="How many triples to list.")] = 10,
    retrains: Annotated[
        int, Option(help="Measure each triple's part, by retraining without it on so many seeds.")
    ] = 0,
    model: Annotated[str | None, Option(help="As for audit.", show_default="complex")] = None,
    preset: Preset = None,
    weights: Weights = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """List the training triples that a prediction rests on."""
    call("graph", "explain", **context.params)
