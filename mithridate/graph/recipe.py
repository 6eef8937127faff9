"""How a model is trained. Users change it as `--model complex:dim=128,epochs=20`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from mithridate.engine import plugins, specs
from mithridate.engine.errors import InputError
from mithridate.engine.specs import choice, number, switch
from mithridate.graph.models import MODELS, Model
from mithridate.graph.presets import Preset
from mithridate.graph.triples import Graph

COLUMNS = 128
EPOCHS, MIN_STEPS, MAX_EPOCHS = 12, 600, 100
MAX_BATCH, MIN_BATCHES = 1024, 16
MIN_CANDIDATES, MAX_CANDIDATES = 32, 256
EXACT = 2  # candidates that are not drawn: a query's answer and its own entity
MAX_N3, MAX_PENALTY_PER_ENTITY = 0.06, 1.6
UNUSED = {  # by each loss
    "sampled": ("batches", "l2"),
    "softmax": ("batches", "negatives", "n2"),
    "bce": ("batch", "negatives", "n3", "n2"),
}


@dataclass(frozen=True)
class Recipe:
    """`parse` checks what was typed, and `of` also fills in the rest."""

    name: str
    options: tuple[tuple[str, Any], ...] = ()  # the model's own parameters
    loss: str = choice("sampled", UNUSED.keys())
    dim: int = number(COLUMNS, int, 1, 4096)  # complex numbers, for ComplEx
    epochs: int = number(EPOCHS, int, 1, 100_000)
    batch: int = number(MAX_BATCH, int, 1, 65_536)  # triples, each of which gives two queries
    batches: int = number(100, int, 1, 1_000_000)  # per epoch and direction
    negatives: int = number(MIN_CANDIDATES - EXACT, int, 1, 65_534)
    lr: float = number(0.5, float, 1e-6, 100)
    n3: float = number(0.0, float, 0, 100)
    n2: float = number(0.0, float, 0, 100)
    l2: float = number(0.0, float, 0, 100)
    dropout: float = number(0.0, float, 0, 0.99)
    reciprocal: bool = switch(True)

    @classmethod
    def parse(cls, spec: str, defaults: Mapping[str, Any] | None = None) -> "Recipe":
        name, typed = specs.parse(spec)
        parameters = {key: str(value) for key, value in (defaults or {}).items()} | typed
        model = plugins.find(name, MODELS, Model, "model")
        recipe, model = specs.configure(spec, parameters, cls(plugins.located(name)), model)
        return replace(recipe, options=tuple(specs.values(model).items()))

    @classmethod
    def of(cls, spec: str, graph: Graph, preset: Preset | None = None) -> "Recipe":
        (name, typed), asked = specs.parse(spec), cls.parse(spec)
        if "loss" in typed and (not preset or preset.loss != asked.loss):
            preset = Preset.with_loss(asked.loss)
        if preset:
            recipe = cls.parse(spec, preset.parameters(name, graph))
        else:
            recipe = cls.parse(spec, fitted(asked.model, graph, asked.batch * ("batch" in typed)))
        for key in typed.keys() & UNUSED[recipe.loss]:
            raise InputError(f"in {spec!r}, {key} has no meaning with loss={recipe.loss}")
        recipe.try_out()
        return replace(
            recipe,
            batch=min(recipe.batch, len(graph.train)),
            negatives=min(recipe.negatives, graph.size.entities),
        )

    def try_out(self) -> None:
        """Ask the model two queries, so that a misfit shows before any work starts."""
        model, generator = self.model, torch.Generator().manual_seed(0)
        given, relations = (torch.ones(2, self.columns + more) for more in (model.biased, 0))
        with plugins.blamed(self.name, InputError):
            relations = relations if self.reciprocal else model.inverse(relations)
            shape = model.query(
                given, relations, model.initial_shared(self.columns, generator)
            ).shape
        if shape != given.shape:
            raise InputError(
                f"{self.name} turns rows of the shape {tuple(given.shape)} into query vectors of "
                f"the shape {tuple(shape)}; the two must be equal"
            )

    def penalties(self, model: Model, given: Tensor, relations: Tensor) -> Tensor:
        """Each query's share, when both of a triple's are asked.

        Each direction pays for both ends, so the given entity pays twice and the answer not at all.
        """
        total = 2 * model.penalty(given, self.n3, self.n2)
        return total + self.n3 * model.cubes(relations) if self.n3 else total

    @property
    def parameters(self) -> dict[str, Any]:
        used = {k: v for k, v in specs.values(self).items() if k not in UNUSED[self.loss]}
        return used | dict(self.options)

    def __str__(self) -> str:
        return specs.spell(self.name, self.parameters)

    @property
    def portable_name(self) -> str:
        """For a file that others may read: of a plug-in, only the object's name."""
        return self.name.rpartition(":")[2]

    def portable(self, typed: str) -> str:
        """A spec that stands on its own: what was typed, the network's shape, and any preset."""
        settled = dict(self.options) if self.loss == "sampled" else self.parameters
        return specs.spell(self.portable_name, specs.parse(typed)[1] | settled)

    @property
    def key(self) -> str:
        return specs.spell(plugins.fingerprint(self.name), self.parameters)

    @property
    def model(self) -> Model:
        """Looked up anew, so that a recipe travels to a worker without a plug-in's code."""
        model: Any = plugins.find(self.name, MODELS, Model, "model")
        return replace(model, **dict(self.options)) if self.options else model

    @property
    def columns(self) -> int:
        return self.dim * self.model.parts


def fitted(model: Model, graph: Graph, typed_batch: int) -> dict[str, Any]:
    """The default parameters for a graph, starting from the model's own.

    A small graph gets smaller batches and more epochs, so that it has steps enough. A dense
    one gets lighter penalties, because an entity pays them once for each of its triples.
    Negatives grow with the degree of a typical triple's end, since hubs need telling apart.
    """
    triples, entities = len(graph.train), graph.size.entities
    batch = min(typed_batch or min(MAX_BATCH, max(8, triples // MIN_BATCHES)), triples)
    degree = (graph.degrees**2).sum() / graph.degrees.sum()
    candidates = min(MAX_CANDIDATES, max(MIN_CANDIDATES, 2 ** math.ceil(math.log2(degree))))
    found = {"dim": COLUMNS // model.parts, "epochs": EPOCHS, "batch": batch, "n3": MAX_N3, "n2": 0}
    found |= {"negatives": candidates - EXACT, **model.defaults}
    found["epochs"] = max(found["epochs"], min(MAX_EPOCHS, math.ceil(MIN_STEPS * batch / triples)))
    heaviest = MAX_PENALTY_PER_ENTITY * entities / (2 * triples)
    return found | {key: f"{min(found[key], heaviest):.2g}" for key in ("n3", "n2")}
