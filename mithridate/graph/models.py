"""Scoring functions of the form f(s, r, o) = (e_s ∘ w_r) · e_o.

Training and attribution differentiate these by hand. They rely on one rule: for q = a ∘ b, the
gradient with respect to a is (the gradient with respect to q) ∘ conjugate(b).
"""

from typing import Protocol

import torch
from torch import Tensor


class Model(Protocol):
    """Operations on rows of real numbers, (..., columns)."""

    name: str
    summary: str
    parts: int  # real columns per dimension, stored side by side

    def product(self, a: Tensor, b: Tensor) -> Tensor: ...

    def conjugate(self, a: Tensor) -> Tensor: ...

    def times_modulus(self, a: Tensor) -> Tensor:
        """a·|a| in each dimension: a third of the gradient of the N3 penalty."""


class DistMult:
    """Yang et al., 2015."""

    name = "distmult"
    summary = "real vectors, scored by their three-way product"
    parts = 1

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b

    def conjugate(self, a: Tensor) -> Tensor:
        return a

    def times_modulus(self, a: Tensor) -> Tensor:
        return a.abs().mul_(a)


class ComplEx:
    """Trouillon et al., 2016. Rows alternate real and imaginary parts, as complex tensors do."""

    name = "complex"
    summary = "complex vectors, so that a relation may be asymmetric"
    parts = 2

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        return as_real(as_complex(a) * as_complex(b))

    def conjugate(self, a: Tensor) -> Tensor:
        return as_real(as_complex(a).conj_physical())

    def times_modulus(self, a: Tensor) -> Tensor:
        # (1 + i)·z·conj(z) has |z|² in both parts. Whole-row passes beat abs() several times over.
        z = as_complex(a)
        return a / as_real(z.conj_physical().mul_(z).mul_(1 + 1j)).pow_(-0.5)


def as_complex(a: Tensor) -> Tensor:
    return a.view(torch.complex64 if a.dtype == torch.float32 else torch.complex128)


def as_real(z: Tensor) -> Tensor:
    return z.view(torch.float32 if z.dtype == torch.complex64 else torch.float64)


MODELS: dict[str, Model] = {model.name: model for model in (ComplEx(), DistMult())}
