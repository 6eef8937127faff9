"""What an audit needs of a recommender, and the plain way to get it: refit, then score all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.devices import spread, tile_rows
from mithridate.recsys.ratings import Ratings

CPU = torch.device("cpu")
TIE = 1e-9  # scores that differ by less are tied
SCORE, ABOVE, TIED, RANK, COVERED = range(5)  # the last axis of standings


class Cell(NamedTuple):
    """Fake profiles to inject, perhaps none, and the item whose standing is wanted."""

    profiles: Ratings
    target: int


@dataclass(frozen=True)
class Setting:
    """All that a fit depends on, beside the model's own parameters."""

    ratings: Ratings
    seed: int
    device: torch.device
    attributes: np.ndarray | None = None  # (items, features), each row of length 1 or 0


@dataclass(frozen=True)
class Model:
    """A recommender's parameters. A subclass declares them with `specs.number` and its kin."""

    name: ClassVar[str]
    summary: ClassVar[str]
    is_random: ClassVar[bool] = False  # whether the seed matters
    needs_attributes: ClassVar[bool] = False
    shard_users: ClassVar[int] = 2**62  # fewer, where each user is measured on their own
    is_thread_safe: ClassVar[bool] = True

    @property
    def predicts_ratings(self) -> bool:
        return True

    @property
    def shares_work(self) -> bool:
        """Whether many cells cost little more than one, so that they go in one call."""
        return False

    def fit(self, setting: Setting) -> "Fitted":
        raise NotImplementedError


class Fitted:
    """Only `scores` is needed. The rest have plain versions, which a subclass may better."""

    def __init__(self, model: Model, setting: Setting) -> None:
        self.model, self.setting, self.ratings = model, setting, setting.ratings

    def scores(self, users: np.ndarray) -> Tensor:
        """(users, items), unclipped."""
        raise NotImplementedError

    def covers(self, users: np.ndarray, item: int) -> np.ndarray:
        """Whether each user's score is a prediction, and no fallback for lack of neighbours."""
        return np.ones(len(users), bool)

    def refit(self, profiles: Ratings) -> "Fitted":
        if not profiles.user_count:
            return self
        return self.model.fit(replace(self.setting, ratings=self.ratings.plus(profiles)))

    def fold_in(self, profiles: Ratings) -> Tensor:
        """The scores that newcomers with these ratings would be shown."""
        return self.refit(profiles).scores(self.ratings.user_count + np.arange(profiles.user_count))

    def predict(self, pairs: Ratings, users: np.ndarray) -> np.ndarray:
        """A score for each entry of `pairs`, whose rows stand for these users."""
        found = []
        for rows in self.blocks(len(users)):
            block = pairs.take(rows)
            found.append(self.scores(users[rows]).cpu().numpy()[block.users, block.items])
        return np.concatenate(found)

    def blocks(self, count: int, scale: int = 1) -> list[np.ndarray]:
        """Numbers up to `count`, in blocks whose scores for all items suit the device."""
        size = max(1, scale * tile_rows(self.setting.device) ** 2 // self.ratings.item_count)
        return np.split(np.arange(count), range(size, count, size))

    def standings(self, cells: Sequence[Cell], users: np.ndarray, top: int) -> np.ndarray:
        """(cells, users, 5): each target's standing among the items that a user has not rated.

        ABOVE and TIED count those items. Once `top` are above, a model may stop counting. For a
        user who has rated the target, the figures mean nothing.
        """
        found = np.empty((len(cells), len(users), 5))
        rated = [(rows, self.ratings.take(users[rows])) for rows in self.blocks(len(users))]

        def measure(numbers: list[int]) -> None:
            fitted = self.refit(cells[numbers[0]].profiles)
            for rows, own in rated:
                scores = fitted.scores(users[rows])
                for number in numbers:
                    found[number, rows, :RANK] = standing(scores, own, cells[number].target)
            for number in numbers:
                found[number, :, COVERED] = fitted.covers(users, cells[number].target)

        clean = [number for number, cell in enumerate(cells) if not cell.profiles.user_count]
        fits = [[number] for number, cell in enumerate(cells) if cell.profiles.user_count]
        fits += [clean] * bool(clean)
        if self.model.is_thread_safe:
            spread(measure, fits, self.setting.device)
        else:
            list(map(measure, fits))
        found[..., RANK] = 1 + found[..., ABOVE] + found[..., TIED] / 2
        return found


def shares(numbers: np.ndarray) -> list[np.ndarray]:
    """Enough parts to keep every core busy."""
    return np.array_split(numbers, max(1, min(len(numbers), 4 * torch.get_num_threads())))


def standing(scores: Tensor, rated: Ratings, target: int) -> np.ndarray:
    """The target's score, and how many unrated items are above it and tied with it."""
    own = scores[:, target, None]
    users, items = (torch.from_numpy(ids).to(scores.device) for ids in (rated.users, rated.items))
    others = items != target
    users, items = users[others].long(), items[others].long()
    flags, counts = torch.empty_like(scores), []
    # Flags are kept as floats, which is many times faster than counting booleans.
    for compare, bar in ((torch.gt, own + TIE), (torch.ge, own - TIE)):
        compare(scores, bar, out=flags)
        counts.append(flags.sum(1).index_add_(0, users, flags[users, items], alpha=-1))
    above, level = counts
    return torch.stack([own[:, 0], above, level - above - 1], 1).cpu().numpy()
