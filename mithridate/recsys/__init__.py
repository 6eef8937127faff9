"""Shilling of recommenders: fake profiles, robust victims and detectors."""

from typing import TYPE_CHECKING

from mithridate.engine.lazy import importer
from mithridate.recsys.api import audit, detect

if TYPE_CHECKING:
    from mithridate.engine.results import Result
    from mithridate.recsys.attacks import ATTACKS
    from mithridate.recsys.attacks.base import Attack, Proposal, Situation
    from mithridate.recsys.catalogue import DATASETS
    from mithridate.recsys.detectors import DETECTORS
    from mithridate.recsys.detectors.base import Detector, Verdict
    from mithridate.recsys.victims import MODELS

__all__ = [
    "ATTACKS",
    "DATASETS",
    "DETECTORS",
    "MODELS",
    "Attack",
    "Detector",
    "Proposal",
    "Result",
    "Situation",
    "Verdict",
    "audit",
    "detect",
]
__getattr__ = importer(
    {
        "mithridate.engine.results": "Result",
        "mithridate.recsys.catalogue": "DATASETS",
        "mithridate.recsys.attacks": "ATTACKS",
        "mithridate.recsys.attacks.base": "Attack Proposal Situation",
        "mithridate.recsys.detectors": "DETECTORS",
        "mithridate.recsys.detectors.base": "Detector Verdict",
        "mithridate.recsys.victims": "MODELS",
    }
)
