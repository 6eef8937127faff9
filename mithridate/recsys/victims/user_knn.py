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
from mithridate.recsys.victims.base import CPU, TIE, Cell, Fitted, Model, Setting, shares
from mithridate.recsys.victims.similarity import (
    DEFINITIONS,
    ONE,
    Formula,
    Rows,
    fixed,
    gather,
    inlined,
    kernel,
    weight,
)


@dataclass(frozen=True)
class UserKNN(Model):
    name = "user-knn"
    summary = "The deviations of an item's most similar raters"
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
    means: np.ndarray
    norms: np.ndarray

    @classmethod
    def of(cls, users: Ratings) -> "Crowd":
        return cls(Rows.of(users), Rows.of(users.by_item), users.means, users.norms)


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
        return found[0, :, -1]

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
    found = np.zeros(len(sums), np.int32)
    for other in range(len(sums)):
        if sums[other, 0]:
            norms = asking.norms[user] * others.norms[other]
            found[other] = fixed(
                weight(sums, other, rule.formula, asking.means[user], others.means[other], norms)
            )
    return found


@kernel
def best_first(weights: np.ndarray, rule: Rule) -> np.ndarray:
    """Those that may be neighbours, each as its weight in the high bits and its number below."""
    keys, count = np.empty(len(weights), np.int64), 0
    for other in range(len(weights)):
        keys[count] = (np.int64(weights[other]) << 32) + (2**32 - 1 - other)
        count += weights[other] >= rule.least
    keys[:count].sort()
    return keys[:count][::-1][: rule.most]


@kernel
def unpacked(key: int) -> tuple[int, int]:
    return key >> 32, 2**32 - 1 - (key & (2**32 - 1))


class Lists(NamedTuple):
    """For one user and each item: its best raters so far, and their sums."""

    sizes: np.ndarray
    weights: np.ndarray  # (items, k)
    terms: np.ndarray  # (items, k): weight x deviation
    totals: np.ndarray  # (items, 2): of the terms, and of the weights


@kernel
def empty_lists(items: int, k: int) -> Lists:
    return Lists(
        np.zeros(items, np.int32),
        np.zeros((items, k), np.int32),
        np.zeros((items, k)),
        np.zeros((items, 2)),
    )


@kernel
def fill(lists: Lists, weights: np.ndarray, real: Crowd, rule: Rule) -> None:
    (sizes, kept, terms, totals), (starts, items, values) = lists, real.ratings
    sizes[:], totals[:] = 0, 0
    for key in best_first(weights, rule):
        strength, other = unpacked(key)
        for place in range(starts[other], starts[other + 1]):
            item = items[place]
            if (size := sizes[item]) < rule.k:
                term = strength * (values[place] - real.means[other])
                kept[item, size], terms[item, size], sizes[item] = strength, term, size + 1
                totals[item, 0] += term
                totals[item, 1] += strength


@kernel
def all_scores(
    asking: Crowd, users: np.ndarray, are_real: bool, real: Crowd, rule: Rule
) -> np.ndarray:
    items, sums = len(real.by_item.starts) - 1, np.empty((len(real.means), 6))
    found, lists = np.empty((len(users), items)), empty_lists(items, rule.k)
    for row, user in enumerate(users):
        weights = weights_to(asking, user, real, rule, sums)
        if are_real:
            weights[user] = 0
        fill(lists, weights, real, rule)
        for item in range(items):
            found[row, item] = asking.means[user] + lists.totals[item, 0] / max(
                lists.totals[item, 1], 1
            )
    return found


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
    items = len(real.by_item.starts) - 1
    found, lists = np.empty((len(targets), len(users), 5)), empty_lists(items, rule.k)
    sums, fake_sums = np.empty((len(real.means), 6)), np.empty((len(fakes.means), 6))
    clean, bars, is_rated = np.empty(items), np.empty(items, np.int32), np.empty(items, np.bool_)
    entered, changed = np.zeros(items, np.int32), np.empty(items, np.uint32)
    totals = np.empty((items, 2))
    for row, user in enumerate(users):
        weights = weights_to(real, user, real, rule, sums)
        weights[user] = 0
        fill(lists, weights, real, rule)
        is_rated[:] = False
        is_rated[real.ratings.ids[real.ratings.starts[user] : real.ratings.starts[user + 1]]] = True
        for item in range(items):
            deviation = lists.totals[item, 0] / max(lists.totals[item, 1], 1)
            clean[item] = -np.inf if is_rated[item] else deviation
            bars[item] = ONE + 1 if is_rated[item] else bar(lists, item, 0)
        to_fakes = weights_to(real, user, fakes, rule, fake_sums)
        for cell, target in enumerate(targets):
            count, first = 0, bounds[cell]
            for key in best_first(to_fakes[first : bounds[cell + 1]], rule):
                strength, fake = unpacked(key)
                count = admit(
                    strength, first + fake, fakes, lists, bars, entered, totals, changed, count
                )
            term, total = totals[target] if entered[target] else lists.totals[target]
            own, above, level = term / max(total, 1), 0, 0
            for item in range(items):
                above += clean[item] > own + TIE
                level += clean[item] >= own - TIE
            for item in changed[:count]:
                new = totals[item, 0] / totals[item, 1]
                above += int(new > own + TIE) - int(clean[item] > own + TIE)
                level += int(new >= own - TIE) - int(clean[item] >= own - TIE)
                entered[item], bars[item] = 0, bar(lists, item, 0)
            tied = level - above - (not is_rated[target])
            found[cell, row] = (
                real.means[user] + own,
                float(above),
                float(tied),
                1 + above + tied / 2,
                float(total > 0),
            )
    return found


@inlined
def bar(lists: Lists, item: int, entered: int) -> int:
    """The weight that the next fake must beat, after so many have entered the item's list."""
    place = lists.weights.shape[1] - 1 - entered
    if place < 0:
        return ONE + 1
    return lists.weights[item, place] if place < lists.sizes[item] else 0


@inlined
def admit(
    strength: int,
    fake: int,
    fakes: Crowd,
    lists: Lists,
    bars: np.ndarray,
    entered: np.ndarray,
    totals: np.ndarray,
    changed: np.ndarray,
    count: int,
) -> int:
    """Let a fake into each list whose bar it beats. Returns how many lists have `changed` now."""
    starts, items, values = fakes.ratings
    for place in range(starts[fake], starts[fake + 1]):
        if strength > bars[item := items[place]]:
            if not entered[item]:
                changed[count], count = item, count + 1
                totals[item, 0], totals[item, 1] = lists.totals[item, 0], lists.totals[item, 1]
            if bars[item]:
                totals[item, 0] -= lists.terms[item, lists.terms.shape[1] - 1 - entered[item]]
            totals[item, 0] += strength * (values[place] - fakes.means[fake])
            totals[item, 1] += strength - bars[item]
            entered[item] += 1
            bars[item] = bar(lists, item, entered[item])
    return count
