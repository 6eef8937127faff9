"""Graph models, attacks, defences and commands, through the Python API and the command line."""

import os
import shutil
from functools import cached_property
from typing import NamedTuple

from benchmarks import inputs
from benchmarks.bench import Bench
from benchmarks.cases.reports import report
from benchmarks.figures import Case, Cost, Figure, Quality
from benchmarks.overhead import ledger, whole_run
from benchmarks.sizes import FP32, LARGE, QUICK, SIZES, SMALL, TENFOLD, TINY
from mithridate import graph as api
from mithridate.engine.store import Store
from mithridate.graph.data import read_data
from mithridate.graph.defences import NONE
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.recipe import Recipe
from mithridate.graph.settings import DEFAULT_MODEL

TIERS = (QUICK, SMALL, LARGE, TENFOLD)
TARGETS, FEW_TARGETS, TARGET_RANK = 100, 10, 10
# These may cost more than a retraining. The first two kinds work target by target, so few will do.
SLOW = ("search", "influence")
EXEMPT = (*SLOW, "rollback", "add-criage")
TWINS = ("del-search", "add-influence")  # whose main cost is that of the other action
OPEN_MODEL = "distmult"  # for which every attack is defined
AUDITED = ["del-grad-cos", "del-cos", "add-cos", "del-random-near"]


class Trained(NamedTuple):
    spec: str
    recipe: Recipe
    victim: Embeddings
    training: Cost  # with no reading or ranking, as the strictest "one retraining"
    test_mrr: float
    out: str


class GraphBench(Bench):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.models = {}

    @cached_property
    def file(self):
        return self.real[0] if self.real else self.generated(self.size)

    def generated(self, size):
        return self.written(inputs.labelled(inputs.graph(**size.graph, seed=self.seed)))

    @cached_property
    def data(self):
        return read_data(self.file, self.seed)

    @property
    def graph(self):
        return self.data.graph

    def warm_up(self):
        models = [f"{name}:epochs=1" for name in api.MODELS]
        options = {"model": models, "attack": "del-grad-cos", "target_rank": 1000, "targets": 2}
        self.call(api.audit, self.generated(SIZES[TINY]), retrains=1, **options)

    def spec(self, model):
        return f"{model}:epochs=2" if self.is_tiny else model

    def targets(self, count):
        """As options. A model that has barely been trained ranks nothing well."""
        if self.is_tiny:
            return {"targets": 2, "target_rank": 1000}
        return {"targets": count, "target_rank": TARGET_RANK}

    def trained(self, model) -> Trained:
        if model not in self.models:
            spec, file = self.spec(model), self.fresh(".safetensors")
            with ledger() as kept:
                cost, result = self.call(api.train, self.file, model=spec, export=file)
            recipe = Recipe.of(spec, self.graph)
            victim = Embeddings.from_arrays(recipe.model, Store.at(file).read_arrays())
            cost = cost._replace(seconds=kept.calls[0])  # the next one ranks
            mrr = result.rows[0]["test_mrr"]
            self.models[model] = Trained(spec, recipe, victim, cost, mrr, result.out)
        return self.models[model]

    def reusing(self, model):
        """Options for a run folder that holds the trained victim, and no other case's steps."""
        trained, out = self.trained(model), self.fresh()
        shutil.copytree(f"{trained.out}/steps", f"{out}/steps", copy_function=os.link)
        return {"model": trained.spec, "out": out}

    @cached_property
    def audit_options(self):
        """The large input gets a run of about a minute."""
        is_long = self.size.tier == LARGE and not self.real
        arms = {"attack": AUDITED[: 4 if is_long else 1], "retrains": 3 if is_long else 1}
        model = {"model": self.spec(DEFAULT_MODEL), "out": self.fresh()}
        return arms | model | self.targets(TARGETS)

    def audited(self):
        return self.call(api.audit, self.file, **self.audit_options)[1]


