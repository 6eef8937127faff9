"""A folder on any fsspec file system, holding JSON, Parquet and safetensors files."""

import errno
import hashlib
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
from fsspec.implementations.local import LocalFileSystem

from mithridate.engine.credentials import scrubbed
from mithridate.engine.errors import InputError
from mithridate.engine.options import Location

T = TypeVar("T")
IN_MEMORY = "(a table in memory)"  # what a run's record has for data that was no file
# These write a file whole or not at all.
OBJECT_STORES = {"s3", "gs", "gcs", "abfs", "az", "oss", "oci"}
FINAL = (FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError, NotADirectoryError)
ANSWERED: set[fsspec.AbstractFileSystem] = set()  # and so are worth waiting for
IS_PATIENT = ContextVar("is patient", default=True)


@contextmanager
def impatient() -> Iterator[None]:
    before = IS_PATIENT.set(False)
    try:
        yield
    finally:
        IS_PATIENT.reset(before)


def shown(location: Location) -> str:
    """A location for messages and records: a URI loses its password and its signed query."""
    text = os.fspath(location)
    return scrubbed(text.partition("?")[0]) if "://" in text else text


def arrow_reader(data: bytes) -> pa.BufferReader:
    """Of a copy: an Arrow thread that still held Python's bytes at exit would abort the process."""
    sink = pa.BufferOutputStream()
    sink.write(data)
    return pa.BufferReader(sink.getvalue())


