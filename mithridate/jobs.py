"""Job files: the settings of a command, or of several, as TOML.

Top-level keys are a command's options. Each `[[run]]` table is one run, and overrides them.
"""

import inspect
import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from importlib import import_module
from pathlib import PurePosixPath
from types import ModuleType
from typing import Any

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.engine.lines import decoded
from mithridate.engine.options import Location
from mithridate.engine.progress import Progress
from mithridate.engine.results import Result
from mithridate.engine.store import Store, shown

COMMANDS = {
    f"{domain} {name}": domain
    for domain, names in {
        "graph": "train attack audit",
        "text": "train audit harden transfer",
        "recsys": "audit detect",
    }.items()
    for name in names.split()
}
MAX_BYTES = 2**20


def run_job(file: Location, *, progress: bool = False, **overrides: Any) -> dict[str, Result]:
    """Check every run of a job file, then do them in order. `overrides` beat the file's settings.

    Returns:
        Each run's result, by its name. A file without `[[run]]` has one, named after the file.

    Raises:
        RequirementError: Once all the runs are done, if any missed a `require`.
    """
    from mithridate.engine.commands import gated  # needs torch, which reading a job does not

    runs = read_job(file, overrides | {"progress": progress})
    for name, (command, options) in runs.items():
        with naming(file, name, len(runs)):
            api_of(command).commands().check(command.split()[1], options)
    results = {}
    for number, (name, (command, options)) in enumerate(runs.items(), 1):
        Progress(progress and len(runs) > 1).say(f"Run {number} of {len(runs)}: {name}")
        with naming(file, name, len(runs)):
            results[name] = api_of(command).commands().attempt(command.split()[1], options)
    return gated(results)


def api_of(command: str) -> ModuleType:
    return import_module(f"mithridate.{specs.look_up(command, COMMANDS, 'command')}.api")


def read_job(file: Location, overrides: Mapping[str, Any]) -> dict[str, tuple[str, dict[str, Any]]]:
    """Each run's command, and all of that command's arguments."""
    common, stem = spelt(read_toml(file)), PurePosixPath(shown(file)).stem
    tables, overrides = common.pop("run", None), spelt(overrides)
    if not isinstance(tables, list | None) or not all(isinstance(t, dict) for t in tables or []):
        raise InputError(f"{shown(file)}: start each run's settings with [[run]]")
    root = overrides.pop("out", common.pop("out", f"runs/{stem}"))
    runs: dict[str, tuple[str, dict[str, Any]]] = {}
    for number, table in enumerate(tables or [{"name": stem, "out": root}], 1):
        options = common | spelt(table) | overrides
        name = str(options.pop("name", number))
        with naming(file, name, len(tables or [])):
            if tables and (name in runs or not re.fullmatch(r"\w[\w .+=-]*", name)):
                raise InputError(
                    f"{name!r}: give each run a name of its own, in letters and digits"
                )
            out = specs.text("out", options.get("out", f"{specs.text('out', root)}/{name}"))
            if any(Store.at(out) == Store.at(other["out"]) for _, other in runs.values()):
                raise InputError(f"another run writes to {shown(out)} too")
            runs[name] = completed(options | {"out": out})
    return runs


def read_toml(file: Location) -> dict[str, Any]:
    try:
        data = Store.at(file).head(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{shown(file)} is over {MAX_BYTES:,} bytes; is it a job file?")
        return tomllib.loads(decoded(data))
    except FileNotFoundError:
        raise InputError(f"{shown(file)}: no such file") from None
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{shown(file)}: not a TOML file: {error}") from None


def spelt(table: Mapping[str, Any]) -> dict[str, Any]:
    """Keys may be written as on the command line, and in any case."""
    keys = [key.lower().replace("-", "_") for key in table]
    if twice := [key for key, count in Counter(keys).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice")
    return dict(zip(keys, table.values(), strict=True))


def completed(options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if not {"command", "data"} <= options.keys():
        raise InputError('a run needs a command and data, as in command = "graph audit"')
    command = specs.text("command", options.pop("command"))
    api = api_of(command)
    parameters = inspect.signature(getattr(api, command.split()[1])).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    for key in options:
        specs.look_up(key, defaults, "setting")
    return command, defaults | options


@contextmanager
def naming(file: Location, name: str, runs: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{shown(file)}{f', run {name}' if runs > 1 else ''}: {error}") from None


def job_text(runs: Mapping[str, Mapping[str, Any]]) -> str:
    """Written anew, which leaves the comments at home."""
    tables = [{"name": name, **run} for name, run in runs.items()]
    settings = {"run": tables} if len(runs) > 1 else next(iter(runs.values()))
    return "".join(f"{key} = {toml(value)}\n" for key, value in settings.items())


def toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{toml(str(k))} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, str) and not re.search("[\ud800-\udfff]", value):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    raise InputError(f"a job file cannot hold {value!r:.80}; give text, numbers or lists")
