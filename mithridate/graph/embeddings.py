"""A trained model's tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mithridate.graph.models import Model
from mithridate.graph.triples import Size


@dataclass(frozen=True)
class Embeddings:
    model: Model
    entities: Tensor  # (entities, columns)
    relations: Tensor  # (relations, columns)
    inverse_relations: Tensor | None = None  # reciprocal vectors, for subject queries

    @property
    def size(self) -> Size:
        return Size(len(self.entities), len(self.relations))

    @property
    def tables(self) -> dict[str, Tensor]:
        names = ("entities", "relations", "inverse_relations")
        return {name: table for name in names if (table := getattr(self, name)) is not None}

    @cached_property
    def directed_relations(self) -> Tensor:
        """A row for each relation id of `Size.both_ways`."""
        inverse = self.inverse_relations
        if inverse is None:
            inverse = self.model.conjugate(self.relations)
        return torch.cat([self.relations, inverse])

    @cached_property
    def entity_norms(self) -> Tensor:
        return self.entities.norm(dim=1).clamp(min=torch.finfo(self.entities.dtype).tiny)

    def ids(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.entities.device)

    def query_vectors(self, queries: Tensor) -> Tensor:
        """For rows that start (given entity, directed relation): the vectors that score answers."""
        given, relation = queries[..., 0], queries[..., 1]
        return self.model.product(
            torch.embedding(self.entities, given),
            torch.embedding(self.directed_relations, relation),
        )

    def to(self, where: torch.device | torch.dtype) -> "Embeddings":
        return Embeddings(self.model, **{name: t.to(where) for name, t in self.tables.items()})

    def arrays(self) -> dict[str, np.ndarray]:
        """The tables as they are stored: a ComplEx row is its real half, then its imaginary."""
        return {
            name: table.unflatten(1, (-1, self.model.parts)).mT.flatten(1).cpu().numpy()
            for name, table in self.tables.items()
        }

    @classmethod
    def from_arrays(cls, model: Model, arrays: Mapping[str, np.ndarray]) -> "Embeddings":
        tables = {
            name: torch.tensor(array).unflatten(1, (model.parts, -1)).mT.flatten(1).contiguous()
            for name, array in arrays.items()
        }
        return cls(model, **tables)
