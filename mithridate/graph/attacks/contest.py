"""A target against its rivals, when some entities move."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mithridate.graph.attacks.refit import Refitter, gradient
from mithridate.graph.triples import ENDS

NOISE = 0.35  # the logistic scale of a margin's change from one seed to another
NEVER = -1e9  # the margin of an entity that is no rival
NODES = 8  # of the integral in `expected_mrr`


@dataclass(frozen=True)
class Contest:
    """In one trained model, after the edits chosen so far."""

    refitter: Refitter
    table: Tensor  # the entities
    queries: Tensor  # (2, 3)
    rivals: Tensor  # (2, rivals)
    filtered: Tensor  # (2, entities): the known answers

    def margins(self, entities: Tensor, rows: Tensor) -> Tensor:
        """How far rivals outscore the answer, in each of n cases where k entities take new rows.

        (n, k) and (n, k, columns) give (n, 2, rivals + k). The moved entities come last.
        """
        model, ends, sides = self.refitter.model, [], []
        for end in self.queries[:, 0]:
            hits = (entities == end)[..., None]
            ends.append(torch.where(hits.any(1), (rows * hits).sum(1), self.table[end]))
        for side, (rivals, filtered) in enumerate(zip(self.rivals, self.filtered, strict=True)):
            vectors = self.refitter.query(ends[side], self.queries[side, 1].expand(len(rows)))
            scores = [
                model.scores(vectors, self.table[rivals]),
                model.score(vectors[:, None], rows),
            ]
            margins = torch.cat(scores, 1) - model.score(vectors, ends[1 - side])[:, None]
            stale = (entities[..., None] == rivals).any(1) | filtered[rivals]
            sides.append(margins.masked_fill(torch.cat([stale, filtered[entities]], 1), NEVER))
        return torch.stack(sides, dim=1)

    def pushed(self, anchors: np.ndarray) -> Tensor:
        """Where each anchor goes under a harmful force as strong as one triple's two queries."""
        entities = self.refitter.ids(anchors)

        def harm(rows: Tensor) -> Tensor:
            margins = self.margins(entities[:, None], rows[:, None])
            closest = NOISE * (margins[:2] / NOISE).logsumexp(2)  # the target's ends come first
            return torch.cat([closest.logsumexp(1), margins[2:, :, -1].amax(1)])

        force = 2 * gradient(harm, self.table[entities])
        return self.refitter.refit(self.table, anchors, lambda rows: -(rows * force).sum(1))

    def relief(self, triples: np.ndarray, rows: Tensor) -> Tensor:
        """How much the loss of each directed triple falls when its given entity takes a new row."""
        given, relations, answers = self.refitter.ids(triples).T
        loss, others = self.refitter.loss, self.table[answers]
        return loss(self.table[given], relations, others) - loss(rows, relations, others)

    def edited(self, triples: np.ndarray, sign: int) -> Tensor:
        """(n, 2, columns): the ends of each triple, refitted with it (+1) or without it (-1)."""
        relations = self.refitter.ids(triples[:, 1])

        def edit(rows: Tensor) -> Tensor:
            return sign * self.refitter.loss(rows[0::2], relations, rows[1::2])

        return self.refitter.refit(self.table, triples[:, ENDS].ravel(), edit).unflatten(0, (-1, 2))


def expected_mrr(margins: Tensor) -> np.ndarray:
    """For each case of `Contest.margins`, if each rival wins or loses by a noise of its own.

    With N the number that win, E[1 / (1 + N)] is the integral of Π(1 - chance·u) over [0, 1].
    """
    chances = (margins.double() / NOISE).sigmoid()
    nodes, weights = map(chances.new_tensor, np.polynomial.legendre.leggauss(NODES))
    return ((1 - chances[..., None] * (nodes + 1) / 2).prod(2) @ weights / 2).mean(1).cpu().numpy()
