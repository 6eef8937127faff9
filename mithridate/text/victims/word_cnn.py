"""The paper's word CNN: width-3 filters, a maximum over the text, and a dense layer."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mithridate.engine.devices import affine
from mithridate.engine.specs import number
from mithridate.text.victims.network import Network, WordDesign
from mithridate.text.victims.splices import Spliced, Splices

WIDTH = 3


@dataclass(frozen=True)
class WordCNN(WordDesign):
    name = "word-cnn"
    summary = "Width-3 filters over word embeddings, and a dense layer"
    usual_epochs = 2
    filters: int = number(250, int, 1, 4096)
    hidden: int = number(250, int, 1, 4096)
    layers: int = number(1, int, 1, 8)

    def build(self, symbols: int, classes: int) -> Network:
        return WordCNNNetwork(self, symbols, classes)


class WordCNNNetwork(Network):
    def __init__(self, design: WordCNN, symbols: int, classes: int) -> None:
        super().__init__()
        self.window = design.window
        self.embedding = nn.Embedding(symbols + 1, design.dim)
        self.dropout = nn.Dropout(0.2)
        self.filters = nn.Conv1d(design.dim, design.filters, WIDTH)
        sizes = [design.filters] + [design.hidden] * (design.layers - 1)
        self.dense = nn.ModuleList(nn.Linear(size, design.hidden) for size in sizes)
        self.output = nn.Linear(design.hidden, classes)

    def read(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        """More padding than one filter's width changes no maximum."""
        found = self.filters(self.dropout(vectors[:, : self.window]).transpose(1, 2))
        hidden = found.max(2).values.relu()
        for layer in self.dense:
            hidden = self.dropout(layer(hidden)).relu()
        return self.output(hidden)

    def load(self, text: Spliced) -> float:
        return len(text.new) + len(text.ids)

    def shortcut(self) -> Callable[[Splices], Tensor]:
        """A splice changes the few windows that touch it. The others' maximum is looked up."""
        apply = affine(self.filters.weight.transpose(1, 2).flatten(1), self.filters.bias)
        *dense, output = [affine(each.weight, each.bias) for each in (*self.dense, self.output)]
        windows = self.window - WIDTH + 1

        def filtered(ids: Tensor) -> Tensor:
            return apply(self.embedding(ids).flatten(1))

        def logits(splices: Splices) -> Tensor:
            device = splices.ids.device
            ids = nn.functional.pad(splices.ids, (0, WIDTH - 1))
            old = filtered(ids.unfold(1, WIDTH, 1).flatten(0, 1))
            first = (splices.start - WIDTH + 1).clamp(min=0)
            # A text's last window here is all padding, and stands for every later one.
            held = splices.ids.shape[1]
            end = (windows - splices.growth).clamp(max=held)
            lows = torch.stack([torch.zeros_like(first), splices.stop]) + held * splices.owner
            highs = torch.stack([first, end]) + held * splices.owner
            hidden = torch.maximum(*range_maxima(old, lows, highs))

            changed = (splices.start + splices.count).clamp(max=windows) - first
            near = splices.at(
                first[:, None] + torch.arange(int(changed.max()) + WIDTH, device=device)
            )
            for offset in range(int(changed.max())):
                (rows,) = torch.nonzero(changed > offset, as_tuple=True)
                new = filtered(near[rows, offset : offset + WIDTH])
                hidden.index_copy_(0, rows, new.clamp_(min=hidden.index_select(0, rows)))
            for layer in dense:
                hidden = layer(hidden).relu_()
            return output(hidden)

        return logits


def range_maxima(rows: Tensor, lows: Tensor, highs: Tensor) -> Tensor:
    """The maximum of 0 and `rows[low:high]`, for each pair.

    The rows between one bound and the next are merged first. Then a table of maxima over
    1, 2, 4... such runs covers any range with two of its entries.
    """
    bounds, (lows, highs) = torch.stack([lows, highs]).unique(return_inverse=True)
    runs = torch.searchsorted(bounds, torch.arange(len(rows), device=rows.device), right=True)
    spans = highs - lows
    levels = torch.frexp(spans.clamp(min=1).float()).exponent.long() - 1
    size = len(bounds) + 1
    table = rows.new_empty(int(levels.max()) + 1, size, rows.shape[1])
    table[0].zero_().scatter_reduce_(0, runs[:, None].expand_as(rows), rows, "amax")
    for level in range(1, len(table)):
        last, step, kept = table[level - 1], 2 ** (level - 1), size - 2**level + 1
        torch.maximum(last[:kept], last[step : step + kept], out=table[level, :kept])
    table[0, 0] = 0  # no range holds the rows before the first bound, so this stands for none
    ends = torch.stack([lows + 1, highs + 1 - 2**levels]) + size * levels
    return torch.maximum(*nn.functional.embedding(ends * (spans > 0), table.flatten(0, 1)))
