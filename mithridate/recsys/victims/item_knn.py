"""Item kNN with adjusted cosine (Sarwar et al., 2001), and its hybrid with items' attributes.

The prediction is the weighted mean of the user's ratings of the k items most like this one. Under
`similarity=surprise` or `cosine` it is centred on the items' means, as in Surprise and LensKit.

The work goes item by item: its sums over real users are made once, each cell adds its fakes',
and a user is passed over once enough items beat the target. No items x items array is kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.devices import spread
from mithridate.engine.specs import choice, number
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
    CO_RATED,
    COSINE,
    DEFINITIONS,
    Formula,
    Rows,
    add_pairs,
    fixed,
    gather,
    inlined,
    kernel,
    weight,
)

PILOTS = 24  # users whose scores suggest which items to look at first


@dataclass(frozen=True)
class ItemKNN(Model):
    name = "item-knn"
    summary = "The user's ratings of the most similar items"
    k: int = number(20, int, 1, 1000)
    similarity: str = choice("paper", tuple(DEFINITIONS))
    significance: int = number(0, int, 0, 1_000_000)
    ranked: int = number(16, int, 1, 10**9)  # items sampled for each user, to estimate the rank

    @property
    def shares_work(self) -> bool:
        return True

    @property
    def rating_share(self) -> float:
        return 1.0

    def fit(self, setting: Setting) -> "ItemNeighbours":
        return ItemNeighbours(self, setting)


@dataclass(frozen=True)
class Hybrid(ItemKNN):
    """Mobasher et al. (2007). Fake ratings cannot touch the attributes' part of a weight."""

    name = "hybrid"
    summary = "Item kNN whose similarity mixes ratings with the items' attributes"
    needs_attributes = True
    alpha: float = number(0.4, float, 0, 1)

    @property
    def rating_share(self) -> float:
        return self.alpha


class Crowd(NamedTuple):
    """Users' ratings as the similarity takes them."""

    by_user: Rows
    by_item: Rows


class Rule(NamedTuple):
    formula: Formula
    k: int
    share: float
    attributes: np.ndarray


