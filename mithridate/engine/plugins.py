"""A user's own code, named as `path/to/file.py:object`. It runs only where a setting names it."""

import ast
import functools
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from mithridate.engine import luggage, specs
from mithridate.engine.datasets import digest
from mithridate.engine.devices import OUT_OF_MEMORY
from mithridate.engine.errors import InputError, MithridateError, RunError

T = TypeVar("T")
PREFIX = "mithridate_plugin_"
BROUGHT: set[str] = set()  # the source files of all plug-ins so far


def is_plugin(name: str) -> bool:
    return ".py:" in name


def located(spec: str) -> str:
    """The spec in a form that means the same in a worker with another working directory."""
    return str(Path(spec).expanduser().absolute()) if is_plugin(spec) else spec


def find(name: str, registered: Mapping[str, T], kind: type[T], what: str) -> T:
    """The registered thing of this name, or the user's: an instance or subclass of `kind`."""
    if name.endswith(".py"):
        raise InputError(f"say which object in the file is the {what}, as in {name}:object")
    if not is_plugin(name):
        return specs.look_up(name, registered, what)
    found = load(name)
    if isinstance(found, type) and issubclass(found, kind):
        with blamed(name, InputError):
            return found()
    if not isinstance(found, kind):
        raise InputError(f"{name} is no {what}; expected a {kind.__name__}, and found {found!r}")
    return found


def load(name: str) -> Any:
    file, attribute = split(name)
    public = vars(imported(file, content(file)))
    if attribute not in public:
        raise InputError(f"{file} has no {attribute!r}.{specs.suggestion(attribute, public)}")
    return public[attribute]


def fingerprint(name: str) -> str:
    """What a step's key knows of a name: for a plug-in, its code and not its place."""
    if not is_plugin(name):
        return name
    file, attribute = split(name)
    return f"{content(file)}:{attribute}"


def key(spec: str) -> list[Any]:
    """What a step's key knows of a name with parameters."""
    name, parameters = specs.parse(spec)
    return [fingerprint(name), parameters]


def fingerprints(given: Iterable[str]) -> dict[str, str]:
    """Of the plug-ins among these specs."""
    names = (specs.parse(spec)[0] for spec in given)
    return {name: fingerprint(name) for name in names if is_plugin(name)}


def check_unchanged(fingerprints: Mapping[str, str]) -> None:
    """Work done by edited code must not be kept under the key of the code as it was."""
    for name, earlier in fingerprints.items():
        if fingerprint(name) != earlier:
            raise RunError(f"{name} changed during the run; repeat the command to use the new code")


def split(name: str) -> tuple[Path, str]:
    file, _, attribute = located(name).rpartition(":")
    if not luggage.found(file).is_file():
        raise InputError(f"{file}: no such file")
    return luggage.found(file), attribute


def content(file: Path) -> str:
    return digest(*(source.read_bytes() for source in sources(file)))


def sources(file: Path) -> list[Path]:
    """The file, and the modules and packages beside it that it imports, however indirectly."""
    found = [file]
    for source in found:
        with blamed(str(source), InputError):
            nodes = list(ast.walk(ast.parse(source.read_bytes(), source)))
        names = [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
        names += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module]
        for name in sorted({name.partition(".")[0] for name in names} - {"mithridate"}):
            beside = [file.parent / f"{name}.py"]
            if (file.parent / name / "__init__.py").exists():
                beside = sorted((file.parent / name).rglob("*.py"))
            found += [path for path in beside if path.is_file() and path not in found]
    return found


@functools.cache
def imported(file: Path, version: str) -> ModuleType:
    """As for a script, the file's folder comes first among the places to import from."""
    sys.path[:] = [str(file.parent), *(entry for entry in sys.path if entry != str(file.parent))]
    # Modules that a plug-in brought may have been edited since, or share a name with this one's.
    BROUGHT.update(map(str, sources(file)))
    for name, earlier in list(sys.modules.items()):
        is_ours = name == "__main__" or name.startswith(PREFIX)
        if not is_ours and getattr(earlier, "__dict__", {}).get("__file__") in BROUGHT:
            del sys.modules[name]
    module = ModuleType(PREFIX + version)
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    with blamed(str(file), InputError):
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


@contextmanager
def blamed(name: str, kind: type[MithridateError]) -> Iterator[None]:
    """Turn an exception in a user's code into one message, with the last line of theirs."""
    try:
        yield
    except (MithridateError, *OUT_OF_MEMORY):
        raise
    except Exception as error:
        if ".py" not in name:  # a fault of ours keeps its traceback
            raise
        frames = traceback.extract_tb(error.__traceback__)
        file = luggage.found(re.sub(r"\.py:.*", ".py", located(name)))
        lines = [f", line {frame.lineno}" for frame in frames if Path(frame.filename) == file]
        raise kind(f"{name}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
