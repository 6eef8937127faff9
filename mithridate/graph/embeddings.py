"""A trained model's tensors, and the scores that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.devices import inner
from mithridate.graph.models import Model
from mithridate.graph.models.ensemble import Ensemble
from mithridate.graph.triples import Size

TABLES = ("entities", "relations", "inverse_relations")
CHUNK = 2048  # triples whose rows stay in the cache
SHARED = "shared."  # what the names of the other tensors start with


@dataclass(frozen=True)
class Embeddings:
    model: Model
    entities: Tensor  # (entities, columns), and one more for a bias
    relations: Tensor  # (relations, columns)
    inverse_relations: Tensor | None = None  # reciprocal vectors, for subject queries
    shared: Mapping[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, tensors: Mapping[str, Tensor]) -> "Embeddings":
        shared = {n.removeprefix(SHARED): t for n, t in tensors.items() if n not in TABLES}
        return cls(model, **{n: t for n, t in tensors.items() if n in TABLES}, shared=shared)

    @classmethod
    def joined(cls, members: Sequence["Embeddings"]) -> "Embeddings":
        if len(members) == 1:
            return members[0]
        tables = {n: torch.cat([m.tables[n] for m in members], dim=1) for n in members[0].tables}
        shared = {f"{i}.{n}": t for i, m in enumerate(members) for n, t in m.shared.items()}
        return cls(Ensemble(members[0].model, len(members)), **tables, shared=shared)

    @property
    def size(self) -> Size:
        return Size(len(self.entities), len(self.relations))

    @property
    def tables(self) -> dict[str, Tensor]:
        return {name: table for name in TABLES if (table := getattr(self, name)) is not None}

    @property
    def tensors(self) -> dict[str, Tensor]:
        return self.tables | {SHARED + name: tensor for name, tensor in self.shared.items()}

    @property
    def trained(self) -> dict[str, Tensor]:
        """The tensors that a gradient has."""
        return self.tables | {SHARED + n: t for n, t in self.model.trained(self.shared).items()}

    def with_tensors(self, changed: Mapping[str, Tensor]) -> "Embeddings":
        return Embeddings.of(self.model, {**self.tensors, **changed})

    @cached_property
    def directed_relations(self) -> Tensor:
        """A row for each relation id of `Size.both_ways`."""
        inverse = self.inverse_relations
        if inverse is None:
            inverse = self.model.inverse(self.relations)
        return torch.cat([self.relations, inverse])

    @cached_property
    def keys(self) -> Tensor:
        return self.model.keys(self.entities)

    @cached_property
    def vectors(self) -> Tensor:
        """The entities without their biases."""
        return self.model.vectors(self.entities).contiguous()

    @cached_property
    def norms(self) -> Tensor:
        return self.vectors.norm(dim=1).clamp(min=torch.finfo(self.entities.dtype).tiny)

    def cosines(self, entity: int) -> Tensor:
        return (self.vectors @ self.vectors[entity]) / (self.norms * self.norms[entity])

    def ids(self, array: np.ndarray | Sequence[int] | Sequence[Sequence[int]]) -> Tensor:
        return torch.tensor(array, dtype=torch.int64, device=self.entities.device)

    def rows(self, triples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Of the given entity, the directed relation and the answer."""
        tables = (self.entities, self.directed_relations, self.entities)
        given, relations, answers = (
            torch.embedding(t, triples[..., i]) for i, t in enumerate(tables)
        )
        return given, relations, answers

    def query(self, given: Tensor, relations: Tensor) -> Tensor:
        """The model's query vectors, for rows with any leading shape."""
        flat = self.model.query(given.flatten(0, -2), relations.flatten(0, -2), self.shared)
        return flat.reshape(given.shape)

    def query_vectors(self, queries: Tensor) -> Tensor:
        """For rows that start (given entity, directed relation)."""
        return self.query(
            torch.embedding(self.entities, queries[..., 0]),
            torch.embedding(self.directed_relations, queries[..., 1]),
        )

    def probes(self, queries: Tensor) -> Tensor:
        """Vectors whose products with `keys` are in the order of the answers' scores."""
        return self.model.probes(self.query_vectors(queries))

    def score(self, given: Tensor, relations: Tensor, answers: Tensor) -> Tensor:
        """Of triples' `rows`."""
        return self.model.score(self.query(given, relations), answers)

    def triple_scores(self, triples: np.ndarray) -> np.ndarray:
        chunks = self.ids(triples).split(CHUNK)
        return torch.cat([self.score(*self.rows(chunk)) for chunk in chunks]).cpu().numpy()

    def scores(self, vectors: Tensor) -> Tensor:
        """(queries, entities), for query vectors."""
        return self.model.link(inner(self.model.probes(vectors), self.keys))

    def to(self, where: torch.device | torch.dtype) -> "Embeddings":
        return self.with_tensors({name: tensor.to(where) for name, tensor in self.tensors.items()})

    def arrays(self) -> dict[str, np.ndarray]:
        """The tensors as they are stored: a ComplEx row is its real half, then its imaginary."""
        parts = self.model.parts
        tables = {n: t.unflatten(1, (-1, parts)).mT.flatten(1) for n, t in self.tables.items()}
        return {name: tensor.cpu().numpy() for name, tensor in (self.tensors | tables).items()}

    @classmethod
    def from_arrays(cls, model: Model, arrays: Mapping[str, np.ndarray]) -> "Embeddings":
        tensors = {name: torch.from_numpy(np.require(a, None, "W")) for name, a in arrays.items()}
        for name in tensors.keys() & TABLES:
            tensors[name] = tensors[name].unflatten(1, (model.parts, -1)).mT.flatten(1).contiguous()
        return cls.of(model, tensors)
