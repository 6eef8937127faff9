"""`--trainer file.py:fit`: a user's own training code, of which only the scores are seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mithridate.engine import plugins, specs
from mithridate.engine.devices import shrunk
from mithridate.engine.errors import InputError, RunError
from mithridate.graph.triples import Graph, Poison, TripleSet

SIDES = ("object", "subject")
SEEDS = 2**31  # what every library's seeding accepts
MAX_SCORES = 2**22  # asked for at once

Scorer = Callable[[np.ndarray, np.ndarray, str], Any]


@dataclass(frozen=True)
class OwnTrainer:
    name: str

    @classmethod
    def parse(cls, spec: str) -> "OwnTrainer":
        name, parameters = specs.parse(spec)
        if not plugins.is_plugin(name) or parameters:
            raise InputError(f"trainer is {spec!r}; name a function, as in path/to/file.py:fit")
        if not callable(plugins.load(name)):
            raise InputError(f"{name} is no function of the triples and a seed")
        return cls(plugins.located(name))

    def __str__(self) -> str:
        return self.name

    @property
    def key(self) -> str:
        return plugins.fingerprint(self.name)

    def fit(self, graph: Graph, seed: int, poison: Poison) -> Scorer:
        with plugins.blamed(self.name, RunError):
            scorer = plugins.load(self.name)(poison.applied(graph), seed % SEEDS)
        if not callable(scorer):
            raise RunError(
                f"{self.name} returned a {type(scorer).__name__}; it must return a function of "
                "(entities, relations, side)"
            )
        return scorer

    def ranks(self, scorers: Sequence[Scorer], queries: np.ndarray, known: TripleSet) -> np.ndarray:
        """By the scorers' mean, under the rules of `ranking.query_ranks`."""
        ranks, block = np.empty(len(queries)), shrunk(MAX_SCORES // known.size.entities)
        for index, side in enumerate(SIDES):
            of_side = np.flatnonzero(queries[:, 1] // known.size.relations == index)
            for some in (of_side[start : start + block] for start in range(0, len(of_side), block)):
                given, relations, answers = queries[some].T
                asked = given, relations % known.size.relations, side, known.size.entities
                scores = torch.stack([self.scores(scorer, *asked) for scorer in scorers]).sum(0)
                everyone = np.arange(len(some))
                signs = scores.sub_(scores[everyone, answers, None]).sign_()
                signs[known.answers(queries[some])] = signs[everyone, answers] = -1
                ranks[some] = 1 + (known.size.entities + signs.sum(1).numpy()) / 2
        return ranks

    def scores(
        self, scorer: Scorer, given: np.ndarray, relations: np.ndarray, side: str, entities: int
    ) -> Tensor:
        with plugins.blamed(self.name, RunError), torch.no_grad():
            scores = torch.as_tensor(scorer(given.copy(), relations.copy(), side)).detach().cpu()
        if scores.shape != (len(given), entities):
            raise RunError(
                f"the scorer from {self.name} gave the shape {tuple(scores.shape)}; expected "
                f"{len(given), entities}: a row for each query, and a column for each entity"
            )
        if not scores.isfinite().all():
            raise RunError(f"the scorer from {self.name} gives scores that are not finite")
        return scores.to(torch.promote_types(scores.dtype, torch.float32))
