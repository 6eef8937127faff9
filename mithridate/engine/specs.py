"""Settings as users type them: `name` or `name:key=value,key=value`."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeVar

from mithridate.engine.errors import InputError

T = TypeVar("T")
BOOLEANS = {"true": True, "false": False}


def listed(value: str | Sequence[str], what: str) -> list[str]:
    """A repeatable setting's distinct values, in the order given."""
    values = list(dict.fromkeys([value] if isinstance(value, str) else value))
    if not values:
        raise InputError(f"name at least one {what}")
    return values


def parse(spec: str) -> tuple[str, dict[str, str]]:
    name, _, rest = spec.partition(":")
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


def configure(defaults: Any, parameters: Mapping[str, str], spec: str) -> Any:
    """The dataclass `defaults`, with typed values in place of its numbers and switches."""
    kinds = {
        field.name: field.metadata["parse"]
        for field in dataclasses.fields(defaults)
        if "parse" in field.metadata
    }
    values = {}
    for key, text in parameters.items():
        convert = look_up(key, kinds, "parameter")
        try:
            values[key] = convert(text)
        except ValueError as error:
            raise InputError(f"in {spec!r}, {key} must be {error}") from None
    return dataclasses.replace(defaults, **values)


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


def switch(default: bool) -> Any:
    """A dataclass field that `configure` may set to true or false."""

    def convert(text: str) -> bool:
        if text.lower() not in BOOLEANS:
            raise ValueError("true or false")
        return BOOLEANS[text.lower()]

    return dataclasses.field(default=default, metadata={"parse": convert})


def whole(name: str, value: int, low: int, high: int) -> int:
    if not isinstance(value, Integral) or not low <= value <= high:
        raise InputError(f"{name} is {value!r}; give a whole number from {low:,} to {high:,}")
    return int(value)
