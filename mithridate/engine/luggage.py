"""Files on the driver's disk that workers read, such as plug-ins and pretrained models.

Calls name them by the driver's paths. A worker on another machine is sent a copy of those that it
lacks, and `found` leads it there.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from mithridate.engine.store import Store

COPIES: dict[Path, Path] = {}  # in this process, of files and of the folders that hold them


def found(path: str | os.PathLike[str]) -> Path:
    return COPIES.get(Path(path), Path(path))


def stored(file: Store) -> Store:
    return Store.at(found(file.path)) if file.is_local else file


def listed(files: Iterable[Path]) -> dict[Path, str]:
    return {file: Store.at(file).sha256() for file in files}


def lacks(files: Mapping[Path, str]) -> bool:
    return not all(f.is_file() and Store.at(f).sha256() == sha256 for f, sha256 in files.items())


def unpack(file: Path, data: bytes, root: Path) -> None:
    """Copies keep their places beside each other, so that a plug-in finds its modules."""
    copy = root.joinpath(*file.parts[1:])
    Store.at(copy).write(data)
    COPIES.update({file: copy, file.parent: copy.parent})
