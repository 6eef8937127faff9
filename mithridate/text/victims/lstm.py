"""The paper's LSTM and Bi-LSTM. Unlike the authors', they never read the padding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from mithridate.engine.devices import padded
from mithridate.engine.specs import number
from mithridate.text.victims.network import Network, WordDesign
from mithridate.text.victims.splices import Splices, distinct

BLOCK = 8  # ids that the shortcut reads between two looks for shared work


@dataclass(frozen=True)
class LSTM(WordDesign):
    name = "lstm"
    summary = "An LSTM's last state, over word embeddings"
    usual_epochs = 3
    directions: ClassVar[int] = 1
    input_dropout: ClassVar[float] = 0.3
    dim: int = number(100, int, 1, 2048)
    units: int = number(128, int, 1, 2048)

    def build(self, symbols: int, classes: int) -> Network:
        return LSTMNetwork(self, symbols, classes)


@dataclass(frozen=True)
class BiLSTM(LSTM):
    name = "bilstm"
    summary = "The last states of an LSTM in each direction"
    usual_epochs = 2
    directions = 2
    input_dropout = 0.0
    dim: int = number(128, int, 1, 2048)
    units: int = number(64, int, 1, 2048)


class LSTMNetwork(Network):
    def __init__(self, design: LSTM, symbols: int, classes: int) -> None:
        super().__init__()
        self.window, self.units = design.window, design.units
        self.embedding = nn.Embedding(symbols + 1, design.dim)
        self.input_dropout, self.dropout = nn.Dropout(design.input_dropout), nn.Dropout(0.5)
        self.readers = nn.ModuleList(
            nn.LSTM(design.dim, design.units) for _ in range(design.directions)
        )
        self.output = nn.Linear(design.units * design.directions, classes)

    def read(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        last, texts = (lengths - 1).clamp(min=0), torch.arange(len(lengths), device=lengths.device)
        vectors, states = self.input_dropout(vectors), []
        for backwards, reader in enumerate(self.readers):
            steps = reverse(vectors, last) if backwards else vectors
            states.append(reader(steps.transpose(0, 1))[0][last, texts])
        return self.output(self.dropout(torch.cat(states, 1)))

    def shortcut(self) -> Callable[[Splices], Tensor]:
        def logits(splices: Splices) -> Tensor:
            ids, lengths = splices.whole(self.window)
            ids, last = (
                nn.functional.pad(ids, (0, -ids.shape[1] % BLOCK)),
                (lengths - 1).clamp(min=0),
            )
            states = [
                self.last_states(reader, reverse(ids, last) if backwards else ids, last)
                for backwards, reader in enumerate(self.readers)
            ]
            return self.output(torch.cat(states, 1))

        return logits

    def last_states(self, reader: nn.Module, ids: Tensor, last: Tensor) -> Tensor:
        """Sequences that begin alike are read as one, up to the block in which they part."""
        found = self.embedding.weight.new_empty(len(ids), self.units)
        state: tuple[Tensor, ...] = (found.new_zeros(1, 1, self.units),) * 2
        rows, branch = torch.arange(len(ids), device=ids.device), torch.zeros_like(last)
        for start in range(0, int(last.max()) + 1, BLOCK):
            steps, branch = distinct(
                torch.cat([branch[:, None], ids[rows, start : start + BLOCK]], 1)
            )
            steps = padded(steps)
            state = tuple(each.index_select(1, steps[:, 0]) for each in state)
            outputs, state = reader(self.embedding(steps[:, 1:].T), state)
            ends = last[rows] < start + BLOCK
            found[rows[ends]] = outputs[last[rows[ends]] - start, branch[ends]]
            rows, branch = rows[~ends], branch[~ends]
        return found


def reverse(sequences: Tensor, last: Tensor) -> Tensor:
    """Each of (texts, places, ...) from its last place backwards. Its padding stays at the end."""
    places = torch.arange(sequences.shape[1], device=last.device)
    mirrored = torch.where(places <= last[:, None], last[:, None] - places, places)
    mirrored += sequences.shape[1] * torch.arange(len(last), device=last.device)[:, None]
    return sequences.flatten(0, 1).index_select(0, mirrored.flatten()).view(sequences.shape)
