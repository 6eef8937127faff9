"""Shilling of recommenders: fake profiles, robust victims and detectors."""

from mithridate.engine.results import Result
from mithridate.recsys.api import audit, detect
from mithridate.recsys.attacks import ATTACKS
from mithridate.recsys.attacks.base import Attack, Proposal, Situation
from mithridate.recsys.detectors import DETECTORS
from mithridate.recsys.detectors.base import Detector, Verdict
from mithridate.recsys.victims import MODELS

__all__ = [
    "ATTACKS",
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
