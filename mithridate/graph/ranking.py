"""Filtered ranks, in float32, one cache-sized tile of scores at a time."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.devices import inner, padded, spread, tile_rows
from mithridate.engine.errors import RunError
from mithridate.graph import screening
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.triples import TripleSet

TILE_MULTIPLE = 64
NOT_FINITE = "the model gives scores that are not finite"

Ranker = Callable[[np.ndarray, TripleSet], np.ndarray]


def filtered_ranks(embeddings: Embeddings, triples: np.ndarray, known: TripleSet) -> np.ndarray:
    """Each triple's (object rank, subject rank)."""
    queries = embeddings.size.both_ways(triples).reshape(-1, 3)
    return query_ranks(embeddings, queries, known).reshape(-1, 2)


def query_ranks(embeddings: Embeddings, queries: np.ndarray, known: TripleSet) -> np.ndarray:
    """The rank of each query's answer among the entities that are not known answers.

    Ties get their middle rank: 1 + higher rivals + equal rivals / 2.
    """
    if not len(queries):
        return np.empty(0)
    if not has_finite_scores(embeddings):
        raise RunError(NOT_FINITE)
    device, tiles = embeddings.entities.device, equal_tiles(embeddings.keys)
    order = embeddings.size.query_keys(queries).argsort(kind="stable")  # equal queries together
    rankers: list[tuple[Ranker, np.ndarray]] = []
    if screening.is_worthwhile(embeddings.entities):
        screen = screening.Screen(embeddings)
        suited = np.concatenate(spread(screen.suits, chunks(queries[order], len(tiles[0])), device))
        rankers, order = [(screen.ranks, order[suited])], order[~suited]
    rankers.insert(0, (partial(rank_queries, embeddings, tiles), order))  # the dearest go first
    jobs = [(rank, chunk) for rank, some in rankers for chunk in chunks(some, len(tiles[0]))]
    found = spread(lambda job: job[0](queries[job[1]], known), jobs, device)
    ranks = np.empty(len(queries))
    ranks[np.concatenate([chunk for _, chunk in jobs])] = np.concatenate(found)
    return ranks


def chunks(rows: np.ndarray, most: int) -> list[np.ndarray]:
    return np.array_split(rows, math.ceil(len(rows) / most)) if len(rows) else []


def has_finite_scores(embeddings: Embeddings) -> bool:
    largest = [torch.stack(tensor.aminmax()).abs().max() for tensor in embeddings.tensors.values()]
    entity, other = float(largest[0]), float(torch.stack(largest[1:]).max())
    bound = 4 * embeddings.entities.shape[1] * (1 + entity) ** 2 * (1 + other) ** 2
    return bound < torch.finfo(torch.float32).max  # false for NaN too


def equal_tiles(entities: Tensor) -> list[Tensor]:
    count = math.ceil(len(entities) / tile_rows(entities.device))
    rows = math.ceil(len(entities) / count / TILE_MULTIPLE) * TILE_MULTIPLE
    return [padded(tile, count=rows) for tile in entities.split(rows)]


def rank_queries(
    embeddings: Embeddings, tiles: list[Tensor], queries: np.ndarray, known: TripleSet
) -> np.ndarray:
    """Ranks of the answers to at most a tile's worth of queries.

    With every known answer scored -inf, rank = 1 + (entities + Σ sign(score - true score)) / 2.
    """
    size, width, everyone = embeddings.size, len(tiles[0]), np.arange(len(queries))
    # Equal queries share a row of scores, unless the answer is unknown and so a rival of others.
    keys = np.where(known.contains(queries), size.query_keys(queries), -1 - everyone)
    _, first, row_of = np.unique(keys, return_index=True, return_inverse=True)
    owners, entities = known.answers(queries[first])
    owners, entities = np.append(owners, row_of), np.append(entities, queries[:, 2])
    order = entities.argsort()
    edges = entities[order].searchsorted(width * np.arange(1, len(tiles)))
    filtered = embeddings.ids((owners * width + entities % width)[order]).tensor_split(list(edges))

    vectors, rows = embeddings.probes(embeddings.ids(queries[first])), embeddings.ids(row_of)
    # A product of the same shape as the others rounds as they do, so equal vectors tie exactly.
    answers = padded(embeddings.keys[embeddings.ids(queries[:, 2])], count=width)
    true_scores = inner(vectors, answers)[rows, embeddings.ids(everyone), None]
    if not true_scores.isfinite().all():  # a model may make NaN from finite tensors
        raise RunError(NOT_FINITE)
    # The first query of each row is compared in place, and the others on a copy.
    others = np.setdiff1d(everyone, first)
    copied_rows, true_scores = rows[others], true_scores[np.append(first, others)]
    signs = true_scores.new_empty(len(tiles), len(queries))
    groups = [len(first), len(others)]
    truths, sums = true_scores.split(groups), signs.split(groups, dim=1)
    for index, tile in enumerate(tiles):
        scores = inner(vectors, tile)
        scores.view(-1).index_fill_(0, filtered[index], -math.inf)
        scores = scores[:, : size.entities - index * width]
        for group, truth, total in zip(
            (scores, scores.index_select(0, copied_rows)), truths, sums, strict=True
        ):
            torch.sum(group.sub_(truth).sign_(), dim=1, out=total[index])
    ranks = np.empty(len(queries))
    ranks[np.append(first, others)] = signs.sum(0).cpu().numpy()
    return 1 + (size.entities + ranks) / 2


def mrr(ranks: np.ndarray) -> float | None:
    return float((1 / ranks).mean()) if ranks.size else None
