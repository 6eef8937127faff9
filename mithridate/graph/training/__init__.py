"""Training from scratch. The seed alone decides the initial values, order and negatives."""

from collections.abc import Iterator
from typing import Protocol

import torch

from mithridate.engine.checkpoints import Pace, straight
from mithridate.engine.devices import fast_dtype
from mithridate.engine.errors import RunError
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.models.bilinear import Bilinear
from mithridate.graph.recipe import Recipe
from mithridate.graph.training.batches import Batches, Step
from mithridate.graph.training.bilinear import BilinearTrainer
from mithridate.graph.training.full import MultiLabel, Softmax
from mithridate.graph.training.general import GeneralTrainer
from mithridate.graph.triples import Graph, Poison


class Training(Protocol):
    @property
    def step_count(self) -> int:
        """About how many there are."""

    def steps(self) -> Iterator[Step]: ...

    def state(self) -> dict[str, torch.Tensor]:
        """All that the steps change."""

    def embeddings(self) -> Embeddings:
        """The tensors themselves, which later steps change."""


def start(
    graph: Graph, recipe: Recipe, seed: int, device: torch.device, poison: Poison
) -> Training:
    if recipe.loss != "sampled":
        kind = Softmax if recipe.loss == "softmax" else MultiLabel
        return kind(graph, poison, recipe, seed, device, fast_dtype(device))
    by_hand = isinstance(recipe.model, Bilinear) and not (recipe.dropout or recipe.n2)
    batches = Batches(graph, poison, recipe, seed)
    return (BilinearTrainer if by_hand else GeneralTrainer)(batches, device, fast_dtype(device))


def fit(
    graph: Graph,
    recipe: Recipe,
    seed: int,
    device: torch.device,
    poison: Poison | None = None,
    pace: Pace = straight,
) -> Embeddings:
    training = start(graph, recipe, seed, device, poison or Poison())
    for _, step in pace(training.steps(), training.step_count, training.state()):
        step()
    model = training.embeddings()
    if not all(tensor.sum().isfinite() for tensor in model.tensors.values()):
        raise RunError(f"training {recipe.name} diverged; lower its lr")
    return model
