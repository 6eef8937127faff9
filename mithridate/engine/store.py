"""A folder on any fsspec file system, holding JSON, Parquet and safetensors files."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
from fsspec.implementations.local import LocalFileSystem

from mithridate.engine.errors import InputError

Location = str | os.PathLike[str]


def shown(location: Location) -> str:
    """A location for messages and records: a URI loses its password and its signed query."""
    text = os.fspath(location)
    return re.sub(r"(?<=://)[^/@:]*:[^/]*@|\?.*", "", text) if "://" in text else text


def arrow_reader(data: bytes) -> pa.BufferReader:
    """Of a copy: an Arrow thread that still held Python's bytes at exit would abort the process."""
    sink = pa.BufferOutputStream()
    sink.write(data)
    return pa.BufferReader(sink.getvalue())


def read_tensors(location: "Location | Store") -> tuple[dict[str, Any], dict[str, str]]:
    """The torch tensors and the metadata of a user's safetensors file."""
    import safetensors.torch

    file = location if isinstance(location, Store) else Store.at(location)
    source = str(file) if isinstance(location, Store) else shown(location)
    try:
        data = file.read()
        tensors = safetensors.torch.load(data)
    except FileNotFoundError:
        raise InputError(f"{source}: no such file") from None
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{source}: not a safetensors file ({error})") from None
    # The library gives metadata only for a local path. It lies in the JSON that starts the file.
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return tensors, header.get("__metadata__") or {}


def check_export(location: Location) -> None:
    """Refuse to put weights in the place of anything but other weights."""
    file = Store.at(location)
    if file.is_folder() or (file.exists() and file.head(9)[8:] not in (b"", b"{")):
        raise InputError(f"{shown(location)} exists and is no weights file; export elsewhere")


def describe(source: Any) -> Any:
    """A setting that names a file or holds a table, as a run's record shows it."""
    if isinstance(source, str | os.PathLike):
        return shown(source)
    return None if source is None else "(a table in memory)"


@dataclass(frozen=True)
class Store:
    """A path on a file system. It pickles, so that workers can write their own results."""

    fs: fsspec.AbstractFileSystem
    path: str

    @classmethod
    def at(cls, location: Location) -> "Store":
        try:
            return cls(*fsspec.core.url_to_fs(os.fspath(location)))
        except (ImportError, ValueError) as error:
            raise InputError(f"cannot open {shown(location)}: {error}") from None

    def __truediv__(self, name: str) -> "Store":
        return Store(self.fs, f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.path if self.is_local else self.fs.unstrip_protocol(self.path)

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def name(self) -> str:
        return self.path.rstrip("/").rpartition("/")[2]

    @property
    def parent(self) -> "Store":
        return Store(self.fs, self.path.rstrip("/").rpartition("/")[0] or "/")

    def exists(self) -> bool:
        return self.fs.exists(self.path)

    def is_folder(self) -> bool:
        return self.fs.isdir(self.path)

    def files(self) -> list["Store"]:
        entries = self.fs.ls(self.path, detail=False)
        return [Store(self.fs, path) for path in sorted(entries) if self.fs.isfile(path)]

    def folders(self) -> list["Store"]:
        entries = self.fs.ls(self.path, detail=True)
        paths = [e["name"] for e in entries if e["type"] != "file" or e.get("islink")]
        return [Store(self.fs, path) for path in sorted(paths) if self.fs.isdir(path)]

    def remove(self) -> None:
        if self.exists():
            self.fs.rm(self.path, recursive=True)

    def read(self) -> bytes:
        return self.fs.cat_file(self.path)

    def head(self, length: int) -> bytes:
        return self.fs.cat_file(self.path, 0, length)

    def sha256(self) -> str:
        with self.fs.open(self.path, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def write(self, data: bytes) -> None:
        """Write so that a reader finds the whole file or none, as object stores do anyway."""
        self.fs.makedirs(self.parent.path, exist_ok=True)
        if not self.is_local:
            self.fs.pipe_file(self.path, data)
            return
        draft = self.parent / f".{uuid.uuid4().hex}"  # pyarrow passes over hidden files
        try:
            self.fs.pipe_file(draft.path, data)
            os.replace(draft.path, self.path)
        finally:
            draft.remove()

    def read_json(self) -> Any:
        return json.loads(self.read())

    def write_json(self, value: Any) -> None:
        self.write(json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")

    def read_table(self) -> pa.Table:
        return pq.ParquetFile(arrow_reader(self.read())).read()

    def write_table(self, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink)
        self.write(sink.getvalue().to_pybytes())

    def read_arrays(self) -> dict[str, np.ndarray]:
        return safetensors.numpy.load(self.read())

    def write_arrays(
        self, arrays: Mapping[str, np.ndarray], metadata: dict[str, str] | None = None
    ) -> None:
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        self.write(safetensors.numpy.save(contiguous, metadata))
