"""What attacks need of a classifier."""

import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.devices import OUT_OF_MEMORY, shrunk
from mithridate.engine.errors import MithridateError
from mithridate.engine.pool import batches
from mithridate.text.variants import UNKNOWN, Variants

T = TypeVar("T")
R = TypeVar("R")
BATCH_CHARACTERS = 2**20


class Victim:
    """Only `classify` is needed. The rest have plain versions, which a subclass may better."""

    mask = UNKNOWN

    def classify(self, texts: Sequence[str]) -> np.ndarray:
        """Log-probabilities (texts, classes), the plain way and in full precision."""
        raise NotImplementedError

    def answer(self, asked: Sequence[Variants]) -> np.ndarray:
        """Log-probabilities (all variants, classes), by any shortcut that the victim has."""
        return self.in_batches(self.classify, asked)

    def in_batches(
        self, classify: Callable[[list[str]], np.ndarray], asked: Sequence[Variants]
    ) -> np.ndarray:
        texts = (text for variants in asked for text in variants.spelt(self.mask))
        return np.concatenate(
            [classify(each) for each in batches(texts, len, shrunk(BATCH_CHARACTERS))]
        )

    def blur(self, odds: np.ndarray) -> np.ndarray:
        """How far these log-odds from `answer` may be off, if it uses reduced precision."""
        return np.zeros_like(odds)

    def visible(self, text: str) -> int:
        """How many of the text's characters the model reads."""
        return len(text)

    def unknown(self, swaps: Variants) -> list[bool | None]:
        """Whether each swap puts in a word that means nothing to the model. None if untold."""
        return [None] * swaps.size

    def slopes(self, variants: Variants, label: int) -> np.ndarray:
        """For each variant, the first-order change of the label's log-probability."""
        raise NotImplementedError


class Source(Protocol):
    """Where a victim comes from. It travels to workers, which load the victim once."""

    @property
    def key(self) -> str:
        """Changes whenever the victim's answers may."""

    @property
    def chunk(self) -> int:
        """How many texts are attacked side by side, as one resumable step."""

    def load(self, device: torch.device) -> Victim: ...


def guarded(function: Callable[[list[T]], Iterable[R]], items: list[T]) -> list[R | Exception]:
    """`function` of all the items. If it fails, halving finds the items that it fails on."""
    try:
        return list(function(items)) if items else []
    except (MithridateError, *OUT_OF_MEMORY):
        raise
    except Exception as error:
        if len(items) == 1:
            traceback.clear_frames(error.__traceback__)
            return [error]
    half = len(items) // 2
    return guarded(function, items[:half]) + guarded(function, items[half:])


def told(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:500].encode(errors="replace").decode()


def finite(answers: np.ndarray) -> np.ndarray:
    if not np.isfinite(answers).all():
        raise ValueError("the model gave a score that is not finite")
    return answers


def log_probabilities(logits: Tensor) -> np.ndarray:
    """In float64, where a probability of 0.9999999 still differs from the next."""
    return logits.double().log_softmax(1).cpu().numpy()
