"""A user's file as bytes, with the format and the compression that its name tells."""

import io
import os
import zipfile
from typing import IO

import fsspec.compression
import fsspec.utils

from mithridate.engine import specs
from mithridate.engine.cells import DELIMITED, JSON, NTRIPLES, PARQUET, SHEET, check_size
from mithridate.engine.errors import InputError
from mithridate.engine.options import Location
from mithridate.engine.store import Store, shown

SUFFIXES = {
    PARQUET: (".parquet", ".pq"),
    SHEET: (".xlsx", ".xlsm"),
    JSON: (".jsonl", ".json", ".ndjson"),
    NTRIPLES: (".nt", ".nq"),
}
UNSUPPORTED = (".xls", ".xlsb", ".ods", ".ttl", ".xml", ".rdf", ".tar", ".tgz", ".pkl", ".pickle")


def compression_of(location: Location) -> str | None:
    return fsspec.utils.infer_compression(os.path.basename(shown(location)))


def plain_name(location: Location) -> str:
    name = os.path.basename(shown(location)).lower()
    return name.rpartition(".")[0] if compression_of(location) else name


def named_format(location: Location) -> str:
    name = plain_name(location)
    return next((kind for kind, ends in SUFFIXES.items() if name.endswith(ends)), DELIMITED)


def read_bytes(location: Location) -> bytes:
    file, name = Store.at(location), shown(location)
    if plain_name(location).endswith(UNSUPPORTED):
        raise InputError(f"{name}: this format is not read; save it as CSV, xlsx or Parquet")
    if not file.exists():
        beside = file.parent.files() if file.is_local and file.parent.is_folder() else []
        hint = specs.suggestion(file.name, [each.name for each in beside])
        raise InputError(f"{name}: no such file or folder{'.' * bool(hint)}{hint}")
    check_size(name, file.fs.size(file.path) or 0)
    data = bytearray()
    try:
        with file.fs.open(file.path, "rb") as raw, unpacked(raw, location) as stream:
            while block := stream.read(2**20):
                data += block
                check_size(name, len(data))
    except InputError:
        raise
    except Exception as error:  # each compression library has errors of its own
        raise InputError(f"{name}: cannot be read ({error})") from None
    return bytes(data)


def unpacked(raw: IO[bytes], location: Location) -> IO[bytes]:
    if (kind := compression_of(location)) != "zip":
        return fsspec.compression.compr[kind](raw, mode="r")
    archive = zipfile.ZipFile(raw)
    names = [n for n in archive.namelist() if os.path.basename(n)[:1] not in ("", ".")]
    if len(names) != 1:
        raise InputError(f"{shown(location)} holds {len(names):,} files, not one; unpack it first")
    return archive.open(names[0])


class Sink(io.BytesIO):
    def close(self) -> None:
        """Some compressors close what they write to."""


def packed(name: Location, content: bytes) -> bytes:
    """Compressed, if the name says so."""
    kind, sink = compression_of(name), Sink()
    if kind is None:
        return content
    inner = {"filename": os.path.basename(name).rpartition(".")[0]} if kind == "zip" else {}
    with fsspec.compression.compr[kind](sink, mode="w", **inner) as stream:
        stream.write(content)
    return sink.getvalue()
