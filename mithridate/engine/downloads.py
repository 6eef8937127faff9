"""Standard data sets by name: fetched once, checked, and unpacked into a cache."""

import hashlib
import http.client
import os
import re
import tarfile
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from mithridate.engine import specs
from mithridate.engine.errors import InputError, RunError
from mithridate.engine.progress import Progress

MAX_BYTES = 2**32  # of an archive, and of what is unpacked from it
TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Published:
    name: str
    summary: str  # with its credit and its terms
    url: str
    checksum: str | None  # "sha256:..." or "md5:...", if one has been published
    folder: str  # in the archive
    parts: tuple[str, ...]  # the files, or folders of files, to take from there


def by_name(*data_sets: Published) -> dict[str, Published]:
    return {each.name: each for each in data_sets}


def cache_folder() -> Path:
    if own := os.environ.get("MITHRIDATE_CACHE"):
        return Path(own).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mithridate"


def located(source: Any, catalogue: Mapping[str, Published]) -> Any:
    """The folder of a data set's name. Anything else, and a path that exists, stays as it is."""
    if not isinstance(source, str) or not re.fullmatch(r"[\w-]+", source) or os.path.exists(source):
        return source
    if source.lower() not in catalogue:
        raise InputError(
            f"{source}: no such file or folder, and no standard data set."
            f"{specs.suggestion(source.lower(), catalogue)} Those are: {', '.join(catalogue)}"
        )
    return str(fetched(catalogue[source.lower()]))


def fetched(data: Published) -> Path:
    """The folder appears whole or not at all, so an interrupted or a parallel run does no harm."""
    folder = cache_folder() / "datasets" / data.name
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
            archive, draft = Path(scratch, "archive"), Path(scratch, "data")
            download(data, archive)
            verify(data, archive)
            unpack(data, archive, draft)
            draft.rename(folder)
    except (
        OSError,
        EOFError,
        http.client.HTTPException,
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        if not folder.is_dir():
            raise RunError(
                f"cannot fetch {data.name} from {data.url} into {folder}: {error}. You can "
                "download and unpack it yourself, and name its folder"
            ) from None
    return folder


def download(data: Published, archive: Path) -> None:
    with urllib.request.urlopen(data.url, timeout=TIMEOUT_SECONDS) as reply:
        size, done = reply.length, 0
        bar = Progress(True).bar(f"Downloading {data.name} from {data.url}", size or MAX_BYTES)
        with bar as advance:
            for length in copied(reply, archive, MAX_BYTES):
                advance(length)
                done += length
    if size and done < size:
        raise OSError(f"the download ended after {done:,} of {size:,} bytes")


def copied(stream: IO[bytes], file: Path, room: int) -> Iterator[int]:
    """Yields each block's length."""
    with file.open("wb") as sink:
        while block := stream.read(2**20):
            if (room := room - len(block)) < 0:
                raise OSError("it is larger than the limit of 4 GB")
            yield sink.write(block)


def verify(data: Published, archive: Path) -> None:
    if data.checksum:
        kind, _, expected = data.checksum.partition(":")
        with archive.open("rb") as stream:
            found = hashlib.file_digest(stream, kind).hexdigest()
        if found != expected:
            raise OSError(f"its {kind} checksum is {found}, and the published one {expected}")


def unpack(data: Published, archive: Path, folder: Path) -> None:
    """Only plain files of the listed parts are taken, so no name or link leads out of `folder`."""
    parts = "|".join(map(re.escape, data.parts))
    wanted = re.compile(rf"(?:\./)?{re.escape(data.folder)}/?((?:{parts})(?:/\w[\w.-]*)?)")
    room = MAX_BYTES
    for name, stream in members(archive):
        if found := wanted.fullmatch(name):
            (folder / found[1]).parent.mkdir(parents=True, exist_ok=True)
            room -= sum(copied(stream, folder / found[1], room))
    if missing := [part for part in data.parts if not (folder / part).exists()]:
        raise OSError(f"the archive has no {missing[0]}")


def members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            yield from ((name, zipped.open(name)) for name in zipped.namelist())
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and (stream := tar.extractfile(member)):
                yield member.name, stream
