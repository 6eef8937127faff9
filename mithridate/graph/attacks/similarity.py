"""Instance similarity (Bhardwaj et al., EMNLP 2021). The attacker knows the embeddings."""

import numpy as np
import torch
from torch import Tensor

from mithridate.graph.embeddings import Embeddings
from mithridate.graph.shards import Neighbourhoods

MEASURES = {"dot": "dot product", "l2": "Euclidean closeness", "cos": "cosine"}
CHUNK_PAIRS = 2048


def similarities(products: Tensor) -> dict[str, np.ndarray]:
    """The three measures, from (3, pairs) values of a·b, a·a and b·b."""
    dot, left, right = products.double()
    norms = (left * right).sqrt()
    values = {
        "dot": dot,
        "l2": -(left + right - 2 * dot).clamp(min=0).sqrt(),
        "cos": torch.where(norms > 0, dot / norms, 0),
    }
    return {name: value.float().cpu().numpy() for name, value in values.items()}


def instance_similarity(
    victim: Embeddings, near: Neighbourhoods, seed: int
) -> dict[str, np.ndarray]:
    """Between feature vectors φ(s, r, o), whose components sum to the triple's score."""
    targets, triples = features(victim, victim.ids(near.targets)), victim.ids(near.triples)
    chunks = []
    for start in range(0, len(near.target_of), CHUNK_PAIRS):
        chunk = slice(start, start + CHUNK_PAIRS)
        a = targets[victim.ids(near.target_of[chunk])]
        b = features(victim, triples[victim.ids(near.triple_of[chunk])])
        chunks.append(torch.stack([(a * b).sum(1), (a * a).sum(1), (b * b).sum(1)]))
    return similarities(torch.cat(chunks, dim=1))


def features(victim: Embeddings, triples: Tensor) -> Tensor:
    """In float64, so that triples with equal features tie once their scores are rounded."""
    subjects, objects = (torch.embedding(victim.entities, triples[:, i]).double() for i in (0, 2))
    relations = torch.embedding(victim.relations, triples[:, 1]).double()
    model = victim.model
    terms = model.product(model.product(subjects, relations), model.conjugate(objects))
    return terms[:, :: model.parts].contiguous()
