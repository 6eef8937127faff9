"""`mithridate list`"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any

from typer import Argument

import mithridate
from mithridate.cli.output import show_table
from mithridate.engine import specs

Section = tuple[str, Iterable[Any], Callable[[Any], Sequence[Any]]]  # and what holds parameters


def sections() -> Iterator[Section]:
    graph, text, recsys = mithridate.graph, mithridate.text, mithridate.recsys
    yield "graph model", graph.MODELS.values(), lambda model: []
    yield "graph attack", graph.ATTACKS.values(), lambda a: [a.propose, a.rater and a.rater.rate]
    yield "graph defence", graph.DEFENCES.values(), lambda defence: [defence]
    yield "graph data set", graph.DATASETS.values(), lambda each: []
    yield "text model", text.MODELS.values(), lambda model: [model]
    yield "text attack", text.ATTACKS.values(), lambda attack: [attack.run]
    yield "text candidate", text.RULES.values(), lambda rule: []
    yield "text defence", text.DEFENCES.values(), lambda defence: [defence]
    yield "text data set", text.DATASETS.values(), lambda each: []
    yield "recsys model", recsys.MODELS.values(), lambda model: [model]
    attacks = recsys.ATTACKS.values()
    told = [replace(a, summary=f"{a.summary}. Knows {a.knowledge}") for a in attacks]
    yield "recsys attack", told, lambda attack: [attack.propose]
    yield "recsys detector", recsys.DETECTORS.values(), lambda detector: [detector]
    yield "recsys data set", recsys.DATASETS.values(), lambda each: []


def list_registered(
    words: Annotated[
        list[str] | None, Argument(metavar="[WORD...]", help="Only these, as in: graph attacks.")
    ] = None,
) -> None:
    """List the models, attacks, defences, detectors and data sets, with their parameters."""
    chosen = list(sections())
    for word in words or ():
        known = {part: part for title, *_ in chosen for part in title.split()}
        kind = specs.look_up(word if word in known else word.removesuffix("s"), known, "kind")
        chosen = [each for each in chosen if kind in each[0].split()]
    for title, entries, settings in chosen:
        rows = []
        for each in entries:
            parameters = specs.spell("", specs.values(*settings(each))).removeprefix(":")
            summary = each.summary + f" ({parameters})" * bool(parameters)
            rows.append({title: each.name, "": summary})
        show_table(rows)
        print()
