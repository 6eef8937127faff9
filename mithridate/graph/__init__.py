"""Poisoning of knowledge-graph embeddings."""

from mithridate.engine.results import Result
from mithridate.graph.api import attack, audit, explain, train
from mithridate.graph.attacks import ATTACKS
from mithridate.graph.attacks.base import Attack, Edit, Situation
from mithridate.graph.defences import DEFENCES
from mithridate.graph.models import MODELS, Model
from mithridate.graph.settings import DEFAULT_ATTACKS

__all__ = [
    "ATTACKS",
    "DEFAULT_ATTACKS",
    "DEFENCES",
    "MODELS",
    "Attack",
    "Edit",
    "Model",
    "Result",
    "Situation",
    "attack",
    "audit",
    "explain",
    "train",
]
