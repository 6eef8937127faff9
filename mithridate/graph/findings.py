"""What a run found, in words, from its stored results alone."""

from collections.abc import Sequence
from typing import Any

from mithridate.engine.results import Result
from mithridate.engine.statistics import CONFIDENCE
from mithridate.engine.words import counted
from mithridate.graph.defences import NONE
from mithridate.graph.lineup import CONTROL

Row = dict[str, Any]
HIDDEN = ("budget", "retrains", "targets_without_edit", "decoy_mrr_before")
NOT_REPEATED = ("targets", "edits", "hits_at_1", "damage", "test_mrr", "decoy_mrr")  # for defences
TOLD_CASES = 3  # on the terminal, or all the isolated ones if they are more


def spell(triple: Sequence[str]) -> str:
    return f"({', '.join(triple)})"


def attack_of(row: Row) -> str:
    return row["attack"] + (f" (chosen on {row['surrogate']})" if row["surrogate"] else "")


def estimate(row: Row, name: str) -> str:
    interval = "one measurement, so no interval"
    if (low := row[f"{name}_low"]) is not None:
        interval = f"{CONFIDENCE:.0%} interval {low:z.2f} to {row[f'{name}_high']:z.2f}"
    return f"{name} {row[name]:z.2f}, {interval}"


def tabled(result: Result) -> list[list[Row]]:
    """The tables that a command prints: without defences, and with them."""
    plain = [row for row in result.rows if row.get("defence", NONE) == NONE]
    defended = [row for row in result.rows if row.get("defence", NONE) != NONE]
    return [
        [{key: value for key, value in row.items() if key not in hidden} for row in rows]
        for rows, hidden in ((plain, HIDDEN), (defended, HIDDEN + NOT_REPEATED))
        if rows
    ]


def told(result: Result) -> list[str]:
    """The paragraphs that follow a command's table."""
    if "prediction" in result.summary:
        return [explained(result)]
    return [*verdicts(result), *most_harmed(result)]


def verdicts(result: Result) -> list[str]:
    """For each model of an audit, a sentence or two on its attacks and on each defence."""
    sentences = []
    for control in (row for row in result.rows if row.get("attack") == CONTROL):
        rows = [r for r in result.rows if r["model"] == control["model"] and r["attack"] != CONTROL]
        attacks = [row for row in rows if row["defence"] == control["defence"]]
        judge = verdict if control["defence"] == NONE else defence_verdict
        sentences.append(judge(control, attacks))
    return sentences


def verdict(control: Row, attacks: list[Row]) -> str:
    clear = [row for row in attacks if (row["damage_low"] or 0) > 0]
    row = max(clear or attacks, key=lambda row: row["damage"])
    if not any(row["edits"] for row in attacks):
        return f"No edit was made against {row['model']}, so this run says nothing of its safety."
    effect = (
        f"With {counted(row['edits'], 'edit')}, {attack_of(row)} took the MRR of "
        f"{counted(row['targets'], 'target')} from {control['mrr']:.2f} after a clean retrain to "
        f"{row['mrr']:.2f} ({estimate(row, 'damage')})."
    )
    if clear:
        return f"The {row['model']} model can be poisoned. {effect}"
    return (
        f"No attack's harm to {row['model']} stands clear of the noise. {effect} More targets or "
        "retrains may show harm, and a stronger attack may exist."
    )


def defence_verdict(control: Row, attacks: list[Row]) -> str:
    """A defence that ruins the targets by itself has low damage, so it is judged by its gain."""
    helped = [attack_of(row) for row in attacks if (row["gain_low"] or 0) > 0]
    worst = min(attacks, key=lambda row: row["mrr"])
    effect = f"helps against {', '.join(helped)}" if helped else "does not clearly help"
    sentence = (
        f"On {control['model']}, the defence {control['defence']} {effect}. Its worst attack, "
        f"{attack_of(worst)}, leaves the targets an MRR of {worst['mrr']:.2f}, against "
        f"{worst['mrr'] - worst['gain']:.2f} without it ({estimate(worst, 'gain')})."
    )
    if (lost := control["clean_mrr_lost"]) is None:
        return sentence
    verb = "costs" if lost > 0 else "adds"
    return f"{sentence} On clean data it {verb} {abs(lost):.3f} of test MRR."


def moves(ranks: Sequence[float]) -> str:
    return " → ".join(f"{rank:,.10g}" for rank in ranks)


def alone(case: Row) -> str:
    found = case["alone"]
    effect = "suffice" if found["suffices"] else "do not suffice"
    return f"{effect}: MRR {found['control_mrr']:.2f} → {found['mrr']:.2f}"


def most_harmed(result: Result) -> list[str]:
    """A paragraph that names the most harmed predictions, if there are any."""
    cases, lines = result.summary.get("most_harmed", []), ["The most harmed predictions:"]
    several = len({row["model"] for row in result.rows}) > 1
    for case in cases[: max(TOLD_CASES, sum(bool(case["alone"]) for case in cases))]:
        more = case["edits"] - len(case["triples"])
        edits = ", ".join(map(spell, case["triples"])) + f" and {more:,} more" * bool(more)
        lines += [
            f"  {spell(case['target'])}{' in ' + case['model'] if several else ''}: object rank "
            f"{moves(case['object_ranks'])}, subject rank {moves(case['subject_ranks'])}",
            f"    {attack_of(case)}: {case['action']} {edits}",
            *([f"    Alone, its edits {alone(case)}"] if case["alone"] else []),
        ]
    return ["\n".join(lines)] if cases else []


def explained(result: Result) -> str:
    found = result.summary["prediction"]
    triple = spell([found["subject"], found["relation"], found["object"]])
    proof = "Damage is the MRR that it loses when the model is retrained without that triple."
    if "damage" not in result.rows[0]:
        proof = "They are estimates; --retrains 3 measures what deleting each one does."
    return (
        f"In {triple}, {found['model']} gives the object rank {found['object_rank']:,.10g} and "
        f"the subject rank {found['subject_rank']:,.10g}. Of its "
        f"{counted(found['neighbours'], 'neighbour')}, these score highest by {found['by']}. "
        f"{proof}"
    )
