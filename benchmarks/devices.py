"""Checks CUDA's results against the CPU's and times both, with no Ray, DGL or data.

    python -m benchmarks.devices

It exits with 1 if a gap is beyond its tolerance. `--against cpu` runs every line without a GPU,
which proves only that the check itself works.
"""

import argparse
import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks import inputs
from benchmarks.timing import timed
from mithridate import graph, recsys, text
from mithridate.engine.store import Store
from mithridate.graph.attacks.base import Attacker
from mithridate.graph.attacks.gradients import gradient_similarity
from mithridate.graph.attacks.similarity import instance_similarity
from mithridate.graph.data import read_data
from mithridate.graph.presets import LOSSES, Preset
from mithridate.graph.ranking import filtered_ranks, mrr
from mithridate.graph.recipe import Recipe
from mithridate.graph.rules import Rules
from mithridate.graph.shards import Neighbourhoods
from mithridate.graph.training import fit, start
from mithridate.graph.triples import Poison
from mithridate.recsys.data import read_ratings
from mithridate.recsys.victims.base import RANK, Cell, Setting
from mithridate.text.victims.designs import find_design
from mithridate.text.victims.training import train
from mithridate.text.victims.weights import Stored, write_weights
from tests import oracles

CPU = torch.device("cpu")
PRESET_STEPS, TARGETS, TESTED_TEXTS, ATTACKED_TEXTS = 10, 50, 400, 20
RECOMMENDERS = ("mf", "robust-mf", "cluster")  # the kNN models run on the CPU only
TEXT_OPTIONS = {"char-cnn": ",filters=64,hidden=128,batch=16"}  # so that it learns in seconds


class Check(NamedTuple):
    title: str
    run: Callable[[torch.device], Any]
    gap: Callable[[Any, Any], float]  # between the CPU's result and the other device's
    meaning: str
    tolerance: float


def largest(a, b):
    return np.abs(np.subtract(a, b)).max()


def angle(a, b):
    return 1 - torch.cosine_similarity(a.double(), b.double(), dim=0).item()


def graph_checks(scale: float) -> Iterator[Check]:
    """There are entities enough for ranking to use its bfloat16 screen."""
    triples = inputs.graph(int(25_000 * scale), int(5000 * scale))
    known = read_data(inputs.labelled(triples), seed=0).graph
    for model in graph.MODELS:
        recipe = Recipe.of(f"{model}:epochs=4", known)
        yield from training_checks(known, model, recipe)
        yield from victim_checks(known, model, recipe, fit(known, recipe, 0, CPU))


def training_checks(known, model, recipe) -> Iterator[Check]:
    """Rounding sends two trainings apart, so whole ones are compared by their quality."""

    def mrr_gap(*victims):
        return largest(*(mrr(filtered_ranks(v.to(CPU), known.test, known.known)) for v in victims))

    def repeat_gap(_, victim):
        again = fit(known, recipe, 0, victim.entities.device)
        return (victim.entities - again.entities).abs().max().item()

    trained = partial(fit, known, recipe, 0)
    yield Check(f"graph/{model} training", trained, mrr_gap, "test MRR", 0.02)
    yield Check(f"graph/{model} repeating", trained, repeat_gap, "from its own rerun", 0)
    for protocol in LOSSES:
        run = partial(first_steps, known, Recipe.of(model, known, Preset(protocol)))
        yield Check(f"graph/{model} preset {protocol}", run, angle, "1 - cosine of moves", 0.1)


def first_steps(known, recipe, device):
    """How the entities have moved. Both devices get the same start, batches and dropout."""
    training = start(known, recipe, 0, device, Poison())
    before = training.embeddings().entities.clone()
    for _, step in itertools.islice(training.steps(), PRESET_STEPS):
        step()
    return (training.embeddings().entities - before).flatten().cpu()


