"""Variants as a network sees them: sequences of ids, each with one stretch replaced."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

Ids = tuple[int, ...]
MULTIPLIERS = [int(m) | 1 for m in np.random.default_rng(0).integers(2**63, size=64)]


class Spliced(NamedTuple):
    """One text's variants. Those that the network cannot tell apart share a splice."""

    ids: Sequence[int]
    starts: list[int]
    stops: list[int]
    new: list[Ids]
    splice_of: list[int]  # for each variant


def matrix(rows: Sequence[Sequence[int]], spare: int = 1) -> tuple[Tensor, Tensor]:
    """Rows padded with id 0, with at least `spare` such columns, and their lengths."""
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    cells = np.zeros((len(rows), lengths.max() + spare), np.int64)
    filled = np.arange(cells.shape[1]) < lengths[:, None]
    cells[filled] = np.fromiter(chain.from_iterable(rows), np.int64, lengths.sum())
    return torch.from_numpy(cells), torch.from_numpy(lengths)


@dataclass(frozen=True)
class Splices:
    """Splice i is text `owner[i]` with the first `count[i]` of `new[i]` for ids `start:stop`."""

    ids: Tensor  # (texts, longest + 1)
    sizes: Tensor  # (texts,)
    owner: Tensor
    start: Tensor
    stop: Tensor
    new: Tensor  # (splices, longest + 1)
    count: Tensor

    @classmethod
    def of(cls, texts: Sequence[Spliced], device: torch.device) -> "Splices":
        owner = np.repeat(np.arange(len(texts)), [len(text.new) for text in texts])
        starts = np.fromiter(chain.from_iterable(text.starts for text in texts), np.int64)
        stops = np.fromiter(chain.from_iterable(text.stops for text in texts), np.int64)
        tensors = (
            *matrix([text.ids for text in texts]),
            *map(torch.from_numpy, (owner, starts, stops)),
            *matrix([new for text in texts for new in text.new]),
        )
        return cls(*(tensor.to(device) for tensor in tensors))

    @property
    def growth(self) -> Tensor:
        return self.count - (self.stop - self.start)

    def at(self, places: Tensor) -> Tensor:
        """The ids at `places` (splices or 1, any) of the spliced sequences; 0 past their ends."""
        offsets = places - self.start[:, None]
        old = torch.where(offsets < 0, places, places - self.growth[:, None])
        width = self.ids.shape[1]
        kept = self.ids.take(old.clamp_(0, width - 1) + width * self.owner[:, None])
        new = self.new.gather(1, offsets.clamp(0, self.new.shape[1] - 1))
        return torch.where((offsets >= 0) & (offsets < self.count[:, None]), new, kept)

    def whole(self, window: int) -> tuple[Tensor, Tensor]:
        """The spliced sequences and their lengths, cut to the window."""
        lengths = (self.sizes[self.owner] + self.growth).clamp(max=window)
        return self.at(
            torch.arange(max(1, int(lengths.max())), device=lengths.device)[None]
        ), lengths


def distinct(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct rows (n, width) of ids (..., width), and which of them each one is.

    Rows are told apart by a random 64-bit linear hash, which is far faster than sorting them.
    """
    keys = rows[..., 0] * MULTIPLIERS[0]
    for column in range(1, rows.shape[-1]):
        keys.add_(rows[..., column], alpha=MULTIPLIERS[column])
    found, which = keys.unique(return_inverse=True)
    places = torch.arange(keys.numel(), device=keys.device)
    samples = places.new_empty(len(found)).scatter_(0, which.flatten(), places)
    return rows[torch.unravel_index(samples, keys.shape)], which
