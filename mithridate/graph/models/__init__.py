"""The registered models."""

from mithridate.graph.models.base import Model
from mithridate.graph.models.bilinear import ComplEx, DistMult
from mithridate.graph.models.conve import ConvE
from mithridate.graph.models.transe import TransE

MODELS: dict[str, Model] = {m.name: m for m in (ComplEx(), DistMult(), TransE(), ConvE())}

__all__ = ["MODELS", "Model"]
