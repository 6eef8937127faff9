"""The frame of every report: one offline page, in which users' text stays text."""

import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import Any

import jinja2

from mithridate.engine.results import Result
from mithridate.engine.words import counted, figure, flag

ENGINE = "mithridate.engine"


@cache
def templates(package: str) -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(name) for name in (package, ENGINE)]
    found = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.filters |= {"figure": figure, "counted": counted, "last_part": last_part}
    return found


def fill(template: str, **context: Any) -> str:
    """Fill one of the engine's own templates."""
    return templates(ENGINE).get_template(template).render(**context)


def render(package: str, result: Result, finding: list[str], **context: Any) -> str:
    """Fill `templates/report.html` of a domain's package, which extends `frame.html`."""
    page = templates(package).get_template("report.html")
    return page.render(
        result=result, finding=finding, command=command_line(result.record), **context
    )


def last_part(location: str) -> str:
    """A file's or a folder's own name, which makes a better title than its whole path."""
    return re.split(r"[/\\]", location.rstrip("/\\"))[-1] or location


def command_line(record: dict[str, Any]) -> str:
    """The command that repeats a run, rebuilt from its settings."""
    settings = dict(record["settings"])
    words = ["mithridate", *record["command"].split(), settings.pop("data")]
    for name, value in settings.items():
        words += option(name, value)
    return shlex.join(words)


def option(name: str, value: Any) -> Iterator[str]:
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, dict):
            item = ",".join(f"{key}={each}" for key, each in item.items()) or None
        if item is True:
            yield flag(name)
        elif item is not None and item is not False:
            yield from (flag(name), str(item))
