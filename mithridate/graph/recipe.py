"""How a model is trained. Users change it as `--model complex:dim=128,epochs=20`."""

import math
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

from mithridate.engine import specs
from mithridate.engine.specs import number, switch
from mithridate.graph.models import MODELS, Model
from mithridate.graph.triples import Graph

T = TypeVar("T")
UNSET = -1
COLUMNS = 128
EPOCHS, MIN_STEPS, MAX_EPOCHS = 12, 600, 100
MAX_BATCH, MIN_BATCHES = 1024, 16
MIN_CANDIDATES, MAX_CANDIDATES = 32, 256
EXACT = 2  # candidates that are not drawn: a query's answer and its own entity
MAX_N3, MAX_N3_PER_ENTITY = 0.06, 1.6


@dataclass(frozen=True)
class Recipe:
    name: str
    dim: int = number(UNSET, int, 1, 4096)  # complex numbers, for ComplEx
    epochs: int = number(UNSET, int, 1, 100_000)
    batch: int = number(UNSET, int, 1, 65_536)  # triples, each of which gives two queries
    negatives: int = number(UNSET, int, 1, 65_534)
    lr: float = number(0.5, float, 1e-6, 100)
    n3: float = number(UNSET, float, 0, 100)
    reciprocal: bool = switch(True)

    @classmethod
    def parse(cls, spec: str) -> "Recipe":
        """Settings that are left out stay unset, until `completed` fits them to a graph."""
        name, parameters = specs.parse(spec)
        return specs.configure(cls(specs.look_up(name, MODELS, "model").name), parameters, spec)

    def completed(self, graph: Graph) -> "Recipe":
        """Fill in what is unset.

        A small graph gets smaller batches and more epochs, so that it has steps enough. A dense
        one gets a lighter penalty, because an entity pays it once for each of its triples.
        Negatives grow with the degree of a typical triple's end, since hubs need telling apart.
        """
        triples, entities = len(graph.train), graph.size.entities
        batch = min(chosen(self.batch, min(MAX_BATCH, max(8, triples // MIN_BATCHES))), triples)
        epochs = min(MAX_EPOCHS, max(EPOCHS, math.ceil(MIN_STEPS * batch / triples)))
        n3 = min(MAX_N3, MAX_N3_PER_ENTITY * entities / (2 * triples))
        degree = (graph.degrees**2).sum() / graph.degrees.sum()
        candidates = min(MAX_CANDIDATES, max(MIN_CANDIDATES, 2 ** math.ceil(math.log2(degree))))
        return replace(
            self,
            dim=chosen(self.dim, COLUMNS // self.model.parts),
            epochs=chosen(self.epochs, epochs),
            batch=batch,
            negatives=min(chosen(self.negatives, candidates - EXACT), entities),
            n3=chosen(self.n3, float(f"{n3:.2g}")),
        )

    def __str__(self) -> str:
        values = (f"{key}={value}".lower() for key, value in asdict(self).items() if key != "name")
        return f"{self.name}:{','.join(values)}"

    @property
    def model(self) -> Model:
        return MODELS[self.name]

    @property
    def columns(self) -> int:
        return self.dim * self.model.parts


def chosen(value: T, default: T) -> T:
    return default if value == UNSET else value
