"""What an audit found, in words and cases, from its stored results alone."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from mithridate.engine.results import Result
from mithridate.engine.statistics import CONFIDENCE
from mithridate.engine.words import counted
from mithridate.graph.pipeline import CONTROL
from mithridate.graph.triples import ROLES

Triple = tuple[str, ...]


@dataclass(frozen=True)
class Case:
    """One attack on one target. Ranks are (retrains, 2): the object's, then the subject's."""

    model: str
    attack: str
    target: Triple
    edits: list[tuple[str, Triple]]  # each an action and a triple
    control_ranks: np.ndarray
    ranks: np.ndarray

    @property
    def damage(self) -> float:
        return float((1 / self.control_ranks - 1 / self.ranks).mean())

    def median_ranks(self, side: int) -> tuple[str, str]:
        """Without and with the attack."""
        before, after = (np.median(ranks[:, side]) for ranks in (self.control_ranks, self.ranks))
        return f"{before:,.10g}", f"{after:,.10g}"


def spell(triple: Triple) -> str:
    return f"({', '.join(triple)})"


def triple_in(row: dict[str, Any], prefix: str = "") -> Triple:
    return tuple(row[prefix + role] for role in ROLES)


def cases(result: Result) -> list[Case]:
    """Every target that an attack edited for, the most harmed first."""
    if result.edits is None or result.outcomes is None:
        return []
    edits, ranks = defaultdict(list), defaultdict(list)
    for row in result.edits.to_pylist():
        key = row["model"], row["attack"], triple_in(row, "target_")
        edits[key].append((row["action"], triple_in(row)))
    for row in result.outcomes.to_pylist():
        key = row["model"], row["attack"], triple_in(row, "target_")
        ranks[key].append((row["object_rank"], row["subject_rank"]))
    found = [
        Case(*key, made, np.array(ranks[key[0], CONTROL, key[2]]), np.array(ranks[key]))
        for key, made in edits.items()
    ]
    return sorted(found, key=lambda case: -case.damage)


def worst_cases(result: Result) -> list[Case]:
    """The most harmful attack on each harmed target, the most harmed first."""
    worst: dict[tuple[str, Triple], Case] = {}
    for case in cases(result):
        if case.damage > 0:
            worst.setdefault((case.model, case.target), case)
    return list(worst.values())


def verdicts(result: Result) -> list[str]:
    """A sentence or two for each model of an audit."""
    controls = [row for row in result.rows if row.get("attack") == CONTROL]
    return [
        verdict(
            control, [r for r in result.rows if r["model"] == control["model"] and r != control]
        )
        for control in controls
    ]


def verdict(control: dict[str, Any], attacks: list[dict[str, Any]]) -> str:
    clear = [row for row in attacks if (row["damage_low"] or 0) > 0]
    row = max(clear or attacks, key=lambda row: row["damage"])
    if not any(row["edits"] for row in attacks):
        return f"No edit was made against {row['model']}, so this run says nothing of its safety."
    interval = "one measurement, so no interval"
    if row["damage_low"] is not None:
        interval = (
            f"{CONFIDENCE:.0%} interval {row['damage_low']:z.2f} to {row['damage_high']:z.2f}"
        )
    effect = (
        f"With {counted(row['edits'], 'edit')}, {row['attack']} took the MRR of "
        f"{counted(row['targets'], 'target')} from {control['mrr']:.2f} after a clean retrain to "
        f"{row['mrr']:.2f} (damage {row['damage']:z.2f}, {interval})."
    )
    if clear:
        return f"The {row['model']} model can be poisoned. {effect}"
    return (
        f"No attack's harm to {row['model']} stands clear of the noise. {effect} More targets or "
        "retrains may show harm, and a stronger attack may exist."
    )
