"""`mithridate list`"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import mithridate
from mithridate.cli.output import show_table
from mithridate.engine import specs


def list_registered() -> None:
    """List the models, attacks, defences, detectors and data sets, with their parameters."""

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
    for domain in (graph, text, recsys):
        section(
            f"{domain.__name__.rpartition('.')[2]} data set",
            domain.DATASETS.values(),
            lambda each: [],
        )
