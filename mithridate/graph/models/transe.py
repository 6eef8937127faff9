"""TransE (Bordes et al., 2013): f(s, r, o) = margin - |e_s + w_r - e_o|."""

from dataclasses import dataclass
from types import MappingProxyType

from torch import Tensor

from mithridate.engine.specs import number
from mithridate.graph.models.base import Model, Shared


@dataclass(frozen=True)
class TransE(Model):
    name = "transe"
    summary = "a relation is a step from the subject to near the object"
    defaults = MappingProxyType({"dim": 64, "epochs": 3, "negatives": 254, "lr": 1, "n3": 0})
    distance = True
    composition = "sum"

    margin: float = number(0.0, float, 0, 1000)  # changes no rank and no softmax

    def query(self, given: Tensor, relations: Tensor, shared: Shared) -> Tensor:
        return given + relations

    def inverse(self, relations: Tensor) -> Tensor:
        return -relations
