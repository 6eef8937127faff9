"""Item kNN's loops, compiled.

The work goes item by item. An item's sums over real users are made once, each cell adds its
fakes', and a user is passed over once enough items beat the target. No items x items array is kept.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from mithridate.recsys.victims.base import ABOVE, COVERED, RANK, SCORE, TIE, TIED
from mithridate.recsys.victims.similarity import (
    CO_RATED,
    COSINE,
    Formula,
    Rows,
    add_pairs,
    gather,
    kernel,
    weigh,
)


class Crowd(NamedTuple):
    """Users' ratings as the similarity takes them."""

    by_user: Rows
    by_item: Rows


class Rule(NamedTuple):
    formula: Formula
    k: int
    attributes: np.ndarray


class Asking(NamedTuple):
    """The users whose scores are wanted."""

    ratings: Rows
    means: np.ndarray


class Audience(NamedTuple):
    users: Asking
    by_item: Rows
    phases: np.ndarray  # a user's rank is estimated from every `stride`-th item, from this one on
    stride: int
    top: int


class Injected(NamedTuple):
    fakes: Crowd
    bounds: np.ndarray  # cell c has the fakes bounds[c]:bounds[c + 1]
    targets: np.ndarray
    moments: np.ndarray  # (cells, 2, items): the items' centres and norms


class Item(NamedTuple):
    """One item's likeness to all the others."""

    number: Any
    sums: np.ndarray
    prior: np.ndarray  # from the attributes
    weights: np.ndarray


@kernel
def reweigh(item: Item, others: np.ndarray, moments: np.ndarray, rule: Rule) -> None:
    own = moments[0, item.number], moments[1, item.number]
    weigh(item.weights, others, item.sums, rule.formula, own, moments, item.prior)
    item.weights[item.number] = 0


@kernel
def clean_item(number: int, real: Crowd, moments: np.ndarray, rule: Rule) -> Item:
    count, attributes = moments.shape[1], rule.attributes
    item = Item(np.int64(number), np.empty((count, 6)), np.zeros(count), np.empty(count, np.int32))
    gather(item.sums, real.by_item, number, real.by_user)
    for feature in np.flatnonzero(attributes[number]):
        own = (1 - rule.formula.share) * attributes[number, feature]
        for other in range(count):
            item.prior[other] += own * attributes[other, feature]
    reweigh(item, np.arange(count).astype(np.uint32), moments, rule)
    return item


@kernel
def attacked_weights(
    clean: Item, spare: np.ndarray, everyone: np.ndarray, injected: Injected, cell: int, rule: Rule
) -> np.ndarray:
    """The item's weights with a cell's fakes. `spare` equals its sums, before and after."""
    by_user, by_item = injected.fakes.by_user, injected.fakes.by_item
    first, last = by_item.starts[clean.number], by_item.starts[clean.number + 1]
    raters, values = by_item.ids[first:last], by_item.values[first:last]
    low, high = (
        np.searchsorted(raters, injected.bounds[cell]),
        np.searchsorted(raters, injected.bounds[cell + 1]),
    )
    add_pairs(spare, raters[low:high], values[low:high], by_user)
    starts, ids, sums = by_user.starts, by_user.ids, clean.sums
    is_touched, touched, count = (
        np.zeros(len(sums), np.bool_),
        np.empty(len(sums) + 1, np.uint32),
        0,
    )
    for fake in raters[low:high]:
        for place in range(starts[fake], starts[fake + 1]):
            touched[count] = ids[place]
            count += not is_touched[ids[place]]
            is_touched[ids[place]] = True
    item = Item(clean.number, spare, clean.prior, clean.weights.copy())
    # Only the cosine of whole profiles changes for pairs that no fake has rated together.
    reweigh(
        item,
        everyone if rule.formula.definition == COSINE else touched[:count],
        injected.moments[cell],
        rule,
    )
    for other in touched[:count]:
        for column in range(6):
            spare[other, column] = sums[other, column]
    return item.weights


