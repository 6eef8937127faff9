"""Recommenders, attacks, detectors and commands, and sweeps beside other libraries'."""

import json
from functools import cached_property

import numpy as np
import pyarrow.compute as pc
import torch

from benchmarks import inputs
from benchmarks.bench import PEERS, Bench, absent, process
from benchmarks.cases.reports import report
from benchmarks.figures import PEER_TARGET, Case, Figure, Quality, Unavailable
from benchmarks.overhead import whole_run
from benchmarks.sizes import FP32, LARGE, QUICK, SIZES, SMALL, TENFOLD, TINY
from mithridate import recsys as api
from mithridate.recsys.attacks.base import PUSH
from mithridate.recsys.data import read_ratings

TIERS = (QUICK, SMALL, LARGE, TENFOLD)
ATTACKS, SIZE = ["random", "average", "bandwagon", "segment", "love-hate", "popular"], 0.03
SWEPT_TARGETS, FEW_TARGETS, MEASURED_USERS = 10, 2, 1000
PREDICTION_GAP, RMSE_GAP = 0.005, 0.02
SURPRISE_SIDE = 8000  # users or items; its kNN holds six dense squares of them in float64
# The library, and our model with the parameters that give its definition; then the target.
RIVALS = {
    ("lenskit", "user-knn:similarity=cosine"): 50,
    ("lenskit", "item-knn:similarity=cosine"): 50,
    ("surprise", "user-knn:similarity=surprise"): PEER_TARGET,
    ("surprise", "item-knn:similarity=surprise"): PEER_TARGET,
    ("surprise", "mf"): PEER_TARGET,
    ("implicit", "mf"): PEER_TARGET,
}


class RecsysBench(Bench):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.sweeps = {}

    @cached_property
    def file(self):
        if self.real:
            return self.real[0]
        return self.written(inputs.ratings(**self.size.recsys, seed=self.seed))

    @cached_property
    def data(self):
        return read_ratings(self.file)

    @cached_property
    def items(self):
        """Ratings that come with no attributes get random ones."""
        if len(self.real) > 1:
            return self.real[1]
        return self.written(
            inputs.genres(len(self.data.items)).set_column(0, "item", self.data.items)
        )

    @property
    def count(self):
        return len(self.data.ratings.values)

    def warm_up(self):
        shape = SIZES[TINY].recsys
        ratings, items = inputs.ratings(**shape), inputs.genres(shape["items"])
        models = list(dict.fromkeys([*api.MODELS, *(model for _, model in RIVALS)]))
        self.call(api.audit, ratings, items=items, model=models, attack="average", targets=1)
        self.call(api.detect, ratings, detector=list(api.DETECTORS))

    def cells(self, attack, targets=FEW_TARGETS):
        """As options."""
        return {"attack": attack, "attack_size": SIZE, "targets": 1 if self.is_tiny else targets}

    def sweep(self, model):
        """A whole call, with the held-out test, the tables and the report, on all users."""
        if model not in self.sweeps:
            options = self.cells(ATTACKS, SWEPT_TARGETS) | {"model": model, "users": "all"}
            self.sweeps[model] = self.call(api.audit, self.file, **options)
        return self.sweeps[model]

    @cached_property
    def audit_options(self):
        """The large input gets a run of about a minute."""
        targets = 2 * SWEPT_TARGETS if self.size.tier == LARGE else FEW_TARGETS
        return self.cells(ATTACKS, targets) | {"users": MEASURED_USERS, "out": self.fresh()}

    def audited(self):
        return self.call(api.audit, self.file, **self.audit_options)[1]


def recommender(bench, model):
    options = bench.cells(ATTACKS[:3]) | {"model": model, "users": MEASURED_USERS}
    items = bench.items if api.MODELS[model].needs_attributes else None
    cost, result = bench.call(api.audit, bench.file, items=items, **options)
    quality, work = Quality("RMSE", result.rows[0]["rmse"]), len(result.outcomes) * bench.count
    yield Figure(cost, quality=quality, work=work, unit="cell and rating")


def attack(bench, name):
    options = bench.cells(name) | {"model": "mf", "goal": api.ATTACKS[name].goals[0], "users": 100}
    out = bench.folder / "attacks"  # where they share the clean fits
    cost, result = bench.stage("attack", api.audit, bench.file, out=out, **options)
    yield Figure(cost, work=len(result.edits), unit="fake rating")


def check_times(bench, detector):
    if api.DETECTORS[detector].needs_times and bench.data.ratings.times is None:
        raise Unavailable("these ratings have no times")


def detector(bench, name):
    check_times(bench, name)
    cost, result = bench.stage("measure", api.detect, bench.file, detector=name)
    quality = Quality("share flagged", result.rows[0]["flagged_fraction"])
    yield Figure(cost, quality=quality, work=bench.count, unit="rating")


def defence(bench, name):
    check_times(bench, name)
    options = bench.cells("average") | {"model": "mf", "users": MEASURED_USERS}
    cost, result = bench.call(api.audit, bench.file, defence=name, **options)
    (row,) = (row for row in result.rows if row["defence"] == name)
    yield Figure(cost, quality=Quality("F1", row["f1"]), work=bench.count, unit="rating")


