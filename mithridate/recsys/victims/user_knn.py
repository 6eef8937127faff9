"""User kNN (Resnick et al., 1994, as Mobasher et al., 2007 attack it).

The prediction is the user's mean plus the weighted deviations of the item's k most similar raters.
Ties go to the earlier user, and fake users come last.

Fake users change no similarity between real ones. So a user's k best real raters of each item are
found once, and each cell only lets its fakes displace the weakest of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.devices import spread
from mithridate.engine.specs import choice, number, switch
from mithridate.recsys.ratings import Ratings
from mithridate.recsys.victims.base import (
    ABOVE,
    COVERED,
    CPU,
    RANK,
    SCORE,
    TIE,
    TIED,
    Cell,
    Fitted,
    Model,
    Setting,
    shares,
)
from mithridate.recsys.victims.similarity import (
    DEFINITIONS,
    ONE,
    Formula,
    Rows,
    gather,
    kernel,
    weigh,
)


@dataclass(frozen=True)
class UserKNN(Model):
    name = "user-knn"
    summary = "The deviations of an item's most similar raters"
    shard_users = 1024
    k: int = number(20, int, 1, 1000)
    similarity: str = choice("paper", tuple(DEFINITIONS))
    significance: int = number(0, int, 0, 1_000_000)
    threshold: float = number(0.1, float, 0, 1)  # for similarity=paper; the others keep all above 0
    per_user: bool = switch(False)  # k neighbours for all items, whether they rated them or not

    @property
    def shares_work(self) -> bool:
        return not self.per_user

    def fit(self, setting: Setting) -> "UserNeighbours":
        return UserNeighbours(self, setting)


class Crowd(NamedTuple):
    """Users as the kernels take them."""

    ratings: Rows
    by_item: Rows
    moments: np.ndarray  # (2, users): their means and norms

    @classmethod
    def of(cls, users: Ratings) -> "Crowd":
        return cls(Rows.of(users), Rows.of(users.by_item), np.stack([users.means, users.norms]))


class Rule(NamedTuple):
    formula: Formula
    k: int
    least: int  # weight
    most: int  # neighbours in all


class UserNeighbours(Fitted):
    model: UserKNN

    def __init__(self, model: UserKNN, setting: Setting) -> None:
        super().__init__(model, setting)
        self.real = Crowd.of(self.ratings)
        formula = Formula(DEFINITIONS[model.similarity], float(max(1, model.significance)))
        least = max(1, round(ONE * model.threshold * (model.similarity == "paper")))
        self.rule = Rule(formula, model.k, least, model.k if model.per_user else 2**62)

    def scores(self, users: np.ndarray) -> Tensor:
        return self.scored(self.real, users, True)

    def fold_in(self, profiles: Ratings) -> Tensor:
        return self.scored(Crowd.of(profiles), np.arange(profiles.user_count), False)

    def scored(self, asking: Crowd, users: np.ndarray, are_real: bool) -> Tensor:
        parts = spread(
            lambda some: all_scores(asking, some, are_real, self.real, self.rule),
            shares(users),
            CPU,
        )
        return torch.from_numpy(np.concatenate(parts))

    def covers(self, users: np.ndarray, item: int) -> np.ndarray:
        nobody = Crowd.of(self.ratings.nobody())
        found = all_standings(
            self.real, users, nobody, np.zeros(2, int), np.array([item]), self.rule
        )
        return found[0, :, COVERED]

    def standings(self, cells: Sequence[Cell], users: np.ndarray, top: int) -> np.ndarray:
        if self.model.per_user:
            return super().standings(cells, users, top)
        fakes = Crowd.of(self.ratings.nobody().plus(*(cell.profiles for cell in cells)))
        bounds = np.cumsum([0, *(cell.profiles.user_count for cell in cells)])
        targets = np.array([cell.target for cell in cells])
        parts = spread(
            lambda some: all_standings(self.real, some, fakes, bounds, targets, self.rule),
            shares(users),
            CPU,
        )
        return np.concatenate(parts, axis=1)


@kernel
def weights_to(asking: Crowd, user: int, others: Crowd, rule: Rule, sums: np.ndarray) -> np.ndarray:
    gather(sums, asking.ratings, user, others.by_item)
    found, near = np.zeros(len(sums), np.int32), np.flatnonzero(sums[:, 0]).astype(np.uint32)
    own = asking.moments[0, user], asking.moments[1, user]
    weigh(found, near, sums, rule.formula, own, others.moments, np.zeros(len(sums)))
    return found


@kernel
def best_first(weights: np.ndarray, first: int, last: int, rule: Rule) -> np.ndarray:
    """Those from `first` to `last` who may be neighbours."""
    keys, count = np.empty(last - first, np.int64), 0
    for other in range(first, last):
        keys[count] = other - (np.int64(weights[other]) << 32)
        count += weights[other] >= rule.least
    keys[:count].sort()
    return keys[: min(count, rule.most)] & (2**32 - 1)


class Lists(NamedTuple):
    """For one user and each item: its k best raters, the weakest first, with 0 for none."""

    weights: np.ndarray  # (items, k + 1). The last is one that nobody beats
    terms: np.ndarray  # likewise: weight x deviation
    totals: np.ndarray  # (2, items): of the terms, and of the weights


@kernel
def lists_of(weights: np.ndarray, real: Crowd, rule: Rule) -> Lists:
    starts, items, values = real.ratings.starts, real.ratings.ids, real.ratings.values
    count, means = len(real.by_item.starts) - 1, real.moments[0]
    kept, terms = np.zeros((count, rule.k + 1), np.int32), np.zeros((count, rule.k + 1))
    totals, room = np.zeros((2, count)), np.full(count, rule.k, np.uint16)
    kept[:, -1] = ONE + 1
    for other in best_first(weights, 0, len(weights), rule):
        weight, mean = weights[other], means[other]
        for place in range(starts[other], starts[other + 1]):
            item = items[place]
            if room[item]:
                room[item] -= 1
                term = weight * (values[place] - mean)
                kept[item, room[item]], terms[item, room[item]] = weight, term
                totals[0, item] += term
                totals[1, item] += weight
    return Lists(kept, terms, totals)


@kernel
def all_scores(
    asking: Crowd, users: np.ndarray, are_real: bool, real: Crowd, rule: Rule
) -> np.ndarray:
    found = np.empty((len(users), len(real.by_item.starts) - 1))
    sums = np.empty((real.moments.shape[1], 6))
    for row, user in enumerate(users):
        weights = weights_to(asking, user, real, rule, sums)
        if are_real:
            weights[user] = 0
        totals = lists_of(weights, real, rule).totals
        for item in range(found.shape[1]):
            found[row, item] = asking.moments[0, user] + totals[0, item] / max(totals[1, item], 1)
    return found


@kernel
def admit(
    totals: np.ndarray, lists: Lists, entering: np.ndarray, weights: np.ndarray, fakes: Crowd
) -> None:
    """Set `totals` to the lists', once the fakes have displaced the weakest raters they beat."""
    starts, items, values = fakes.ratings.starts, fakes.ratings.ids, fakes.ratings.values
    kept, terms, clean, means = lists.weights, lists.terms, lists.totals, fakes.moments[0]
    entered = np.zeros(len(kept), np.uint16)
    for item in range(len(kept)):
        totals[0, item], totals[1, item] = clean[0, item], clean[1, item]
    for fake in entering:
        weight, mean = weights[fake], means[fake]
        for place in range(starts[fake], starts[fake + 1]):
            item = items[place]
            weakest = entered[item]
            enters = weight > kept[item, weakest]
            totals[0, item] += enters * (weight * (values[place] - mean) - terms[item, weakest])
            totals[1, item] += enters * (weight - kept[item, weakest])
            entered[item] = weakest + enters


