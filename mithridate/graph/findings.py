"""What a run found, in words, from its stored results alone."""

from collections.abc import Sequence

from mithridate.engine.comparison import Terms
from mithridate.engine.results import CONTROL, NONE, Result, Row, grouped
from mithridate.engine.statistics import spell_interval
from mithridate.engine.words import counted
from mithridate.graph.triples import ROLES

MEASURES = {
    "damage": "Damage",
    "gain": "Gain of the defence",
    "mrr": "The targets' MRR",
    "test_mrr": "Test MRR",
}
HIDDEN = ("budget", "retrains", "targets_without_edit", "decoy_mrr_before")
NOT_REPEATED = (  # for defences
    *("targets", "edits", "hits_at_1", "test_mrr", "decoy_mrr"),
    *("damage", "damage_low", "damage_high"),
)
TOLD_CASES = 3  # on the terminal, or all the isolated ones if they are more


def spell(triple: Sequence[str]) -> str:
    return f"({', '.join(triple)})"


def attack_of(row: Row) -> str:
    return row["attack"] + (f" (chosen on {row['surrogate']})" if row["surrogate"] else "")


def estimate(row: Row, name: str) -> str:
    interval = spell_interval(row, name, "z.2f") or "one measurement, so no interval"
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
    return [*verdicts_by_victim(result).values(), *most_harmed(result)]


def terms(result: Result) -> Terms:
    rows = [
        row | dict.fromkeys(["damage", "gain"] if row.get("attack") == CONTROL else [])
        for row in result.rows
    ]
    basis = {"data": result.record["inputs"]["hashes"]["data"]}
    if result.outcomes is not None:
        columns = [result.outcomes[f"target_{role}"].to_pylist() for role in ROLES]
        basis |= {"targets": set(zip(*columns, strict=True)), "budget": rows[0]["budget"]}
    return Terms(rows, ("model", "attack", "surrogate", "defence"), MEASURES, basis)


def headline(result: Result) -> list[str]:
    """The strongest attack beside the control, and the defence that helped against it."""
    if "prediction" in result.summary:
        return [explained(result)]
    if result.record["command"] == "graph train":
        return [trained(result)]
    if result.record["command"] == "graph attack":
        return [unmeasured(result.rows)]
    attacks = [row for row in result.rows if row["attack"] != CONTROL]
    plain = [row for row in attacks if row["defence"] == NONE]
    model = strongest([row for row in plain if row["edits"]] or plain)["model"]
    own = grouped(grouped(attacks, "model")[model], "defence")
    row, sentence = strongest(own.pop(NONE)), verdicts_by_victim(result)[model, NONE]
    return [sentence, remedy(row, own)]


def trained(result: Result) -> str:
    best, count = max(result.rows, key=lambda row: row["test_mrr"] or 0), len(result.rows)
    if best["test_mrr"] is None:
        return "The graph has no test triples to measure on. Nothing was attacked."
    which = f", the best of {count} models," * (count > 1)
    triples = counted(result.record["inputs"]["graph"]["test"], "test triple")
    return (
        f"The {best['model']} model{which} has an MRR of {best['test_mrr']:.3f} on {triples}. "
        "Nothing was attacked."
    )


def unmeasured(rows: list[Row]) -> str:
    attacks, edits = {row["attack"] for row in rows}, sum(row["edits"] for row in rows)
    return (
        f"{counted(len(attacks), 'attack')} chose {counted(edits, 'edit')} in all. Their harm has "
        "not been measured: graph audit does that."
    )


def remedy(attack: Row, defences: dict[str, list[Row]]) -> str:
    if not defences:
        return "No defence was tried."
    same = [r for rows in defences.values() for r in rows if attack_of(r) == attack_of(attack)]
    if not (helped := [row for row in same if (row["gain_low"] or 0) > 0]):
        return f"No defence clearly helped against {attack['attack']}."
    row = max(helped, key=lambda row: row["gain"])
    worst = min(defences[row["defence"]], key=lambda row: row["mrr"])
    rest = f", though {attack_of(worst)} still leaves only {worst['mrr']:.2f}"
    return (
        f"The defence {row['defence']} brought that back to {row['mrr']:.2f} "
        f"({estimate(row, 'gain')}){rest if worst['mrr'] < row['mrr'] - 0.005 else ''}."
    )


def verdicts_by_victim(result: Result) -> dict[tuple[str, str], str]:
    """For each model of an audit, a sentence or two on its attacks and on each defence."""
    sentences = {}
    for control in (row for row in result.rows if row.get("attack") == CONTROL):
        rows = [r for r in result.rows if r["model"] == control["model"] and r["attack"] != CONTROL]
        attacks = [row for row in rows if row["defence"] == control["defence"]]
        judge = verdict if control["defence"] == NONE else defence_verdict
        sentences[control["model"], control["defence"]] = judge(control, attacks)
    return sentences


def is_clear(row: Row) -> bool:
    return (row["damage_low"] or 0) > 0


def strongest(attacks: list[Row]) -> Row:
    return max(attacks, key=lambda row: (is_clear(row), row["damage"]))


def verdict(control: Row, attacks: list[Row]) -> str:
    row = strongest(attacks)
    if not any(row["edits"] for row in attacks):
        return f"No edit was made against {row['model']}, so this run says nothing of its safety."
    effect = (
        f"With {counted(row['edits'], 'edit')}, {attack_of(row)} took the MRR of "
        f"{counted(row['targets'], 'target')} from {control['mrr']:.2f} after a clean retrain to "
        f"{row['mrr']:.2f} ({estimate(row, 'damage')})."
    )
    if is_clear(row):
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
