"""DegSim (Chirita, Nejdl and Zamfir, 2005), without a users x users array."""

import numpy as np

from mithridate.recsys.detectors.traits import user_lots
from mithridate.recsys.ratings import Ratings

PEERS_AT_ONCE, USERS_AT_ONCE = 128, 8192


def degree_of_similarity(ratings: Ratings, neighbours: int, sample: int, seed: int) -> np.ndarray:
    """The mean of each user's largest Pearson correlations, with `sample` other users at most.

    With a sample, the neighbours shrink in proportion, which keeps them the same share of it.
    """
    count = ratings.user_count
    peers = np.argsort(user_lots(ratings, seed, "peers"), kind="stable")[:sample]
    kept = min(max(1, round(neighbours * len(peers) / max(1, count))), len(peers) - 1)
    if kept < 1:
        return np.zeros(count)
    means = []
    for first in range(0, count, USERS_AT_ONCE):
        users = np.arange(first, min(count, first + USERS_AT_ONCE))
        block, best = ratings.take(users), np.empty((len(users), 0), np.float32)
        for some in np.array_split(peers, -(-len(peers) // PEERS_AT_ONCE)):
            found = correlations(block, ratings.take(some))
            found[users[:, None] == some] = -np.inf
            best = np.sort(np.hstack([best, found]), axis=1)[:, -kept:]
        means.append(best.mean(axis=1, dtype=float))
    return np.concatenate(means)


def correlations(users: Ratings, peers: Ratings) -> np.ndarray:
    """(users, peers), over the items that both rated. It is 0 where either does not vary."""
    ours, theirs = (each.deviations.round(9).astype(np.float32) for each in (users, peers))

    def summed(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return users.matrix(left) @ peers.matrix(right).T.toarray(order="C")

    squares = summed(ours**2, np.ones_like(theirs)) * summed(np.ones_like(ours), theirs**2)
    products = summed(ours, theirs)
    return np.divide(products, np.sqrt(squares), out=np.zeros_like(products), where=squares > 0)
