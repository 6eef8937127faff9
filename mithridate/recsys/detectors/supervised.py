"""Boosted trees on profile features, taught by labels or else by simulated attacks.

Users fall into folds by their profiles, and each is judged by trees that never saw their fold.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, cycle, islice
from typing import Any, NamedTuple, NoReturn

import numpy as np

from mithridate.engine import seeds
from mithridate.engine.errors import InputError
from mithridate.engine.specs import choice, number
from mithridate.recsys.attacks import ATTACKS
from mithridate.recsys.attacks.base import Disguise, Situation, make_profiles
from mithridate.recsys.detectors.base import Briefing, Detector, Verdict, explained
from mithridate.recsys.detectors.features import oddness, profile_features
from mithridate.recsys.detectors.pca import loadings
from mithridate.recsys.detectors.traits import (
    blindness,
    fame,
    item_counts,
    residuals,
    user_lots,
    user_maxima,
    user_means,
)
from mithridate.recsys.ratings import Ratings
from mithridate.recsys.targets import segment_of

SIMULATED = "random", "average", "bandwagon", "segment", "love-hate", "reverse-bandwagon", "popular"
ATTACKS_BY_COPY = 14, 14, 7, 7, 3, 3
FAKE_SHARE, MAX_PROFILES = 0.1, 200  # of each copy, and of each attack
MIN_FILLER, MAX_FILLERS = 0.01, 4000
ROOM = 30  # for the target and the selected items in the fillers' pool
DISGUISES = (
    Disguise(),
    Disguise(),
    Disguise(noise=0.2, user_shift=0.2, target_shift=0.5),
    Disguise(popular=0.2),
)
PEERS = 256
SIMULATED_RATINGS, REAL_LESSONS = 20_000_000, 20_000  # over all copies, and users from each


def describe(ratings: Ratings, seed: int, with_company: bool) -> dict[str, np.ndarray]:
    """The classic features, some of ours, and what the other raters of a user's items are like.

    The last tell real spammers apart, but in a simulation they only reflect the attack's size.
    """
    known, errors = fame(ratings), residuals(ratings)
    mean_fame = user_means(ratings, known)
    own = {
        "number of ratings": ratings.counts.astype(float),
        "mean rating": ratings.means,
        "spread of ratings": ratings.norms / np.sqrt(ratings.counts.clip(min=1)),
        "share of top ratings": user_means(ratings, np.isclose(ratings.values, ratings.scale.high)),
        "mean popularity of items": mean_fame,
        "spread in popularity": user_means(ratings, np.abs(known - mean_fame[ratings.users])),
        "share of obscure items": user_means(ratings, known < 0.5),
        "excess over the items' means": user_means(ratings, errors),
    }
    if with_company:
        own |= {f"co-raters' {name}": among_co_raters(ratings, each) for name, each in own.items()}
    rest = {
        "top popularity of items": user_maxima(ratings, known),
        "mean rating of items": user_means(ratings, ratings.values - errors),
        "odds of a draw by lot": blindness(ratings, mean_fame),
        "weight in the main tastes": loadings(ratings, 3, seed) * ratings.user_count,
    }
    classic = profile_features(ratings, PEERS, seed)
    del classic["LengthVar"]  # its scale changes with the attack, and the length itself is here
    return classic | own | rest


def among_co_raters(ratings: Ratings, values: np.ndarray) -> np.ndarray:
    """The mean of a figure over an item's other raters, averaged over each user's shared items."""
    own, others = values[ratings.users], item_counts(ratings)[ratings.items] - 1
    means = (np.bincount(ratings.items, own)[ratings.items] - own) / others.clip(min=1)
    return user_means(ratings, means) / user_means(ratings, others > 0).clip(min=1e-9)


class Lessons(NamedTuple):
    table: np.ndarray  # (users, features)
    labels: np.ndarray
    lots: np.ndarray

    @classmethod
    def of(cls, ratings: Ratings, labels: np.ndarray, seed: int, with_company: bool) -> "Lessons":
        table = as_table(describe(ratings, seed, with_company))
        columns = table, labels, user_lots(ratings, seed, "folds")
        return cls(*(column[labels >= 0] for column in columns))


def as_table(features: dict[str, np.ndarray]) -> np.ndarray:
    """Rounded, so that the order in which sums were taken decides no split."""
    return np.column_stack(list(features.values())).round(10).astype(np.float32)


def no_victim(_: object) -> NoReturn:
    raise AssertionError("the simulated attacks ask no model")


def simulate(
    ratings: Ratings, name: str, profiles: int, targets: np.ndarray, rng: np.random.Generator
) -> Iterator[Ratings]:
    """One attack on one target, in batches that differ in disguise and filler size."""
    attack, target = ATTACKS[name], int(rng.choice(targets))
    goal, segment = str(rng.choice(attack.goals)), segment_of(ratings, target, None)
    count = max(1, profiles // len(DISGUISES))
    for disguise in DISGUISES:
        pool = disguise.popular * ratings.item_count - ROOM
        if pool < 1:
            disguise, pool = Disguise(), ratings.item_count
        fillers = int(np.clip(pool * MIN_FILLER ** rng.random(), 1, MAX_FILLERS))
        situation = Situation(ratings, target, goal, count, fillers, rng, segment, no_victim)
        yield make_profiles(attack, disguise, situation)


def rehearsals(briefing: Briefing, names: list[str]) -> Iterator[Lessons]:
    """Copies of the ratings, each under many small attacks."""
    ratings, rng = briefing.ratings, seeds.generator(briefing.seed, "rehearsals")
    targets = np.setdiff1d(np.arange(ratings.item_count), briefing.spared)
    if not len(targets):
        raise InputError("the supervised detector needs an item to train on that is no target")
    if not ratings.scale.step:
        raise InputError("every rating is the same, so no attack can be simulated; give labels")
    turns = cycle(names)
    copies = max(2, SIMULATED_RATINGS // len(ratings.values))
    is_lesson = user_lots(ratings, briefing.seed, "lessons") < REAL_LESSONS / ratings.user_count
    for attacks in ATTACKS_BY_COPY[:copies]:
        size = int(np.clip(FAKE_SHARE * ratings.user_count / attacks, 3, MAX_PROFILES))
        fakes = [simulate(ratings, name, size, targets, rng) for name in islice(turns, attacks)]
        poisoned = ratings.plus(*chain(*fakes))
        labels = (np.arange(poisoned.user_count) >= ratings.user_count).astype(int)
        labels[: ratings.user_count][~is_lesson] = -1
        yield Lessons.of(poisoned, labels, briefing.seed, with_company=False)


def train(lessons: Lessons, is_used: np.ndarray) -> Any:
    from sklearn.dummy import DummyClassifier
    from sklearn.ensemble import HistGradientBoostingClassifier

    rows = np.flatnonzero(is_used)
    rows = rows[np.lexsort((lessons.labels[rows], lessons.lots[rows]))]
    if len(np.unique(lessons.labels[rows])) < 2:
        return DummyClassifier().fit(lessons.table[[0, 0]], [0, 1])
    trees = HistGradientBoostingClassifier(
        max_leaf_nodes=15, max_bins=63, l2_regularization=1.0, early_stopping=False, random_state=0
    )
    return trees.fit(lessons.table[rows], lessons.labels[rows])


@dataclass(frozen=True)
class Jury:
    models: list[Any]  # by the fold that each did not see
    threshold: float
    seed: int
    with_company: bool

    def __call__(self, ratings: Ratings) -> Verdict:
        features = describe(ratings, self.seed, self.with_company)
        table, scores = as_table(features), np.zeros(ratings.user_count)
        folds = (user_lots(ratings, self.seed, "folds") * len(self.models)).astype(int)
        for fold, model in enumerate(self.models):
            if (rows := (folds == fold) & (ratings.counts > 0)).any():
                scores[rows] = model.predict_proba(table[rows])[:, 1]
        oddest = np.abs([oddness(ratings, column) for column in table.T]).argmax(axis=0)
        names, usual = list(features), np.median(table, axis=0)

        def reason(user: int) -> str:
            return (
                f"The classifier gives {scores[user]:.0%}; the least usual feature is "
                f"{names[oddest[user]]}, at {table[user, oddest[user]]:.3g} "
                f"against a median of {usual[oddest[user]]:.3g}"
            )

        flagged = scores > self.threshold
        return Verdict(scores, flagged, explained(flagged, reason))


@dataclass(frozen=True)
class Supervised(Detector):
    name = "supervised"
    summary = "Boosted trees, taught by labels or by simulated attacks"
    uses_labels = True

    folds: int = number(5, int, 2, 100)
    threshold: float = number(0.5, float, 0, 1)
    without: str = choice("none", ("none", *SIMULATED))  # an attack left out of the simulations

    def prepare(self, briefing: Briefing) -> Callable[[Ratings], Verdict]:
        lessons = self.lessons(briefing)
        folds = (lessons.lots * self.folds).astype(int)
        models = [train(lessons, folds != fold) for fold in range(self.folds)]
        return Jury(models, self.threshold, briefing.seed, briefing.labels is not None)

    def lessons(self, briefing: Briefing) -> Lessons:
        if briefing.labels is None:
            parts = rehearsals(briefing, [name for name in SIMULATED if name != self.without])
            return Lessons(*map(np.concatenate, zip(*parts, strict=True)))
        if not ((briefing.labels == 0).any() and (briefing.labels == 1).any()):
            raise InputError("the supervised detector needs labels of both fake and real users")
        return Lessons.of(briefing.ratings, briefing.labels, briefing.seed, with_company=True)
