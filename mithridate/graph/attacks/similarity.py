"""Instance similarity (Bhardwaj et al., EMNLP 2021). The attacker knows the embeddings."""

import numpy as np
import torch
from torch import Tensor

from mithridate.graph.attacks.base import Attacker
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.shards import Neighbourhoods

MEASURES = {"dot": "dot product", "l2": "Euclidean closeness", "cos": "cosine"}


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


def instance_similarity(attacker: Attacker, near: Neighbourhoods) -> dict[str, np.ndarray]:
    """Between feature vectors φ(s, r, o), which hold the terms of the triple's score."""
    victim = attacker.victim
    targets, chunks = features(victim, victim.ids(near.targets)), []
    for target_of, triples in near.in_chunks():
        a, b = targets[victim.ids(target_of)], features(victim, victim.ids(triples))
        chunks.append(torch.stack([(a * b).sum(1), (a * a).sum(1), (b * b).sum(1)]))
    return similarities(torch.cat(chunks, dim=1))


def features(victim: Embeddings, triples: Tensor) -> Tensor:
    """In float64, so that triples with equal features tie once their scores are rounded."""
    given, relations, answers = victim.rows(triples)
    if victim.shared:  # a network has no such ties, and is dear
        return victim.model.features(victim.query(given, relations), answers).double()
    return victim.model.features(victim.query(given.double(), relations.double()), answers.double())


def score_gap(attacker: Attacker, near: Neighbourhoods) -> dict[str, np.ndarray]:
    victim = attacker.victim
    targets, triples = (victim.triple_scores(each) for each in (near.targets, near.triples))
    return {"gap": -np.abs(triples[near.triple_of] - targets[near.target_of])}
