"""Poisoning of knowledge-graph embeddings."""

from mithridate.engine.results import Result
from mithridate.graph.api import attack, audit, train
from mithridate.graph.attacks import ATTACKS
from mithridate.graph.models import MODELS

__all__ = ["ATTACKS", "MODELS", "Result", "attack", "audit", "train"]
