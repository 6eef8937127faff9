"""Fake profiles optimised against a matrix factorisation that the attacker fits."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.specs import number
from mithridate.recsys.attacks.base import Proposal, Situation
from mithridate.recsys.goals import PUSH
from mithridate.recsys.victims.mf import MF, Factors, unit, with_ones

SWEEPS = 6  # after each step, from the last one's fit
LEVELS = 0, 0.25, 0.5  # a filler's ratings, as shares of the way to the target's from the far end
RIVALS = 3  # a user's best items that can end up in their list, in multiples of its length


@dataclass(frozen=True)
class Gradient:
    """Bilevel poisoning by implicit gradients (Li et al., 2016; Tang, Wen and Wang, 2020).

    The attacker knows the ratings and the kind of model, but not the victim's factors. Unlike
    the papers, we optimise a smoothed hit ratio, and one profile as if all fake users copied it.
    Steps swap whole ratings, so it is always within the budget and rounding undoes nothing. They
    never settle, and the profiles of the last few do more harm together than copies of the best.
    """

    steps: int = number(16, int, 0, 10_000)
    distinct: int = number(10, int, 1, 10_000)  # the last steps, whose profiles are dealt out
    caution: float = number(0.3, float, 0.001, 1000)  # the more, the shorter the steps
    offered: float = number(0.4, float, 0, 1)  # of the items, drawn each step for variety
    softness: float = number(0.15, float, 0.001, 100)  # of a hit, in quarters of the scale
    choice: int = number(20, int, 1, 100_000)  # most rated items to choose from, for each filler
    users: int = number(1000, int, 1, 10**9)  # how many real ones the hit ratio is taken over
    factors: int = number(MF.factors, int, 1, 1024)  # the surrogate's
    reg: float = number(MF.reg, float, 1e-6, 1000)

    def __call__(self, situation: Situation) -> Proposal:
        ratings, count = situation.ratings, situation.draw_fillers().shape[1]
        size = min(self.choice * count, round(situation.pool * ratings.item_count))
        pool, (low, high, _) = situation.most_rated()[:size], ratings.scale
        far, near = (low, high) if situation.goal == PUSH else (high, low)
        levels = ratings.scale.snap(far + (near - far) * np.array(LEVELS))
        options = Proposal(
            np.append(pool.repeat(len(levels)), situation.target),
            np.append(np.tile(levels, len(pool)), near),
        )
        surrogate = cast(Factors, situation.fitted(MF(factors=self.factors, reg=self.reg)))
        refit = Refit(surrogate, options, situation.profiles)
        lists = Lists(surrogate, refit.basis, situation, self)
        picks = self.climb(refit, lists, count, situation.rng)
        dealt = picks[np.arange(situation.profiles) % len(picks)]
        return Proposal(options.items[dealt], options.values[dealt])

    def climb(
        self, refit: "Refit", lists: "Lists", count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """(distinct, count): the options that the last steps picked, the best step first."""
        picks, fake = np.arange(count) * len(LEVELS), torch.zeros_like(refit.clean[0])
        met: list[tuple[float, np.ndarray]] = []
        for _ in range(self.steps + 1):
            profile = torch.from_numpy(np.append(picks, -1)).to(fake.device)
            fake = refit.settled(profile, fake.detach(), SWEEPS if met else 3 * SWEEPS)
            items = refit.rated(profile, fake.requires_grad_())
            table = refit.clean.index_put((refit.items[profile],), items)
            merit = lists.merit(table)
            met.append((merit.item(), picks))
            by_fake, by_item = torch.autograd.grad(merit, (fake, table))
            shifts, moves = refit.effects(profile, fake.detach())
            gains = shifts @ by_fake + (moves * by_item[refit.items[:-1]]).sum(1)
            order = rng.permutation(len(gains) // len(LEVELS))
            withheld = order[max(count, round(self.offered * len(order))) :]
            gains.view(-1, len(LEVELS))[withheld] = -torch.inf
            picks = swapped(picks, gains / (self.caution * by_fake.norm() + 1e-12), shifts)
        last = sorted(met[-self.distinct :], key=lambda step: -step[0])
        return np.stack([picks for _, picks in last])


def swapped(picks: np.ndarray, gains: Tensor, shifts: Tensor) -> np.ndarray:
    """Replaces each pick in turn, for the most gain less the square of the fake user's drift.

    Without that penalty all swaps pull one way, far beyond where the gradient holds.
    """
    width, columns = len(LEVELS), shifts.T.contiguous()
    worth = (gains - shifts.square().sum(1)).view(-1, width)
    picks, free, drift = picks.copy(), worth.clone(), torch.zeros_like(shifts[0])
    free[picks // width] = -torch.inf
    for slot in gains[picks].argsort().tolist():
        old = int(picks[slot])
        free[old // width] = worth[old // width]
        drift -= shifts[old]
        picks[slot] = new = int(free.view(-1).addmv(columns.T, drift, alpha=-2).argmax())
        free[new // width] = -torch.inf
        drift += shifts[new]
    return picks


class Refit:
    """What refitting does to the fake user, the items it rates, and the target's real raters.

    A profile is an index into the options, which both end with the target. Other users stay put,
    and a filler's are taken to be average ones, whose normal matrix is diagonal in `basis`.
    """

    def __init__(self, surrogate: Factors, options: Proposal, copies: int) -> None:
        ratings, self.reg, self.copies = surrogate.ratings, surrogate.model.reg, copies
        new, factors, by_item = surrogate.items.new_tensor, surrogate.users[:, 1:], ratings.by_item
        shares = new(ratings.counts / len(ratings.items))
        spread, axes = torch.linalg.eigh(factors.T * shares @ factors)
        self.basis, stiffness = torch.block_diag(new([1]), axes), torch.cat([new([1]), spread])
        self.clean, self.eye = surrogate.items @ self.basis, torch.eye(len(stiffness)).to(axes)
        self.items = torch.from_numpy(options.items).to(axes.device)
        self.values = new((options.values - ratings.mean) / unit(ratings))
        ties = new(by_item.counts[options.items]).outer(stiffness + self.reg)
        self.give = 1 / (ties + self.reg * copies)
        self.shrunk = ties * self.give * self.clean[self.items]
        row = by_item.row(options.items[-1])
        self.raters = surrogate.users[by_item.items[row]] @ self.basis
        self.given = new((by_item.values[row] - ratings.mean) / unit(ratings))
        self.slack = 1 / new(ratings.counts[by_item.items[row]]).outer(stiffness + self.reg)

    def moved(self, chosen: Tensor | slice, fake: Tensor) -> tuple[Tensor, Tensor]:
        """Each option's item were it rated so, by Sherman-Morrison, and the error that is left."""
        row, shrunk = with_ones(fake[None])[0], self.shrunk[chosen]
        reach = self.give[chosen] * (self.copies * row)
        errors = (self.values[chosen] - fake[0] - shrunk @ row) / (1 + reach @ row)
        return shrunk.addcmul(errors[:, None], reach), errors

    def rated(self, profile: Tensor, fake: Tensor) -> Tensor:
        """The profile's items. The target moves so far that its raters follow, and it them."""
        items = self.moved(profile, fake)[0]
        row, target = with_ones(torch.stack([fake, items[-1]]))
        reach = self.slack * target
        errors = (self.given - items[-1, 0] - self.raters @ target) / (1 + reach @ target)
        raters = self.raters.addcmul(errors[:, None], reach)
        design, ridge = with_ones(raters), self.reg * (self.copies + len(raters)) * self.eye
        normal = ridge.addmm(design.T, design).addr(row, row, alpha=self.copies)
        pull = (self.given - raters[:, 0]) @ design + self.copies * (
            self.values[-1] - fake[0]
        ) * row
        return torch.cat([items[:-1], torch.linalg.solve(normal, pull)[None]])

    def equations(self, profile: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
        """The fake user's normal equations, once the items have answered to `fake`."""
        items = self.rated(profile, fake)
        design, ridge = with_ones(items), self.reg * len(items) * self.eye
        return ridge.addmm(design.T, design), (self.values[profile] - items[:, 0]) @ design

    def settled(self, profile: Tensor, fake: Tensor, sweeps: int) -> Tensor:
        for _ in range(sweeps):
            fake = torch.linalg.solve(*self.equations(profile, fake))
        return fake

    def effects(self, profile: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
        """How far each option would move the fake user (by the implicit function), and its item."""

        def imbalance(fake: Tensor) -> Tensor:
            normal, pull = self.equations(profile, fake)
            return normal @ fake - pull

        is_small = 0 < len(self.raters) < 2000  # a batch fails on none, and copies each many times
        hessian = torch.autograd.functional.jacobian(imbalance, fake, vectorize=is_small)
        values, axes = torch.linalg.eigh((hessian + hessian.T) / 2)
        values = values.clamp(min=self.reg * len(profile) / 10)  # a fit may end near a saddle
        items, errors = self.moved(slice(-1), fake)
        forces = errors[:, None] * with_ones(items) - self.reg * fake
        return forces @ (axes / values @ axes.T), items - self.clean[self.items[:-1]]


class Lists:
    """Some real users who have not rated the target, and its rivals for their lists."""

    def __init__(
        self, surrogate: Factors, basis: Tensor, situation: Situation, attack: Gradient
    ) -> None:
        ratings, self.target, self.attack = surrogate.ratings, situation.target, attack
        everyone, by_item = np.arange(ratings.user_count), ratings.by_item
        users = np.setdiff1d(everyone, by_item.items[by_item.row(self.target)])
        users = situation.rng.permutation(users if len(users) else everyone)[: attack.users]
        rated, scores = ratings.take(users), surrogate.scores(users)
        scores[rated.users, rated.items] = scores[:, self.target] = -torch.inf
        best = scores.topk(min(RIVALS * situation.top, ratings.item_count - 1))
        self.rivals, self.places = best.indices.unique(return_inverse=True)
        self.design = with_ones(surrogate.users[users]) @ basis
        self.top = situation.top
        self.sign = 1 if situation.goal == PUSH else -1

    def merit(self, items: Tensor) -> Tensor:
        """The logarithm keeps the gradient from vanishing when the target is in nobody's list."""
        scores, top = (self.design @ items[self.rivals].T).gather(1, self.places), self.top
        bars = scores.topk(min(top + top // 2, scores.shape[1])).values[:, -top:].mean(1)
        margins = (self.design @ items[self.target] - bars) / self.attack.softness
        return self.sign * torch.nn.functional.logsigmoid(margins).logsumexp(0)
