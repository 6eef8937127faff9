"""k-means over users, whose centroids then stand in for user kNN's neighbours.

Mobasher, Burke and Sandvig (2006). Profiles are centred, and a missing rating counts as 0.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mithridate.engine import seeds
from mithridate.engine.devices import sparse_rows
from mithridate.engine.specs import number
from mithridate.recsys.ratings import Ratings
from mithridate.recsys.victims.base import Fitted, Model, Setting


@dataclass(frozen=True)
class Cluster(Model):
    name = "cluster"
    summary = "The deviations of the most similar clusters of users"
    is_random = True
    clusters: int = number(30, int, 1, 1000)
    k: int = number(10, int, 1, 1000)
    threshold: float = number(0.1, float, 0, 1)
    rounds: int = number(20, int, 0, 1000)

    def fit(self, setting: Setting) -> "Centroids":
        return Centroids(self, setting)


def matrix(ratings: Ratings, values: np.ndarray, device: torch.device) -> Tensor:
    arrays = ratings.starts.astype(np.int32), ratings.items, values
    starts, items, entries = (torch.from_numpy(array).to(device) for array in arrays)
    return sparse_rows(starts, items, entries, ratings.shape)


class Centroids(Fitted):
    model: Cluster

    def __init__(self, model: Cluster, setting: Setting) -> None:
        super().__init__(model, setting)
        by_item, device = self.ratings.by_item, setting.device
        members = torch.nn.functional.one_hot(self.partition(), model.clusters).double()
        counts = matrix(by_item, np.ones(len(by_item.values)), device) @ members
        self.has = (counts > 0).double()  # (items, clusters)
        rated = (matrix(by_item, by_item.values, device) @ members) / counts.clamp(min=1)
        self.deviations = (rated - rated.sum(0) / self.has.sum(0).clamp(min=1)) * self.has

    def partition(self) -> Tensor:
        """Lloyd's rounds, from lots that each user draws whoever else is there."""
        ratings, count, device = self.ratings, self.model.clusters, self.setting.device
        values = ratings.deviations.astype(np.float32)
        by_user = matrix(ratings, values, device)
        by_item = matrix(ratings.by_item, values[ratings.order_by_item], device)
        lots = seeds.lots(self.setting.seed, np.arange(ratings.user_count)[:, None])
        homes = torch.from_numpy(lots * count).to(device).long()
        for _ in range(self.model.rounds):
            members = torch.nn.functional.one_hot(homes, count).float()
            centres = (by_item @ members) / members.sum(0).clamp(min=1)
            earlier, homes = homes, (centres.square().sum(0) - 2 * (by_user @ centres)).argmin(1)
            if homes.equal(earlier):
                break
        return homes

    def weights(self, profiles: Ratings) -> Tensor:
        """(users, clusters): Pearson's correlation with each user's k nearest, else 0."""
        own, device = profiles.deviations, self.setting.device
        products, left, right = (
            matrix(profiles, values, device) @ table
            for values, table in (
                (own, self.deviations),
                (own**2, self.has),
                (own**0, self.deviations**2),
            )
        )
        found = torch.where(
            torch.minimum(left, right) > 1e-18, products / (left * right).sqrt(), 0
        ).round(decimals=9)
        nearest = found.argsort(dim=1, descending=True, stable=True)[:, : self.model.k]
        kept = torch.zeros_like(found).scatter_(1, nearest, found.gather(1, nearest))
        return kept * (kept >= self.model.threshold)

    def scores(self, users: np.ndarray) -> Tensor:
        return self.fold_in(self.ratings.take(users))

    def fold_in(self, profiles: Ratings) -> Tensor:
        weights = self.weights(profiles)
        found = (weights @ self.deviations.T).div_((weights @ self.has.T).clamp_(min=1e-12))
        return found.add_(torch.from_numpy(profiles.means).to(found)[:, None])

    def covers(self, users: np.ndarray, item: int) -> np.ndarray:
        return (self.weights(self.ratings.take(users)) @ self.has[item] > 0).cpu().numpy()