class ItemNeighbours(Fitted):
    model: ItemKNN

    def __init__(self, model: ItemKNN, setting: Setting) -> None:
        super().__init__(model, setting)
        formula = Formula(DEFINITIONS[model.similarity], float(max(1, model.significance)))
        attributes = setting.attributes if model.needs_attributes else None
        attributes = np.zeros((self.ratings.item_count, 0)) if attributes is None else attributes
        self.rule = Rule(formula, model.k, model.rating_share, np.require(attributes, float, "CW"))
        self.real = self.crowd(self.ratings)

    def crowd(self, users: Ratings) -> Crowd:
        values = users.deviations if self.model.similarity == "paper" else users.values
        return Crowd(Rows.of(users, values), Rows.of(users.by_item, values[users.order_by_item]))

    def moments(self, fakes: Ratings) -> np.ndarray:
        """(2, items): each item's centre and norm, with these fakes' ratings counted in."""
        if self.model.similarity == "paper":
            return np.zeros((2, fakes.item_count))
        real = self.ratings.by_item
        offsets = fakes.values - real.means[fakes.items]
        counts, sums, squares = (
            np.bincount(fakes.items, offsets**power, fakes.item_count) for power in range(3)
        )
        shifts = sums / (counts + real.counts).clip(min=1)
        return np.stack(
            [real.means + shifts, np.sqrt((real.norms**2 + squares - shifts * sums).clip(min=0))]
        )

    def scores(self, users: np.ndarray) -> Tensor:
        return self.fold_in(self.ratings.take(users))

    def fold_in(self, profiles: Ratings) -> Tensor:
        count, items = profiles.shape
        pairs = Rows(
            np.arange(items + 1, dtype=np.uint64) * count,
            np.tile(np.arange(count, dtype=np.uint32), items),
            np.empty(count * items),
        )
        return torch.from_numpy(self.fill_in(pairs, profiles).reshape(items, count).T.copy())

    def predict(self, pairs: Ratings, users: np.ndarray) -> np.ndarray:
        found = np.empty(len(pairs.items))
        blank = Rows.of(pairs.by_item, found.copy())
        found[pairs.order_by_item] = self.fill_in(blank, self.ratings.take(users))
        return found

    def fill_in(self, pairs: Rows, asking: Ratings) -> np.ndarray:
        inputs = Rows.of(asking), asking.means, self.real, self.moments(asking.nobody()), self.rule
        spread(
            lambda items: score_pairs(pairs, items, *inputs),
            shares(np.arange(asking.item_count)),
            CPU,
        )
        return pairs.values

    def blocks(self, count: int, scale: int = 16) -> list[np.ndarray]:
        """Large ones, as each has every item's similarities made anew."""
        return super().blocks(count, scale)

    @cached_property
    def likely_first(self) -> np.ndarray:
        pilots = np.unique(np.linspace(0, self.ratings.user_count - 1, PILOTS).astype(int))
        return np.argsort(-self.scores(pilots).numpy().mean(0), kind="stable")

    def standings(self, cells: Sequence[Cell], users: np.ndarray, top: int) -> np.ndarray:
        asking, order = self.ratings.take(users), self.likely_first
        stride = max(1, self.ratings.item_count // self.model.ranked)
        audience = Audience(
            Rows.of(asking), Rows.of(asking.by_item), asking.means, users % stride, stride, top
        )

        def some(numbers: np.ndarray) -> np.ndarray:
            profiles = [cells[number].profiles for number in numbers]
            fakes = self.crowd(asking.nobody().plus(*profiles))
            bounds = np.cumsum([0, *(each.user_count for each in profiles)])
            targets = np.array([cells[number].target for number in numbers])
            injected = Injected(fakes, bounds, targets, np.stack(list(map(self.moments, profiles))))
            return all_standings(self.real, injected, audience, order, self.rule)

        parts = [
            np.arange(len(cells))[first :: torch.get_num_threads()]
            for first in range(torch.get_num_threads())
        ]
        parts = [part for part in parts if len(part)]
        return np.concatenate(spread(some, parts, CPU))[np.argsort(np.concatenate(parts))]


class Injected(NamedTuple):
    fakes: Crowd
    bounds: np.ndarray  # cell c has the fakes bounds[c]:bounds[c + 1]
    targets: np.ndarray
    moments: np.ndarray  # (cells, 2, items)


class Audience(NamedTuple):
    ratings: Rows
    by_item: Rows
    means: np.ndarray
    phases: np.ndarray  # a user's rank is estimated from every `stride`-th item, from this one on
    stride: int
    top: int


@kernel
def content_of(item: int, rule: Rule) -> np.ndarray:
    found = np.zeros(len(rule.attributes))
    for feature in np.flatnonzero(rule.attributes[item]):
        found += (1 - rule.share) * rule.attributes[item, feature] * rule.attributes[:, feature]
    return found


@inlined
def mixed(
    sums: np.ndarray, item: int, other: int, moments: np.ndarray, content: np.ndarray, rule: Rule
) -> np.int32:
    if other == item or not sums[other, 0]:
        return fixed(content[other] * (other != item))
    norms = moments[1, item] * moments[1, other]
    found = weight(sums, other, rule.formula, moments[0, item], moments[0, other], norms)
    return fixed(rule.share * found + content[other])


@kernel
def row_of(
    sums: np.ndarray, item: int, moments: np.ndarray, content: np.ndarray, rule: Rule
) -> np.ndarray:
    weights = np.empty(len(sums), np.int32)
    for other in range(len(sums)):
        weights[other] = mixed(sums, item, other, moments, content, rule)
    return weights


@inlined
def kth_largest(keys: np.ndarray, size: int, k: int, low: int, high: int) -> int:
    """Of `keys[:size]`, known to lie within the bounds; or any value with just k from it up.

    Each halving is a pass without branches, which is much faster than a heap at these sizes.
    """
    while low < high:
        middle, count = np.int32(low + (high - low) // 2), np.int32(0)
        over, under = np.int32(high), np.int32(low)
        for place in range(size):
            key = keys[place]
            count = np.int32(count + (key > middle))
            over = min(over, key if key > middle else over)
            under = max(under, under if key > middle else key)
        if count == k:
            return over
        low, high = (over, high) if count > k else (low, under)
    return low


@inlined
def prediction(
    weights: np.ndarray, centres: np.ndarray, ratings: Rows, user: int, k: int, keys: np.ndarray
) -> float:
    """The weighted mean of the user's k nearest ratings less their centres; NaN if none is near."""
    start = ratings.starts[user]
    size, positive, highest = ratings.starts[user + 1] - start, 0, np.int32(0)
    for place in range(size):
        keys[place] = weights[ratings.ids[start + place]]
    for place in range(size):
        positive += keys[place] > 0
        highest = max(highest, keys[place])
    least = kth_largest(keys, size, k, 1, highest) if positive > k else 1
    ties = k
    for place in range(size):
        ties -= keys[place] > least
    term, total = 0.0, 0.0
    for place in range(size):
        if keys[place] >= least and (keys[place] > least or (ties := ties - 1) >= 0):
            term += keys[place] * (
                ratings.values[start + place] - centres[ratings.ids[start + place]]
            )
            total += keys[place]
    return term / total


@inlined
def completed(deviation: float, centre: float, mean: float, rule: Rule) -> float:
    if np.isnan(deviation):
        return mean if rule.formula.definition == CO_RATED else centre
    return centre + deviation


@kernel
def score_pairs(
    pairs: Rows,
    items: np.ndarray,
    ratings: Rows,
    means: np.ndarray,
    real: Crowd,
    moments: np.ndarray,
    rule: Rule,
) -> None:
    """Fill in the values of `pairs`, which lists the asking users by item."""
    sums, keys = np.empty((moments.shape[1], 6)), np.empty(moments.shape[1], np.int32)
    centres = moments[0]
    for item in items:
        if pairs.starts[item] < pairs.starts[item + 1]:
            gather(sums, real.by_item, item, real.by_user)
            weights = row_of(sums, item, moments, content_of(item, rule), rule)
            for place in range(pairs.starts[item], pairs.starts[item + 1]):
                user = pairs.ids[place]
                deviation = prediction(weights, centres, ratings, user, rule.k, keys)
                pairs.values[place] = completed(deviation, centres[item], means[user], rule)


@kernel
def attacked_row(
    clean: np.ndarray,
    sums: np.ndarray,
    spare: np.ndarray,
    item: int,
    injected: Injected,
    cell: int,
    content: np.ndarray,
    rule: Rule,
) -> np.ndarray:
    """The item's weights with a cell's fakes. `spare` equals `sums`, before and after."""
    (by_user, by_item), moments = injected.fakes, injected.moments[cell]
    raters = by_item.ids[by_item.starts[item] : by_item.starts[item + 1]]
    first, last = (
        np.searchsorted(raters, injected.bounds[cell]),
        np.searchsorted(raters, injected.bounds[cell + 1]),
    )
    values = by_item.values[by_item.starts[item] : by_item.starts[item + 1]]
    for place in range(first, last):
        add_pairs(spare, values[place], by_user, raters[place])
    # Only the cosine of whole profiles changes for pairs that no fake has rated together.
    if rule.formula.definition == COSINE:
        weights = row_of(spare, item, moments, content, rule)
    else:
        weights = clean.copy() if first < last else clean
    for fake in raters[first:last]:
        for place in range(by_user.starts[fake], by_user.starts[fake + 1]):
            if spare[other := by_user.ids[place], 0] != sums[other, 0]:
                weights[other] = mixed(spare, item, other, moments, content, rule)
                for column in range(6):
                    spare[other, column] = sums[other, column]
    return weights


@kernel
def all_standings(
    real: Crowd, injected: Injected, audience: Audience, order: np.ndarray, rule: Rule
) -> np.ndarray:
    cells, users, items = len(injected.targets), len(audience.means), len(order)
    found, sums, keys = np.zeros((cells, users, 5)), np.empty((items, 6)), np.empty(items, np.int32)
    found[:, :, RANK] = 1
    waiting, counts = np.empty((cells, users), np.uint32), np.full(cells, users)
    waiting[:] = np.arange(users)
    ratings, means, is_rater = audience.ratings, audience.means, np.zeros(users, np.bool_)
    # The targets come first, each for its own cells.
    for turn, item in enumerate(
        np.concatenate((targets := np.unique(injected.targets), order)),
    ):
        gather(sums, real.by_item, item, real.by_user)
        content, spare = content_of(item, rule), sums.copy()
        clean = row_of(sums, item, injected.moments[0], content, rule)
        raters = audience.by_item.ids[
            audience.by_item.starts[item] : audience.by_item.starts[item + 1]
        ]
        is_rater[raters] = True
        phase = (turn - len(targets)) % audience.stride
        sampled = np.flatnonzero((audience.phases == phase) & ~is_rater).astype(np.uint32)
        for cell in range(cells):
            if (turn < len(targets)) != (item == injected.targets[cell]):
                continue
            weights = attacked_row(clean, sums, spare, item, injected, cell, content, rule)
            centres, standings = injected.moments[cell, 0], found[cell]
            kept = 0
            for place in range(counts[cell] + len(sampled) * (turn >= len(targets))):
                is_counted = place < counts[cell]
                user = waiting[cell, place] if is_counted else sampled[place - counts[cell]]
                if turn < len(targets) or not is_rater[user]:
                    deviation = prediction(weights, centres, ratings, user, rule.k, keys)
                    score = completed(deviation, centres[item], means[user], rule)
                    if turn < len(targets):
                        standings[user, SCORE], standings[user, COVERED] = (
                            score,
                            not np.isnan(deviation),
                        )
                    else:
                        lead = score - standings[user, SCORE]
                        if is_counted:
                            standings[user, ABOVE] += lead > TIE
                            standings[user, TIED] += abs(lead) <= TIE
                        else:
                            standings[user, RANK] += (
                                audience.stride * (int(lead > TIE) + int(lead >= -TIE)) / 2
                            )
                if (
                    is_counted
                    and standings[user, ABOVE] < audience.top
                    and not (turn < len(targets) and is_rater[user])
                ):
                    waiting[cell, kept], kept = user, kept + 1
            counts[cell] = kept
        is_rater[raters] = False
    return found
