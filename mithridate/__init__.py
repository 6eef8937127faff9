"""Attack your own models offline and measure how much harm a small change can do."""

import importlib
from types import ModuleType

from mithridate.engine.errors import InputError, MithridateError, RequirementError, RunError

__all__ = ["InputError", "MithridateError", "RequirementError", "RunError", "__version__"]
__version__ = "0.3.0"


def __getattr__(name: str) -> ModuleType:
    """Import a domain on first use, so that `mithridate --help` does not wait for torch."""
    if name in ("graph", "text", "recsys", "jobs", "poisoned", "reports", "submission"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
