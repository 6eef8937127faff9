"""An audit's public tables and summary rows, in the user's own labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mithridate.engine.statistics import paired_estimate
from mithridate.graph.data import Labels
from mithridate.graph.edits import SCHEMA, poison_of
from mithridate.graph.ranking import mrr
from mithridate.graph.triples import triples_of


@dataclass(frozen=True)
class Arm:
    """One attack on one model, or that model's control."""

    model: str
    attack: str
    budget: int
    labels: Labels
    targets: np.ndarray
    edits: pa.Table | None  # with ids; None for the control

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "attack": self.attack,
            "defence": "none",
            "budget": self.budget,
        }

    @property
    def chosen(self) -> pa.Table:
        return SCHEMA.empty_table() if self.edits is None else self.edits

    @property
    def edits_per_target(self) -> np.ndarray:
        return np.bincount(self.chosen["target"].to_numpy(), minlength=len(self.targets))

    def table(self, targets: np.ndarray, columns: dict[str, Any]) -> pa.Table:
        """A row for each of these indices into the targets."""
        identity = {name: pa.repeat(value, len(targets)) for name, value in self.identity.items()}
        return pa.table(identity | self.labels.columns(self.targets[targets], "target_") | columns)

    def edits_table(self) -> pa.Table:
        edits = self.chosen
        triples = self.labels.columns(triples_of(edits))
        columns = {"action": edits["action"], **triples, "score": edits["score"]}
        return self.table(edits["target"].to_numpy(), columns)

    def outcomes_table(self, ranks: np.ndarray) -> pa.Table:
        """`ranks` is (targets, retrains, 2)."""
        targets, retrains = np.indices(ranks.shape[:2]).reshape(2, -1)
        columns = {
            "retrain": retrains + 1,
            "edits": self.edits_per_target[targets],
            "subject_rank": ranks[..., 1].ravel(),
            "object_rank": ranks[..., 0].ravel(),
        }
        return self.table(targets, columns)

    def edits_row(self) -> dict[str, Any]:
        poison = poison_of(self.chosen, self.labels.size)
        without = 0 if self.edits is None else int((self.edits_per_target == 0).sum())
        return self.identity | {
            "targets": len(self.targets),
            "edits": len(poison.deleted) + len(poison.added),
            "targets_without_edit": without,
        }

    def harm_row(self, ranks: np.ndarray, control: np.ndarray, test: np.ndarray) -> dict[str, Any]:
        damage = paired_estimate((1 / control - 1 / ranks).mean(2), bound=1.0)
        return self.edits_row() | {
            "retrains": ranks.shape[1],
            "mrr": mrr(ranks),
            "hits_at_1": float((ranks == 1).mean()),
            "damage": damage.mean,
            "damage_low": damage.low,
            "damage_high": damage.high,
            "test_mrr": mrr(test),
        }