def victim_checks(known, model, recipe, victim) -> Iterator[Check]:
    near = neighbourhoods(known, known.test[:: -(-len(known.test) // TARGETS)])
    attacker = Attacker(victim, recipe, Rules.of(known, near.targets), 1, 0)

    def rank(device):
        return filtered_ranks(victim.to(device), known.test, known.known)

    def rate(rater, device):
        return rater(replace(attacker, victim=victim.to(device)), near)

    yield Check(f"graph/{model} ranking", rank, largest, "places", 3)
    for name, rater in {"gradient": gradient_similarity, "instance": instance_similarity}.items():
        run, meaning = partial(rate, rater), "of a target's largest rating"
        yield Check(
            f"graph/{model} {name} attribution", run, partial(rating_gap, near), meaning, 0.01
        )


def neighbourhoods(known, targets):
    """As a shard finds them, but without DGL."""
    lists = [oracles.neighbours(known.train, target) for target in targets]
    triples, triple_of = np.unique(np.vstack(lists), axis=0, return_inverse=True)
    target_of = np.repeat(np.arange(len(targets)), list(map(len, lists)))
    return Neighbourhoods(targets, triples, target_of, triple_of, known.can_spare(triples))


def rating_gap(near, ours, theirs):
    gaps = [
        largest(ours[measure][own], theirs[measure][own]) / np.abs(ours[measure][own]).max()
        for measure in ours
        for own in (near.target_of == index for index in range(len(near.targets)))
    ]
    return np.max(gaps)


def text_checks(scale: float) -> Iterator[Check]:
    table = inputs.texts(TESTED_TEXTS + int(1500 * scale), words=30)
    with tempfile.TemporaryDirectory() as folder:
        for model in text.MODELS:
            file = f"{folder}/{model}.safetensors"
            yield from network_checks(model, table[TESTED_TEXTS:], table[:TESTED_TEXTS], file)


def network_checks(model, training, tested, file) -> Iterator[Check]:
    """Classification and the attack use the network that the CPU trained, on both devices."""
    design = find_design(f"{model}:epochs=4{TEXT_OPTIONS.get(model, '')}")
    texts, labels = tested["text"].to_pylist(), tested["label"].to_numpy()
    examples = training["text"].to_pylist(), training["label"].to_numpy().copy(), ["0", "1"]
    trained = partial(train, design, *examples, 0)

    def accuracy_gap(*victims):
        return largest(*(np.mean(each.classify(texts).argmax(1) == labels) for each in victims))

    def classify(device):
        return np.exp(Stored(Store.at(file)).load(device).classify(texts))

    def attack(device):
        options = {"model": file, "attack": "pwws", "similarity": "none", "workers": 1}
        result = text.audit(tested[:ATTACKED_TEXTS], device=device.type, **options)
        return result.outcomes.sort_by("row")["adversarial_text"].to_pylist()

    def unlike(ours, theirs):
        return np.mean([a != b for a, b in zip(ours, theirs, strict=True)])

    # Each device draws its own dropout, so these two trainings differ as two seeds do.
    yield Check(f"text/{model} training", trained, accuracy_gap, "accuracy", 0.1)
    write_weights(Store.at(file), trained(CPU))
    yield Check(f"text/{model} classification", classify, largest, "probability", 1e-3)
    yield Check(f"text/{model} pwws", attack, unlike, "share of final texts", 0.1)


def recsys_checks(scale: float) -> Iterator[Check]:
    shape = [int(side * scale**0.5) for side in (1000, 1400)]
    ratings = read_ratings(inputs.ratings(int(80_000 * scale), *shape)).ratings
    users, cell = np.arange(ratings.user_count), Cell(ratings.take(np.arange(20)), 50)

    def scores(model, device):
        fitted = recsys.MODELS[model].fit(Setting(ratings, 0, device))
        return fitted.scores(users).cpu().numpy()

    def standings(model, device):
        fitted = recsys.MODELS[model].fit(Setting(ratings, 0, device))
        return fitted.standings([cell], users, 10)[0, :, RANK] / ratings.item_count

    def mean_gap(ours, theirs):
        return np.abs(ours - theirs).mean()

    for model in RECOMMENDERS:
        yield Check(f"recsys/{model} scores", partial(scores, model), mean_gap, "mean stars", 0.01)
        run, meaning = partial(standings, model), "mean rank, as a share of the items"
        yield Check(f"recsys/{model} refit", run, mean_gap, meaning, 0.01)


def agrees(check: Check, other: torch.device, repeats: int) -> bool:
    """Each device's fastest run counts, since its first also loads kernels."""
    (cpu_seconds, expected), (seconds, found) = (
        min((timed(check.run, device) for _ in range(repeats)), key=lambda run: run[0])
        for device in (CPU, other)
    )
    gap = check.gap(expected, found)
    is_close = bool(gap <= check.tolerance)  # false for NaN too
    print(
        f"{check.title:<38} cpu {cpu_seconds:7.3f} s, {other} {seconds:7.3f} s  "
        f"{'agrees' if is_close else 'DISAGREES'}: gap {gap:.2g} ({check.meaning}), "
        f"at most {check.tolerance:g}",
        flush=True,
    )
    return is_close


def main() -> int:
    domains = {"graph": graph_checks, "text": text_checks, "recsys": recsys_checks}
    parser = argparse.ArgumentParser("python -m benchmarks.devices", description=__doc__)
    parser.add_argument("--against", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--only", nargs="+", choices=domains, default=list(domains))
    parser.add_argument("--scale", type=float, default=1, help="of the inputs' sizes")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    if options.against == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device")
    other = torch.device(options.against)
    name = torch.cuda.get_device_name() if other.type == "cuda" else "the CPU itself"
    print(f"{torch.get_num_threads()} CPU threads against {name}")
    checks = (check for domain in options.only for check in domains[domain](options.scale))
    verdicts = [agrees(check, other, options.repeats) for check in checks]
    print(f"{sum(verdicts)} of {len(verdicts)} agree")
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
