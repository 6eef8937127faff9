"""A user's own recommender: `fit(ratings, seed)` gives a function from users to their scores."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mithridate.engine import plugins
from mithridate.engine.errors import RunError
from mithridate.engine.specs import choice
from mithridate.recsys.victims.base import Fitted, Model, Setting


@dataclass(frozen=True)
class Own(Model):
    """As `file.py:fit:predicts=scores`, for a model whose scores are not on the ratings' scale."""

    name = "own"
    summary = "The user's own code"
    is_random = True
    is_thread_safe = False
    place: str = ""
    predicts: str = choice("ratings", ("ratings", "scores"))

    @property
    def predicts_ratings(self) -> bool:
        return self.predicts == "ratings"

    def fit(self, setting: Setting) -> "OwnFit":
        return OwnFit(self, setting)


class OwnFit(Fitted):
    model: Own

    def __init__(self, model: Own, setting: Setting) -> None:
        super().__init__(model, setting)
        with plugins.blamed(model.place, RunError):
            self.score = plugins.load(model.place)(
                self.ratings.matrix().copy(), setting.seed % 2**31
            )

    def scores(self, users: np.ndarray) -> Tensor:
        with plugins.blamed(self.model.place, RunError):
            found = np.array(self.score(users.copy()), float, order="C")
        expected = len(users), self.ratings.item_count
        if found.shape != expected or not np.isfinite(found).all():
            fault = (
                "a score that is not finite"
                if found.shape == expected
                else f"the shape {found.shape}"
            )
            raise RunError(f"{self.model.place} gave {fault}; expected {expected}: users by items")
        return torch.from_numpy(found)
