"""Exact ranks at half the cost, for answers that few entities come near.

A product in bfloat16 is twice as fast as in float32, and its error has a known bound. So it can
rule out all entities but a few contenders, and only those need exact scores.
"""

import numpy as np
import torch
from torch import Tensor

from mithridate.engine import seeds
from mithridate.engine.devices import fast_dtype, inner, padded, tile_rows
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.triples import TripleSet

# Rounding each of the two vectors costs up to 2^-8 of |q|·|e|, and a third share is slack.
# Rounding the result costs nothing: floors round too, and rounding keeps order.
ERROR = 3 * 2.0**-8
SAMPLE = 512  # entities; a query is screened if none of them is a contender
BLOCK = 256  # scores that one maximum rules out together


def is_worthwhile(entities: Tensor) -> bool:
    return fast_dtype(entities.device) == torch.bfloat16 and len(entities) >= 8 * SAMPLE


class Screen:
    def __init__(self, embeddings: Embeddings) -> None:
        self.embeddings, entities = embeddings, embeddings.keys
        self.margin = ERROR * entities.norm(dim=1).max()
        # Zero rows fill the last block. They never contend, since floors are above zero.
        rows = len(entities) + -len(entities) % BLOCK
        self.rough = padded(entities, torch.bfloat16, rows)
        drawn = seeds.generator(0, "screen").integers(len(entities), size=SAMPLE)
        self.sample = self.rough[embeddings.ids(drawn)]

    def prepare(self, queries: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """Vectors, true scores, and floors below which a rough score cannot hide a rival."""
        ids = self.embeddings.ids(queries)
        vectors = self.embeddings.probes(ids)
        true_scores = self.exact(vectors, ids[:, 2])
        floors = (true_scores - self.margin * vectors.norm(dim=1)).bfloat16()
        return vectors, true_scores, as_order(floors.nan_to_num(0, 0, 0))[:, None]

    def exact(self, vectors: Tensor, entities: Tensor) -> Tensor:
        """Row by row, so that equal vectors tie exactly."""
        return self.embeddings.keys.index_select(0, entities).mul_(vectors).sum(1)

    def suits(self, queries: np.ndarray) -> np.ndarray:
        vectors, _, floors = self.prepare(queries)
        highest = as_order(inner(vectors.bfloat16(), self.sample)).amax(1, keepdim=True)
        return (highest.clamp_(min=0) < floors)[:, 0].cpu().numpy()

    def ranks(self, queries: np.ndarray, known: TripleSet) -> np.ndarray:
        """For queries that `suits` accepts."""
        vectors, true_scores, floors = self.prepare(queries)
        rows, entities = self.contenders(vectors.bfloat16(), floors)
        signs = (self.exact(vectors.index_select(0, rows), entities) - true_scores[rows]).sign_()
        owners = rows.cpu().numpy()
        triples = np.column_stack([queries[owners, :2], entities.cpu().numpy()])
        is_rival = ~known.contains(triples) & (triples[:, 2] != queries[owners, 2])
        return 1 + np.bincount(owners, is_rival * (signs.cpu().numpy() + 1) / 2, len(queries))

    def contenders(self, vectors: Tensor, floors: Tensor) -> tuple[Tensor, Tensor]:
        """(query, entity) for every rough score that reaches its floor."""
        width, found = 4 * tile_rows(vectors.device), []
        for start in range(0, len(self.rough), width):
            scores = inner(vectors, self.rough[start : start + width])
            scores = as_order(scores).unflatten(1, (-1, BLOCK))
            rows, blocks = (scores.amax(2) >= floors).nonzero(as_tuple=True)
            hits, offsets = (scores[rows, blocks] >= floors[rows]).nonzero(as_tuple=True)
            found.append(torch.stack([rows[hits], start + blocks[hits] * BLOCK + offsets]))
        rows, entities = torch.cat(found, dim=1)
        return rows, entities


def as_order(scores: Tensor) -> Tensor:
    """Read as integers, scores compare with a positive one as before, and far faster."""
    return scores.view(torch.int16)
