"""The Markdown tables of docs/evidence/detectors.md.

`python -m benchmarks.evidence.detectors` takes one of:

    grid RATINGS [TARGETS]        the default on the plain attacks
    hard RATINGS [DETECTOR...]    small, informed, disguised attacks
    together RATINGS              three attacks at once
    labelled RATINGS LABELS       real spammers
    scale [DETECTOR...]           10 million generated ratings

The thresholds were chosen on other seeds than the one that these tables use.
"""

import resource
import sys
from dataclasses import replace
from functools import cache
from itertools import cycle, product

import numpy as np
import torch
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score

from benchmarks.evidence.graph import print_table
from benchmarks.timing import timed
from mithridate.engine import seeds
from mithridate.recsys.attacks import find_attack
from mithridate.recsys.attacks.base import DAY, NUKE, PUSH, Situation, make_profiles
from mithridate.recsys.data import read_labels, read_ratings
from mithridate.recsys.detectors import DEFAULT_DETECTOR, DETECTORS, Briefing, find_detector
from mithridate.recsys.ratings import Ratings, Scale
from mithridate.recsys.targets import pick_targets, segment_of
from mithridate.recsys.victims.base import Setting
from mithridate.recsys.victims.mf import MF

SEED = 2028
PLAIN = [*product(["random", "average", "love-hate"], [PUSH, NUKE]), ("bandwagon", PUSH)]
SIZES, FILLERS = (0.03, 0.05, 0.1, 0.15), (0.05, 0.1, 0.25, 0.5, 1.0)
HARD = [
    ("random", 0.03, 0.05),
    ("average", 0.03, 0.05),
    ("average", 0.01, 0.05),
    ("average", 0.03, 0.03),
    ("average", 0.03, 0.01),
    ("average", 0.01, 0.01),
    ("segment", 0.03, 0.05),
    ("popular", 0.03, 0.05),
    ("probe", 0.03, 0.05),
    ("average:noise=0.2", 0.03, 0.05),
    ("average:user_shift=0.5", 0.03, 0.05),
    ("average:target_shift=0.5", 0.03, 0.05),
    ("average:popular=0.2", 0.03, 0.05),
    ("average:popular=0.2", 0.01, 0.05),
    ("average:popular=0.4", 0.03, 0.05),
]
UNTIMED = f"{DEFAULT_DETECTOR}:monitors=false"


@cache
def victim(ratings):
    return MF().fit(Setting(ratings, SEED, torch.device("cpu")))


def injected(ratings, spec, goal, target, size, filler):
    profiles, fillers = round(size * ratings.user_count), round(filler * ratings.item_count)
    rng = seeds.generator(SEED, spec, target, profiles, fillers)
    segment = segment_of(ratings, target, None)
    situation = Situation(
        ratings, target, goal, profiles, fillers, rng, segment, lambda _: victim(ratings)
    )
    return make_profiles(*find_attack(spec), situation)


def f1_of(verdict, clean):
    return f1_score(np.arange(len(verdict.flagged)) >= clean.user_count, verdict.flagged)


def attacked_f1(judge, ratings, *attack):
    return f1_of(judge(ratings.plus(injected(ratings, *attack))), ratings)


def prepared(spec, ratings, spared=(), labels=None):
    return find_detector(spec).prepare(Briefing(ratings, SEED, np.array(spared, int), labels))


def grid(path, targets_per_cell="1"):
    """Times are dropped, so that the profiles alone decide."""
    ratings = replace(read_ratings(path).ratings, times=None)
    judge, rows = prepared(DEFAULT_DETECTOR, ratings), []
    for spec, goal in PLAIN:
        targets = cycle(pick_targets(ratings, 21, goal, SEED).tolist())
        scores = np.array(
            [
                attacked_f1(judge, ratings, spec, goal, next(targets), size, filler)
                for size, filler, _ in product(SIZES, FILLERS, range(int(targets_per_cell)))
            ]
        )
        figures = f"{scores.mean():.3f}", f"{scores.min():.3f}", str((scores < 0.95).sum())
        rows.append([f"{spec}, {goal}", str(len(scores)), *figures])
    print_table(["Attack", "Runs", "Mean F1", "Lowest", "Under 0.95"], rows)
    seconds, verdict = timed(judge, ratings, repeats=3)
    print(f"Clean: {verdict.flagged.sum()} of {ratings.user_count} flagged, in {seconds:.3f} s")


