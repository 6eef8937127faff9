"""The three matrix products of a training step, in the fast precision, differentiated by hand."""

import math

import torch
from torch import Tensor

from mithridate.graph.models.base import NEAREST, Model


class Products:
    """Call `score` and then `backward`. Results lie in arrays that the next such call reuses.

    New arrays of this size would cost as much in page faults as the products do. For the same
    reason, `Model.keys` and its gradient are written out in place here, and `devices.inner`,
    which would copy its result and a transposed input, is not used.
    """

    def __init__(self, model: Model, dtype: torch.dtype) -> None:
        self.model, self.dtype = model, dtype
        self.arrays: dict[str, Tensor] = {}

    def array(self, name: str, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        count = math.prod(shape)
        if name not in self.arrays or len(self.arrays[name]) < count:
            self.arrays[name] = self.candidates.new_empty(count, dtype=dtype or self.dtype)
        return self.arrays[name][:count].view(shape)

    def score(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """(queries, candidates), which the caller turns into the loss's gradient."""
        self.queries, self.candidates, (count, columns) = queries, candidates, candidates.shape
        self.probes = self.model.probes(queries).to(self.dtype)
        self.keys = self.array("keys", count, self.probes.shape[1])
        self.keys[:, :columns] = candidates
        scores = self.array("scores", len(queries), count)
        if not self.model.distance:
            return torch.mm(self.probes, self.keys.T, out=scores)
        self.keys[:, -2], self.keys[:, -1] = candidates.norm(dim=1).square() / -2, 1
        probes, self.distances = -2 * self.probes, self.array("distances", len(queries), count)
        rounding = probes[:, -1:] * torch.finfo(self.dtype).eps + NEAREST**2  # of a square
        torch.mm(probes, self.keys.T, out=self.distances).clamp_(min=rounding).sqrt_()
        return torch.sub(scores.new_tensor(self.model.margin), self.distances, out=scores)

    def backward(self, d_scores: Tensor, scale: float = 1) -> tuple[Tensor, Tensor]:
        """The gradients of the queries and the candidates, given `scale` times `d_scores`."""
        d_products = d_scores.div_(self.distances) if self.model.distance else d_scores
        d_probes, probes = (d_products @ self.keys).float(), self.probes
        if scale != 1:
            d_probes, probes = d_probes * scale, probes * scale
        d_keys = torch.mm(d_products.T, probes, out=self.keys)  # which are no longer needed
        d_candidates = self.array("gradient", *self.candidates.shape, dtype=torch.float32)
        d_candidates.copy_(d_keys[:, : d_candidates.shape[1]])
        if self.model.distance:
            d_candidates.addcmul_(d_keys[:, -2:-1].float(), self.candidates, value=-1)
        return self.model.query_gradients(self.queries, d_probes), d_candidates
