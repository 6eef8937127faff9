"""The frame of every report: one offline page, in which users' text stays text."""

import shlex
from typing import Any

import jinja2

from mithridate.engine.results import Result
from mithridate.engine.words import counted, figure


def render(package: str, result: Result, **context: Any) -> str:
    """Fill `templates/report.html` of a domain's package, which extends `frame.html`."""
    loaders = [jinja2.PackageLoader(name) for name in (package, "mithridate.engine")]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"figure": figure, "counted": counted}
    page = templates.get_template("report.html")
    return page.render(result=result, command=command_line(result.record), **context)


def command_line(record: dict[str, Any]) -> str:
    """The command that repeats a run, rebuilt from its settings."""
    settings = dict(record["settings"])
    words = ["mithridate", *record["command"].split(), settings.pop("data")]
    for name, value in settings.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None:
                words += [f"--{name.replace('_', '-')}", str(item)]
    return shlex.join(words)
