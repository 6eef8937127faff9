"""The direct attack (Zhang et al., IJCAI 2019). The attacker knows the embeddings.

Each end of the target is shifted one step down the gradient of the target's score. A triple is
deleted if its own score suffers from that shift, or added if its score gains.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.devices import shrunk
from mithridate.engine.specs import number
from mithridate.graph import shortlists
from mithridate.graph.attacks.base import Attacker, Edit, Situation, better_side_first
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.shards import Neighbourhoods
from mithridate.graph.triples import ENDS

MAX_SCORES = 2**22  # held at once


def shifted_ends(victim: Embeddings, targets: Tensor) -> Tensor:
    """(targets, 2, columns): the subject's row and the object's, after the step."""
    subjects, relations, objects = victim.rows(targets)
    ends = torch.stack([subjects, objects], dim=1).requires_grad_()
    (slopes,) = torch.autograd.grad(victim.score(ends[:, 0], relations, ends[:, 1]).sum(), ends)
    slopes += slopes.flip(1) * (targets[:, 0] == targets[:, 2])[:, None, None]
    columns = victim.model.vectors(torch.arange(ends.shape[2], device=ends.device))  # no bias
    return ends.detach().index_add(2, columns, slopes[..., columns], alpha=-1)


def losses(attacker: Attacker, near: Neighbourhoods) -> dict[str, np.ndarray]:
    """How much of its score a neighbour loses. One that holds both ends takes the greater."""
    victim, targets = attacker.victim, attacker.victim.ids(near.targets)
    shifted, chunks = shifted_ends(victim, targets), []
    for target_of, triples in (map(victim.ids, chunk) for chunk in near.in_chunks()):
        subjects, relations, objects = victim.rows(triples)
        before, values = victim.score(subjects, relations, objects), []
        for side, end in enumerate(ENDS):
            holds = triples[:, ENDS] == targets[target_of, end, None]
            new = shifted[target_of, side]
            after = victim.score(
                new.where(holds[:, :1], subjects), relations, new.where(holds[:, 1:], objects)
            )
            values.append((before - after).where(holds.any(1), -math.inf))
        chunks.append(torch.maximum(*values))
    return {"loss": torch.cat(chunks).cpu().numpy()}


@dataclass(frozen=True)
class Gains:
    """The paper draws a `sample` of the (relation, entity) pairs. At 1, every pair is tried."""

    sample: float = number(1.0, float, 1e-9, 1)

    def __call__(self, situation: Situation) -> Iterator[Edit]:
        shifted = shifted_ends(situation.victim, situation.victim.ids(situation.target[None]))[0]
        return better_side_first(self.side(situation, side, shifted[side]) for side in (1, 0))

    def side(self, situation: Situation, side: int, shifted: Tensor) -> Iterator[Edit]:
        victim, rules, size = situation.victim, situation.rules, situation.rules.size
        queries = np.zeros((size.relations, 3), np.int64)
        queries[:, 0] = situation.queries[side, 0]
        queries[:, 1] = np.arange(size.relations) + side * size.relations
        queries = queries[~rules.is_target_query(queries)]
        block = shrunk(MAX_SCORES // size.entities)
        found: list[Edit] = []
        for some in (queries[start : start + block] for start in range(0, len(queries), block)):
            given, relations, _ = victim.rows(victim.ids(some))
            before, after = (
                victim.query(rows, relations) for rows in (given, shifted.expand_as(given))
            )
            if victim.model.distance:
                gains = victim.scores(after).sub_(victim.scores(before))
            else:
                gains = victim.scores(after - before)
            cells, values = self.best(gains.flatten(), situation)
            rows, entities = np.divmod(cells, size.entities)
            triples = size.forward(np.column_stack([some[rows, :2], entities]))
            permitted = rules.may_add(triples)
            found += map(Edit, triples[permitted], values[permitted].tolist())
        return iter(sorted(found, key=lambda edit: -(edit.score or 0)))

    def best(self, gains: Tensor, situation: Situation) -> tuple[np.ndarray, np.ndarray]:
        drawn = None
        if self.sample < 1:
            drawn = np.unique(
                situation.rng.integers(len(gains), size=math.ceil(self.sample * len(gains)))
            )
            gains = gains[situation.victim.ids(drawn)]
        top = gains.topk(min(len(gains), 4 * shortlists.length(situation.attacker.budget)))
        cells = top.indices.cpu().numpy()
        return cells if drawn is None else drawn[cells], top.values.cpu().numpy()
