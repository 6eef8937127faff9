"""What workers load from the store: the clean data, what is fitted to it, and cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mithridate.engine import plugins, seeds
from mithridate.engine.datasets import Dataset
from mithridate.engine.errors import RunError
from mithridate.engine.pool import Worker
from mithridate.recsys.detectors import find_detector
from mithridate.recsys.detectors.base import Briefing, Verdict
from mithridate.recsys.ratings import Ratings
from mithridate.recsys.victims.base import Cell, Fitted, Model, Setting

Segments = Mapping[int, np.ndarray]


@dataclass(frozen=True)
class World:
    """The clean data, which a worker loads once."""

    stored: Dataset
    seed: int

    def arrays(self, worker: Worker) -> dict[str, np.ndarray]:
        return worker.keep("arrays", self.stored, self.stored.arrays)

    def ratings(self, worker: Worker) -> Ratings:
        return worker.keep("ratings", self.stored, lambda: Ratings.from_arrays(self.arrays(worker)))

    def setting(self, worker: Worker, ratings: Ratings, purpose: str = "victim") -> Setting:
        attributes = self.arrays(worker).get("attributes")
        return Setting(ratings, seeds.derive(self.seed, purpose), worker.device, attributes)

    def victim(self, worker: Worker, model: Model) -> Fitted:
        setting = self.setting(worker, self.ratings(worker))
        return worker.keep("victim", (self, model), lambda: model.fit(setting))

    def detector(
        self, worker: Worker, spec: str, spared: Sequence[int]
    ) -> Callable[[Ratings], Verdict]:
        labels = self.arrays(worker).get("labels")
        briefing = Briefing(self.ratings(worker), self.seed, np.array(spared, int), labels)
        with plugins.blamed(spec, RunError):
            judge = worker.keep(
                "detector",
                (self, spec, tuple(spared)),
                lambda: find_detector(spec).prepare(briefing),
            )

        def checked(ratings: Ratings) -> Verdict:
            with plugins.blamed(spec, RunError):
                verdict = judge(ratings)
            if not isinstance(verdict, Verdict):
                raise RunError(f"{spec} must return Verdict(scores, flagged), one of each per user")
            shapes = {np.shape(verdict.scores), np.shape(verdict.flagged)}
            if shapes != {(ratings.user_count,)} or not np.isfinite(verdict.scores).all():
                raise RunError(f"{spec} must give every user a finite score and a flag")
            return replace(
                verdict,
                scores=np.asarray(verdict.scores, float),
                flagged=np.asarray(verdict.flagged, bool),
            )

        return checked


def cell_arrays(cells: Sequence[Cell]) -> dict[str, np.ndarray]:
    together = cells[0].profiles.plus(*(cell.profiles for cell in cells[1:]))
    counts = [cell.profiles.user_count for cell in cells]
    return together.arrays() | {
        "counts": np.array(counts),
        "targets": np.array([c.target for c in cells]),
    }


def read_cells(stored: Dataset) -> list[Cell]:
    arrays = stored.arrays()
    together = Ratings.from_arrays(arrays)
    users = np.split(np.arange(together.user_count), arrays["counts"].cumsum()[:-1])
    return [
        Cell(together.take(own), int(t)) for own, t in zip(users, arrays["targets"], strict=True)
    ]
