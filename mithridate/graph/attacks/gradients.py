"""Gradient similarity (Bhardwaj et al., EMNLP 2021), exact, without ever building a gradient.

The loss of a triple is the softmax over all entities in both directions, with no penalty. With p
the softmax of a query vector q, its gradient for the entity table is

    p₀q₀ᵀ + p₁q₁ᵀ + 1ₛvₛᵀ + 1ₒvₒᵀ

and for the relations a row or two. So the inner product of two gradients needs only vectors as
long as an embedding, and the overlaps p·p' of their softmaxes. Those come from one sweep over the
entities, in which triples that share a query share its work.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.devices import RowPairs, inner, spread, tile_rows
from mithridate.graph.attacks.similarity import similarities
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.shards import Neighbourhoods

# A well-fitted triple's gradient is a small difference of large terms. If its squared norm is
# under this share of theirs, float32 keeps too few digits and its pairs are redone in float64.
DELICATE = 1e-2
CHUNK_PAIRS = 8192


def gradient_similarity(
    victim: Embeddings, near: Neighbourhoods, seed: int
) -> dict[str, np.ndarray]:
    products, delicate = rate_pairs(victim, near, np.arange(len(near.target_of)))
    if len(delicate):
        products[:, victim.ids(delicate)], _ = rate_pairs(victim.to(torch.float64), near, delicate)
    return similarities(products)


def rate_pairs(
    victim: Embeddings, near: Neighbourhoods, pairs: np.ndarray
) -> tuple[Tensor, np.ndarray]:
    """`gradient_products` of these pairs, and those among them that are delicate."""

    def rate(chunk: np.ndarray) -> tuple[Tensor, Tensor]:
        targets, triples = near.targets[near.target_of[chunk]], near.triples[near.triple_of[chunk]]
        return gradient_products(victim, targets, triples)

    device = victim.entities.device
    groups = chunks(near, pairs, tile_rows(device))
    products, delicate = zip(*spread(rate, groups, device), strict=True)
    order = victim.ids(np.concatenate(groups).argsort())
    return torch.cat(products, dim=1)[:, order].double(), pairs[
        torch.cat(delicate)[order].cpu().numpy()
    ]


def chunks(near: Neighbourhoods, pairs: np.ndarray, triples: int) -> list[np.ndarray]:
    """Groups of pairs with about so many distinct neighbours, none of which is in two groups.

    Neighbours stay in the order of their first target, since those of one target share queries.
    """
    _, first, triple_of = np.unique(near.triple_of[pairs], return_index=True, return_inverse=True)
    count = math.ceil(len(first) / triples)
    group_of = (first.argsort().argsort() * count // len(first))[triple_of]
    return np.split(pairs[group_of.argsort(kind="stable")], np.bincount(group_of).cumsum()[:-1])


def gradient_products(
    victim: Embeddings, left: np.ndarray, right: np.ndarray
) -> tuple[Tensor, Tensor]:
    """For pairs of triples: (3, pairs) values of G·G', G·G and G'·G', and which are delicate."""
    size, both = victim.size, np.concatenate([left, right])
    _, first, triple_of = np.unique(size.keys(both), return_index=True, return_inverse=True)
    queries = size.both_ways(both[first]).reshape(-1, 3)
    _, distinct, rows = np.unique(size.query_keys(queries), return_index=True, return_inverse=True)
    rows_of = victim.ids(rows).view(-1, 2)
    a, b = victim.ids(triple_of).chunk(2)
    each = torch.arange(len(first), device=a.device)
    x, y = torch.cat([a, each]), torch.cat([b, each])  # the pairs, then each triple with itself

    vectors = victim.query_vectors(victim.ids(queries[distinct]))
    wanted, places = RowPairs.of(rows_of[x, :, None], rows_of[y, None, :], len(vectors), vectors)
    log_totals, means, overlaps = sweep(victim.entities, vectors, wanted)
    factors = Factors.of(
        victim, victim.ids(queries).view(-1, 2, 3), log_totals[rows_of], means[rows_of]
    )
    parts = zip(*(t.split(CHUNK_PAIRS) for t in (x, y, overlaps[places])), strict=True)
    dots, squares = torch.cat([factors.dots(*part) for part in parts]).split([len(a), len(each)])
    scales = factors.vectors[:, :2].square().sum((1, 2))
    delicate = ~(squares >= DELICATE * scales)
    squares = squares.maximum(100 * torch.finfo(squares.dtype).eps * scales)  # less is rounding
    return torch.stack([dots, squares[a], squares[b]]), delicate[a] | delicate[b]


