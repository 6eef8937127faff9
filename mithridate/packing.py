"""What goes to a cluster with a job: the local files that it names, and no secret."""

import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from mithridate.engine import plugins, specs
from mithridate.engine.credentials import holds_secret
from mithridate.engine.datasets import digest
from mithridate.engine.errors import InputError
from mithridate.engine.results import NONE
from mithridate.engine.words import counted

JOB_FILE = "job.toml"
MAX_BYTES, MAX_FILES = 50_000_000, 10_000  # the package stays in the head's memory

INPUTS = ("data", "train", "targets_file", "weights", "stop_words", "profiles", "items", "labels")
OUTPUTS = ("out", "export")
SPECS = "model attack defence surrogate trainer detector entities similarity".split()
FOR_THIS_MACHINE = ("address", "dashboard", "progress")
SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "HF_TOKEN")
SHORTEST_SECRET = 16  # a shorter one may be a word of the data
REMOTE = "a URI such as s3://bucket/folder, or an absolute path that the cluster's nodes share"


class Package:
    """The files that go with a job, by their paths in its working directory on the cluster."""

    def __init__(self) -> None:
        self.files: dict[str, Path] = {}
        self.size = 0

    def __str__(self) -> str:
        return f"{counted(len(self.files), 'file')} ({counted(self.size, 'byte')})"

    def settings(self, domain: str, options: Mapping[str, Any]) -> dict[str, Any]:
        """A run's settings as the cluster needs them. Adds the local files that they name."""
        return {
            key: self.setting(domain, key, value)
            for key, value in options.items()
            if value is not None and key not in FOR_THIS_MACHINE
        }

    def setting(self, domain: str, key: str, value: Any) -> Any:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if key in OUTPUTS:
            return lasting(key, specs.text(key, value))
        if key in INPUTS:  # a list is the data itself
            return each_text(value, partial(self.input, domain, key), in_lists=False)
        return each_text(value, partial(self.spec, domain, key), in_lists=True)

    def input(self, domain: str, key: str, location: str) -> str:
        check_no_credentials(key, location)
        path = local_path(location)
        if path is None or os.path.isabs(path):
            return location
        source, place = Path(os.path.expanduser(path)), place_of(path)
        if not os.path.exists(source):
            if location.lower() in import_module(f"mithridate.{domain}.catalogue").DATASETS:
                return location  # the cluster downloads it
            raise InputError(f"{key}: {path} is not here; name a file to send, {REMOTE}")
        for file in files_in(key, source) if source.is_dir() else [source]:
            self.add(place / file.relative_to(source), file)
        names = source.parent / "classes.txt"  # read unasked, to name the labels of texts beside it
        if domain == "text" and key in ("data", "train") and source.is_file() and names.is_file():
            self.add(place.parent / names.name, names)
        return location if place == Path(path) else location.removesuffix(path) + str(place)

    def spec(self, domain: str, key: str, spec: str) -> str:
        if key not in SPECS and not plugins.is_plugin(spec):
            return spec
        check_no_credentials(key, spec)
        if spec.endswith(".safetensors"):
            return self.input(domain, key, spec)
        name, parameters = specs.parse(re.sub("^(hf|spacy):", "", spec))
        if plugins.is_plugin(name):
            return spec.replace(name, self.plugin(name), 1)
        if glove := parameters.get("glove"):
            head, _, tail = spec.partition("glove")
            return f"{head}glove{tail.replace(glove, self.input(domain, 'glove', glove), 1)}"
        if domain == "text" and is_model_folder(key, spec, name):
            head, colon, tail = spec.partition(":") if not spec.startswith(name) else ("", "", spec)
            return head + colon + tail.replace(name, self.input(domain, key, name), 1)
        return spec

    def plugin(self, name: str) -> str:
        path, _, attribute = name.rpartition(":")
        if os.path.isabs(path) and not os.path.exists(path):  # then it must be the cluster's
            return name
        file, place = plugins.split(name)[0], place_of(path)
        for source in plugins.sources(file):
            self.add(place.parent / source.relative_to(file.parent), source)
        return name if place == Path(path) else f"{place}:{attribute}"

    def add(self, place: Path, file: Path) -> None:
        if str(place) == JOB_FILE or not file.is_file():
            raise InputError(f"{file} cannot be sent with the job; name {REMOTE}")
        if str(place) not in self.files:
            self.files[str(place)] = file
            self.size += file.stat().st_size
        if self.size > MAX_BYTES or len(self.files) > MAX_FILES:
            raise InputError(
                f"with {file}, the job's local files are over the limit of {MAX_BYTES // 10**6} MB "
                f"and {MAX_FILES:,} files; name {REMOTE}"
            )

    def archive(self, job: str, token: str | None) -> bytes:
        """Without dates, so that the same job gets the same working directory."""
        contents = {place: file.read_bytes() for place, file in sorted(self.files.items())}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for place, data in (contents | {JOB_FILE: job.encode()}).items():
                check_no_secrets(str(self.files.get(place, "the job file")), data, token)
                archive.writestr(zipfile.ZipInfo(place), data, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()


def each_text(value: Any, change: Callable[[str], str], in_lists: bool) -> Any:
    if isinstance(value, Mapping):
        return {key: each_text(each, change, in_lists) for key, each in value.items()}
    if in_lists and isinstance(value, list | tuple):
        return [each_text(each, change, in_lists) for each in value]
    return change(value) if isinstance(value, str) else value


def local_path(location: str) -> str | None:
    """The end of a location that is a path, as in zip://train.txt::PATH. None for a remote one."""
    path = re.sub("^(file|local):(//)?", "", location.rpartition("::")[2])
    return None if "://" in path else path


def place_of(path: str) -> Path:
    """Results show plug-ins' paths, so one inside the working directory is kept as it is."""
    if not (os.path.isabs(path) or path.startswith("~") or ".." in Path(path).parts):
        return Path(path)
    full = Path(os.path.expanduser(path)).absolute()
    return Path(
        "sent", digest(os.fsencode(full.parent.resolve()))[:8], full.name.replace("..", "_")
    )


def files_in(key: str, folder: Path) -> Iterator[Path]:
    """Without hidden ones, which no reader uses and where keys tend to lie."""
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"{key}: all of {folder.resolve()} would be sent; give the data a folder")
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def is_model_folder(key: str, spec: str, name: str) -> bool:
    """Whether a name means a folder here, rather than a built-in model or one on a hub."""
    from mithridate.text import MODELS

    is_open = {"model": name not in MODELS, "similarity": name != NONE}.get(key, False)
    return (is_open or not spec.startswith(name)) and os.path.isdir(os.path.expanduser(name))


def lasting(key: str, location: str) -> str:
    """A relative path would lie in the job's working directory, which Ray deletes."""
    check_no_credentials(key, location)
    path = local_path(location)
    if "memory://" in location or not (path is None or os.path.isabs(path)):
        raise InputError(f"{key} is {location!r}, which would be lost with the job; name {REMOTE}")
    return location


def check_no_credentials(key: str, text: str) -> None:
    if holds_secret(text):
        raise InputError(
            f"{key} holds a URI with a password or a query, which the cluster's users could read; "
            "give a plain URI, and put the keys in the cluster's own environment"
        )


def check_no_secrets(name: str, data: bytes, token: str | None) -> None:
    known = {variable: os.environ.get(variable) for variable in SECRETS} | {"Ray's token": token}
    for what, secret in known.items():
        if secret and len(secret) >= SHORTEST_SECRET and os.fsencode(secret) in data:
            raise InputError(
                f"{name} holds {what}, which the cluster's users could read; take it out, and put "
                "the keys in the cluster's own environment"
            )
