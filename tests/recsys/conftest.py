import numpy as np
import pytest
import torch

from mithridate.recsys.attacks import find_attack
from mithridate.recsys.attacks.base import Situation, make_profiles
from mithridate.recsys.ratings import Ratings, Scale
from mithridate.recsys.targets import segment_of
from mithridate.recsys.victims import find_model
from mithridate.recsys.victims.base import Setting

CPU = torch.device("cpu")


def tastes(users=40, items=30, density=0.3, seed=0, low=1):
    """Whole ratings of low rank, as (users, items) with NaN for none. Early items are popular."""
    rng = np.random.default_rng(seed)
    scores = (
        rng.normal(size=(users, 2)) @ rng.normal(size=(2, items)) * 0.6
        + rng.normal(size=items) * 0.6
    )
    table = (scores + rng.normal(3.3, 0.4, scores.shape)).round().clip(1, 5) + low - 1
    chances = 1 / (np.arange(items) + items / 15)
    table[rng.random(table.shape) > chances * density / chances.mean()] = np.nan
    return table


def sparse(table, scale=None):
    users, items = np.nonzero(~np.isnan(table))
    values = table[users, items]
    return Ratings.of(users, items, values, table.shape, scale or Scale.of(values))


def dense(ratings):
    table = np.full(ratings.shape, np.nan)
    table[ratings.users, ratings.items] = ratings.values
    return table


def genres(items):
    flags = np.random.default_rng(0).random((items, 4)) < 0.4
    return flags / np.sqrt(flags.sum(1, keepdims=True)).clip(min=1)


def fit(spec, ratings, device=CPU, seed=0):
    return find_model(spec).fit(Setting(ratings, seed, device, genres(ratings.item_count)))


def fakes(spec, ratings, target, profiles=5, fillers=8, goal="push", seed=0, victim="user-knn"):
    def fitted(model):
        return model.fit(Setting(ratings, 1, CPU)) if model else fit(victim, ratings)

    rng, segment = np.random.default_rng(seed), segment_of(ratings, target, None)
    situation = Situation(ratings, target, goal, profiles, fillers, rng, segment, fitted)
    return make_profiles(*find_attack(spec), situation)


def write_ratings(file, table, timed=True):
    rng, lines = np.random.default_rng(0), ["userId,movieId,rating" + ",timestamp" * timed]
    for user, item in np.argwhere(~np.isnan(table)):
        lines.append(
            f"{user + 1},{item:03},{table[user, item]:g}"
            + f",{rng.integers(10**9, 11 * 10**8)}" * timed
        )
    file.write_text("\n".join(lines))
    return file


@pytest.fixture
def ratings_file(tmp_path):
    return write_ratings(tmp_path / "ratings.csv", tastes(120, 80, 0.2))
