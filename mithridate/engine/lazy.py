"""Importing late and quickly, since torch takes longer to import than a small job to run."""

import atexit
import gc
import sys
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


def import_quickly(name: str) -> None:
    """For a process of ours alone. The collector would walk torch's objects again and again."""
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            gc.enable()
        atexit.register(gc.freeze)