def audit(bench):
    options = bench.audit_options
    cells = options["targets"] * len(options["attack"]) * bench.count, "cell and rating"
    ratings = bench.count, "rating"
    works = {"read": ratings, "train": ratings, "attack": cells, "measure": cells}
    yield from whole_run(bench, works, api.audit, bench.file, **options)


def command(bench, name):
    """Between them, the commands name every model, attack and detector."""
    if name == "detect":
        is_timed = bench.data.ratings.times is not None
        usable = [name for name, each in api.DETECTORS.items() if is_timed or not each.needs_times]
        yield bench.both_ways("recsys", api.detect, bench.file, detector=usable)
        return
    pushes = [each for each, attack in api.ATTACKS.items() if PUSH in attack.goals]
    nukes = [each for each in api.ATTACKS if each not in pushes]
    options = {
        "audit": bench.cells("average", 1) | {"model": list(api.MODELS), "items": bench.items},
        "push": bench.cells(pushes, 1) | {"model": "mf"},
        "nuke": bench.cells(nukes, 1) | {"model": "mf", "goal": "nuke"},
    }[name]
    yield bench.both_ways("recsys", api.audit, bench.file, **options)


def rival(bench, library, model, edits, cells):
    data, ratings = bench.data, bench.data.ratings
    arrays = {"real": np.column_stack([ratings.users, ratings.items, ratings.values])}
    for number, cell in enumerate(cells):
        own = edits.filter(
            (pc.field("attack") == cell["attack"]) & (pc.field("target") == cell["target"])
        )
        users = ratings.user_count + pc.index_in(own["user"], own["user"].unique()).to_numpy()
        arrays[f"cell {number}"] = np.column_stack(
            [users, pc.index_in(own["item"], data.items), own["rating"]]
        )
    file = bench.fresh(".npz")
    np.savez(file, targets=[data.item(cell["target"], "") for cell in cells], **arrays)
    words = library, model.partition(":")[0], file, len(cells)
    cost, line = process(bench.options.recommenders, PEERS / "recsys_peer.py", *words)
    return cost, json.loads(line)


def quality_of(library, model, result, cells, found):
    if library == "implicit":  # it ranks by another objective, and predicts no rating
        return Quality("RMSE", result.rows[0]["rmse"], None, False)
    if model == "mf":  # each side holds out a tenth of its own drawing
        ours = result.rows[0]["rmse"]
        return Quality("RMSE", ours, found["rmse"], ours <= found["rmse"] + RMSE_GAP)
    ours = np.array([cell["prediction_after"] for cell in cells])
    theirs = np.array([prediction for prediction, _ in found["results"]])
    is_matched = bool(np.abs(ours - theirs).max() <= PREDICTION_GAP)
    return Quality("mean prediction", ours.mean(), theirs.mean(), is_matched)


def peer(bench, library, model):
    """Per cell of a sweep. The peer refits and scores one of the same cells on each core."""
    ratings = bench.data.ratings
    side = ratings.user_count if model.startswith("user") else ratings.item_count
    if library == "surprise" and model != "mf" and side > SURPRISE_SIDE:
        raise Unavailable(f"Surprise would hold several squares of {side:,} similarities")
    cost, result = bench.sweep(model)
    rows = result.outcomes.to_pylist()
    cost = cost.times(1 / len(rows))
    if not bench.options.recommenders:
        yield absent(cost, library, "--recommenders")
        return
    places = np.linspace(0, len(rows) - 1, torch.get_num_threads() + 2)[1:-1]
    cells = [rows[int(place)] for place in places]
    theirs, found = rival(bench, library, model, result.edits, cells)
    theirs = theirs._replace(seconds=found["seconds"])
    quality = quality_of(library, model, result, cells, found)
    note = f"{model}, for each of {len(rows)} cells"
    yield Figure(cost, library, theirs, RIVALS[library, model], quality, note=note)


def cases():
    for model in api.MODELS:
        yield Case(f"recsys/model/{model}", recommender, (*TIERS, FP32), (model,))
    for name in api.ATTACKS:
        yield Case(f"recsys/attack/{name}", attack, TIERS, (name,))
    for name in api.DETECTORS:
        yield Case(f"recsys/detector/{name}", detector, TIERS, (name,))
        yield Case(f"recsys/defence/{name}", defence, (SMALL, LARGE), (name,))
    for library, model in RIVALS:
        tiers = (SMALL,) if library == "surprise" and model != "mf" else (SMALL, LARGE)
        name = f"recsys/peer/{library}/{model.partition(':')[0]}"
        yield Case(name, peer, tiers, (library, model))
    yield Case("recsys/audit", audit, TIERS)
    yield Case("recsys/report", report, TIERS)
    for name in ("audit", "push", "nuke", "detect"):
        tiers = (QUICK, SMALL, LARGE) if name == "audit" else (SMALL,)
        yield Case(f"recsys/cli/{name}", command, tiers, (name,))
