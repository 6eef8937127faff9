import numpy as np
import pytest
import torch

from mithridate.engine.launcher import embedded_ray
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.models import MODELS
from mithridate.graph.triples import Graph, Size

QUICK = "complex:dim=16,epochs=25,batch=64"  # enough to learn the `friends` graph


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


def random_embeddings(size, model="complex", reciprocal=True, columns=8, scale=0.8, seed=0):
    generator = torch.Generator().manual_seed(seed)
    rows = [size.entities] + [size.relations] * (1 + reciprocal)
    tables = [scale * torch.randn(count, columns, generator=generator) for count in rows]
    return Embeddings(MODELS[model], *tables)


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
