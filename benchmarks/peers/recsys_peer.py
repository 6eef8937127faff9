"""The other libraries' side of cases/recsys.py. It runs in their own environment.

    python recsys_peer.py PEER MODEL CELLS.npz CORES

Each core refits cells of its own on one thread, which is faster than sharing each cell out.
Prints the seconds per cell, each cell's mean prediction and hit ratio, and any RMSE, as JSON.
"""

import json
import os
import sys
import time
from multiprocessing import get_context

for name in ("OMP", "OPENBLAS", "MKL", "LK", "RAYON"):
    os.environ[f"{name}_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
from scipy import sparse  # noqa: E402

TOP, FACTORS, LISTED_USERS, HELD_OUT = 10, 32, 10, 0.1


def lenskit_cell(model, rows, users, target):
    import pandas as pd
    from lenskit.data import ItemList, RecQuery, from_interactions_df
    from lenskit.knn import ItemKNNScorer, UserKNNScorer

    columns = {"user_id": rows[:, 0].astype(int), "item_id": rows[:, 1].astype(int)}
    data = from_interactions_df(pd.DataFrame(columns | {"rating": rows[:, 2]}))
    scorer = (UserKNNScorer if model == "user-knn" else ItemKNNScorer)(max_nbrs=20)
    scorer.train(data)
    items, found = ItemList(item_ids=data.items.ids(), vocabulary=data.items), []
    means = data.item_stats()["mean_rating"].to_numpy()
    for user in users:
        history = data.user_row(user)
        scores = np.array(scorer(RecQuery(user_id=user, history_items=history), items).scores())
        fallback = history.field("rating").mean() if model == "user-knn" else means
        scores = np.where(np.isnan(scores), fallback, scores)  # as ours, with no neighbour
        scores[history.numbers()] = np.nan
        own = scores[data.items.number(target)]
        found.append((own, (scores >= own).sum() <= TOP))
    predictions, hits = np.array(found).T
    return float(np.mean(predictions.clip(rows[:, 2].min(), rows[:, 2].max()))), hits.mean()


def implicit_cell(model, rows, users, target):
    from implicit.als import AlternatingLeastSquares

    matrix = sparse.csr_matrix((rows[:, 2].astype(np.float32), rows[:, :2].astype(int).T))
    als = AlternatingLeastSquares(FACTORS, num_threads=1, random_state=0, use_gpu=False)
    als.fit(matrix, show_progress=False)
    lists, _ = als.recommend(users, matrix[users], TOP)
    scores = als.user_factors[users] @ als.item_factors[target]
    return float(scores.mean()), (lists == target).any(1).mean()


def surprise_fit(model, rows):
    import pandas as pd
    from surprise import SVD, Dataset, KNNWithMeans, Reader

    frame = pd.DataFrame(
        {"u": rows[:, 0].astype(int), "i": rows[:, 1].astype(int), "r": rows[:, 2]}
    )
    data = Dataset.load_from_df(frame, Reader(rating_scale=(frame.r.min(), frame.r.max())))
    similarity = {"name": "pearson", "user_based": model == "user-knn"}
    if model == "mf":
        return SVD(FACTORS, random_state=0).fit(data.build_full_trainset())
    return KNNWithMeans(20, sim_options=similarity, verbose=False).fit(data.build_full_trainset())


def surprise_cell(model, rows, users, target):
    """kNN predicts a pair at a time, so a few users' lists stand for all, and give no hit ratio."""
    fitted = surprise_fit(model, rows)
    known, mean = fitted.trainset, np.mean([fitted.predict(u, target).est for u in users.tolist()])
    inner = [known.to_inner_uid(user) for user in users.tolist()]
    if model == "mf":
        scores = fitted.pu[inner] @ fitted.qi.T + fitted.bi
        for row, user in enumerate(inner):
            scores[row, [item for item, _ in known.ur[user]]] = -np.inf
        return mean, ((scores >= scores[:, [known.to_inner_iid(target)]]).sum(1) <= TOP).mean()
    some, start = inner[:: -(-len(inner) // LISTED_USERS)], time.perf_counter()
    for user in some:
        for item in set(known.all_items()) - {item for item, _ in known.ur[user]}:
            fitted.estimate(user, item)
    return mean, None, (time.perf_counter() - start) * (len(inner) / len(some) - 1)


def surprise_rmse(real):
    held = np.random.default_rng(0).random(len(real)) < HELD_OUT
    fitted = surprise_fit("mf", real[~held])
    errors = [fitted.predict(int(u), int(i)).est - rating for u, i, rating in real[held]]
    return np.sqrt(np.mean(np.square(errors)))


def cell(number):
    run, model, arrays = RUNS[sys.argv[1]], sys.argv[2], np.load(sys.argv[3])
    real, target = arrays["real"], int(arrays["targets"][number])
    rows = np.vstack([real, arrays[f"cell {number}"]])
    users = np.setdiff1d(real[:, 0], real[real[:, 1] == target, 0]).astype(int)
    some = np.vstack([rows[:2000], arrays[f"cell {number}"]])
    run(model, some, np.arange(1), target)  # imports, before the clock starts
    start = time.perf_counter()
    prediction, hit_ratio, *spared_seconds = run(model, rows, users, target)
    return (prediction, hit_ratio), time.perf_counter() - start + sum(spared_seconds)


RUNS = {"lenskit": lenskit_cell, "implicit": implicit_cell, "surprise": surprise_cell}

if __name__ == "__main__":
    arrays, cores = np.load(sys.argv[3]), int(sys.argv[4])
    count = len(arrays["targets"])
    with get_context("spawn").Pool(cores) as pool:
        results, times = zip(*pool.map(cell, range(count), chunksize=1), strict=True)
    found = {"seconds": sum(times) / count / cores, "results": results}
    if sys.argv[1:3] == ["surprise", "mf"]:
        found["rmse"] = surprise_rmse(arrays["real"])
    print(json.dumps(found, default=float))
