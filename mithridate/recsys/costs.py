"""What an attack costs, and the cheapest one that does a given harm (after Hurley et al., 2007)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.engine.results import Row, grouped
from mithridate.recsys.goals import PUSHED, harm_of


class Harm(NamedTuple):
    measure: str
    size: float  # in the direction of the goal


def parse_harm(text: str) -> Harm:
    if not (found := re.fullmatch(r"\s*(\w+)\s*[<>]?=\s*[-+]?(\d+\.?\d*|\.\d+)\s*", text)):
        raise InputError(f"harm is {text!r}; write it as prediction_shift=0.5")
    specs.look_up(found[1], PUSHED, "measure")
    return Harm(found[1], float(found[2]))


@dataclass(frozen=True)
class Prices:
    profile: float
    rating: float
    harm: Harm | None

    def cost(self, row: Row) -> float:
        """For one target."""
        return self.profile * row["profiles"] + self.rating * row["fake_ratings"]


def cheapest(rows: Sequence[Row], prices: Prices, usual: Harm) -> list[Row]:
    """For each model and defence. At a doubled price the attacker may choose another attack."""
    harm, found = prices.harm or usual, []
    doubled = {
        "cost_if_profiles_cost_double": replace(prices, profile=2 * prices.profile),
        "cost_if_ratings_cost_double": replace(prices, rating=2 * prices.rating),
    }
    for (model, defence), own in grouped(rows, "model", "defence").items():
        enough = [row for row in own if harm_of(row, harm.measure) >= harm.size]
        best = min(enough, key=prices.cost, default={})
        found.append(
            {"model": model, "defence": defence, "measure": harm.measure, "harm": harm.size}
            | {key: best.get(key) for key in ("attack", "attack_size", "filler_size", "cost")}
            | {key: min(map(each.cost, enough), default=None) for key, each in doubled.items()}
        )
    return found