@kernel
def kth_largest(keys: np.ndarray, size: Any, k: int) -> Any:
    """Of the positive `keys[:size]`; or any positive value with no more than k from it up.

    Each halving is a pass without branches, which is much faster than a heap at these sizes.
    """
    low, high, middle = np.int32(1), np.int32(2**30 + 1), np.int32(0)
    while low < high:
        count, over, under = np.int32(0), high, low
        for place in range(size):
            key = keys[place]
            count = np.int32(count + (key > middle))
            over = min(over, key if key > middle else high)
            under = max(under, low if key > middle else key)
        if count == k or (count < k and not middle):
            return over
        low, high = (over, high) if count > k else (low, under)
        middle = np.int32(low + (high - low) // 2)
    return low


@njit(inline="always")
def nearest(
    weights: np.ndarray,
    ids: np.ndarray,
    start: Any,
    stop: Any,
    keys: np.ndarray,
    near: np.ndarray,
    k: int,
) -> Any:
    """Put the k best positive weights of these ids in `keys`, and their places in `near`."""
    size = np.uint64(0)
    for place in range(start, stop):
        keys[size], near[size] = weights[ids[place]], place
        size += np.uint64(weights[ids[place]] > 0)
    if size <= k:
        return size
    least, ties, kept = kth_largest(keys, size, k), k, np.uint64(0)
    for place in range(size):
        ties -= keys[place] > least
    for place in range(size):  # a tie goes to the earlier item
        key = keys[place]
        ties -= key == least
        keys[kept], near[kept] = key, near[place]
        kept += np.uint64(key >= least + (ties < 0))
    return kept


@kernel
def predict(
    item: int,
    weights: np.ndarray,
    centres: np.ndarray,
    asking: Asking,
    users: np.ndarray,
    rule: Rule,
) -> np.ndarray:
    """(2, users): their scores for the item, and the total weight behind each."""
    starts, ids, values = asking.ratings.starts, asking.ratings.ids, asking.ratings.values
    found, keys = np.empty((2, len(users))), np.empty(len(weights), np.int32)
    near, means = np.empty(len(weights) + 1, np.uint64), asking.means
    for number in range(len(users)):
        start, stop, term, total = starts[users[number]], starts[users[number] + 1], 0.0, 0.0
        if stop - start <= rule.k:  # there is nothing to choose, and a weight of 0 adds nothing
            for place in range(start, stop):
                term += weights[ids[place]] * (values[place] - centres[ids[place]])
                total += weights[ids[place]]
        else:
            for place in range(nearest(weights, ids, start, stop, keys, near, rule.k)):
                term += keys[place] * (values[near[place]] - centres[ids[near[place]]])
                total += keys[place]
        fallback = means[users[number]] if rule.formula.definition == CO_RATED else centres[item]
        found[0, number], found[1, number] = (
            centres[item] + term / total if total else fallback,
            total,
        )
    return found


@kernel
def score_pairs(
    pairs: Rows, items: np.ndarray, asking: Asking, real: Crowd, moments: np.ndarray, rule: Rule
) -> None:
    """Fill in the values of `pairs`, which lists the asking users by item."""
    for item in items:
        first, last = pairs.starts[item], pairs.starts[item + 1]
        if first < last:
            weights = clean_item(item, real, moments, rule).weights
            scores = predict(item, weights, moments[0], asking, pairs.ids[first:last], rule)
            for number in range(scores.shape[1]):
                pairs.values[np.int64(first) + number] = scores[0, number]


@kernel
def tally(
    standings: np.ndarray, users: np.ndarray, scores: np.ndarray, counted: int, stride: int
) -> None:
    """One more item against the target: counted for the first users, and sampled for the rest."""
    for number in range(len(users)):
        user = users[number]
        lead = scores[0, number] - standings[user, SCORE]
        if number < counted:
            standings[user, ABOVE] += lead > TIE
            standings[user, TIED] += abs(lead) <= TIE
        else:
            standings[user, RANK] += stride * (0.5 * (lead > TIE) + 0.5 * (lead >= -TIE))


@kernel
def reaches(asking: Asking, moments: np.ndarray, rule: Rule) -> np.ndarray:
    """(cells, users): the most by which a score can exceed its item's centre."""
    starts, ids, values = asking.ratings.starts, asking.ratings.ids, asking.ratings.values
    found = np.empty((len(moments), len(asking.means)))
    for cell in range(len(moments)):
        for user, mean in enumerate(asking.means):
            most = mean if rule.formula.definition == CO_RATED else 0.0  # with no neighbour
            for place in range(starts[user], starts[user + 1]):
                most = max(most, values[place] - moments[cell, 0, ids[place]])
            found[cell, user] = most
    return found


@kernel
def all_standings(
    real: Crowd, injected: Injected, audience: Audience, order: np.ndarray, rule: Rule
) -> np.ndarray:
    """The targets come first, each for its own cells. Then come the other items, in `order`."""
    cells, size, by_item = len(injected.targets), len(audience.phases), audience.by_item
    found, waiting = np.zeros((cells, size, 5)), np.empty((cells, size), np.uint32)
    counts, users = np.zeros(cells, np.int64), np.empty(2 * size + 1, np.uint32)
    everyone = np.arange(len(order)).astype(np.uint32)
    reach = reaches(audience.users, injected.moments, rule)
    for turn in range(-cells, len(order)):
        item = injected.targets[turn + cells] if turn < 0 else order[turn]
        clean, is_free = clean_item(item, real, injected.moments[0], rule), np.ones(size, np.bool_)
        for place in range(by_item.starts[item], by_item.starts[item + 1]):
            is_free[by_item.ids[place]] = False
        spare = clean.sums.copy()
        sampled = np.flatnonzero(
            is_free & ((audience.phases == turn % audience.stride) | (turn < 0))
        )
        for cell in range(turn + cells, turn + cells + 1) if turn < 0 else range(0, cells):
            if turn >= 0 and item == injected.targets[cell]:
                continue
            standings, centre, kept, count = found[cell], injected.moments[cell, 0, item], 0, 0
            for place in range(counts[cell]):
                user = waiting[cell, place]
                waiting[cell, kept], users[count] = user, user
                is_open = standings[user, ABOVE] < audience.top
                may_win = centre + reach[cell, user] >= standings[user, SCORE] - 2 * TIE
                kept, count = kept + is_open, count + (is_open & may_win & is_free[user])
            for place in range(len(sampled)):
                users[count + place] = sampled[place]
            counts[cell], asked = kept, users[: count + len(sampled)]
            weights = attacked_weights(clean, spare, everyone, injected, cell, rule)
            scores = predict(item, weights, injected.moments[cell, 0], audience.users, asked, rule)
            if turn >= 0:
                tally(standings, asked, scores, count, audience.stride)
                continue
            for place, user in enumerate(asked):
                standings[user, SCORE], standings[user, COVERED] = (
                    scores[0, place],
                    scores[1, place] > 0,
                )
                standings[user, RANK], waiting[cell, place] = 1, user
            counts[cell] = len(asked)
    return found
