"""`mithridate recsys ...`"""

from typing import Annotated

from typer import Argument, Context, Option, Typer

from mithridate.cli.options import Device, Json, Out, Seed, Workers
from mithridate.cli.output import call

app = Typer(no_args_is_help=True, help="Inject fake profiles into a recommender, and find them.")
COST = "Cost of an attack"

Data = Annotated[
    str, Argument(metavar="DATA", help="Ratings: user, item, rating and perhaps time.")
]
Items = Annotated[
    str | None, Option(metavar="FILE", help="The items' titles and attributes, such as genres.")
]
Labels = Annotated[
    str | None, Option(metavar="FILE", help="Users known to be fake (1) or real (0).")
]


@app.command()
def audit(
    context: Context,
    data: Data,
    model: Annotated[
        list[str] | None,
        Option(
            help="A model from `mithridate list`, or file.py:fit, with any parameters. Repeatable.",
            show_default="user-knn, item-knn, mf",
        ),
    ] = None,
    attack: Annotated[
        list[str] | None,
        Option(
            help="An attack, with any parameters and obfuscations: average:noise=0.2. Repeatable.",
            show_default="the classic ones but probe",
        ),
    ] = None,
    defence: Annotated[
        list[str] | None, Option(help="A detector, whose flagged users are removed. Repeatable.")
    ] = None,
    goal: Annotated[str | None, Option(metavar="push|nuke", show_default="push")] = None,
    attack_size: Annotated[
        list[str] | None,
        Option(
            metavar="SHARE",
            help="Fake profiles, of the users. Repeatable.",
            show_default="0.01, 0.03",
        ),
    ] = None,
    filler_size: Annotated[
        list[str] | None,
        Option(
            metavar="SHARE", help="Ratings in each, of the items. Repeatable.", show_default="0.05"
        ),
    ] = None,
    targets: Annotated[
        int | None, Option(metavar="N", help="How many items to attack.", show_default="10")
    ] = None,
    target: Annotated[
        list[str] | None, Option(metavar="ITEM", help="An item to attack instead. Repeatable.")
    ] = None,
    segment: Annotated[
        list[str] | None,
        Option(
            metavar="ITEM",
            help="An item whose fans are the audience. Repeatable.",
            show_default="five like the target",
        ),
    ] = None,
    profiles: Annotated[
        str | None,
        Option(metavar="FILE", help="Your own fake profiles, with the columns of edits/."),
    ] = None,
    items: Items = None,
    labels: Labels = None,
    top: Annotated[int, Option(help="The length of a list of recommendations.")] = 10,
    users: Annotated[
        str | None,
        Option(
            metavar="N|all",
            help="How many users harm is measured on.",
            show_default="all, up to 20,000",
        ),
    ] = None,
    profile_price: Annotated[
        float | None, Option(help="Of a sign-up.", rich_help_panel=COST)
    ] = None,
    rating_price: Annotated[float | None, Option(help="Of a rating.", rich_help_panel=COST)] = None,
    harm: Annotated[
        str | None,
        Option(
            metavar="MEASURE=SIZE",
            help="What the cheapest attack must reach, as in hit_ratio_gain=0.1.",
            show_default="a prediction_shift of an eighth of the scale",
            rich_help_panel=COST,
        ),
    ] = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Inject fake profiles, refit, and measure how far each target moves."""
    call("recsys", "audit", **context.params)


@app.command()
def detect(
    context: Context,
    data: Data,
    detector: Annotated[
        list[str] | None,
        Option(
            "--detector",
            "--defence",
            help="A detector from `mithridate list`, with any parameters. Repeatable.",
            show_default="combined, or with labels supervised",
        ),
    ] = None,
    labels: Labels = None,
    items: Items = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """List suspect users, groups and items in the ratings as they are."""
    call("recsys", "detect", **context.params)
