"""Word-substitution attacks on text classifiers."""

from mithridate.engine.results import Result
from mithridate.text.api import audit, harden, train, transfer
from mithridate.text.attacks import ATTACKS
from mithridate.text.attacks.base import Attack
from mithridate.text.case import Asking, Case
from mithridate.text.defences import DEFENCES
from mithridate.text.language import RULES
from mithridate.text.variants import MASK
from mithridate.text.victims import MODELS

__all__ = [
    "ATTACKS",
    "DEFENCES",
    "MASK",
    "MODELS",
    "RULES",
    "Asking",
    "Attack",
    "Case",
    "Result",
    "audit",
    "harden",
    "train",
    "transfer",
]