def sweep(entities: Tensor, queries: Tensor, wanted: RowPairs) -> tuple[Tensor, Tensor, Tensor]:
    """Each query's log Z and mean entity under its softmax, and the wanted overlaps p·p'.

    Entities pass a tile at a time. Sums are rescaled whenever a query meets a new highest score.
    """
    queries = queries / math.log(2)  # exp2 is the cheaper exponential
    peaks = queries.new_full((len(queries), 1), -math.inf)
    totals, means = torch.zeros_like(peaks), torch.zeros_like(queries)
    overlaps = queries.new_zeros(len(wanted.left))
    for tile in entities.split(tile_rows(entities.device)):
        weights = inner(queries, tile)
        earlier, peaks = peaks, peaks.maximum(weights.amax(1, keepdim=True))
        weights.sub_(peaks).exp2_()
        fade = (earlier - peaks).exp2_()
        totals = weights.sum(1, keepdim=True).addcmul_(totals, fade)
        means = inner(weights, tile.T).addcmul_(means, fade)
        overlaps = wanted.products(weights).addcmul_(overlaps, wanted.scales(fade))
    return peaks * math.log(2) + totals.log(), means / totals, overlaps / wanted.scales(totals)


@dataclass(frozen=True)
class Factors:
    """The gradients of some triples, in the terms of the formula above."""

    vectors: Tensor  # (triples, 6, columns): q₀, q₁, vₛ, vₒ, eₛ, eₒ
    log_totals: Tensor  # (triples, 2, 1)
    ends: Tensor  # (triples, 2)
    relations: Tensor  # (triples,)
    d_relations: Tensor  # (triples, columns), or twice that with reciprocals

    @classmethod
    def of(
        cls, victim: Embeddings, queries: Tensor, log_totals: Tensor, means: Tensor
    ) -> "Factors":
        model, ends = victim.model, queries[..., 0]
        given = torch.embedding(victim.entities, ends)
        relations = torch.embedding(victim.directed_relations, queries[..., 1])
        vectors = model.product(given, relations)
        d_vectors = means - given.flip(1)
        # An end is given in one direction, and is the answer in the other.
        d_ends = model.product(d_vectors, model.conjugate(relations)) - vectors.flip(1)
        d_relations = model.product(d_vectors, model.conjugate(given))
        if victim.inverse_relations is None:
            d_relations = d_relations[:, 0] + model.conjugate(d_relations[:, 1])
        stacked = torch.cat([vectors, d_ends, given], dim=1)
        return cls(stacked, log_totals, ends, queries[:, 0, 1], d_relations.flatten(1))

    def dots(self, x: Tensor, y: Tensor, overlaps: Tensor) -> Tensor:
        """G(x)·G(y) for pairs of triples, given the (pairs, 2, 2) overlaps of their softmaxes."""
        gram = self.vectors.index_select(0, x) @ self.vectors.index_select(0, y).mT
        q, v, e = slice(0, 2), slice(2, 4), slice(4, 6)
        entities = (
            overlaps * gram[:, q, q]
            + (gram[:, q, e] - self.log_totals[x]).exp() * gram[:, q, v]
            + (gram[:, e, q] - self.log_totals[y].mT).exp() * gram[:, v, q]
            + (self.ends[x, :, None] == self.ends[y, None, :]) * gram[:, v, v]
        )
        relations = torch.linalg.vecdot(*(self.d_relations.index_select(0, i) for i in (x, y)))
        return entities.sum((1, 2)) + (self.relations[x] == self.relations[y]) * relations
