from dataclasses import replace

import numpy as np
import pytest
import torch

from mithridate.engine.launcher import embedded_ray
from mithridate.graph import shortlists
from mithridate.graph.attacks.base import Attacker
from mithridate.graph.edits import choose_edits
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.models import MODELS
from mithridate.graph.recipe import Recipe
from mithridate.graph.rules import Rules
from mithridate.graph.shards import Shard
from mithridate.graph.shards import parts as cut
from mithridate.graph.triples import Graph, Size

QUICK = "complex:dim=16,epochs=25,batch=64"  # enough to learn the `friends` graph


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a fixture stay in one process: a file's, and all of the cluster's."""
    for item in items:
        group = "cluster" if item.path.parent.name == "cluster" else item.module.__name__
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="module")
def ray_cluster():
    """One embedded Ray for a module's tests. Runs with several workers join it."""
    with embedded_ray(cpus=max(3, torch.get_num_threads())):
        yield


def random_graph(entities=40, relations=3, triples=300, seed=0):
    """With a hub (entity 0), leaves, a self-loop and both directions of some triples."""
    rng, size = np.random.default_rng(seed), Size(entities, relations)
    drawn = rng.integers([entities - 4, relations, entities - 4], size=(triples, 3))
    drawn[: triples // 5, 0] = 0
    drawn = rng.permutation(size.distinct(np.vstack([drawn, drawn[::9, ::-1]])))
    cover = [(e, e % relations, e // 7) for e in range(entities)]
    train = size.distinct(np.vstack([drawn[30:], cover]))
    held_out = drawn[:30][~np.isin(size.keys(drawn[:30]), size.keys(train))]
    return Graph(size, train, size.distinct(held_out[:8]), size.distinct(held_out[8:]))


def tiny(model, columns=8):
    """A spec of this model with so many columns."""
    return f"{model}:dim={columns // MODELS[model].parts}" + ",rows=2,filters=4" * (
        model == "conve"
    )


def random_embeddings(size, model="complex", reciprocal=True, columns=8, scale=0.8, seed=0):
    generator, model = torch.Generator().manual_seed(seed), Recipe.parse(tiny(model, columns)).model
    shapes = [(size.entities, columns + model.biased)] + [(size.relations, columns)] * (
        1 + reciprocal
    )
    tables = [scale * torch.randn(shape, generator=generator) for shape in shapes]
    shared = {
        name: tensor + 0.3 * torch.rand(tensor.shape, generator=generator) - 0.1
        for name, tensor in model.initial_shared(columns, generator).items()
    }
    return replace(Embeddings(model, *tables), shared=shared)


def attacker_of(victim, graph, targets, budget=1, seed=0, spec=None):
    """Unless a spec says how the victim was trained, with a short recipe of the same shape."""
    columns = victim.relations.shape[1] // getattr(victim.model, "count", 1)
    reciprocal = victim.inverse_relations is not None
    spec = (
        spec or f"{tiny(victim.model.name, columns)},epochs=2,n3=0.02,n2=0,reciprocal={reciprocal}"
    )
    return Attacker(victim, Recipe.of(spec, graph), Rules.of(graph, targets), budget, seed)


GRAPH = random_graph()
TARGETS = GRAPH.test[::3]


def edit_table(
    attack, victim, graph=GRAPH, targets=TARGETS, budget=1, seed=0, shards=1, spec=None, replicas=()
):
    attacker, parts = (
        replace(attacker_of(victim, graph, targets, budget, seed, spec), replicas=replicas),
        [],
    )
    shards = shards if attack.rater and attack.rater.needs == "pair" else bool(attack.rater)
    for part in cut(graph, int(shards)) if shards else ():
        near = Shard(**part).neighbourhoods(targets)
        if not len(near.triples):
            continue
        ratings, ids = attack.rater.rate(attacker, near), np.arange(len(targets))
        parts.append(shortlists.shortlist(near, ratings, attacker.rules, ids, budget))
    return choose_edits(attack, attacker, [shortlists.of(attack, part) for part in parts])


def edits_of(attack, victim, graph=GRAPH, targets=TARGETS, *args, **kwargs):
    """For each target, its list of edited triples."""
    edits = [[] for _ in targets]
    for row in edit_table(attack, victim, graph, targets, *args, **kwargs).to_pylist():
        assert row["action"] == attack.action
        edits[row["target"]].append((row["subject"], row["relation"], row["object"]))
    return edits


def friends(seed=0):
    """Mutual friendships. A test triple can be inferred from its reverse, and from nothing else."""
    rng = np.random.default_rng(seed)
    pairs = sorted({tuple(sorted(rng.choice(120, 2, replace=False))) for _ in range(200)})
    triples = [(f"p{a}", "friend", f"p{b}") for a, b in rng.permutation(pairs)]
    homes = [
        (f"p{a}", kind, f"{kind}{rng.integers(6)}") for a in range(120) for kind in ("town", "job")
    ]
    train = triples[20:] + [(o, r, s) for s, r, o in triples] + homes
    return {"train": train, "valid": triples[:4], "test": triples[4:20]}


def write_splits(folder, splits):
    folder.mkdir(exist_ok=True)
    for name, triples in splits.items():
        (folder / f"{name}.txt").write_text("".join("\t".join(t) + "\n" for t in triples))
    return folder


@pytest.fixture
def data(tmp_path):
    return write_splits(tmp_path / "data", friends())


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
