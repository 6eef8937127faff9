"""ConvE (Dettmers et al., 2018): a small convolutional network makes the query vector.

The entity lies above the relation in one image. The layers are: input dropout, 3 x 3 filters,
batch norm, ReLU, dropout of whole filters, an affine map, dropout, batch norm and ReLU. The
published input norm and the affine map's bias are left out, since the next norm undoes each.
"""

import math
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mithridate.engine.devices import inner
from mithridate.engine.errors import InputError
from mithridate.engine.specs import number
from mithridate.graph.models.base import Model, Shared, TrainingStep

KERNEL = 3
MOMENTUM = 0.1
MAP_FLOOR, HIDDEN_FLOOR = 1e-8, 1e-5  # added to variances; nothing scales the image up first
SPREAD = 0.25  # of the last ReLU's input at the start, as a share of the centre


@dataclass(frozen=True)
class ConvE(Model):
    """`centre` is taken off the query vector, and the last ReLU's input starts around it.

    That only moves each entity's bias, by a multiple of its vector's sum. But the ReLU starts
    linear, and the entities' gradients no longer all point one way. The published model has 0.
    """

    name = "conve"
    summary = "a convolution over the entity and the relation, laid out as one image"
    defaults = MappingProxyType({"dim": 64, "epochs": 6, "negatives": 510, "n3": 0, "n2": 0.1})
    biased = True
    composition = "product"
    statistics = ("map_moments", "moments")

    rows: int = number(2, int, 2, 1024)  # of each vector's half of the image
    filters: int = number(4, int, 1, 1024)
    centre: float = number(1.2, float, 0, 100)
    filter_dropout: float = number(0.0, float, 0, 0.99)
    hidden_dropout: float = number(0.0, float, 0, 0.99)

    def initial_shared(self, columns: int, generator: torch.Generator) -> dict[str, Tensor]:
        width, rest = divmod(columns, self.rows)
        if rest or width < KERNEL:
            raise InputError(f"conve needs a dim that is 3 or more times its rows, {self.rows}")
        maps = (2 * self.rows - 2, self.filters, width - 2)
        filters = torch.randn(self.filters, KERNEL, KERNEL, generator=generator) / KERNEL
        affine = torch.randn(columns, *maps, generator=generator) / math.sqrt(math.prod(maps))
        if self.rows == 2 and self.filters >= 4:
            start_near_distmult(filters, affine)
        return {
            "filters": filters,
            "map_gain": torch.ones(self.filters),
            "map_shift": torch.zeros(self.filters),
            "map_moments": torch.tensor([[0.0], [1.0]]).repeat(1, self.filters),
            "affine": affine,
            "gain": torch.full((columns,), SPREAD * self.centre or 1.0),
            "shift": torch.full((columns,), self.centre),
            "moments": torch.tensor([[0.0], [1.0]]).repeat(1, columns),
        }

    def rate_share(self, name: str) -> float:
        return {"affine": 0.014, "gain": 0.024, "shift": 0.024}.get(name, 0.08)

    def inverse(self, relations: Tensor) -> Tensor:
        """As in the poisoning papers, a ConvE without reciprocals ignores direction."""
        return relations

    def query(self, given: Tensor, relations: Tensor, shared: Shared) -> Tensor:
        hidden = functional.linear(
            self.features_of(given, relations, shared), shared["affine"].flatten(1)
        )
        mean, variance = shared["moments"]
        return self.output(hidden - mean, variance, shared)

    def training_query(
        self, given: Tensor, relations: Tensor, shared: Shared, step: TrainingStep
    ) -> Tensor:
        image = torch.cat([given[:, :-1].to(step.dtype), relations.to(step.dtype)], dim=1)
        strips, band = self.unfolded(step.drop(image, step.dropout), shared)
        moments = map_moments(strips, band, step.shares.max())
        maps = convolved(strips, band, moments, shared)
        if self.filter_dropout:  # before the ReLU it does the same, and needs no copy
            kept = step.drop(maps.new_ones(len(image), self.filters), self.filter_dropout)
            maps = Scaled.apply(maps, kept.repeat_interleave(band.shape[1], dim=1))
        affine = shared["affine"].flatten(1).to(step.dtype)
        hidden = functional.linear(maps.relu_().view(len(image), -1), affine)
        hidden = step.drop(hidden.to(given.dtype), self.hidden_dropout)
        mean = step.shares @ hidden
        hidden = hidden - mean
        variance = step.shares @ (hidden * hidden)
        shared["map_moments"].lerp_(moments.detach(), MOMENTUM)
        shared["moments"].lerp_(torch.stack([mean, variance]).detach(), MOMENTUM)
        return self.output(hidden, variance, shared)

    def unfolded(self, image: Tensor, shared: Shared) -> tuple[Tensor, Tensor]:
        """The convolution as a matrix product, which is several times faster than torch's.

        Returns each three rows of the image as one strip, (queries, strips, 3 x width), and the
        filters at each place along a strip, (filters, places, 3 x width).
        """
        image = image.unflatten(1, (2 * self.rows, -1))
        strips = torch.cat([image[:, :-2], image[:, 1:-1], image[:, 2:]], dim=2)
        filters = shared["filters"]
        places = torch.eye(image.shape[2], dtype=filters.dtype, device=filters.device).unfold(
            0, KERNEL, 1
        )
        return strips, torch.einsum("fij,pwj->fpiw", filters, places).flatten(2)

    def features_of(self, given: Tensor, relations: Tensor, shared: Shared) -> Tensor:
        """The affine map's input."""
        strips, band = self.unfolded(torch.cat([given[:, :-1], relations], dim=1), shared)
        return convolved(strips, band, shared["map_moments"], shared).relu_().view(len(given), -1)

    def output(self, centred: Tensor, variance: Tensor, shared: Shared) -> Tensor:
        hidden = torch.addcmul(shared["shift"], centred, hidden_scale(variance, shared))
        return functional.pad(hidden.relu_() - self.centre, (0, 1), value=1)

    def shared_gradients(
        self, given: Tensor, relations: Tensor, shared: Shared, d_queries: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """By hand. The one large tensor's is an outer product, of its output's and its input."""
        features, affine = self.features_of(given, relations, shared), shared["affine"].flatten(1)
        mean, variance = shared["moments"]
        normed = (inner(features, affine) - mean) * (variance + HIDDEN_FLOOR).rsqrt()
        d_shift = d_queries[:, :-1] * (torch.addcmul(shared["shift"], normed, shared["gain"]) > 0)
        d_hidden = d_shift * hidden_scale(variance, shared)
        d_maps = (
            inner(d_hidden, affine.T).mul_(features.sign()).view(-1, *shared["affine"].shape[1:])
        )

        image = torch.cat([given[:, :-1], relations], dim=1).unflatten(1, (2 * self.rows, -1))
        patches = image.unfold(1, KERNEL, 1).unfold(2, KERNEL, 1).flatten(3)
        raw = torch.einsum("qsfp,qspk->qfk", d_maps, patches)  # each filter's, but for its norm
        d_map_shift, (map_mean, map_variance) = d_maps.sum((1, 3)), shared["map_moments"]
        spread = (map_variance + MAP_FLOOR).rsqrt()
        d_map_gain = ((raw * shared["filters"].flatten(1)).sum(2) - d_map_shift * map_mean) * spread
        d_filters = (raw * (shared["map_gain"] * spread)[:, None]).flatten(1)
        small = torch.cat([d_filters, d_map_gain, d_map_shift, d_shift * normed, d_shift], dim=1)
        return [(small, small.new_ones(len(small), 1)), (d_hidden, features)]


def start_near_distmult(filters: Tensor, affine: Tensor) -> None:
    """With two rows a vector, a filter's top and bottom cells hold the same component of each.

    Four filters then give |e + w| - |e - w|, which has the sign of e·w.
    """
    signs, places = torch.tensor([[1.0, 1], [-1, -1], [1, -1], [-1, 1]]), affine.shape[3]
    filters[:4] = 0
    filters[:4, ::2, 1] = signs / math.sqrt(2)
    affine *= 0.01
    row, place = torch.cartesian_prod(torch.arange(2), torch.arange(places)).T
    affine[row * (places + 2) + place + 1, row, :4, place] += signs.prod(1) / 2


def hidden_scale(variance: Tensor, shared: Shared) -> Tensor:
    return shared["gain"] * (variance + HIDDEN_FLOOR).rsqrt()


def convolved(strips: Tensor, band: Tensor, moments: Tensor, shared: Shared) -> Tensor:
    """(queries x strips, filters x places). The batch norm is folded into the band."""
    scale = shared["map_gain"] * (moments[1] + MAP_FLOOR).rsqrt()
    weights = (band * scale[:, None, None]).flatten(0, 1).to(strips.dtype)
    offsets = (shared["map_shift"] - moments[0] * scale)[:, None].expand(band.shape[:2])
    return functional.linear(strips.flatten(0, 1), weights, offsets.flatten().to(strips.dtype))


def map_moments(strips: Tensor, band: Tensor, share: Tensor) -> Tensor:
    """Each filter's batch mean and variance, from the strips' moments, which are far smaller."""
    sums, products = Moments.apply(strips.flatten(0, 1))
    share = share / strips.shape[1]  # blank queries are zero, and so count for nothing
    mean = (band @ sums).mean(1) * share
    square = (band @ products * band).sum(2).mean(1) * share
    return torch.stack([mean, (square - mean * mean).clamp(min=0)])


class Moments(torch.autograd.Function):
    """The sums of a matrix's columns and of their products. Backward is one product, not two."""

    @staticmethod
    def forward(context: Any, rows: Tensor) -> tuple[Tensor, Tensor]:
        context.save_for_backward(rows)
        return rows.sum(0).float(), (rows.T @ rows).float()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        (rows,), (d_sums, d_products) = context.saved_tensors, gradients
        return torch.addmm(d_sums.to(rows.dtype), rows, (d_products + d_products.T).to(rows.dtype))


class Scaled(torch.autograd.Function):
    """Each query's rows times that query's factors, in place both ways: the maps are large."""

    @staticmethod
    def forward(context: Any, rows: Tensor, factors: Tensor) -> Tensor:
        context.factors = factors[:, None]
        context.mark_dirty(rows)
        rows.view(len(factors), -1, rows.shape[1]).mul_(context.factors)
        return rows

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (d_rows,) = gradients
        d_rows.view(len(context.factors), -1, d_rows.shape[1]).mul_(context.factors)
        return d_rows, None
