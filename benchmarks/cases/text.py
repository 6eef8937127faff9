"""Text models, attacks, candidates, the defence and the commands, and PWWS beside TextAttack's."""

import json
import os
from functools import cached_property
from unittest import mock

import torch

from benchmarks import inputs
from benchmarks.bench import PEERS, ROOT, Bench, absent, process
from benchmarks.cases.reports import report
from benchmarks.figures import Case, Figure, Quality, Unavailable
from benchmarks.overhead import whole_run
from benchmarks.sizes import FP32, LARGE, QUICK, SMALL, TENFOLD
from mithridate import text as api
from mithridate.text import hub
from mithridate.text.columns import Columns
from mithridate.text.examples import read_examples
from mithridate.text.settings import DEFAULT_MODEL

TIERS = (QUICK, SMALL, LARGE, TENFOLD)
PLAIN = {"similarity": "none"}  # measuring it would need a download
NETWORK_TARGET, TARGETS = 10, {"word-cnn": 100, "transformer": 3, "function": 3}
TRANSFORMER_TEXTS = 6
OPTIONS = {"char-cnn": ",batch=16"}  # with its usual batch, so few texts leave it at chance


class TextBench(Bench):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.models = {}

    @cached_property
    def parts(self):
        """The texts to attack, and those to train on."""
        count = self.size.examples
        if not self.real:
            rest = self.size.text["count"]
            table = inputs.texts(**self.size.text | {"count": count + rest}, seed=self.seed)
            return table[:count], table[count:]
        tested, training = (read_examples(file, "data", Columns()) for file in self.real)
        samples = tested.sample(count, self.seed), training.usable()
        return [each.table.select(["text", "label"]) for each in samples]

    @property
    def training_texts(self):
        return self.parts[1]

    @cached_property
    def file(self):
        return self.written(self.parts[0])

    @cached_property
    def train(self):
        return self.written(self.training_texts)

    @property
    def passes(self):
        return len(self.training_texts) * self.size.epochs

    def warm_up(self):
        options = {"model": f"{DEFAULT_MODEL}:epochs=1", "attack": "pwws", "examples": 2}
        self.call(api.audit, inputs.texts(40), **options, **PLAIN)

    def spec(self, model):
        return f"{model}:epochs={self.size.epochs}{OPTIONS.get(model, '')}"

    def trained(self, model):
        """The cost of training, the accuracy, and the file of the weights."""
        if model not in self.models:
            file = self.fresh(".safetensors")
            options = {"train": self.train, "model": self.spec(model), "export": file}
            cost, result = self.stage("train", api.train, self.file, **options)
            self.models[model] = cost, result.rows[0]["clean_accuracy"], file
        return self.models[model]

    @cached_property
    def audit_options(self):
        model = {"model": self.spec(DEFAULT_MODEL), "train": self.train, "out": self.fresh()}
        return model | PLAIN | {"attack": ["pwws", "search"]}

    def audited(self):
        return self.call(api.audit, self.file, **self.audit_options)[1]


def training(bench, model):
    cost, accuracy, _ = bench.trained(model)
    quality = Quality("accuracy", accuracy)
    yield Figure(cost, quality=quality, work=bench.passes, unit="text and epoch")


def attack(bench, name, model, candidates="grammatical"):
    options = {"model": bench.trained(model)[2], "attack": name, "candidates": candidates}
    cost, result = bench.stage("attack", api.audit, bench.file, **options, **PLAIN)
    queries = sum(filter(None, result.outcomes["queries"].to_pylist()))
    quality = Quality("success rate", result.rows[0]["success_rate"])
    yield Figure(cost, quality=quality, work=queries, unit="query")


def defence(bench, name):
    """A whole audit with it, which trains twice and attacks the added texts too."""
    added = 2 * bench.size.examples
    options = {"model": bench.spec(DEFAULT_MODEL), "train": bench.train, "attack": "pwws"}
    cost, _ = bench.call(api.audit, bench.file, defence=f"{name}:added={added}", **options, **PLAIN)
    yield Figure(cost, work=added, unit="added text")


def audit(bench):
    attempts = bench.size.examples * len(bench.audit_options["attack"]), "attacked text"
    works = {
        "read": (len(bench.training_texts), "text"),
        "train": (bench.passes, "text and epoch"),
        "attack": attempts,
        "measure": attempts,
    }
    yield from whole_run(bench, works, api.audit, bench.file, **bench.audit_options)


