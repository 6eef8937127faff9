"""The three matrix products of a training step, in the fast precision, differentiated by hand."""

import torch
from torch import Tensor

from mithridate.engine.devices import inner
from mithridate.graph.models.base import NEAREST, Model


class Products:
    """Scores blocks of queries against the same candidates: `scores`, then `backward`, for each."""

    def __init__(self, model: Model, candidates: Tensor, dtype: torch.dtype) -> None:
        self.model, self.candidates, self.dtype = model, candidates, dtype
        self.keys = model.keys(candidates).to(dtype)

    def scores(self, queries: Tensor) -> Tensor:
        """A new array, which the caller may turn into the gradient in place."""
        self.queries, self.probes = queries, self.model.probes(queries).to(self.dtype)
        if not self.model.distance:
            return inner(self.probes, self.keys)
        probes = -2 * self.probes
        rounding = probes[:, -1:] * torch.finfo(self.dtype).eps + NEAREST**2  # of a square
        self.distances = inner(probes, self.keys).clamp_(min=rounding).sqrt_()
        return self.model.margin - self.distances

    def backward(self, d_scores: Tensor, scale: float = 1) -> tuple[Tensor, Tensor]:
        """The gradients of the queries and the candidates, given `scale` times `d_scores`."""
        d_products = d_scores.div_(self.distances) if self.model.distance else d_scores
        d_probes, probes = inner(d_products, self.keys.T).float(), self.probes
        if scale != 1:
            d_probes, probes = d_probes * scale, probes * scale
        d_keys = inner(d_products.T, probes.T).float()
        return (
            self.model.query_gradients(self.queries, d_probes),
            self.model.answer_gradients(self.candidates, d_keys),
        )
