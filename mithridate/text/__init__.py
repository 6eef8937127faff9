"""Word-substitution attacks on text classifiers."""

from typing import TYPE_CHECKING

from mithridate.engine.lazy import importer
from mithridate.text.api import audit, harden, train, transfer

if TYPE_CHECKING:
    from mithridate.engine.results import Result
    from mithridate.text.attacks import ATTACKS
    from mithridate.text.attacks.base import Attack
    from mithridate.text.case import Asking, Case
    from mithridate.text.catalogue import DATASETS
    from mithridate.text.defences import DEFENCES
    from mithridate.text.language import RULES
    from mithridate.text.variants import MASK
    from mithridate.text.victims import MODELS

__all__ = [
    "ATTACKS",
    "DATASETS",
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
__getattr__ = importer(
    {
        "mithridate.engine.results": "Result",
        "mithridate.text.catalogue": "DATASETS",
        "mithridate.text.attacks": "ATTACKS",
        "mithridate.text.attacks.base": "Attack",
        "mithridate.text.case": "Asking Case",
        "mithridate.text.defences": "DEFENCES",
        "mithridate.text.language": "RULES",
        "mithridate.text.variants": "MASK",
        "mithridate.text.victims": "MODELS",
    }
)
