"""Scoring functions of the form f(s, r, o) = (e_s ∘ w_r) · e_o.

Default training differentiates these by hand. It relies on one rule: for q = a ∘ b, the gradient
with respect to a is (the gradient with respect to q) ∘ inverse(b).
"""

import torch
from torch import Tensor

from mithridate.graph.models.base import Model, Shared


class Bilinear(Model):
    composition = "product"

    def query(self, given: Tensor, relations: Tensor, shared: Shared) -> Tensor:
        return self.product(given, relations)

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        raise NotImplementedError

    def times_modulus(self, a: Tensor) -> Tensor:
        """a·|a| in each dimension: a third of the gradient of the N3 penalty."""
        raise NotImplementedError


class DistMult(Bilinear):
    """Yang et al., 2015."""

    name = "distmult"
    summary = "real vectors, scored by their three-way product"

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b

    def inverse(self, relations: Tensor) -> Tensor:
        return relations

    def times_modulus(self, a: Tensor) -> Tensor:
        return a.abs().mul_(a)


class ComplEx(Bilinear):
    """Trouillon et al., 2016. Rows alternate real and imaginary parts, as complex tensors do."""

    name = "complex"
    summary = "complex vectors, so that a relation may be asymmetric"
    parts = 2

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        return as_real(as_complex(a) * as_complex(b))

    def inverse(self, relations: Tensor) -> Tensor:
        return as_real(as_complex(relations).conj_physical())

    def times_modulus(self, a: Tensor) -> Tensor:
        # (1 + i)·z·conj(z) has |z|² in both parts. Whole-row passes beat abs() several times over.
        z = as_complex(a)
        return a / as_real(z.conj_physical().mul_(z).mul_(1 + 1j)).pow_(-0.5)


def as_complex(a: Tensor) -> Tensor:
    return torch.view_as_complex(a.unflatten(-1, (-1, 2)))


def as_real(z: Tensor) -> Tensor:
    return torch.view_as_real(z).flatten(-2)
