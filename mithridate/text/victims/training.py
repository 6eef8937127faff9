"""Training of the paper's networks, with Adam."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn

from mithridate.engine import seeds
from mithridate.engine.adam import Adam
from mithridate.engine.checkpoints import Pace, straight
from mithridate.engine.devices import fast_dtype, full_precision
from mithridate.engine.errors import RunError
from mithridate.text.victims.glove import read_glove
from mithridate.text.victims.network import Design, Network, Trained, WordDesign, inputs

MIN_STEPS, MAX_CHOSEN_EPOCHS = 400, 40
FROZEN_EPOCHS = 3  # times as many, when the embeddings are given
SORTED_BATCHES = 50


def epochs_for(design: Design, texts: int) -> int:
    frozen = isinstance(design, WordDesign) and design.glove
    enough = min(MAX_CHOSEN_EPOCHS, math.ceil(MIN_STEPS / math.ceil(texts / design.batch)))
    return design.epochs or max(design.usual_epochs * (FROZEN_EPOCHS if frozen else 1), enough)


def train(
    design: Design,
    texts: Sequence[str],
    labels: np.ndarray,
    classes: list[str],
    seed: int,
    device: torch.device,
    pace: Pace = straight,
) -> Trained:
    encoding = design.encoding(design.symbols(texts))
    rows = [np.array(encoding.encode(text)[: design.window], np.int32) for text in texts]
    with torch.random.fork_rng([device] if device.type == "cuda" else []), full_precision():
        torch.manual_seed(seeds.derive(seed, "network"))
        network = design.build(len(encoding.symbols), len(classes))
        network.initialise()
        if isinstance(design, WordDesign) and design.glove:
            vectors = read_glove(design.glove, encoding.symbols, design.dim)
            network.embedding = nn.Embedding.from_pretrained(torch.from_numpy(vectors))
        fit(network.to(device), design, rows, torch.from_numpy(labels).to(device), seed, pace)
    if not all(weights.isfinite().all() for weights in network.parameters()):
        raise RunError(f"the training of {design.name} diverged; give it a lower lr")
    return Trained(design, encoding, network.eval().requires_grad_(False), classes)


def fit(
    network: Network,
    design: Design,
    rows: list[np.ndarray],
    labels: torch.Tensor,
    seed: int,
    pace: Pace,
) -> None:
    """The rate falls to zero, which takes the place of stopping early on held-out texts."""
    device, epochs = labels.device, epochs_for(design, len(rows))
    steps = epochs * math.ceil(len(rows) / design.batch)
    adam = Adam(weights for weights in network.parameters() if weights.requires_grad)
    sizes, dtype = np.array([len(row) for row in rows]), fast_dtype(device)
    generator = torch.default_generator
    if device.type == "cuda":
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
    state = network.state_dict() | adam.state("adam")
    for step, batch in pace(enumerate(schedule(sizes, design.batch, epochs, seed)), steps, state):
        generator.manual_seed(seeds.derive(seed, "dropout", step))  # so a resumed step is the same
        rate = design.lr * min(1 - step / steps, (step + 1) / (steps / 20))
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            logits = network(*inputs([rows[i].tolist() for i in batch], device))
        loss = nn.functional.cross_entropy(logits.float(), labels[batch])
        adam.step(torch.autograd.grad(loss, adam.tensors, materialize_grads=True), rate)


def schedule(sizes: np.ndarray, batch: int, epochs: int, seed: int) -> Iterator[np.ndarray]:
    """Batches of texts of like length, which need little padding."""
    for epoch in range(epochs):
        rng, batches = seeds.generator(seed, "order", epoch), []
        order, pooled = rng.permutation(len(sizes)), batch * SORTED_BATCHES
        for pool in np.split(order, range(pooled, len(order), pooled)):
            pool = pool[np.argsort(sizes[pool], kind="stable")]
            batches += np.split(pool, range(batch, len(pool), batch))
        yield from (batches[i] for i in rng.permutation(len(batches)))
