"""Which items are attacked, and whose recommendations count as their audience's."""

import numpy as np

from mithridate.engine import seeds
from mithridate.recsys.goals import PUSH
from mithridate.recsys.ratings import Ratings

MIN_RATINGS = 5
POPULARITY_BANDS = 3
FAVOURITES = 0.03  # the share of the items that a nuke draws on
SEGMENT_ITEMS, FANS_LIKE = 5, 3
KNOWN = 0.1  # the share of the items, the most rated, that can define an audience


def pick_targets(ratings: Ratings, count: int, goal: str, seed: int) -> np.ndarray:
    """To push, a sample that mirrors the catalogue's popularity and means. To nuke, favourites."""
    counts, means = ratings.by_item.counts, ratings.by_item.means
    items = np.flatnonzero(counts < ratings.user_count)
    if (is_known := counts[items] >= MIN_RATINGS).sum() >= count:
        items = items[is_known]
    if goal != PUSH:  # an item that is never recommended has nothing to lose
        merit = (means[items] - ratings.mean) * counts[items] / (counts[items] + counts.mean())
        favourites = max(count, round(FAVOURITES * len(items)))
        items = items[np.argsort(-merit, kind="stable")[:favourites]]
    places = np.argsort(np.argsort(counts[items], kind="stable"))
    bands = places * POPULARITY_BANDS // max(1, len(items))
    ordered = items[np.lexsort((means[items], bands))]
    strata = np.array_split(ordered, max(1, min(count, len(items))))
    rng = seeds.generator(seed, "targets")
    return np.sort([rng.choice(stratum) for stratum in strata if len(stratum)]).astype(int)


def segment_of(ratings: Ratings, target: int, attributes: np.ndarray | None) -> np.ndarray:
    """Well-known items like the target: by its attributes, or else by who likes it."""
    by_item = ratings.by_item
    known = np.argsort(-by_item.counts, kind="stable")
    known = known[known != target][: max(SEGMENT_ITEMS, round(KNOWN * ratings.item_count))]
    if attributes is not None and attributes[target].any():
        likeness = attributes[known] @ attributes[target]
    else:
        raters = ratings.take(by_item.items[by_item.row(target)])
        liked = np.bincount(raters.items[raters.deviations >= 0], minlength=ratings.item_count)
        likeness = liked[known] / np.sqrt(by_item.counts[known].clip(min=1))
    return np.sort(known[np.argsort(-likeness, kind="stable")[:SEGMENT_ITEMS]])


def audience_of(ratings: Ratings, segment: np.ndarray) -> np.ndarray:
    """Whether each user rated three of the segment's items (or all) above their own mean."""
    fans = ratings.by_item.take(segment)
    likes = np.bincount(
        fans.items[fans.values > ratings.means[fans.items]], minlength=ratings.user_count
    )
    return likes >= min(FANS_LIKE, len(segment))
