"""The detectors by name. To add one, write its class and list it here."""

from mithridate.engine import plugins, specs
from mithridate.recsys.detectors.base import Alarm, Briefing, Detector, Group, Verdict
from mithridate.recsys.detectors.combined import Combined
from mithridate.recsys.detectors.features import Features
from mithridate.recsys.detectors.groups import Groups
from mithridate.recsys.detectors.items import Items
from mithridate.recsys.detectors.pca import PCA
from mithridate.recsys.detectors.supervised import Supervised

__all__ = [
    "DEFAULT_DETECTOR",
    "DETECTORS",
    "Alarm",
    "Briefing",
    "Detector",
    "Group",
    "Verdict",
    "find_detector",
]

DEFAULT_DETECTOR = Combined.name
DETECTORS: dict[str, Detector] = {
    each.name: each for each in (Combined(), Groups(), Items(), Features(), PCA(), Supervised())
}


def find_detector(spec: str) -> Detector:
    name, parameters = specs.parse(spec)
    return specs.configure(spec, parameters, plugins.find(name, DETECTORS, Detector, "detector"))[0]
