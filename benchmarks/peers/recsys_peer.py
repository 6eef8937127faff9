"""LensKit's or implicit's side of benchmarks/recsys.py. It runs in the peers' own environment.

    python recsys_peer.py MODEL CELLS.npz

Each core refits cells of its own on one thread, which is faster than sharing each cell out.
Prints the seconds per cell, and each cell's mean prediction and hit ratio, as JSON.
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

TOP, FACTORS = 10, 32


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


def cell(number):
    model, arrays = sys.argv[1], np.load(sys.argv[2])
    real, target = arrays["real"], int(arrays["targets"][number])
    rows, run = np.vstack([real, arrays[f"cell {number}"]]), RUNS[model == "mf"]
    users = np.setdiff1d(real[:, 0], real[real[:, 1] == target, 0]).astype(int)
    some = np.vstack([rows[:2000], arrays[f"cell {number}"]])
    run(model, some, np.arange(1), target)  # imports, before the clock starts
    start = time.perf_counter()
    return run(model, rows, users, target), time.perf_counter() - start


RUNS = lenskit_cell, implicit_cell

if __name__ == "__main__":
    count, cores = len(np.load(sys.argv[2])["targets"]), len(os.sched_getaffinity(0))
    with get_context("spawn").Pool(cores) as pool:
        results, times = zip(*pool.map(cell, range(count), chunksize=1), strict=True)
    print(json.dumps({"seconds": sum(times) / count / cores, "results": results}, default=float))
