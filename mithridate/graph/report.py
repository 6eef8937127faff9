"""The report of a graph run."""

from mithridate.engine.charts import Bar, Intervals, intervals
from mithridate.engine.report import render
from mithridate.engine.results import CONTROL, NONE, Result, Row, grouped
from mithridate.graph import findings
from mithridate.graph.drawing import drawn
from mithridate.graph.triples import ROLES

SHOWN_EDITS, DRAWN_CASES = 25, 4


def render_report(result: Result) -> str:
    rows = [row | {"arm": findings.attack_of(row)} for row in result.rows if "attack" in row]
    plain = [row for row in rows if row["defence"] == NONE]
    defended = [row for row in rows if row["defence"] != NONE]
    cases = result.summary.get("most_harmed", [])
    return render(
        "mithridate.graph",
        result,
        findings.headline(result),
        findings=findings,
        rows=rows,
        plain=grouped(plain, "model"),
        defended=grouped(defended, "model"),
        decoyed=[row for row in plain if row.get("decoy_mrr")],
        verdicts=findings.verdicts_by_victim(result),
        damage_plot=damage_plot,
        gain_plot=gain_plot,
        cases=cases,
        drawings=[(case, drawn(case)) for case in cases[:DRAWN_CASES]],
        edits=[] if result.edits is None else [*map(spelt, result.edits[:SHOWN_EDITS].to_pylist())],
    )


def damage_plot(rows: list[Row]) -> Intervals:
    attacks = sorted((row for row in rows if row["attack"] != CONTROL), key=lambda r: -r["damage"])
    bars = [Bar.of(row["arm"], row, "damage").toned("harm") for row in attacks]
    return intervals(bars, "Damage: the MRR that the targets lose against a clean retrain")


def gain_plot(rows: list[Row]) -> Intervals:
    bars = [
        Bar.of(f"{row['defence']} against {row['arm']}", row, "gain").toned("help")
        for row in rows
        if row["attack"] != CONTROL
    ]
    return intervals(bars, "Gain: the targets' MRR with the defence, minus without it")


def spelt(edit: Row) -> Row:
    target, triple = (findings.spell([edit[p + role] for role in ROLES]) for p in ("target_", ""))
    return {"attack": edit["attack"], "target": target, "edit": f"{edit['action']} {triple}"}
