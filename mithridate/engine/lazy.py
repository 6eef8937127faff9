"""A package's public names, imported on first use, so that `--help` does not wait for torch."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def importer(names: Mapping[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`, from the names that each other module gives it."""

    def find(name: str) -> Any:
        for module, given in names.items():
            if name in given.split():
                return getattr(import_module(module), name)
        raise AttributeError(name)

    return find
