"""What an attacker wants of the target, and so which way each measure is harm."""

from collections.abc import Mapping
from typing import Any

PUSH, NUKE = "push", "nuke"
PUSHED = {"prediction_shift": 1, "hit_ratio_gain": 1, "rank_shift": -1}  # the sign of a push's harm
PUSHED |= {f"segment_{measure}": way for measure, way in PUSHED.items()}


def sign(row: Mapping[str, Any]) -> int:
    """Of the changes that the attacker wants."""
    return 1 if row["goal"] == PUSH else -1


def harm_of(row: Mapping[str, Any], measure: str = "prediction_shift") -> float:
    """Positive if the attack moves the target its way."""
    return PUSHED[measure] * sign(row) * (row[measure] or 0)
