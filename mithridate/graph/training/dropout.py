"""Dropout whose masks depend on a query's place in its batch, and so not on the edits."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mithridate.engine import seeds


@dataclass
class PairedDropout:
    """For one step. `places` are the queries' slots, and those of added triples are last."""

    seed: int
    step: int
    places: np.ndarray
    calls: int = 0

    def __call__(self, values: Tensor, rate: float) -> Tensor:
        if not rate:
            return values
        self.calls += 1
        rng = seeds.generator(self.seed, "dropout", self.step, self.calls)
        draws = rng.integers(
            2**16, size=(self.places.max() + 1, *values.shape[1:]), dtype=np.uint16
        )
        kept = torch.from_numpy(draws[self.places] >= round(rate * 2**16))
        return values * kept.to(values).mul_(1 / (1 - rate))
