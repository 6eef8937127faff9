"""CRIAGE's decoder, which recovers the given entity and the relation from a query vector.

It is one hidden layer with two heads. For ConvE the paper puts a transposed convolution after
an affine map, which together are again an affine map, to twice the dimension. The entities' head
is trained against the batch's own entities, where the paper takes all.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding, linear

from mithridate.engine import seeds
from mithridate.engine.adam import Adam
from mithridate.graph.attacks.base import Attacker

BATCH, MIN_STEPS = 512, 200
RATE, ENTITY_RATE = 0.005, 0.3  # Adam's, and Adagrad's


@dataclass(frozen=True)
class Decoder:
    """Each layer's last column is its bias."""

    hidden: Tensor
    entities: Tensor
    relations: Tensor  # a class for each row of the victim's relation tables
    directions: int

    @classmethod
    def trained(cls, attacker: Attacker, epochs: int) -> "Decoder":
        victim, size = attacker.victim, attacker.rules.size
        directions, columns = len(victim.tables) - 1, victim.vectors.shape[1]
        asked = size.both_ways(attacker.rules.graph.train)[:, :directions].reshape(-1, 3)
        queries = victim.ids(size.distinct(asked * [1, 1, 0]))
        vectors = torch.cat([victim.query_vectors(some) for some in queries.split(BATCH)])

        rng = seeds.generator(attacker.seed, "decoder")
        width = columns * (2 if victim.model.name == "conve" else 1)
        hidden = np.pad(rng.normal(size=(width, columns)) / math.sqrt(columns), [(0, 0), (0, 1)])
        entities = vectors.new_zeros(size.entities, width + 1)
        relations = vectors.new_zeros(directions * size.relations, width + 1)
        decoder = cls(vectors.new_tensor(hidden), entities, relations, directions)

        epochs = max(epochs, math.ceil(MIN_STEPS / math.ceil(len(queries) / BATCH)))
        orders = (victim.ids(rng.permutation(len(queries))) for _ in range(epochs))
        batches = [batch for order in orders for batch in order.split(BATCH)]
        decoder.fit(victim.model.vectors(vectors), queries, batches)
        return decoder

    def fit(self, vectors: Tensor, queries: Tensor, batches: list[Tensor]) -> None:
        dense = [self.hidden.requires_grad_(), self.relations.requires_grad_()]
        adam = Adam(dense)
        squares = torch.full_like(self.entities[:, :1], 1e-10)
        for batch in batches:
            entities, answers = queries[batch, 0].unique(return_inverse=True)
            rows = embedding(entities, self.entities).requires_grad_()
            features = affine(vectors[batch], self.hidden).relu()
            loss = cross_entropy(affine(features, rows), answers)
            loss = loss + cross_entropy(affine(features, self.relations), queries[batch, 1])
            d_rows, *d_dense = torch.autograd.grad(loss, [rows, *dense])
            adam.step(d_dense, RATE)
            squares[entities] += d_rows.square().mean(1, keepdim=True)
            self.entities[entities] -= ENTITY_RATE * d_rows * squares[entities].rsqrt()

    @torch.no_grad()
    def decode(self, vector: Tensor, side: int) -> tuple[Tensor, Tensor]:
        """The logits of all entities, and of all relations read in that direction."""
        features = affine(vector, self.hidden).relu()
        relations = affine(features, self.relations).chunk(self.directions)[side % self.directions]
        return affine(features, self.entities), relations


def affine(inputs: Tensor, layer: Tensor) -> Tensor:
    return linear(torch.nn.functional.pad(inputs, (0, 1), value=1), layer)