def hard(path, *specs):
    ratings = read_ratings(path).ratings
    specs, targets = specs or [UNTIMED, *DETECTORS], pick_targets(ratings, 5, PUSH, SEED).tolist()
    judges = [prepared(spec, ratings, targets) for spec in specs]

    def mean_f1(judge, spec, size, filler):
        scores = [attacked_f1(judge, ratings, spec, PUSH, each, size, filler) for each in targets]
        return f"{np.mean(scores):.2f}"

    rows = [
        [f"`{spec}`, {size:.0%}, {filler:.0%}", *(mean_f1(j, spec, size, filler) for j in judges)]
        for spec, size, filler in HARD
    ]
    clean = [timed(judge, ratings, repeats=3) for judge in judges]
    rows.append(["Flagged when clean", *(f"{verdict.flagged.mean():.2%}" for _, verdict in clean)])
    rows.append(["Alarms when clean", *(str(len(verdict.alarms)) for _, verdict in clean)])
    rows.append(["Milliseconds", *(f"{1000 * seconds:.0f}" for seconds, _ in clean)])
    print_table(["Attack, size, filler", *(f"`{spec}`" for spec in specs)], rows)


def together(path):
    """Three average attacks at once, each of 3% with 5% filler, and no times."""
    ratings = replace(read_ratings(path).ratings, times=None)
    targets = pick_targets(ratings, 3, PUSH, SEED).tolist()
    fakes = [injected(ratings, "average", PUSH, target, 0.03, 0.05) for target in targets]
    verdict = prepared(DEFAULT_DETECTOR, ratings)(ratings.plus(*fakes))
    named = [int(group.items[0]) for group in verdict.groups]
    print(f"F1 {f1_of(verdict, ratings):.3f}; targets {targets}; named {named}")


def labelled(path, labels_path):
    data, rows = read_ratings(path), []
    labels = read_labels(labels_path, data)
    truth = labels[labels >= 0]
    for spec, given in (("supervised", labels), ("supervised", None), (DEFAULT_DETECTOR, None)):
        verdict = prepared(spec, data.ratings, labels=given)(data.ratings)
        flagged, scores = verdict.flagged[labels >= 0], verdict.scores[labels >= 0]
        figures = [score(truth, flagged) for score in (precision_score, recall_score, f1_score)]
        figures = [f"{each:.3f}" for each in (*figures, roc_auc_score(truth, scores))]
        rows.append([spec, str(given is not None), f"{flagged.mean():.2%}", *figures])
    print_table(["Detector", "Labels", "Flagged", "Precision", "Recall", "F1", "AUC"], rows)


def generated(shape=(150_000, 20_000), draws=11_100_000):
    rng = seeds.generator(SEED, "ratings")
    items = (shape[1] * rng.random(draws) ** 4).astype(int)
    users, items = np.divmod(
        np.unique(rng.integers(shape[0], size=draws) * shape[1] + items), shape[1]
    )
    stars = Scale(1, 5, 1)
    values = stars.snap(rng.normal(rng.normal(3.5, 0.5, shape[1])[items]))
    return Ratings.of(users, items, values, shape, stars, rng.uniform(0, 1000 * DAY, len(users)))


def scale(*specs):
    ratings = generated()
    print(f"{ratings.user_count:,} users, {len(ratings.values):,} ratings")
    for spec in specs or DETECTORS:
        seconds, verdict = timed(lambda spec: prepared(spec, ratings)(ratings), spec)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        flagged = verdict.flagged.sum()
        print(f"{spec}: {seconds:.0f} s, {flagged} flagged, peak so far {peak:.1f} GiB", flush=True)


if __name__ == "__main__":
    {each.__name__: each for each in (grid, hard, together, labelled, scale)}[sys.argv[1]](
        *sys.argv[2:]
    )
