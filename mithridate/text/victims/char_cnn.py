"""The character CNN of Zhang, Zhao and LeCun (2015), as the PWWS authors built it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from mithridate.engine.devices import affine, tile_rows
from mithridate.engine.specs import number
from mithridate.text.victims.encoding import LETTERS, Alphabet, Encoding
from mithridate.text.victims.network import Design, Network
from mithridate.text.victims.splices import Spliced, Splices, distinct

WIDTHS, POOLED, POOL = (7, 7, 3, 3, 3, 3), (0, 1, 5), 3
FIELD, STRIDE = 123, 27  # the characters that one output of the last layer sees, and to the next


@dataclass(frozen=True)
class CharCNN(Design):
    name = "char-cnn"
    summary = "Six convolutions over characters, and two dense layers"
    usual_epochs = 3
    batch: int = number(64, int, 1, 4096)
    lr: float = number(0.001, float, 1e-6, 1)
    window: int = number(1014, int, FIELD, 20_000)
    filters: int = number(256, int, 1, 2048)
    hidden: int = number(1014, int, 1, 4096)

    def symbols(self, texts: Sequence[str]) -> list[str]:
        return list(LETTERS)

    def encoding(self, symbols: Sequence[str]) -> Encoding:
        return Alphabet(symbols, self.window)

    def build(self, symbols: int, classes: int) -> Network:
        return CharCNNNetwork(self, symbols, classes)


class CharCNNNetwork(Network):
    """Past a text's end every layer is constant, so one column stands for all the padding."""

    def __init__(self, design: CharCNN, symbols: int, classes: int) -> None:
        super().__init__()
        self.window, self.places = design.window, (design.window - FIELD) // STRIDE + 1
        self.embedding = nn.Embedding(symbols + 1, symbols)
        sizes = [symbols] + [design.filters] * (len(WIDTHS) - 1)
        self.filters: Any = nn.ModuleList(map(nn.Conv1d, sizes, repeat(design.filters), WIDTHS))
        self.first = nn.Linear(self.places * design.filters, design.hidden)
        self.second = nn.Linear(design.hidden, design.hidden)
        self.dropout, self.output = nn.Dropout(0.1), nn.Linear(design.hidden, classes)

    @torch.no_grad()
    def initialise(self) -> None:
        """The later layers start near the identity, and the first dense one alike for all places.

        So the net begins as a shallow one. From random values it needs many times the texts.
        """
        super().initialise()
        self.embedding.weight.normal_()[0] = 0
        for layer in self.filters[1:]:
            layer.weight.mul_(0.1)[:, :, 0].diagonal().add_(1)
        self.second.weight.mul_(0.1).diagonal().add_(1)
        by_place = self.first.weight.unflatten(1, (self.places, -1))
        by_place[:, 1:] = by_place[:, :1]

    def read(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        hidden = vectors
        for depth, layer in enumerate(self.filters):
            # As (texts, channels, 1, places) in channels-last order, nothing is transposed.
            image = extended(hidden, WIDTHS[depth], 1).transpose(1, 2)[:, :, None]
            image = nn.functional.conv2d(image, layer.weight[:, :, None], layer.bias)
            hidden = image[:, :, 0].transpose(1, 2)
            if depth in POOLED:
                image = extended(hidden, POOL, POOL).transpose(1, 2)[:, :, None]
                hidden = nn.functional.max_pool2d(image, (1, POOL))[:, :, 0].transpose(1, 2)
            hidden = hidden.relu()
        hidden = resized(hidden, self.places).flatten(1)
        for layer in (self.first, self.second):
            hidden = self.dropout(layer(hidden)).relu()
        return self.output(hidden)

    def load(self, text: Spliced) -> float:
        return 4 * len(text.new) + len(text.ids) / 4

    def shortcut(self) -> Callable[[Splices], Tensor]:
        """Each layer is a table of distinct vectors, and each sequence a row of indices into it.

        So a window is computed once, wherever and in however many splices it stands.
        """
        lowest, *upper = self.filters
        by_letter = torch.einsum("ld,fdw->wlf", self.embedding.weight, lowest.weight).flatten(0, 1)
        by_letter[: len(self.embedding.weight)] += lowest.bias
        offsets = len(self.embedding.weight) * torch.arange(WIDTHS[0], device=by_letter.device)
        filters = [affine(f.weight.transpose(1, 2).flatten(1), f.bias) for f in upper]
        weights, bias = self.first.weight.unflatten(1, (self.places, -1)), self.first.bias
        by_place = [affine(weights[:, place], None) for place in range(self.places)]
        second, output = (affine(each.weight, each.bias) for each in (self.second, self.output))

        def logits(splices: Splices) -> Tensor:
            ids = nn.functional.pad(splices.whole(self.window)[0], (0, 1))
            # The first layer is looked up by letter, for a whole pool's windows at a time.
            reach = WIDTHS[0] + POOL - 1
            pools, ids = distinct(extended(ids, reach, POOL).unfold(1, reach, POOL))
            table = by_letter.new_zeros(len(pools), by_letter.shape[1])
            for windows in pools.unfold(1, WIDTHS[0], 1).unbind(1):
                table.clamp_(min=embedding_bag(windows + offsets, by_letter, mode="sum"))
            for depth, (width, apply) in enumerate(zip(WIDTHS[1:], filters, strict=True), 1):
                windows, ids = distinct(extended(ids, width, 1).unfold(1, width, 1))
                table = torch.cat([apply(each.flatten(1)) for each in tiles(windows, table)])
                if depth in POOLED:
                    windows, ids = distinct(extended(ids, POOL, POOL).unfold(1, POOL, POOL))
                    table = torch.cat([each.amax(1) for each in tiles(windows, table)])
                table.relu_()
            hidden, padding = bias.repeat(len(ids), 1), torch.zeros_like(bias)
            for place, apply in enumerate(by_place):
                if place < ids.shape[1] - 1:
                    rows, which = ids[:, place].unique(return_inverse=True)
                    hidden += apply(table[rows]).index_select(0, which)
                else:
                    padding += apply(table[ids[:1, -1]])[0]
            return output(second(hidden.add_(padding).relu_()).relu_())

        return logits


def tiles(windows: Tensor, table: Tensor) -> Iterator[Tensor]:
    """The windows' vectors, as many at a time as suit the device."""
    for tile in windows.split(tile_rows(table.device)):
        yield nn.functional.embedding(tile, table)


def resized(sequences: Tensor, places: int) -> Tensor:
    """(texts, places, ...), cut or continued by its last column."""
    missing = max(0, places - sequences.shape[1])
    tail = sequences[:, -1:].expand(-1, missing, *sequences.shape[2:])
    return torch.cat([sequences[:, :places], tail], 1)


def extended(sequences: Tensor, width: int, stride: int) -> Tensor:
    """Long enough for its last window to hold nothing but padding."""
    windows = -(-(sequences.shape[1] - 1) // stride) + 1
    return resized(sequences, (windows - 1) * stride + width)
