"""A sweep of 60 cells beside LensKit and implicit, on the same ratings, profiles and cores.

    python -m benchmarks.recsys DATA --peer PYTHON --model user-knn --model item-knn --model mf
    python -m benchmarks.recsys FOLDER --generate    writes 10 million ratings, and their items

Our time is a whole call of the Python API: it reads the file, makes the profiles, tests on held-out
ratings, measures, and writes the tables and the report. The peer's is its mean over some of the
same cells, for refitting and scoring alone.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.timing import timed
from mithridate import recsys
from mithridate.recsys.data import read_ratings

PEER = Path(__file__).parent / "peers" / "recsys_peer.py"
ATTACKS, SIZE = ["random", "average", "bandwagon", "segment", "love-hate", "popular"], 0.03


def sweep(file, model):
    """Its seconds through the API and through the command line, and its result."""
    recsys.audit(
        [(user, item, user * item % 5) for user in range(9) for item in range(user, 20)],
        model=model,
    )
    with tempfile.TemporaryDirectory() as out:
        options = {"model": model, "attack_size": SIZE, "seed": 1, "workers": 1}
        seconds, result = timed(
            lambda: recsys.audit(file, attack=ATTACKS, out=f"{out}/api", **options)
        )
        command = [sys.executable, "-m", "mithridate", "recsys", "audit", file, f"--out={out}/cli"]
        command += [f"--attack={attack}" for attack in ATTACKS]
        command += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        cli_seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True))
    return seconds, cli_seconds, result


def peer(python, model, data, edits, cells):
    ratings = data.ratings
    arrays = {"real": np.column_stack([ratings.users, ratings.items, ratings.values])}
    for number, cell in enumerate(cells):
        own = edits.filter(
            (pc.field("attack") == cell["attack"]) & (pc.field("target") == cell["target"])
        )
        users = ratings.user_count + pc.index_in(own["user"], own["user"].unique()).to_numpy()
        arrays[f"cell {number}"] = np.column_stack(
            [users, pc.index_in(own["item"], data.items), own["rating"]]
        )
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, targets=[data.item(cell["target"], "") for cell in cells], **arrays)
        done = subprocess.run([python, PEER, model, file.name], capture_output=True, text=True)
    return sys.exit(done.stderr) if done.returncode else json.loads(done.stdout.splitlines()[-1])


def compare(given, name):
    """The kNN models are timed under LensKit's definition too, where the answers should agree."""
    data, theirs = read_ratings(given.data), None
    for model in [name, *[f"{name}:similarity=cosine"] * name.endswith("knn")]:
        seconds, cli_seconds, result = sweep(given.data, model)
        count = len(result.outcomes)
        cells = result.outcomes.to_pylist()[13 :: count // given.cells][: given.cells]
        theirs = theirs or peer(given.peer, name, data, result.edits, cells)
        whole = count * theirs["seconds"]
        print(
            f"{model}: {1000 * seconds / count:.1f} ms a cell against "
            f"{1000 * theirs['seconds']:.0f}: {whole / seconds:.1f}x; "
            f"command line {cli_seconds:.1f} s: {whole / cli_seconds:.1f}x",
            flush=True,
        )
    if name.endswith("knn"):
        ours = [(cell["prediction_after"], cell["hit_ratio_worst_tie"]) for cell in cells]
        gaps = np.abs(np.subtract(ours, theirs["results"])).max(0)
        print("  largest gaps: {:.4f} in mean prediction, {:.4f} in hit ratio".format(*gaps))


def generate(folder, users=150_000, items=20_000, count=10_000_000):
    """Tastes of rank 8, with a long tail of both items and users."""
    rng = np.random.default_rng(0)
    activity, popularity = rng.lognormal(0, 1, users), 1 / (np.arange(items) + 30)
    drawn = [rng.choice(len(w), int(count * 1.15), p=w / w.sum()) for w in (activity, popularity)]
    pairs = rng.permutation(np.unique(drawn[0] * items + drawn[1]))[:count]
    user, item = np.divmod(pairs, items)
    scores = (
        rng.normal(3.5, 0.5, items)[item]
        + rng.normal(0, 0.4, users)[user]
        + rng.normal(0, 0.6, count)
    )
    for _ in range(8):
        scores += 0.2 * rng.normal(size=users)[user] * rng.normal(size=items)[item]
    folder.mkdir(exist_ok=True)
    ratings = {"user": user, "item": item, "rating": scores.round().clip(1, 5)}
    pyarrow.csv.write_csv(pa.table(ratings), folder / "ratings.csv")
    genres = [f"g{a}|g{b}" for a, b in rng.integers(20, size=(items, 2))]
    pyarrow.csv.write_csv(
        pa.table({"item": np.arange(items), "genres": genres}), folder / "items.csv"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--generate", action="store_true")
    parser.add_argument("--peer")
    parser.add_argument("--model", action="append", default=[])
    parser.add_argument("--cells", type=int, default=4, help="how many the peer runs")
    given = parser.parse_args()
    if given.generate:
        generate(Path(given.data))
    for name in given.model:
        compare(given, name)


if __name__ == "__main__":
    main()
