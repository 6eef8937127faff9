"""What an attack is. Its caller enforces the limits and judges success."""

from collections.abc import Callable
from dataclasses import dataclass

from mithridate.text.case import Asking, Case


@dataclass(frozen=True)
class Attack:
    """`run` leaves its result in `case.draft`. As a dataclass, its fields are the parameters."""

    name: str
    summary: str
    run: Callable[[Case], Asking[None]]
    needs_gradients: bool = False
