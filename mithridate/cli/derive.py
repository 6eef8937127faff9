"""Typer commands made from the Python API's functions, so that each option is declared once."""

import inspect
import re
import typing
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Annotated, Any

from typer import Argument, Option

from mithridate.engine.options import Running
from mithridate.engine.words import flag

ALIASES = {"detector": ["--defence"]}
METAVARS = {"out": "URI", "gpus": "SHARE", "address": "HOST:PORT", "require": "LIMIT"}
Json = Annotated[
    bool, Option("--json", help="Print only the summary, as JSON.", rich_help_panel="Running")
]


def described(documented: Any) -> dict[str, str]:
    """The entries under Args in a docstring."""
    section = (inspect.getdoc(documented) or "").partition("Args:")[2].partition("\n\n")[0]
    entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


def typed(annotation: Any) -> Any:
    """What the command line parses for an annotation. Whatever may be text is passed on as text."""
    members = set(typing.get_args(annotation) or [annotation]) - {type(None)}
    for member in members:
        if typing.get_origin(member) is Sequence:
            return list[int] if typing.get_args(member) == (int,) else list[str]
    return members.pop() if members in ({int}, {float}, {bool}) else str


def parameter(given: inspect.Parameter, text: str) -> inspect.Parameter:
    kind, name = typed(given.annotation), given.name
    if given.default is given.empty:
        return given.replace(annotation=Annotated[kind, Argument(metavar=name.upper(), help=text)])
    option = Option(
        flag(name),
        *ALIASES.get(name, ()),
        help=text + " Repeatable." * (typing.get_origin(kind) is list),
        metavar=METAVARS.get(name),
        show_default=kind is not bool,
        rich_help_panel="Running" if name in Running.__annotations__ else None,
    )
    return given.replace(annotation=Annotated[kind | None, option])


def command(api: ModuleType, name: str, call: Callable[..., None]) -> Callable[..., None]:
    """A function for Typer, which hands the options that were given to `call(function, ...)`."""
    function = getattr(api, name)
    texts = described(Running) | described(api.audit) | described(function)
    options = inspect.signature(function).parameters.values()
    parameters = [parameter(each, texts[each.name]) for each in options if each.name != "progress"]
    parameters.append(
        inspect.Parameter("json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Json)
    )

    def run(**given: Any) -> None:
        call(
            function, **{key: value for key, value in given.items() if value not in (None, (), [])}
        )

    run.__doc__ = function.__doc__.partition("\n")[0]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(run)["__signature__"] = inspect.Signature(parameters)
    return run


def running(name: str) -> Any:
    """A shared option for a command written by hand, where it overrides some other setting."""
    declared = inspect.signature(Running).parameters[name].replace(default=None)
    return typing.get_args(parameter(declared, described(Running)[name]).annotation)[1]
