"""How like its original a text is: the cosine of their sentence embeddings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mithridate.text import hub
from mithridate.text.transformer import Transformer

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PASSAGE = re.compile(r"(?:\S+\s*){1,128}")  # an encoder would miss swaps past its window
KEPT_PASSAGES = 4096


@dataclass(frozen=True)
class Encoder:
    folder: Path

    @cached_property
    def key(self) -> str:
        return hub.fingerprint(self.folder)

    def load(self, device: torch.device) -> "Similarity":
        return Similarity(Transformer(self.folder, "AutoModel", device))


class Similarity:
    """A text's embedding is the mean of its tokens' vectors, read in passages of 128 words."""

    def __init__(self, transformer: Transformer) -> None:
        self.transformer, self.kept = transformer, dict[str, Tensor]()

    def embed(self, texts: Sequence[str]) -> Tensor:
        passages = [PASSAGE.findall(text) or [""] for text in texts]
        if len(self.kept) > KEPT_PASSAGES:
            self.kept.clear()
        if new := sorted({each for text in passages for each in text} - self.kept.keys()):
            self.kept |= zip(new, self.transformer.apply(new, token_sums), strict=True)
        return torch.stack([torch.stack([self.kept[p] for p in text]).sum(0) for text in passages])

    def between(self, originals: Sequence[str], others: Sequence[str]) -> np.ndarray:
        before, after = self.embed([*originals, *others]).double().chunk(2)
        return torch.cosine_similarity(before, after).clamp(max=1).cpu().numpy()

    def is_at_least(self, least: float, original: str, other: str) -> bool:
        # The margin keeps the reported figure, from another batch, on the right side too.
        return bool(self.between([original], [other])[0] >= least + 1e-6)


def token_sums(output: Any) -> Tensor:
    return output.last_hidden_state.sum(1)
