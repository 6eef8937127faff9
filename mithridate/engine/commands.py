"""From a command's options, as the API names them, to a run and its result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from mithridate.engine import requirements
from mithridate.engine.errors import RequirementError
from mithridate.engine.options import Running
from mithridate.engine.requirements import Measures
from mithridate.engine.results import Result
from mithridate.engine.run import Planned, Run


@dataclass(frozen=True)
class Commands:
    """A domain's commands."""

    settings: Callable[..., Any]
    prepare: Callable[[Any], object]  # reads and checks, as `work` does before it starts
    work: Callable[[Any, Run], Result]
    measures: Mapping[str, Measures]  # of each command's rows

    def execute(self, command: str, options: Mapping[str, Any]) -> Result:
        return gated({command: self.attempt(command, options)})[command]

    def attempt(self, command: str, options: Mapping[str, Any]) -> Result:
        """Gives the result whether or not it meets the requirements."""
        settings, run = self.begin(command, options)
        with run:
            try:
                return self.work(settings, run)
            except Planned as planned:
                return planned.result

    def check(self, command: str, options: Mapping[str, Any]) -> None:
        settings, run = self.begin(command, options)
        with run:
            self.prepare(settings)

    def begin(self, command: str, options: Mapping[str, Any]) -> tuple[Any, Run]:
        """Parts the options that say how to run from those that say what."""
        what = dict(options)
        running = Running(**{f.name: what.pop(f.name) for f in fields(Running) if f.name in what})
        required = requirements.parse_all(running.require, self.measures[command])
        return self.settings(command, **what), Run(running, required)


def gated(results: dict[str, Result]) -> dict[str, Result]:
    missed = [
        f"{name}: " * (len(results) > 1) + each["text"]
        for name, result in results.items()
        for each in result.summary.get("requirements", ())
        if not each["met"]
    ]
    if missed:
        raise RequirementError("\n".join(missed), results)
    return results
