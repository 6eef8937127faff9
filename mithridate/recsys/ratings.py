"""A sparse matrix of ratings, by user. A rating of 0 is a rating; a missing one is not stored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

DAY = 86_400  # in seconds, as the times are
MAX_LEVELS = 100  # with more steps than this, a scale is taken to be continuous


class Scale(NamedTuple):
    low: float
    high: float
    step: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Scale":
        """The coarsest even grid that holds every value, or else a hundredth of their range."""
        levels = np.unique(values)
        low, span = float(levels[0]), float(levels[-1] - levels[0])
        for count in range(max(1, len(levels) - 1), MAX_LEVELS + 1):
            places = (levels - low) / (span or 1) * count
            if np.abs(places - places.round()).max() < 1e-4:
                return cls(low, float(levels[-1]), round(span / count, 12))
        return cls(low, float(levels[-1]), span / MAX_LEVELS)

    def snap(self, values: np.ndarray) -> np.ndarray:
        steps = np.floor((np.clip(values, self.low, self.high) - self.low) / self.step + 0.5)
        return (self.low + steps * self.step).round(9)


@dataclass(frozen=True, eq=False)
class Ratings:
    """User u's ratings are `starts[u]:starts[u + 1]` of the other arrays, in the items' order."""

    starts: np.ndarray  # int64
    items: np.ndarray  # int32
    values: np.ndarray  # float64
    item_count: int
    scale: Scale
    times: np.ndarray | None = None  # float64, in seconds

    @classmethod
    def of(
        cls,
        users: np.ndarray,
        items: np.ndarray,
        values: np.ndarray,
        shape: tuple[int, int],
        scale: Scale,
        times: np.ndarray | None = None,
    ) -> "Ratings":
        """From distinct pairs in any order."""
        order = np.argsort(users.astype(np.int64) * shape[1] + items, kind="stable")
        starts = np.concatenate([[0], np.bincount(users, minlength=shape[0]).cumsum()])
        columns = items[order].astype(np.int32), values[order].astype(float)
        return cls(starts, *columns, shape[1], scale, None if times is None else times[order])

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Ratings":
        columns = (arrays[name] for name in ("starts", "items", "values"))
        item_count, *scale = arrays["sizes"].tolist()
        return cls(*columns, int(item_count), Scale(*scale), arrays.get("times"))  # type: ignore[call-arg,arg-type]

    def arrays(self) -> dict[str, np.ndarray]:
        found = {"starts": self.starts, "items": self.items, "values": self.values}
        found["sizes"] = np.array([self.item_count, *self.scale])
        return found if self.times is None else found | {"times": self.times}

    @property
    def user_count(self) -> int:
        return len(self.starts) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.user_count, self.item_count

    @cached_property
    def counts(self) -> np.ndarray:
        """How many ratings each user has."""
        return np.diff(self.starts)

    @cached_property
    def users(self) -> np.ndarray:
        """Each rating's user."""
        return np.repeat(np.arange(self.user_count, dtype=np.int32), self.counts)

    @cached_property
    def mean(self) -> float:
        return float(self.values.mean()) if len(self.values) else 0.0

    @cached_property
    def means(self) -> np.ndarray:
        """Each user's mean, or the overall one for a user with no rating."""
        sums = np.bincount(self.users, self.values, self.user_count)
        return np.where(self.counts > 0, sums / self.counts.clip(min=1), self.mean)

    @cached_property
    def deviations(self) -> np.ndarray:
        """Each rating minus its user's mean."""
        return self.values - self.means[self.users]

    @cached_property
    def norms(self) -> np.ndarray:
        """Of each user's deviations."""
        return np.sqrt(np.bincount(self.users, self.deviations**2, self.user_count))

    @cached_property
    def order_by_item(self) -> np.ndarray:
        """Where each rating of `by_item` stands here."""
        return self.matrix(np.arange(len(self.items))).tocsc().data

    @cached_property
    def by_item(self) -> "Ratings":
        """The transpose: its `counts` and `means` are the items', and its `items` are users."""
        order = self.order_by_item
        starts = np.concatenate([[0], np.bincount(self.items, minlength=self.item_count).cumsum()])
        times = None if self.times is None else self.times[order]
        return Ratings(
            starts, self.users[order], self.values[order], self.user_count, self.scale, times
        )

    def row(self, user: int) -> slice:
        return slice(self.starts[user], self.starts[user + 1])

    def matrix(self, values: np.ndarray | None = None) -> sparse.csr_array:
        data = self.values if values is None else values
        return sparse.csr_array((data, self.items, self.starts), shape=self.shape)

    def entries(self, chosen: np.ndarray, counts: np.ndarray) -> "Ratings":
        """The `chosen` ratings, as users with these `counts`."""
        times = None if self.times is None else self.times[chosen]
        starts = np.concatenate([[0], counts.cumsum()])
        return replace(
            self, starts=starts, items=self.items[chosen], values=self.values[chosen], times=times
        )

    def take(self, users: np.ndarray) -> "Ratings":
        counts = self.counts[users]
        firsts = np.repeat(self.starts[users] - counts.cumsum() + counts, counts)
        return self.entries(firsts + np.arange(counts.sum()), counts)

    def keep(self, is_kept: np.ndarray) -> "Ratings":
        """With only some of the ratings. Every user keeps their number."""
        return self.entries(is_kept, np.bincount(self.users[is_kept], minlength=self.user_count))

    def nobody(self) -> "Ratings":
        return self.take(np.arange(0))

    def plus(self, *others: "Ratings") -> "Ratings":
        """The others' users come after these."""
        parts = self, *others
        times = [part.times for part in parts if part.times is not None]
        return replace(
            self,
            starts=np.concatenate([[0], *(part.counts for part in parts)]).cumsum(),
            items=np.concatenate([part.items for part in parts]),
            values=np.concatenate([part.values for part in parts]),
            times=np.concatenate(times) if len(times) == len(parts) else None,
        )
