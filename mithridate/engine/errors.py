"""Errors that are shown to the user as one message, without a traceback."""


class MithridateError(Exception):
    exit_code = 1


class RunError(MithridateError):
    """Work started and could not finish."""


class InputError(MithridateError, ValueError):
    """A file or a setting cannot be used. The message names it and the fix."""

    exit_code = 2
