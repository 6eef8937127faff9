"""A run's data with one arm's edits made, in the input's own layout, for any other trainer."""

import os
import shlex
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine import specs
from mithridate.engine.cells import DELIMITED, NTRIPLES
from mithridate.engine.errors import InputError
from mithridate.engine.files import SUFFIXES, named_format, packed
from mithridate.engine.options import Location
from mithridate.engine.results import NONE, Result
from mithridate.engine.rewrite import File
from mithridate.engine.store import IN_MEMORY, Store, shown
from mithridate.engine.words import flag
from mithridate.reports import domain_module, load

MAX_OFFERED = 12


def export_poisoned(
    run: Result | Location,
    to: Location,
    *,
    attack: str | None = None,
    model: str | None = None,
    defence: str | None = None,
    surrogate: str | None = None,
    target: str | int | None = None,
    attack_size: float | str | None = None,
    filler_size: float | str | None = None,
    data: Any = None,
) -> list[str]:
    """Write the data with one arm's edits made, and return the paths of the new files.

    Args:
        run: A result, or its folder.
        to: A new folder for a graph's splits or for a folder of texts, and otherwise a new file.
        attack, model, defence, surrogate, target, attack_size, filler_size: The arm, as the results
            spell it. Only those in which the arms differ are needed. The usual defence is none.
        data: The run's data, if it has moved or was in memory. It must not have changed.
    """
    result = load(run)
    if result.edits is None or not len(result.edits):
        raise InputError(f"this {result.record['command']} made no edits, so nothing is poisoned")
    check_free(to)
    domain = domain_module(result, "poisoned")
    given = {"attack": attack, "model": model, "defence": defence, "surrogate": surrogate}
    given |= {"target": None if target is None else str(target)}
    sizes = {"attack_size": attack_size, "filler_size": filler_size}
    given |= {name: as_fraction(size) for name, size in sizes.items()}
    edits = chosen(result.edits, domain.ARM, {k: v for k, v in given.items() if v is not None})
    files = domain.poisoned(result, edits, recorded_data(result) if data is None else data)
    return write_file(to, files) if isinstance(files, File) else write_folder(to, files)


def as_fraction(size: float | str | None) -> str | None:
    try:
        return str(round(specs.fraction(size), 12))
    except ValueError:
        return None if size is None else str(size).strip()


def chosen(edits: pa.Table, keys: Sequence[str], given: Mapping[str, str]) -> pa.Table:
    """The edits of the one arm that fits. An attack that asked no model is every model's."""
    arms = edits.group_by(keys, use_threads=False).aggregate([]).to_pylist()
    for name, value in given.items():
        if name not in keys:
            raise InputError(f"this run's edits do not differ by {flag(name)}; leave it out")
        known = dict.fromkeys(str(arm[name]) for arm in arms if arm[name] is not None)
        unasked = [arm for arm in arms if name == "model" and arm[name] is None]
        if not unasked:
            specs.look_up(value, known, name.replace("_", " "))
        arms = [arm for arm in arms if str(arm[name]) == value] + unasked
    arms = [arm for arm in arms if arm.get("defence") == NONE] or arms
    if len(arms) > 1:
        raise InputError(f"{len(arms):,} sets of edits fit. Choose one with {offers(arms)}")
    for name, value in arms[0].items():
        edits = edits.filter(pc.field(name).is_null() if value is None else pc.field(name) == value)
    return edits


def offers(arms: Sequence[Mapping[str, Any]]) -> str:
    found = []
    for name in arms[0]:
        values = list(dict.fromkeys(str(arm[name]) for arm in arms if arm[name] is not None))
        if len(values) > 1:
            more = ", ..." * (len(values) > MAX_OFFERED)
            found.append(
                f"{flag(name)} ({', '.join(map(shlex.quote, values[:MAX_OFFERED]))}{more})"
            )
    return " and ".join(found)


def recorded_data(result: Result) -> str:
    source = result.record["settings"]["data"]
    if source == IN_MEMORY:
        raise InputError("the run's data was a table in memory; give it again, as `data`")
    is_path = "/" in source or "." in source  # and no standard data set's name
    if is_path and not Store.at(source).exists():
        raise InputError(f"the run's data, {source}, is not there; say where it is with --data")
    return source


def check_free(to: Location) -> None:
    if Store.at(to).exists():
        raise InputError(f"{shown(to)} exists already; name a new file or folder")


def write_file(to: Location, file: File) -> list[str]:
    named = named_format(to)
    if named != file.format and (named, file.format) != (DELIMITED, NTRIPLES):
        suffix = SUFFIXES.get(file.format, [".txt"])[0]
        raise InputError(
            f"the data is {file.format}, and is written as that; in place of {shown(to)}, give a "
            f"name that ends as the input's does, or in {suffix}"
        )
    Store.at(to).write(packed(to, file.content))
    return [shown(to)]


def write_folder(to: Location, files: Mapping[str, File]) -> list[str]:
    """On a local disk the folder appears whole, or not at all."""
    folder = Store.at(to)
    draft = folder.parent / f".{uuid.uuid4().hex}" if folder.is_local else folder
    try:
        for name, file in files.items():
            (draft / name).write(packed(name, file.content))
        if folder.is_local:
            os.rename(draft.path, folder.path)
    finally:
        if folder.is_local:
            draft.remove()
    return [f"{shown(to).rstrip('/')}/{name}" for name in files]
