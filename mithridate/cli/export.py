"""`mithridate export`"""

from typing import Annotated

from typer import Argument, Option

from mithridate.engine.words import counted, printable


def export(
    run: Annotated[str, Argument(metavar="RUN", help="A finished run's folder.")],
    to: Annotated[
        str,
        Option(
            metavar="PATH", help="A new file; or a new folder, for a graph or a folder of texts."
        ),
    ],
    attack: Annotated[str | None, Option(help="Whose edits to make.")] = None,
    model: Annotated[str | None, Option(help="The model that they were aimed at.")] = None,
    defence: Annotated[
        str | None, Option(help="The defence that they were chosen against.", show_default="none")
    ] = None,
    surrogate: Annotated[str | None, Option(help="Graphs: where they were chosen.")] = None,
    target: Annotated[str | None, Option(metavar="ITEM", help="Ratings: the target.")] = None,
    attack_size: Annotated[str | None, Option(help="Ratings: as 0.03 or 3%.")] = None,
    filler_size: Annotated[str | None, Option(help="Ratings: as 0.05 or 5%.")] = None,
    data: Annotated[
        str | None, Option(metavar="PATH", help="The run's data, if it has moved.")
    ] = None,
) -> None:
    """Write the poisoned data in the input's layout, for any other trainer."""
    from mithridate.poisoned import export_poisoned

    files = export_poisoned(
        run,
        to,
        attack=attack,
        model=model,
        defence=defence,
        surrogate=surrogate,
        target=target,
        attack_size=attack_size,
        filler_size=filler_size,
        data=data,
    )
    print(printable(f"Wrote {counted(len(files), 'file')} to {to}"))
