"""Biased matrix factorisation by alternating least squares, plain and robust.

It predicts mean + b_u + b_i + p_u . q_i, and minimises the squared errors plus
`reg` (sum n_u |p_u, b_u|^2 + sum n_i |q_i, b_i|^2). Each half-sweep takes a few steps of
conjugate gradients for all rows at once, so no row's normal matrix is ever built.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mithridate.engine import seeds
from mithridate.engine.devices import affine, sparse_rows
from mithridate.engine.specs import choice, number
from mithridate.recsys.ratings import Ratings
from mithridate.recsys.victims.base import Fitted, Model, Setting

STEPS = 2
OVERSHOOT = 1.4  # of each half-sweep, which about halves the sweeps needed
HUBER, MAD_TO_SD = 1.345, 1.4826
SAMPLED_ERRORS = 2**16  # for their quantiles


@dataclass(frozen=True)
class MF(Model):
    name = "mf"
    summary = "Biased matrix factorisation, by alternating least squares"
    is_random = True
    factors: int = number(32, int, 1, 1024)
    reg: float = number(0.12, float, 1e-6, 1000)
    sweeps: int = number(12, int, 1, 1000)

    def weights(self, errors: Tensor) -> Tensor | None:
        return None

    def fit(self, setting: Setting) -> "Factors":
        ratings, device = setting.ratings, setting.device
        rng = seeds.generator(setting.seed, "factors")
        drawn = rng.standard_normal((ratings.item_count, 1 + self.factors), np.float32) / 10
        drawn[:, 0] = 0
        items = torch.from_numpy(drawn).to(device)
        users = items.new_zeros(ratings.user_count, 1 + self.factors)
        by_user, by_item = Side(ratings, ratings, users), Side(ratings.by_item, ratings, users)
        for sweep in range(self.sweeps):
            is_first, is_last = sweep == 0, sweep == self.sweeps - 1
            users = users.lerp(
                by_user.solve(self, users, items, STEPS), 1 if is_first else OVERSHOOT
            )
            items = items.lerp(
                by_item.solve(self, items, users, STEPS), 1 if is_last else OVERSHOOT
            )
        return Factors(self, setting, users, items)


@dataclass(frozen=True)
class RobustMF(MF):
    """Mehta, Hofmann and Nejdl (2007); `loss=trimmed` is that of Cheng and Hurley (2010)."""

    name = "robust-mf"
    summary = "The same, with less weight on the ratings that fit worst"
    loss: str = choice("huber", ("huber", "trimmed"))
    trim: float = number(0.05, float, 0, 0.5)

    def weights(self, errors: Tensor) -> Tensor:
        sizes = errors.abs()
        sample = sizes[:: 1 + len(sizes) // SAMPLED_ERRORS]
        if self.loss == "trimmed":
            return (sizes <= sample.quantile(1 - self.trim)).float()
        limit = (HUBER * MAD_TO_SD * sample.median()).clamp(min=1e-6)
        return limit / sizes.clamp(min=limit)


def unit(ratings: Ratings) -> float:
    """A quarter of the scale, so that `reg` means on any scale what it does from 1 to 5."""
    return (ratings.scale.high - ratings.scale.low) / 4


def with_ones(table: Tensor) -> Tensor:
    """A table's first column is its biases. Against the other side's biases stands a 1."""
    design = table.clone()
    design[:, 0] = 1
    return design


class Side:
    """The rows that one half-sweep solves for, with their ratings."""

    def __init__(self, rows: Ratings, whole: Ratings, like: Tensor) -> None:
        self.starts = torch.from_numpy(rows.starts.astype(np.int32)).to(like.device)
        self.others, self.shape = torch.from_numpy(rows.items).to(like.device), rows.shape
        self.values = torch.from_numpy((rows.values - whole.mean) / unit(whole)).to(like)
        self.counts = self.starts.diff().clamp(min=1).to(like)[:, None]
        self.pattern = self.sparse(self.values)

    def sparse(self, values: Tensor) -> Tensor:
        return sparse_rows(self.starts, self.others, values, self.shape)

    def solve(self, model: MF, own: Tensor, other: Tensor, steps: int) -> Tensor:
        design, ridge = with_ones(other), model.reg * self.counts

        def predicted(rows: Tensor) -> Tensor:
            return torch.sparse.sampled_addmm(self.pattern, rows, design.T, beta=0).values()

        def pulled(values: Tensor) -> Tensor:
            return self.sparse(values if weights is None else values * weights) @ design

        errors = (
            self.values - other[:, 0].contiguous().index_select(0, self.others) - predicted(own)
        )
        weights = model.weights(errors)
        direction = residual = pulled(errors).addcmul_(ridge, own, value=-1)
        size = squared_norms(residual)
        for left in reversed(range(steps)):
            bent = pulled(predicted(direction)).addcmul_(ridge, direction)
            step = size / (direction * bent).sum(1, keepdim=True).add_(1e-20)
            own = own.addcmul(step, direction)
            if left:
                residual = torch.addcmul(residual, step, bent, value=-1, out=bent)
                size, earlier = squared_norms(residual), size
                direction = residual.addcmul(size / earlier.add_(1e-20), direction)
        return own


def squared_norms(rows: Tensor) -> Tensor:
    return rows.norm(dim=1, keepdim=True).square_()


class Factors(Fitted):
    """`users` and `items` hold a bias and then the factors, in units of `unit(ratings)`."""

    model: MF

    def __init__(self, model: MF, setting: Setting, users: Tensor, items: Tensor) -> None:
        super().__init__(model, setting)
        self.users, self.items, scale = users, items, unit(self.ratings)
        self.scored = affine(scale * with_ones(items), scale * items[:, 0] + self.ratings.mean)

    def scores(self, users: np.ndarray) -> Tensor:
        return self.scored(self.users[users])

    def fold_in(self, profiles: Ratings) -> Tensor:
        rows = self.users.new_zeros(profiles.user_count, self.users.shape[1])
        side = Side(profiles, self.ratings, rows)
        return self.scored(side.solve(self.model, rows, self.items, 6 * STEPS))