def command(bench, name):
    """Between them, the commands name every model and attack, and use the defence."""
    file, few = bench.written(bench.training_texts[:200]), PLAIN | {"examples": 10}
    models = [f"{model}:epochs=1" for model in api.MODELS]
    options = {
        "train": lambda: {"model": models, "train": file},
        "audit": lambda: few | {"model": bench.trained(DEFAULT_MODEL)[2], "attack": [*api.ATTACKS]},
        "harden": lambda: few | {"model": models[0], "train": file, "added": 10},
        "transfer": lambda: few | {"model": models[:2], "train": file},
    }[name]()
    yield bench.both_ways("text", getattr(api, name), bench.file, **options)


def victim_named(bench, name):
    if name == "function":
        return f"{ROOT / 'examples' / 'tfidf.py'}:model"
    if name != "transformer":
        return bench.trained(name)[2]
    if not bench.options.transformer:
        raise Unavailable("give --transformer")
    return bench.options.transformer


def textattack(bench, model, table):
    if model.startswith(hub.PREFIX):
        model = str(hub.folder_of(model.removeprefix(hub.PREFIX)))
    job = {"model": model, "rows": table.to_pylist(), "seconds": bench.options.patience}
    job["threads"] = torch.get_num_threads()
    cost, line = process(
        bench.options.textattack, PEERS / "textattack_peer.py", stdin=json.dumps(job)
    )
    return cost, json.loads(line)


def peer(bench, name):
    with mock.patch.dict(os.environ, TRAIN=bench.train):  # what examples/tfidf.py learns from
        yield beside_textattack(bench, name)


def beside_textattack(bench, name):
    """The same victim, texts and candidates. Our time is a whole call, and the peer's its loop.

    Both sides make the same queries, so their characters tell what the peer would need for the
    other texts.
    """
    model = victim_named(bench, name)
    table = bench.parts[0][: TRANSFORMER_TEXTS if name == "transformer" else None]
    options = {"model": model, "attack": "pwws-adaptive", "candidates": "wordnet", **PLAIN}
    options["stop_words"] = bench.options.stop_words
    bench.call(api.audit, [("A fine film to warm up on.", label) for label in (0, 1)], **options)
    cost, result = bench.call(api.audit, bench.written(table), **options)
    if not bench.options.textattack:
        return absent(cost, "TextAttack", "--textattack")
    theirs, found = textattack(bench, model, table)
    rows = result.outcomes.sort_by("row").to_pylist()
    shared = rows[: len(found["texts"])]
    work, done = (sum(r["queries"] * len(r["text"]) for r in some) for some in (rows, shared))
    successes = sum(row["status"] == "success" for row in shared)
    same = sum(r["adversarial_text"] == t for r, t in zip(shared, found["texts"], strict=True))
    return Figure(
        cost,
        "TextAttack",
        theirs._replace(seconds=found["seconds"] * work / done),
        TARGETS.get(name, NETWORK_TARGET),
        Quality("successes", successes, found["successes"], successes >= found["successes"]),
        note=f"it attacked {len(shared)} of {len(rows)} texts, and {same} ended as ours",
    )


def cases():
    for model in api.MODELS:
        is_default = model == DEFAULT_MODEL
        yield Case(f"text/model/{model}", training, (*TIERS, *[FP32] * is_default), (model,))
        for name in api.ATTACKS:
            tiers = TIERS if is_default else (QUICK, SMALL, LARGE) if name == "pwws" else (SMALL,)
            yield Case(f"text/attack/{name}/{model}", attack, tiers, (name, model))
        yield Case(f"text/peer/{model}", peer, (SMALL, LARGE), (model,))
    yield Case("text/peer/transformer", peer, (SMALL, FP32), ("transformer",))
    yield Case("text/peer/function", peer, (SMALL,), ("function",))
    for rule in api.RULES:
        yield Case(f"text/candidates/{rule}", attack, TIERS, ("pwws", DEFAULT_MODEL, rule))
    for name in api.DEFENCES:
        yield Case(f"text/defence/{name}", defence, TIERS, (name,))
    yield Case("text/audit", audit, TIERS)
    yield Case("text/report", report, TIERS)
    for name in ("train", "audit", "harden", "transfer"):
        tiers = (QUICK, SMALL, LARGE) if name == "audit" else (SMALL,)
        yield Case(f"text/cli/{name}", command, tiers, (name,))
