"""A user's own classifier: a function from a list of texts to an array of probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.special import log_softmax

from mithridate.engine import plugins
from mithridate.engine.datasets import digest
from mithridate.engine.devices import shrunk
from mithridate.engine.errors import InputError
from mithridate.engine.specs import choice, number
from mithridate.text.variants import Spot, Variants
from mithridate.text.victims.base import Victim

ROUNDING = 0.02  # how far a row's sum may be from 1
NONSENSE = "qzvkxjw"


@dataclass(frozen=True)
class Function:
    """As `file.py:object:output=logits,batch=64`."""

    name: str
    output: str = choice("probabilities", ("probabilities", "logits"))
    batch: int = number(512, int, 1, 1_000_000)
    behaviour: str = ""  # what it answers for some texts, as its weights may lie in any file
    own: Any = None  # the object itself, if it was given in Python
    chunk: ClassVar[int] = 64

    @cached_property
    def key(self) -> str:
        return digest(plugins.fingerprint(self.name), self.output, self.batch, self.behaviour)

    def load(self, device: torch.device) -> "BlackBox":
        return BlackBox(self, plugins.load(self.name) if self.own is None else self.own)

    def can_fit(self) -> bool:
        owner = self.load(torch.device("cpu")).owner
        return hasattr(owner, "fit") and hasattr(owner, "predict_proba")


class BlackBox(Victim):
    def __init__(self, source: Function, own: Any) -> None:
        self.source, self.owner = source, getattr(own, "__self__", own)
        self.predict = getattr(own, "predict_proba", own)
        if not callable(self.predict):
            raise InputError(
                f"{source.name} is no classifier; expected a function from a list of texts to "
                f"probabilities, or an object with predict_proba, and found {own!r:.80}"
            )

    def own_classes(self, count: int) -> Sequence[Any]:
        """As scikit-learn gives them, or a `classes` attribute; else their indices."""
        return getattr(self.owner, "classes_", getattr(self.owner, "classes", range(count)))

    def class_names(self, count: int) -> list[str]:
        names = self.own_classes(count)
        if len(names) != count:
            raise InputError(f"{self.source.name} names {len(names)} classes, and scores {count}")
        return [str(name).removesuffix(".0") for name in names]

    def classify(self, texts: Sequence[str]) -> np.ndarray:
        size = shrunk(self.source.batch)
        return np.concatenate([self.call(texts[i : i + size]) for i in range(0, len(texts), size)])

    def call(self, texts: Sequence[str]) -> np.ndarray:
        with torch.no_grad():
            answer = self.predict(list(texts))
        scores = np.asarray(answer.double().cpu() if torch.is_tensor(answer) else answer)
        if scores.dtype.kind in "US":
            raise ValueError("it gave labels; an attack needs each class's probability")
        scores = scores.astype(float)
        if scores.ndim != 2 or len(scores) != len(texts) or scores.shape[1] < 2:
            raise ValueError(
                f"for {len(texts)} texts it gave an array of shape {scores.shape}; expected a "
                "row for each text, and a column for each of two or more classes"
            )
        if self.source.output == "logits":
            scores = np.exp(log_softmax(scores, 1))
        if not np.isfinite(scores).all():
            raise ValueError("it gave a score that is not finite")
        if scores.min() < 0 or np.abs(scores.sum(1) - 1).max() > ROUNDING:
            raise ValueError(
                "its scores are not probabilities that sum to 1; if they are logits, add "
                ":output=logits to the model's name"
            )
        return np.log(scores.clip(min=1e-300))

    def unknown(self, swaps: Variants) -> list[bool | None]:
        """With no vocabulary to look at: whether it answers just as for a nonsense word."""
        spots = [
            Spot(start, end, (w, NONSENSE)) for start, end, words in swaps.spots for w in words
        ]
        answers = self.answer([Variants(swaps.text, spots)])
        return np.isclose(answers[::2], answers[1::2], rtol=1e-7, atol=0).all(1).tolist()
