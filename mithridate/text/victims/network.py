"""The victims that are trained here: a design, its network, and the victim made of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from mithridate.engine.devices import full_precision, rounded, tile_rows
from mithridate.engine.pool import batches
from mithridate.engine.specs import number
from mithridate.text.variants import Variants
from mithridate.text.victims.base import Victim, log_probabilities
from mithridate.text.victims.encoding import Encoding, Vocabulary
from mithridate.text.victims.splices import Spliced, Splices, matrix

PLAIN_BATCH_IDS = 2**13


class Network(nn.Module):
    embedding: nn.Embedding

    @torch.no_grad()
    def initialise(self) -> None:
        """As Keras does for the authors. With torch's large embeddings, two epochs are too few."""
        for name, weights in self.named_parameters():
            if name == "embedding.weight":
                weights.uniform_(-0.05, 0.05)
            elif "weight_hh" in name:
                nn.init.orthogonal_(weights)
            elif "weight" in name:
                nn.init.xavier_uniform_(weights)
            else:
                weights.zero_()
                if "bias_ih" in name:
                    weights.chunk(4)[1].fill_(1)  # the forget gate starts open

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Logits for ids (texts, any), of which the last three columns or more are padding."""
        return self.read(self.embedding(ids), lengths)

    def read(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        raise NotImplementedError

    def shortcut(self) -> Callable[[Splices], Tensor]:
        """A function that gives `forward`'s logits for splices, and shares what they share."""
        raise NotImplementedError

    def load(self, text: Spliced) -> float:
        """About how many rows of a matrix product the shortcut holds at once for this text."""
        return len(text.new) * (1 + len(text.ids) / 256)


@dataclass(frozen=True)
class Design:
    """A network's shape and training. `epochs=0` is `usual_epochs`, or more on little data."""

    name: ClassVar[str]
    summary: ClassVar[str]
    usual_epochs: ClassVar[int]
    epochs: int = number(0, int, 0, 1000)
    batch: int = number(32, int, 1, 4096)
    lr: float = number(0.002, float, 1e-6, 1)
    window: int = number(400, int, 8, 20_000)

    def symbols(self, texts: Sequence[str]) -> list[str]:
        raise NotImplementedError

    def encoding(self, symbols: Sequence[str]) -> Encoding:
        raise NotImplementedError

    def build(self, symbols: int, classes: int) -> Network:
        raise NotImplementedError


@dataclass(frozen=True)
class WordDesign(Design):
    vocabulary: int = number(5000, int, 1, 1_000_000)
    dim: int = number(50, int, 1, 2048)
    glove: str = field(default="", metadata={"parse": str})

    def symbols(self, texts: Sequence[str]) -> list[str]:
        return Vocabulary.commonest(texts, self.vocabulary)

    def encoding(self, symbols: Sequence[str]) -> Encoding:
        return Vocabulary(symbols, self.window)


def inputs(rows: Sequence[Sequence[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    longest = max(map(len, rows))
    ids, lengths = matrix(rows, spare=rounded(max(32, longest + 3)) - longest)
    return ids.to(device), lengths.to(device)


@dataclass
class Trained(Victim):
    design: Design
    encoding: Encoding
    network: Network
    classes: list[str]

    @property
    def device(self) -> torch.device:
        return self.network.embedding.weight.device

    @cached_property
    def shortcut(self) -> Callable[[Splices], Tensor]:
        return self.network.shortcut()

    @torch.inference_mode()
    def classify(self, texts: Sequence[str]) -> np.ndarray:
        rows = [self.encoding.encode(text)[: self.design.window] for text in texts]
        order = sorted(range(len(rows)), key=lambda i: len(rows[i]))
        logits = torch.empty(len(rows), len(self.classes), device=self.device)
        with full_precision():
            for batch in batches(order, lambda i: len(rows[i]) + 32, PLAIN_BATCH_IDS):
                logits[batch] = self.network(*inputs([rows[i] for i in batch], self.device))
        return log_probabilities(logits)

    @torch.inference_mode()
    def answer(self, asked: Sequence[Variants]) -> np.ndarray:
        texts = [self.encoding.splice(variants) for variants in asked]
        order = sorted(range(len(texts)), key=lambda i: len(texts[i].ids))
        answers: dict[int, np.ndarray] = {}
        limit = 4 * tile_rows(self.device)
        with full_precision():
            for batch in batches(order, lambda i: self.network.load(texts[i]), limit):
                found = self.shortcut(Splices.of([texts[i] for i in batch], self.device))
                ends = np.cumsum([len(texts[i].new) for i in batch])
                for i, part in zip(batch, np.split(log_probabilities(found), ends), strict=False):
                    answers[i] = part[texts[i].splice_of]
        return np.concatenate([answers[i] for i in range(len(texts))])

    def visible(self, text: str) -> int:
        return self.encoding.visible(text)

    def unknown(self, swaps: Variants) -> list[bool | None]:
        known = [self.encoding.knows(word or "") for spot in swaps.spots for word in spot.words]
        return [None if each is None else not each for each in known]

    def slopes(self, variants: Variants, label: int) -> np.ndarray:
        text = self.encoding.splice(variants)
        ids, lengths = inputs([text.ids[: self.design.window]], self.device)
        # cuDNN has no gradient for an LSTM that is not in training.
        with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
            vectors = self.network.embedding(ids).requires_grad_()
            score = self.network.read(vectors, lengths).double().log_softmax(1)[0, label]
            (gradient,) = torch.autograd.grad(score, vectors)
        table = self.network.embedding.weight
        splices = Splices.of([text], self.device)
        return first_order(splices, gradient[0, : int(lengths[0])], table, 0)[text.splice_of]


def first_order(splices: Splices, gradient: Tensor, table: Tensor, filler: int) -> np.ndarray:
    """(e(new) - e(old)) . gradient over the old ids' places. New ids are cut or filled to fit."""
    total = table.new_zeros(len(splices.owner))
    for offset in range(int((splices.stop - splices.start).max())):
        places = splices.start + offset
        (rows,) = torch.nonzero(places < splices.stop.clamp(max=len(gradient)), as_tuple=True)
        new = splices.new[rows, min(offset, splices.new.shape[1] - 1)]
        new, places = new.where(offset < splices.count[rows], filler), places[rows]
        total[rows] += ((table[new] - table[splices.ids[0, places]]) * gradient[places]).sum(1)
    return total.double().cpu().numpy()
