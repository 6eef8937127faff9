"""The train, valid and test parts of a data set, in a folder or a mapping."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from mithridate.engine.errors import InputError
from mithridate.engine.store import Store, shown

SPLIT_NAMES = {"train": "train|training", "valid": "valid|validation|val|dev", "test": "test"}


def is_folder(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and Store.at(source).is_folder()


def given_splits(source: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := set(source) - set(SPLIT_NAMES):
        raise InputError(f"unknown split {unknown.pop()!r}; use train, valid and test")
    return {name: source[name] for name in SPLIT_NAMES if name in source}


def visible(entries: Sequence[Store]) -> list[Store]:
    """Without what operating systems, editors and archivers leave in a folder."""
    litter = ("thumbs.db", "desktop.ini", "__macosx")
    return [e for e in entries if e.name[0] not in ".~" and e.name.lower() not in litter]


def splits_among(entries: Sequence[Store], folder: Any) -> dict[str, str]:
    """The entries of the folder whose names say which split they hold."""
    found = {}
    for name, spellings in SPLIT_NAMES.items():
        pattern = re.compile(rf"(^|[-_ .])({spellings})([-_ .]|$)", re.IGNORECASE)
        names = [entry.name for entry in visible(entries) if pattern.search(entry.name)]
        names = [n for n in names if re.fullmatch(spellings, n.split(".")[0].lower())] or names
        if len(names) > 1:
            raise InputError(
                f"{shown(folder)} has several {name} files ({', '.join(names)}); keep one"
            )
        if names:
            found[name] = os.path.join(folder, names[0])
    return found
