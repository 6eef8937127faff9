"""What both commands read: the ratings, and any attributes of items and labels of users."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mithridate.engine.datasets import arrays_digest
from mithridate.engine.errors import InputError
from mithridate.engine.results import Row
from mithridate.engine.sizing import Workload
from mithridate.recsys.attributes import read_attributes
from mithridate.recsys.data import Data, read_labels, read_ratings
from mithridate.recsys.detectors import find_detector
from mithridate.recsys.estimates import estimate
from mithridate.recsys.settings import (
    Settings,
)


@dataclass
class Inputs:
    settings: Settings
    data: Data
    attributes: np.ndarray | None
    titles: list[str | None] | None
    labels: np.ndarray | None

    @classmethod
    def of(cls, settings: Settings) -> "Inputs":
        settings.check()
        data = read_ratings(settings.data, settings.columns)
        for spec in settings.detectors:
            if find_detector(spec).needs_times and data.ratings.times is None:
                raise InputError(
                    f"{spec} needs the ratings' times, and {data.source} has no such column"
                )
        attributes, titles = None, None
        if settings.items is not None:
            attributes, titles = read_attributes(settings.items, data)
        labels = None if settings.labels is None else read_labels(settings.labels, data)
        return cls(settings, data, attributes, titles, labels)

    def arrays(self) -> dict[str, np.ndarray]:
        more = {"attributes": self.attributes, "labels": self.labels}
        return self.data.ratings.arrays() | {k: v for k, v in more.items() if v is not None}

    @cached_property
    def key(self) -> str:
        return arrays_digest(self.arrays())

    def named(self, item: int) -> Row:
        return {"item": self.data.items[item].as_py(), "title": self.titles and self.titles[item]}

    def record(self) -> dict[str, Any]:
        ratings = self.data.ratings
        sizes = {
            "users": ratings.user_count,
            "items": ratings.item_count,
            "ratings": len(ratings.items),
        }
        methods = {spec: find_detector(spec).summary for spec in self.settings.detectors}
        return {
            "ratings": sizes | {"scale": ratings.scale._asdict(), "digest": self.key},
            "recipes": {},
            "methods": methods,
        }

    def workload(self, cells: int) -> Workload:
        return estimate(self.settings, self.data.ratings, cells)
