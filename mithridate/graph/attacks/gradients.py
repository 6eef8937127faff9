"""Gradient similarity (Bhardwaj et al., EMNLP 2021), exact, without ever building a gradient.

The loss of a triple is the softmax over all entities in both directions, with no penalty. With p
the softmax of a query vector q, its gradient for the entity table is

    p₀q₀ᵀ + p₁q₁ᵀ + 1ₛvₛᵀ + 1ₒvₒᵀ

and for the relations a row or two. So the inner product of two gradients needs only vectors as
long as an embedding, and the overlaps p·p' of their softmaxes. Those come from one sweep over the
entities, in which triples that share a query share its work. With a distance d, row j of pqᵀ
becomes pⱼ(q - eⱼ)/dⱼ, and the law of cosines turns its products into three overlaps.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.devices import RowPairs, inner, spread, tile_rows
from mithridate.graph.attacks.base import Attacker
from mithridate.graph.attacks.similarity import similarities
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.models.base import NEAREST, Model
from mithridate.graph.shards import Neighbourhoods

# A well-fitted triple's gradient is a small difference of large terms. If its squared norm is
# under this share of theirs, float32 keeps too few digits and its pairs are redone in float64.
DELICATE = 1e-2
CHUNK_PAIRS = 8192
MAX_SHARED = 2**24  # numbers in the gradients that one chunk's triples have for shared tensors
LOG2_E = 1 / math.log(2)  # exp2 is the cheaper exponential


def gradient_similarity(attacker: Attacker, near: Neighbourhoods) -> dict[str, np.ndarray]:
    victim = attacker.victim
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
    given, relation = victim.entities[:1], victim.relations[:1]
    factors = victim.model.shared_gradients(given, relation, victim.shared, given)
    width = 1 + sum(part.numel() for factor in factors for part in factor)
    groups = chunks(near, pairs, min(tile_rows(device), 1 + MAX_SHARED // width))
    products, delicate = zip(*spread(rate, groups, device), strict=True)
    order = victim.ids(np.concatenate(groups).argsort())
    is_delicate = torch.cat(delicate)[order].cpu().numpy()
    return torch.cat(products, dim=1)[:, order].double(), pairs[is_delicate]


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
    log_totals, pulls, dense = sweep(victim, vectors, wanted)
    factors = Factors.of(victim, victim.ids(queries), log_totals[rows_of], pulls[rows_of])
    parts = zip(*(t.split(CHUNK_PAIRS) for t in (x, y)), strict=True)
    dots = torch.cat([factors.dots(*part) for part in parts]) + dense[places].sum((1, 2))
    dots, squares = (dots + factors.shared_dots(x, y)).split([len(a), len(each)])
    delicate = ~(squares >= DELICATE * factors.scales)
    rounding = 100 * torch.finfo(squares.dtype).eps * factors.scales
    squares = squares.maximum(rounding)
    return torch.stack([dots, squares[a], squares[b]]), delicate[a] | delicate[b]


def sweep(victim: Embeddings, queries: Tensor, wanted: RowPairs) -> tuple[Tensor, Tensor, Tensor]:
    """Each query's log Z and its gradient, and the wanted products of the terms pqᵀ.

    Entities pass a tile at a time. Sums are rescaled whenever a query meets a new highest score.
    """
    model, probes = victim.model, victim.model.probes(queries)
    peaks = queries.new_full((len(queries), 1), -math.inf)
    totals, means = torch.zeros_like(peaks), torch.zeros_like(probes)
    overlaps = queries.new_zeros(1 + model.distance, len(wanted.left))
    left = -2 * probes if model.distance else probes  # which gives squared distances
    sign = -1 if model.distance else 1  # a score is then minus a distance, but for the margin
    width = tile_rows(queries.device) // (1 + model.distance)
    spare = queries.new_empty(len(queries) * width * model.distance)  # new ones cost page faults
    for tile in victim.keys.split(width):
        values = inner(left, tile)
        if model.distance:
            distances = values.clamp_(min=NEAREST**2).sqrt_()
        best = -values.amin(1, keepdim=True) if model.distance else values.amax(1, keepdim=True)
        earlier, peaks = peaks, peaks.maximum(best)
        out = spare[: values.numel()].view_as(values) if model.distance else values
        weights = torch.add(peaks * -LOG2_E, values, alpha=sign * LOG2_E, out=out).exp2_()
        fade = (earlier - peaks).exp_()
        totals = weights.sum(1, keepdim=True).addcmul_(totals, fade)
        overlaps *= wanted.scales(fade)
        if model.distance:
            weights.div_(distances)
            far = distances.mul_(distances).mul_(weights)
            overlaps[1] += wanted.products(far, weights) + wanted.products(weights, far)
        overlaps[0] += wanted.products(weights)
        means = inner(weights, tile.T).addcmul_(means, fade)
    overlaps /= wanted.scales(totals)
    if model.distance:
        gaps = (queries[wanted.left] - queries[wanted.right]).square().sum(1)
        products = (overlaps[1] - gaps * overlaps[0]) / 2
    else:
        products = overlaps[0] * wanted.products(queries)
    return (
        peaks + model.distance * model.margin + totals.log(),
        model.query_gradients(queries, means / totals),
        products,
    )


@dataclass(frozen=True)
class Factors:
    """The gradients of some triples, in the terms of the formula above."""

    model: Model
    vectors: (
        Tensor  # (triples, 6, ...): the probes of q₀, q₁; vₛ, vₒ as key changes; eₛ, eₒ as keys
    )
    log_totals: Tensor  # (triples, 2, 1)
    ends: Tensor  # (triples, 2)
    relations: Tensor  # (triples,)
    d_relations: Tensor  # (triples, columns), or twice that with reciprocals
    d_shared: list[tuple[Tensor, Tensor]]  # a row for each query
    scales: Tensor  # (triples,): the squared size of the terms that cancel

    @classmethod
    def of(
        cls, victim: Embeddings, queries: Tensor, log_totals: Tensor, pulls: Tensor
    ) -> "Factors":
        model, ends, ids = victim.model, queries[:, 0].view(-1, 2), queries[::2, 1]
        given = torch.embedding(victim.entities, ends).requires_grad_()
        tables = [t for name, t in victim.tables.items() if name != "entities"]
        own = torch.stack([table[ids] for table in tables], dim=1).requires_grad_()
        relations = own if len(tables) == 2 else torch.cat([own, model.inverse(own)], dim=1)
        vectors = victim.query(given, relations)
        # An end is given in one direction, and is the answer in the other.
        true_scores = model.score(vectors, given.flip(1))
        loss = (vectors * pulls).sum() - true_scores.sum()
        d_ends, d_own, d_vectors = torch.autograd.grad(loss, [given, own, vectors])
        with torch.no_grad():
            flat = [rows.detach().flatten(0, 1) for rows in (given, relations, d_vectors)]
            d_shared = model.shared_gradients(flat[0], flat[1], victim.shared, flat[2])
            parts = [model.probes(vectors), model.key_changes(given, d_ends), model.keys(given)]
            scales = model.times_slope(vectors.norm(dim=2), true_scores).square().sum(1)
            stacked = torch.cat(parts, dim=1)
        return cls(model, stacked, log_totals, ends, ids, d_own.flatten(1), d_shared, scales)

    def dots(self, x: Tensor, y: Tensor) -> Tensor:
        """G(x)·G(y) in the tables, but for the products of two terms pqᵀ."""
        left, right = self.vectors.index_select(0, x), self.vectors.index_select(0, y)
        gram, (q, v, e) = left @ right.mT, (slice(i, i + 2) for i in (0, 2, 4))
        sparse = gram[:, v, v]
        if self.model.distance:  # a key change has a column more than the change itself
            sparse = sparse - left[:, v, -2, None] * right[:, None, v, -2]
        entities = (
            self.weights(gram[:, q, e], self.log_totals[x]) * gram[:, q, v]
            + self.weights(gram[:, e, q], self.log_totals[y].mT) * gram[:, v, q]
            + (self.ends[x, :, None] == self.ends[y, None, :]) * sparse
        )
        relations = torch.linalg.vecdot(*(self.d_relations.index_select(0, i) for i in (x, y)))
        return entities.sum((1, 2)) + (self.relations[x] == self.relations[y]) * relations

    def weights(self, products: Tensor, log_totals: Tensor) -> Tensor:
        scores = self.model.link(products)
        return self.model.times_slope((scores - log_totals).exp(), scores)

    def shared_dots(self, x: Tensor, y: Tensor) -> Tensor | int:
        if not self.d_shared:
            return 0
        rows = torch.arange(self.ends.numel(), device=x.device).view(-1, 2)
        pairs, places = RowPairs.of(rows[x, :, None], rows[y, None, :], rows.numel(), self.scales)
        products = [pairs.products(a) * pairs.products(b) for a, b in self.d_shared]
        return torch.stack(products).sum(0)[places].sum((1, 2))
