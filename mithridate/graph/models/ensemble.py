"""Several trainings of one model as a single wider model, so that every attack applies to it."""

from collections.abc import Iterator

import torch
from torch import Tensor

from mithridate.graph.models.base import Model, Shared


class Ensemble(Model):
    """Rows are the members' rows side by side.

    The score is the members' mean; with a distance, it ranks by their mean squared distance.
    """

    def __init__(self, member: Model, count: int) -> None:
        self.member, self.count = member, count
        self.name, self.parts, self.composition = member.name, member.parts, member.composition
        self.distance, self.margin = member.distance, member.margin
        self.statistics = tuple(f"{i}.{name}" for i in range(count) for name in member.statistics)
        self.share = 1 if member.distance else 1 / count

    def members(self, shared: Shared, *tables: Tensor) -> Iterator[tuple[Shared, list[Tensor]]]:
        """Each member's shared tensors, and its columns of the tables."""
        for index in range(self.count):
            prefix = f"{index}."
            own = {n.removeprefix(prefix): t for n, t in shared.items() if n.startswith(prefix)}
            yield own, [table.chunk(self.count, dim=-1)[index] for table in tables]

    def query(self, given: Tensor, relations: Tensor, shared: Shared) -> Tensor:
        members = self.members(shared, given, relations)
        return torch.cat([self.member.query(e, w, own) for own, (e, w) in members], -1) * self.share

    def inverse(self, relations: Tensor) -> Tensor:
        return torch.cat([self.member.inverse(w) for w in relations.chunk(self.count, -1)], -1)

    def vectors(self, rows: Tensor) -> Tensor:
        return self.member.vectors(rows.unflatten(-1, (self.count, -1))).flatten(-2)

    def penalty(self, rows: Tensor, n3: float, n2: float) -> Tensor:
        return super().penalty(rows, n3, n2) * self.share  # in proportion to the scores

    def shared_gradients(
        self, given: Tensor, relations: Tensor, shared: Shared, d_queries: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        members = self.members(shared, given, relations, d_queries * self.share)
        return [f for own, (e, w, d) in members for f in self.member.shared_gradients(e, w, own, d)]
