"""Item kNN with adjusted cosine (Sarwar et al., 2001), and its hybrid with items' attributes.

The prediction is the weighted mean of the user's ratings of the k items most like this one. Under
`similarity=surprise` or `cosine` it is centred on the items' means, as in Surprise and LensKit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.devices import spread
from mithridate.engine.specs import choice, number
from mithridate.recsys.ratings import Ratings
from mithridate.recsys.victims.base import CPU, Cell, Fitted, Model, Setting, shares
from mithridate.recsys.victims.item_kernels import (
    Asking,
    Audience,
    Crowd,
    Injected,
    Rule,
    all_standings,
    score_pairs,
)
from mithridate.recsys.victims.similarity import DEFINITIONS, Formula, Rows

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


class ItemNeighbours(Fitted):
    model: ItemKNN

    def __init__(self, model: ItemKNN, setting: Setting) -> None:
        super().__init__(model, setting)
        formula = Formula(
            DEFINITIONS[model.similarity], float(max(1, model.significance)), model.rating_share
        )
        attributes = setting.attributes if model.needs_attributes else None
        attributes = np.zeros((self.ratings.item_count, 0)) if attributes is None else attributes
        self.rule = Rule(formula, model.k, np.require(attributes, float, ["C", "W"]))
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
        inputs = (
            Asking(Rows.of(asking), asking.means),
            self.real,
            self.moments(asking.nobody()),
            self.rule,
        )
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
        rated = Asking(Rows.of(asking), asking.means)
        audience = Audience(rated, Rows.of(asking.by_item), users % stride, stride, top)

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
