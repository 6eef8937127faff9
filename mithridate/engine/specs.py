"""Settings as users type them: `name` or `name:key=value,key=value`.

The name of a user's own code is `path/to/file.py:object`.
"""

import dataclasses
import difflib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeVar

from mithridate.engine.credentials import scrubbed
from mithridate.engine.errors import InputError

T = TypeVar("T")
BOOLEANS = {"true": True, "false": False}
SPEC = re.compile(r"(.+?\.py:\w+(?=:|$)|[^:]*):?(.*)", re.DOTALL)


def listed(value: Any, what: str) -> list[str]:
    """A repeatable setting's distinct values, in the order given."""
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise InputError(f"name at least one {what}")
    return list(dict.fromkeys(text(what, each) for each in values))


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} is {value!r}; give it as text")
    return value


def parse(spec: str) -> tuple[str, dict[str, str]]:
    if scrubbed(spec) != spec:  # it would be written into the results as typed
        raise InputError(f"in {scrubbed(spec)!r}, leave out the credentials; use the environment")
    ((name, rest), *_) = SPEC.findall(spec)
    parameters: dict[str, str] = {}
    for item in filter(None, rest.split(",")):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals or key in parameters:
            raise InputError(f"in {spec!r}, write each parameter once, as key=value")
        parameters[key] = value
    return name.strip(), parameters


def suggestion(name: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def look_up(name: str, known: Mapping[str, T], what: str) -> T:
    if name not in known:
        raise InputError(
            f"unknown {what} {name!r}.{suggestion(name, known)} Choose from: {', '.join(known)}"
        )
    return known[name]


def configure(spec: str, parameters: Mapping[str, str], *defaults: Any) -> list[Any]:
    """The `defaults`, with the typed values in their fields made by `number` or `choice`."""
    known = {key: convert for each in defaults for key, convert in converters(each).items()}
    if parameters and not known:
        raise InputError(f"in {spec!r}, {parse(spec)[0]} takes no parameters")
    values = {}
    for key, typed in parameters.items():
        convert = look_up(key, known, "parameter")
        try:
            values[key] = convert(typed)
        except ValueError as error:
            raise InputError(f"in {spec!r}, {key} must be {error}") from None
    changes = [{key: values[key] for key in converters(each) if key in values} for each in defaults]
    return [
        dataclasses.replace(each, **changed) if changed else each
        for each, changed in zip(defaults, changes, strict=True)
    ]


def converters(settings: Any) -> dict[str, Callable[[str], Any]]:
    fields = dataclasses.fields(settings) if dataclasses.is_dataclass(settings) else ()
    return {field.name: field.metadata["parse"] for field in fields if "parse" in field.metadata}


def values(*settings: Any) -> dict[str, Any]:
    """What `configure` can set in these, as it stands."""
    return {key: getattr(each, key) for each in settings for key in converters(each)}


def spell(name: str, parameters: Mapping[str, Any]) -> str:
    """The reverse of `parse`."""
    pairs = ",".join(f"{key}={value}".lower() for key, value in parameters.items())
    return f"{name}:{pairs}" if pairs else name


def number(default: Any, kind: type, low: float, high: float) -> Any:
    """A dataclass field that `configure` may set to an int or float within bounds."""

    def convert(text: str) -> float:
        try:
            if low <= (value := kind(text)) <= high:
                return value
        except ValueError:
            pass
        raise ValueError(f"a {'whole ' * (kind is int)}number from {low:,} to {high:,}")

    return dataclasses.field(default=default, metadata={"parse": convert})


def choice(default: Any, options: Iterable[str] | Mapping[str, Any]) -> Any:
    """A dataclass field that `configure` may set to one of some words, or to what it maps to."""
    meanings = options if isinstance(options, Mapping) else {word: word for word in options}

    def convert(text: str) -> Any:
        if text.lower() not in meanings:
            raise ValueError(" or ".join(meanings))
        return meanings[text.lower()]

    return dataclasses.field(default=default, metadata={"parse": convert})


def switch(default: bool) -> Any:
    return choice(default, BOOLEANS)


def whole(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} is {value!r}; give a whole number from {low:,} to {high:,}")
    return int(value)


def count(name: str, value: Any, most: int = 10**18) -> int:
    """A whole number from 1, perhaps as text, or "all" for the `most` that there may be."""
    if isinstance(value, str) and re.fullmatch("all|[0-9]{1,18}", value):
        value = most if value == "all" else int(value)
    return whole(name, value, 1, most)


def seed(value: Any) -> int:
    return whole("seed", value, 0, 2**63 - 1)


def fraction(value: Any) -> float:
    """From 0.03, ".03" or "3%". Anything else is a ValueError."""
    typed = str(value).strip()
    return float(typed[:-1]) / 100 if typed.endswith("%") else float(typed)


def check_texts(settings: Any, *names: str) -> None:
    """That these settings, where they are given, are text or paths."""
    for name in names:
        if not isinstance(value := getattr(settings, name), os.PathLike | None):
            text(name, value)
