"""Poisoning of knowledge-graph embeddings."""

from typing import TYPE_CHECKING

from mithridate.engine.lazy import importer
from mithridate.graph.api import attack, audit, explain, train

if TYPE_CHECKING:
    from mithridate.engine.results import Result
    from mithridate.graph.attacks import ATTACKS
    from mithridate.graph.attacks.base import Attack, Edit, Situation
    from mithridate.graph.catalogue import DATASETS
    from mithridate.graph.defences import DEFENCES
    from mithridate.graph.models import MODELS, Model
    from mithridate.graph.settings import DEFAULT_ATTACKS

__all__ = [
    "ATTACKS",
    "DATASETS",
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
__getattr__ = importer(
    {
        "mithridate.engine.results": "Result",
        "mithridate.graph.catalogue": "DATASETS",
        "mithridate.graph.attacks": "ATTACKS",
        "mithridate.graph.attacks.base": "Attack Edit Situation",
        "mithridate.graph.defences": "DEFENCES",
        "mithridate.graph.models": "MODELS Model",
        "mithridate.graph.settings": "DEFAULT_ATTACKS",
    }
)