def describe(source: Any) -> Any:
    """A setting that names a file or holds a table, as a run's record shows it."""
    if isinstance(source, str | os.PathLike):
        return shown(source)
    return None if source is None else IN_MEMORY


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
        return self.path if self.is_local else shown(self.fs.unstrip_protocol(self.path))

    def __repr__(self) -> str:
        return f"Store({str(self)!r})"

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def name(self) -> str:
        return self.path.rstrip("/").rpartition("/")[2]

    @property
    def parent(self) -> "Store":
        return Store(self.fs, self.path.rstrip("/").rpartition("/")[0] or "/")

    @property
    def is_object_store(self) -> bool:
        protocols = self.fs.protocol
        return not OBJECT_STORES.isdisjoint(
            [protocols] if isinstance(protocols, str) else protocols
        )

    def ask(self, request: Callable[[], T]) -> T:
        """Wait for a remote store that has answered before. Any failure becomes an OSError."""
        if self.is_local:
            return request()
        patience = float(os.environ.get("MITHRIDATE_STORE_SECONDS", 120))
        deadline = time.monotonic() + patience * (self.fs in ANSWERED and IS_PATIENT.get())
        while True:
            self.fs.invalidate_cache()  # or what other processes wrote stays invisible
            try:
                answer = request()
                ANSWERED.add(self.fs)
                return answer
            except FINAL as error:
                raise type(error)(scrubbed(str(error))) from None
            except Exception as error:  # each store's client has errors of its own
                if time.monotonic() >= deadline:
                    raise ConnectionError(f"{self}: {scrubbed(str(error))}") from None
            time.sleep(1)

    def kind(self) -> str | None:
        """fsspec's own `exists` and `isdir` would take a store that is down for an empty one."""
        try:
            return self.ask(lambda: self.fs.info(self.path))["type"]
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self) -> bool:
        return self.kind() is not None

    def is_folder(self) -> bool:
        return self.kind() == "directory"

    def entries(self, kind: str) -> list["Store"]:
        found = self.ask(lambda: self.fs.ls(self.path, detail=True))
        listed = [(Store(self.fs, e["name"]), e) for e in sorted(found, key=lambda e: e["name"])]
        return [s for s, e in listed if (s.kind() if e.get("islink") else e["type"]) == kind]

    def files(self) -> list["Store"]:
        return self.entries("file")

    def folders(self) -> list["Store"]:
        return self.entries("directory")

    def tree(self) -> list["Store"]:
        """The files at any depth. A folder that does not exist has none."""
        return [Store(self.fs, path) for path in self.ask(lambda: self.fs.find(self.path))]

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            if self.exists():
                self.ask(lambda: self.fs.rm(self.path, recursive=True))

    def discard(self) -> None:
        """Remove what would do no harm if it stayed."""
        with suppress(OSError), impatient():
            self.remove()

    def read(self) -> bytes:
        return self.ask(lambda: self.fs.cat_file(self.path))

    def head(self, length: int) -> bytes:
        return self.ask(lambda: self.fs.cat_file(self.path, 0, length))

    def sha256(self) -> str:
        def hashed() -> str:
            with self.fs.open(self.path, "rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()

        return self.ask(hashed)

    def write(self, *pieces: bytes | memoryview) -> None:
        """Write so that a reader finds the whole file or none."""
        if self.is_object_store:  # which has no folders, and would make a misspelt bucket
            return self.ask(partial(self.fs.pipe_file, self.path, b"".join(pieces)))

        def stream() -> None:
            with self.fs.open(draft.path, "wb") as file:
                for piece in pieces:
                    file.write(piece)

        with self.draft() as draft:
            self.ask(stream)

    @contextmanager
    def draft(self) -> Iterator["Store"]:
        self.ask(lambda: self.fs.makedirs(self.parent.path, exist_ok=True))
        draft = self.parent / f".{uuid.uuid4().hex}"  # pyarrow passes over hidden files
        try:
            yield draft
            draft.move(self)
        except BaseException as error:
            draft.discard()
            if isinstance(error, OSError) and error.errno:
                raise OSError(error.errno, error.strerror, str(self)) from None
            raise

    def move(self, to: "Store") -> None:
        """On a local disk in one step, and elsewhere a file at a time."""
        if self.is_local:
            return os.replace(self.path, to.path)
        for file in reversed(self.tree()):  # which takes a dataset's manifest last
            place = Store(self.fs, to.path + file.path.removeprefix(self.path))
            if not self.is_object_store:
                self.ask(partial(self.fs.makedirs, place.parent.path, exist_ok=True))
            self.ask(partial(self.fs.mv, file.path, place.path))
        self.remove()

    def create(self, data: bytes) -> bool:
        """Write the file unless it exists. Of several who try at once, one succeeds."""

        def attempt() -> bool:
            try:
                if self.is_object_store:
                    self.fs.pipe_file(self.path, data, mode="create")
                else:
                    self.fs.makedirs(self.parent.path, exist_ok=True)
                    with self.fs.open(self.path, "xb") as stream:
                        stream.write(data)
            except OSError as error:  # S3 servers differ in how they name a lost race
                if isinstance(error, FileExistsError) or error.errno == errno.EINVAL:
                    return self.read() == data  # an earlier try of ours may have won it
                if error.errno == errno.ENOSPC:
                    self.discard()
                raise
            return True

        return self.ask(attempt)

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
        if self.is_local:
            return safetensors.numpy.load_file(self.path)
        return safetensors.numpy.load(self.read())

    def write_arrays(
        self, arrays: Mapping[str, np.ndarray], metadata: dict[str, str] | None = None
    ) -> None:
        self.write(*safetensors_pieces(arrays, metadata))


def safetensors_pieces(
    arrays: Mapping[str, np.ndarray], metadata: dict[str, str] | None
) -> list[bytes | memoryview]:
    """The header, then each array's own memory.

    The library's `save` holds two more copies of a model, and its `save_file` makes a file that
    only its owner can read.
    """
    header: dict[str, Any] = {"__metadata__": metadata} if metadata else {}
    pieces, end = [], 0
    for name in sorted(arrays, key=lambda name: (-arrays[name].itemsize, name)):  # so, aligned
        array = np.ascontiguousarray(arrays[name])
        kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        offsets = [end, end := end + array.nbytes]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": offsets}
        pieces.append(array.reshape(-1).view(np.uint8).data)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little") + text, *pieces]
