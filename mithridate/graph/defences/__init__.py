"""The registered defences."""

from mithridate.engine import plugins, specs
from mithridate.engine.results import NONE
from mithridate.graph.defences.base import Defence, Plan
from mithridate.graph.defences.ensemble import Bagging
from mithridate.graph.defences.filter import Filter

__all__ = ["DEFENCES", "NONE", "Defence", "Plan", "defence_key", "find_defence"]

DEFENCES: dict[str, Defence] = {each.name: each for each in (Defence(), Filter(), Bagging())}


def find_defence(spec: str) -> Defence:
    name, parameters = specs.parse(spec)
    return specs.configure(spec, parameters, plugins.find(name, DEFENCES, Defence, "defence"))[0]


def defence_key(spec: str) -> str:
    return specs.spell(plugins.fingerprint(specs.parse(spec)[0]), specs.values(find_defence(spec)))
