"""The relations and entities through which inference patterns go (Bhardwaj et al., ACL 2021).

These are the published rules, and not correct algebra: the search for an inverse sums components
where a norm is meant, and ComplEx's relations are multiplied as if they were real vectors.
"""

import warnings

import numpy as np
import torch

from mithridate.engine import seeds
from mithridate.graph.attacks.base import Attacker

POINTS_PER_CLUSTER = 20


def inverses(attacker: Attacker, relation: int) -> list[int]:
    """All relations, the best inverse of this one first."""
    rows, adds = attacker.victim.relations, attacker.victim.model.composition == "sum"
    gaps = (rows + rows[relation]).sum(1) if adds else 1 - rows @ rows[relation]
    return gaps.abs().argsort(stable=True).tolist()


def factors(attacker: Attacker, relation: int, backward: bool) -> list[list[int]]:
    """Pairs that compose to the relation, best first: each relation with its best partner.

    Backward, a pair is reversed and has the ids of subject queries. Either way the best pair has
    its lower id next to the subject.
    """
    partners, gaps = attacker.once(best_partners, relation)
    firsts = np.arange(len(partners))
    order = np.lexsort((-firsts if backward else firsts, gaps))
    return (np.stack([order, partners[order]], axis=1) + backward * len(partners)).tolist()


def best_partners(attacker: Attacker, relation: int) -> tuple[np.ndarray, np.ndarray]:
    rows = attacker.victim.relations
    compose = torch.add if attacker.victim.model.composition == "sum" else torch.mul
    blocks = rows.split(max(1, 2**18 // rows.numel()))
    gaps = [compose(some[:, None], rows).sub_(rows[relation]).norm(dim=2).min(1) for some in blocks]
    values, partners = (torch.cat(each).cpu().numpy() for each in zip(*gaps, strict=True))
    return partners, values


def representatives(attacker: Attacker, clusters: int) -> np.ndarray:
    """A random member of each k-means cluster, from one start on a sample of the entities."""
    from scipy.cluster.vq import kmeans2  # slow to import, and seldom needed

    victim, rng = attacker.victim, seeds.generator(attacker.seed, "clusters")
    sample = rng.permutation(victim.size.entities)[: POINTS_PER_CLUSTER * clusters]
    if len(sample) <= clusters:
        return sample
    with warnings.catch_warnings(action="ignore"):  # a cluster may end up empty
        _, labels = kmeans2(
            victim.vectors[victim.ids(sample)].cpu().numpy(), clusters, minit="points", seed=rng
        )
    return sample[np.unique(labels, return_index=True)[1]]
