"""An audit's public tables and summary rows, in the user's own labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.results import CONTROL
from mithridate.engine.statistics import as_columns, paired_estimate
from mithridate.graph.edits import first_decoys, poison_of
from mithridate.graph.labels import Labels
from mithridate.graph.lineup import Arm
from mithridate.graph.own_trainer import SIDES
from mithridate.graph.ranking import mrr
from mithridate.graph.triples import triples_of


@dataclass(frozen=True)
class Attempt:
    """An arm's edits, which have ids. A control has none."""

    arm: Arm
    budget: int
    labels: Labels
    targets: np.ndarray
    edits: pa.Table

    @property
    def identity(self) -> dict[str, Any]:
        arm = self.arm
        names = {"model": arm.model, "attack": arm.attack, "defence": arm.defence}
        return names | {"surrogate": arm.surrogate, "budget": self.budget}

    @property
    def triples_per_target(self) -> np.ndarray:
        return np.bincount(self.edits["target"].to_numpy(), minlength=len(self.targets))

    @property
    def edits_per_target(self) -> np.ndarray:
        counts = np.zeros(len(self.targets), np.int64)
        np.maximum.at(counts, self.edits["target"].to_numpy(), self.edits["edit"].to_numpy())
        return counts

    @cached_property
    def decoys(self) -> pa.Table:
        return first_decoys(self.edits, self.labels.size)

    def table(self, targets: np.ndarray, columns: dict[str, Any]) -> pa.Table:
        """A row for each of these indices into the targets."""
        identity = {
            name: pa.repeat(
                pa.scalar(value, pa.int64() if name == "budget" else pa.string()), len(targets)
            )
            for name, value in self.identity.items()
        }
        return pa.table(identity | self.labels.columns(self.targets[targets], "target_") | columns)

    def edits_table(self) -> pa.Table:
        edits, triples = self.edits, self.labels.columns(triples_of(self.edits))
        sides = pc.divide(edits["decoy_relation"], self.labels.size.relations)
        columns = {"edit": edits["edit"], "action": edits["action"], **triples}
        columns |= {
            "score": edits["score"],
            "decoy": self.labels.entities.take(edits["decoy_object"]),
            "decoy_side": pa.array(SIDES).take(sides),
            "decoy_rank": edits["decoy_rank"],
        }
        return self.table(edits["target"].to_numpy(), columns)

    def row(self) -> dict[str, Any]:
        poison = poison_of(self.edits, self.labels.size)
        without = 0 if self.arm.attack == CONTROL else int((self.edits_per_target == 0).sum())
        return self.identity | {
            "targets": len(self.targets),
            "edits": len(poison.deleted) + len(poison.added),
            "targets_without_edit": without,
        }


@dataclass(frozen=True)
class Outcome:
    attempt: Attempt
    retrains: list[dict[str, np.ndarray]]  # from `tasks.retrain`

    def ranks(self, of: str = "targets") -> np.ndarray:
        """(triples, retrains, 2), or (decoys, retrains)."""
        return np.stack([found[of] for found in self.retrains], axis=1)

    def table(self) -> pa.Table:
        ranks, decoys = self.ranks(), self.attempt.decoys
        decoy_ranks = np.full_like(ranks, np.nan)
        sides = decoys["decoy_relation"].to_numpy() // self.attempt.labels.size.relations
        decoy_ranks[decoys["target"].to_numpy(), :, sides] = self.ranks("decoys")
        targets, retrains = np.indices(ranks.shape[:2]).reshape(2, -1)
        columns = {"retrain": retrains + 1, "edits": self.attempt.triples_per_target[targets]}
        for prefix, values in (("", ranks), ("decoy_", decoy_ranks)):
            for side in (1, 0):
                column = pa.array(values[..., side].ravel(), from_pandas=True)  # NaN becomes null
                columns[f"{prefix}{SIDES[side]}_rank"] = column
        return self.attempt.table(targets, columns)

    def row(self, control: "Outcome") -> dict[str, Any]:
        ranks = self.ranks()
        return self.attempt.row() | {
            "retrains": ranks.shape[1],
            "mrr": mrr(ranks),
            "hits_at_1": float((ranks == 1).mean()),
            **difference("damage", control.ranks(), ranks),
            "test_mrr": mrr(self.ranks("test")),
            "decoy_mrr_before": mrr(self.attempt.decoys["decoy_rank"].to_numpy()),
            "decoy_mrr": mrr(self.ranks("decoys")),
        }

    def defence_row(
        self, undefended: "Outcome", control: "Outcome", plain: "Outcome"
    ) -> dict[str, Any]:
        """Beside the same attack with no defence, and the controls with and without this one."""
        test_mrr, plain_mrr = mrr(control.ranks("test")), mrr(plain.ranks("test"))
        row = difference("gain", self.ranks(), undefended.ranks())
        row["clean_mrr_lost"] = plain_mrr and test_mrr and plain_mrr - test_mrr
        row |= dict.fromkeys(("flagged", "precision", "recall"))
        if "flagged" in self.retrains[0]:
            is_poison = np.concatenate([found["flagged"] for found in self.retrains])
            row["flagged"] = round(len(is_poison) / len(self.retrains))
            if added := len(poison_of(self.attempt.edits, self.attempt.labels.size).added):
                row["precision"] = float(is_poison.mean()) if len(is_poison) else None
                row["recall"] = float(is_poison.sum() / (added * len(self.retrains)))
        return row


def difference(name: str, ranks: np.ndarray, other: np.ndarray) -> dict[str, float | None]:
    """One MRR minus another, with its interval, from paired (targets, retrains, 2) ranks."""
    return as_columns(name, paired_estimate((1 / ranks - 1 / other).mean(2), bound=1.0))


def summary_rows(outcomes: dict[Arm, Outcome]) -> list[dict[str, Any]]:
    """All rows have the same keys. Those of defences are there only if the run has any."""
    rows = [outcome.row(outcomes[arm.control]) for arm, outcome in outcomes.items()]
    for row, (arm, outcome) in zip(rows, outcomes.items(), strict=True):
        if arm != arm.undefended:
            others = (arm.undefended, arm.control, arm.control.undefended)
            row |= outcome.defence_row(*(outcomes[other] for other in others))
    return [dict.fromkeys(rows[-1]) | row for row in rows]