def training(bench, model):
    trained = bench.trained(model)
    work = len(bench.graph.train) * trained.recipe.epochs
    quality = Quality("test MRR", trained.test_mrr)
    note = f"{trained.recipe.negatives} negatives"
    yield Figure(trained.training, quality=quality, work=work, unit="triple and epoch", note=note)


def attack(bench, name, model):
    """All of choosing the edits: cutting shards, rating, any replicas, and storing."""
    options = bench.targets(FEW_TARGETS if name.endswith(SLOW) else TARGETS) | bench.reusing(model)
    cost, result = bench.stage("attack", api.attack, bench.file, attack=name, **options)
    count = result.rows[0]["targets"]
    yield Figure(
        cost,
        "one retraining",
        bench.trained(model).training,
        None if name.endswith(EXEMPT) else 1,
        work=count * len(bench.graph.train),
        unit="target and triple",
        note=f"{count} targets",
    )


def defence(bench, name):
    options = bench.targets(FEW_TARGETS) | bench.reusing(DEFAULT_MODEL)
    options |= {"defence": name, "attack": "del-random-global"}
    cost, _ = bench.stage("train", api.attack, bench.file, **options)
    trained = bench.trained(DEFAULT_MODEL)
    work = len(bench.graph.train) * trained.recipe.epochs
    yield Figure(cost, "one retraining", trained.training, work=work, unit="triple and epoch")


def audit(bench):
    options, triples = bench.audit_options, len(bench.graph.train)
    passes = triples * Recipe.of(options["model"], bench.graph).epochs
    trainings = (1 + len(options["attack"])) * options["retrains"]
    works = {
        "read": (triples, "triple"),
        "train": (passes, "triple and epoch"),
        "attack": (options["targets"] * len(options["attack"]) * triples, "target and triple"),
        "measure": (trainings * passes, "triple and epoch"),
    }
    yield from whole_run(bench, works, api.audit, bench.file, **options)


def command(bench, name):
    """Between them, the commands name every model, attack and defence."""
    brief = bench.targets(2) | {"model": bench.spec(DEFAULT_MODEL)}
    attacks = [
        each + ":replicas=1" * each.endswith("search")
        for each in api.ATTACKS
        if OPEN_MODEL in models_for(each)
    ]
    options = {
        "train": {"model": [f"{model}:epochs=1" for model in api.MODELS]},
        "attack": brief | {"attack": attacks, "model": bench.spec(OPEN_MODEL)},
        "audit": brief | {"attack": "del-cos", "retrains": 1},
        "explain": {"model": brief["model"]},
    }[name]
    triple = bench.data.labels.spelt(bench.graph.test[:1])[0] * (name == "explain")
    yield bench.both_ways("graph", getattr(api, name), bench.file, *triple, **options)


def defended_command(bench):
    options = bench.targets(2) | {"model": bench.spec(DEFAULT_MODEL), "attack": "del-cos"}
    yield bench.both_ways("graph", api.attack, bench.file, defence=defences(), **options)


def models_for(attack):
    return [name for name, model in api.MODELS.items() if not api.ATTACKS[attack].objection(model)]


def defences():
    return [name for name in api.DEFENCES if name != NONE]


def cases():
    for model in api.MODELS:
        yield Case(f"graph/model/{model}", training, (*TIERS, FP32), (model,))
    for name in api.ATTACKS:
        for model in (models := models_for(name)):
            tiers = TIERS if model == models[0] and name not in TWINS else (SMALL,)
            yield Case(f"graph/attack/{name}/{model}", attack, tiers, (name, model))
    for name in defences():
        yield Case(f"graph/defence/{name}", defence, TIERS, (name,))
    yield Case("graph/audit", audit, TIERS)
    yield Case("graph/report", report, TIERS)
    for name in ("train", "attack", "audit", "explain"):
        tiers = (QUICK, SMALL, LARGE) if name == "audit" else (SMALL,)
        yield Case(f"graph/cli/{name}", command, tiers, (name,))
    yield Case("graph/cli/defences", defended_command, (SMALL,))
