"""Folders of parts that exist only once their manifest, written last, does."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mithridate.engine.store import Store

MANIFEST = "_manifest.json"  # the underscore hides it from Parquet readers


def digest(*contents: Any) -> str:
    """A name for arrays, bytes and JSON values, which changes whenever they do."""
    hasher = hashlib.sha256()
    for content in contents:
        if isinstance(content, np.ndarray):
            hasher.update(f"{content.dtype}{content.shape}".encode())
            data: Any = np.ascontiguousarray(content).reshape(-1).view(np.uint8)
        elif isinstance(content, bytes):
            data = content
        else:
            data = json.dumps(content, sort_keys=True).encode()
        hasher.update(f"{len(data)}:".encode())
        hasher.update(data)
    return hasher.hexdigest()[:32]


def arrays_digest(arrays: Mapping[str, np.ndarray]) -> str:
    return digest(list(arrays), *arrays.values())


def table_digest(table: pa.Table) -> str:
    """Of its values, however they are laid out in memory, and a few rows at a time."""
    return digest([digest(table[i : i + 512].to_pydict()) for i in range(0, len(table), 512)])


@dataclass(frozen=True)
class Dataset:
    folder: Store

    def is_complete(self, exists: Callable[[Store], bool] = Store.exists) -> bool:
        return exists(self.folder / MANIFEST) and all(map(exists, self.parts()))

    def commit(self, parts: Sequence[str]) -> None:
        """Files that an interrupted attempt left behind are not listed, so they are never read."""
        (self.folder / MANIFEST).write_json({"parts": list(parts)})

    def parts(self) -> list[Store]:
        return [self.folder / name for name in (self.folder / MANIFEST).read_json()["parts"]]

    def digest(self) -> str:
        return digest([part.sha256() for part in self.parts()])

    def table(self) -> pa.Table:
        return pa.concat_tables(part.read_table() for part in self.parts())

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for part in self.parts() for name, array in part.read_arrays().items()}

    def write_table(self, table: pa.Table) -> None:
        self.write_tables([table])

    def write_tables(self, tables: Iterable[pa.Table]) -> None:
        """Readers take the parts in the order of their names."""
        names = []
        for number, table in enumerate(tables):
            names.append(f"part-{number:06}.parquet")
            (self.folder / names[-1]).write_table(table)
        self.commit(names)

    def write_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        part = self.folder / "arrays.safetensors"
        part.write_arrays(arrays)
        self.commit([part.name])
