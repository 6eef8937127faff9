"""The report of a graph run."""

from mithridate.engine.report import render
from mithridate.engine.results import Result
from mithridate.graph import findings
from mithridate.graph.attacks import find_attack
from mithridate.graph.pipeline import CONTROL

SHOWN_ROWS = 25


def render_report(result: Result) -> str:
    lowest = min([0, *(row.get("damage_low") or row.get("damage", 0) for row in result.rows)])
    names = result.record["settings"].get("attack", [])
    return render(
        "mithridate.graph",
        result,
        control=CONTROL,
        verdicts=findings.verdicts(result),
        cases=findings.worst_cases(result)[:SHOWN_ROWS],
        edits=[] if result.edits is None else result.edits[:SHOWN_ROWS].to_pylist(),
        attacks={name: find_attack(name).summary for name in names},
        place=lambda damage: f"{(damage - lowest) / (1 - lowest):.1%}",
        spell=findings.spell,
        triple_in=findings.triple_in,
    )