@kernel
def all_standings(
    real: Crowd,
    users: np.ndarray,
    fakes: Crowd,
    bounds: np.ndarray,
    targets: np.ndarray,
    rule: Rule,
) -> np.ndarray:
    """Cell c has the fakes `bounds[c]:bounds[c + 1]`."""
    found, totals = (
        np.empty((len(targets), len(users), 5)),
        np.empty((2, len(real.by_item.starts) - 1)),
    )
    sums, fake_sums = np.empty((real.moments.shape[1], 6)), np.empty((fakes.moments.shape[1], 6))
    for row, user in enumerate(users):
        weights = weights_to(real, user, real, rule, sums)
        weights[user] = 0
        lists, to_fakes = (
            lists_of(weights, real, rule),
            weights_to(real, user, fakes, rule, fake_sums),
        )
        for place in range(real.ratings.starts[user], real.ratings.starts[user + 1]):
            lists.totals[0, real.ratings.ids[place]] = -1e100  # what is rated is not recommended
        for cell, target in enumerate(targets):
            admit(
                totals,
                lists,
                best_first(to_fakes, bounds[cell], bounds[cell + 1], rule),
                to_fakes,
                fakes,
            )
            own, above, level = totals[0, target] / max(totals[1, target], 1), 0, 0
            for item in range(totals.shape[1]):
                above += totals[0, item] > (own + TIE) * max(totals[1, item], 1.0)
                level += totals[0, item] >= (own - TIE) * max(totals[1, item], 1.0)
            standing, tied = found[cell, row], level - above - 1
            standing[SCORE], standing[COVERED] = real.moments[0, user] + own, totals[1, target] > 0
            standing[ABOVE], standing[TIED], standing[RANK] = above, tied, 1 + above + tied / 2
    return found
