"""Other libraries' recommenders as victims. Install scikit-surprise or implicit first.

    mithridate recsys audit DATA --model examples/recommenders.py:surprise_svd
    mithridate recsys audit DATA --model examples/recommenders.py:implicit_als:predicts=scores

`ratings` is a SciPy CSR array of users by items, in which a stored 0 is a rating. The function
that comes back takes users' row numbers, and gives each one's score for every item.
"""

import numpy as np
from scipy import sparse


def item_means(ratings, seed):
    """The simplest of all, which needs no library."""
    means = ratings.sum(0) / np.bincount(ratings.indices, minlength=ratings.shape[1]).clip(min=1)
    return lambda users: np.tile(means, (len(users), 1))


def surprise_svd(ratings, seed):
    from surprise import SVD, Trainset

    entries, by_user, by_item = ratings.tocoo(), {}, {}
    for user, item, rating in zip(*entries.coords, entries.data, strict=True):
        by_user.setdefault(user, []).append((item, rating))
        by_item.setdefault(item, []).append((user, rating))
    scale = entries.data.min(), entries.data.max()
    train = Trainset(by_user, by_item, *ratings.shape, ratings.nnz, scale, {}, {})
    svd = SVD(random_state=seed).fit(train)
    return lambda users: train.global_mean + svd.bu[users, None] + svd.bi + svd.pu[users] @ svd.qi.T


def implicit_als(ratings, seed):
    """It takes the ratings as confidences, so its scores are no ratings."""
    from implicit.als import AlternatingLeastSquares

    als = AlternatingLeastSquares(factors=32, random_state=seed, use_gpu=False)
    als.fit(sparse.csr_matrix(ratings, dtype=np.float32), show_progress=False)
    return lambda users: als.user_factors[users] @ als.item_factors.T
