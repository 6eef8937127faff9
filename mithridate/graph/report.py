"""The report of a graph run."""

from mithridate.engine.report import render
from mithridate.engine.results import Result
from mithridate.graph import findings
from mithridate.graph.defences import NONE
from mithridate.graph.lineup import CONTROL
from mithridate.graph.triples import ROLES

SHOWN_ROWS = 25


def render_report(result: Result) -> str:
    lowest = min([0, *(row.get("damage_low") or row.get("damage", 0) for row in result.rows)])
    return render(
        "mithridate.graph",
        result,
        control=CONTROL,
        undefended=NONE,
        findings=findings,
        edits=[] if result.edits is None else result.edits[:SHOWN_ROWS].to_pylist(),
        place=lambda damage: f"{(damage - lowest) / (1 - lowest):.1%}",
        spell=findings.spell,
        triple_in=lambda row, prefix="": [row[prefix + role] for role in ROLES],
    )
