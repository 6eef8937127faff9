"""Errors that are shown to the user as one message, without a traceback."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mithridate.engine.results import Result


class MithridateError(Exception):
    exit_code = 1


class RunError(MithridateError):
    """Work started and could not finish."""


class InputError(MithridateError, ValueError):
    """A file or a setting cannot be used. The message names it and the fix."""

    exit_code = 2


class RequirementError(MithridateError):
    """The results miss a `require`. They are saved all the same, and are here by their names."""

    exit_code = 3

    def __init__(self, message: str, results: "dict[str, Result]") -> None:
        super().__init__(message)
        self.results = results
