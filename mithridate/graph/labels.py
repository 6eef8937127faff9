"""The user's labels of entities and relations, and the ids that stand for them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.errors import InputError
from mithridate.engine.tables import TextTable
from mithridate.graph.triples import MAX_ENTITIES, MAX_RELATIONS, ROLES, Size


@dataclass(frozen=True)
class Labels:
    """Ids are positions in these sorted lists of the labels that training triples use."""

    entities: pa.Array
    relations: pa.Array

    @classmethod
    def of(cls, table: TextTable) -> tuple["Labels", np.ndarray]:
        """With the table's `ids`, so that each label is hashed only once."""
        subjects, relations, objects = (table.columns[role].chunks for role in ROLES)
        (entities, ends), (names, middles) = numbered(subjects + objects), numbered(relations)
        labels, count = cls(entities, names), len(middles)
        if len(labels.entities) > MAX_ENTITIES or len(labels.relations) > MAX_RELATIONS:
            raise InputError(
                f"{table.source} has {len(labels.entities):,} entities and "
                f"{len(labels.relations):,} relations; the limits are {MAX_ENTITIES:,} and "
                f"{MAX_RELATIONS:,}. Are the columns subject, relation, object?"
            )
        return labels, np.stack([ends[:count], middles, ends[count:]], axis=1, dtype=np.int64)

    @property
    def size(self) -> Size:
        return Size(len(self.entities), len(self.relations))

    @property
    def by_role(self) -> dict[str, pa.Array]:
        return dict(zip(ROLES, (self.entities, self.relations, self.entities), strict=True))

    def ids(self, table: TextTable) -> np.ndarray:
        """The table as (n, 3) ids, with -1 for an unknown label."""
        columns = [pc.index_in(table.columns[role], known) for role, known in self.by_role.items()]
        return np.stack([ids.fill_null(-1).to_numpy() for ids in columns], axis=1, dtype=np.int64)

    def columns(self, triples: np.ndarray, prefix: str = "") -> dict[str, pa.Array]:
        roles = zip(self.by_role.items(), triples.T, strict=True)
        return {prefix + role: known.take(ids) for (role, known), ids in roles}

    def spelt(self, triples: np.ndarray) -> list[list[str]]:
        return [list(row.values()) for row in pa.table(self.columns(triples)).to_pylist()]


def numbered(chunks: list[pa.Array]) -> tuple[pa.Array, np.ndarray]:
    """The distinct labels sorted, and each cell's place among them."""
    coded = pa.chunked_array(chunks).dictionary_encode().combine_chunks()
    order = pc.sort_indices(coded.dictionary).to_numpy()
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    return coded.dictionary.take(order), places.take(coded.indices.to_numpy())
