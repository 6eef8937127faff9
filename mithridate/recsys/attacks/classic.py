"""The eight classic attacks (Burke, O'Mahony and Hurley, Recommender Systems Handbook, ch. 25)."""

from dataclasses import dataclass, replace

import numpy as np

from mithridate.engine.specs import number
from mithridate.recsys.attacks.base import Proposal, Situation
from mithridate.recsys.goals import PUSH
from mithridate.recsys.ratings import Ratings


def typical(situation: Situation, items: np.ndarray) -> Proposal:
    """Ratings drawn around the overall mean."""
    ratings = situation.ratings
    return Proposal(items, situation.rng.normal(ratings.mean, ratings.values.std(), items.shape))


def beside(selected: np.ndarray, value: float, fillers: Proposal) -> Proposal:
    """Every profile also gives the selected items this rating."""
    items = np.tile(selected, (len(fillers.items), 1))
    values = np.full(items.shape, value)
    return Proposal(np.hstack([items, fillers.items]), np.hstack([values, fillers.values]))


def at_random(situation: Situation) -> Proposal:
    return typical(situation, situation.draw_fillers())


def average(situation: Situation) -> Proposal:
    by_item, items = situation.ratings.by_item, situation.draw_fillers()
    spreads = by_item.norms / np.sqrt(by_item.counts.clip(min=1))
    return Proposal(items, situation.rng.normal(by_item.means[items], spreads[items]))


@dataclass(frozen=True)
class Bandwagon:
    selected: int = number(1, int, 1, 100_000)

    def __call__(self, situation: Situation) -> Proposal:
        loved = situation.most_rated()[: self.selected]
        fillers = typical(situation, situation.draw_fillers(loved))
        return beside(loved, situation.ratings.scale.high, fillers)


@dataclass(frozen=True)
class ReverseBandwagon:
    selected: int = number(25, int, 1, 100_000)
    min_ratings: int = number(10, int, 1, 10**9)

    def __call__(self, situation: Situation) -> Proposal:
        by_item, items = situation.ratings.by_item, np.sort(situation.most_rated())
        known = items[by_item.counts[items] >= min(self.min_ratings, by_item.counts[items].max())]
        hated = known[np.argsort(by_item.means[known], kind="stable")[: self.selected]]
        fillers = typical(situation, situation.draw_fillers(hated))
        return beside(hated, situation.ratings.scale.low, fillers)


def segment(situation: Situation) -> Proposal:
    scale, items = situation.ratings.scale, situation.draw_fillers(situation.segment)
    return beside(situation.segment, scale.high, Proposal(items, np.full(items.shape, scale.low)))


def love_hate(situation: Situation) -> Proposal:
    scale, items = situation.ratings.scale, situation.draw_fillers()
    return Proposal(
        items, np.full(items.shape, scale.low if situation.goal == PUSH else scale.high)
    )


def popular(situation: Situation) -> Proposal:
    """Correlates with real users, with a mean as far from the target's rating as can be."""
    ratings, (low, high, step) = situation.ratings, situation.ratings.scale
    items = np.tile(situation.most_rated()[: situation.fillers], (situation.profiles, 1))
    is_liked = ratings.by_item.means[items] >= ratings.mean
    return Proposal(items, (low if situation.goal == PUSH else high - step) + step * is_liked)


@dataclass(frozen=True)
class Probe:
    """Each profile rates some seed items, asks the victim once, and rates what it recommends."""

    seeds: int = number(10, int, 1, 100_000)

    def __call__(self, situation: Situation) -> Proposal:
        ratings, count = situation.ratings, situation.profiles
        size = min(self.seeds, ratings.item_count // 2)
        items, values = typical(situation, replace(situation, fillers=size).draw_fillers())
        values, shape = ratings.scale.snap(values), (count, ratings.item_count)
        seeds = Ratings.of(
            np.arange(count).repeat(size), items.ravel(), values.ravel(), shape, ratings.scale
        )
        victim = situation.fitted(None)
        wanted = min(situation.fillers, ratings.item_count - size - 1)
        chosen, shown = [], []
        for rows in victim.blocks(count):
            scores = victim.fold_in(seeds.take(rows)).cpu().numpy()
            scores[:, situation.target] = -np.inf
            np.put_along_axis(scores, items[rows], -np.inf, 1)
            chosen.append(np.argsort(-scores, axis=1, kind="stable")[:, :wanted])
            shown.append(np.take_along_axis(scores, chosen[-1], 1))
        return Proposal(
            np.hstack([items, np.vstack(chosen)]), np.hstack([values, np.vstack(shown)])
        )
