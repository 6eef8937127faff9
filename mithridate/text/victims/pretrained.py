"""Any Hugging Face sequence classifier."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from mithridate.engine.datasets import digest
from mithridate.engine.devices import fast_dtype
from mithridate.engine.errors import InputError
from mithridate.engine.specs import choice, number
from mithridate.text import hub
from mithridate.text.transformer import Transformer
from mithridate.text.variants import Variants
from mithridate.text.victims.base import Victim, log_probabilities
from mithridate.text.victims.network import first_order
from mithridate.text.victims.splices import Spliced, Splices

DOUBTFUL_MARGIN = 0.5  # between logits; below it, a rough answer is not trusted for a verdict


@dataclass(frozen=True)
class Pretrained:
    """As `hf:NAME:precision=fp32,window=128`. `window=0` is as many tokens as the model takes."""

    folder: Path
    precision: str = choice("auto", ("auto", "fp32"))
    window: int = number(0, int, 0, 1_000_000)
    chunk: ClassVar[int] = 16

    @cached_property
    def key(self) -> str:
        return digest(hub.fingerprint(self.folder), self.precision, self.window)

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.folder.glob("*.safetensors"))

    def class_names(self) -> list[str]:
        try:
            config = json.loads((self.folder / "config.json").read_bytes())
            names = config.get("id2label") or {}
            count = len(names) or config.get("num_labels", 2)
            classes = [str(names.get(str(i), f"LABEL_{i}")) for i in range(count)]
        except (OSError, ValueError, AttributeError, TypeError):
            raise InputError(f"{self.folder} has no readable config.json") from None
        if count < 2 or config.get("problem_type") in ("regression", "multi_label_classification"):
            raise InputError(f"{self.folder} holds no classifier that picks one of several classes")
        return classes

    def load(self, device: torch.device) -> "Classifier":
        kind = "AutoModelForSequenceClassification"
        return Classifier(Transformer(self.folder, kind, device, self.window), self.precision)


class Classifier(Victim):
    def __init__(self, transformer: Transformer, precision: str) -> None:
        self.transformer, self.tokenizer = transformer, transformer.tokenizer
        self.is_rough = precision == "auto" and fast_dtype(transformer.device) != torch.float32
        self.mask = self.tokenizer.unk_token or self.mask

    def classify(self, texts: Sequence[str]) -> np.ndarray:
        return log_probabilities(self.transformer.apply(texts, attrgetter("logits")))

    def roughly(self, texts: Sequence[str]) -> np.ndarray:
        logits = self.transformer.apply(texts, attrgetter("logits"), rough=True)
        answers = log_probabilities(logits)
        second, first = np.sort(answers, 1)[:, -2:].T
        if len(close := np.flatnonzero(~(first - second > DOUBTFUL_MARGIN))):
            answers[close] = self.classify([texts[i] for i in close.tolist()])
        return answers

    def answer(self, asked: Sequence[Variants]) -> np.ndarray:
        if not self.is_rough:
            return super().answer(asked)
        is_exact = np.repeat([each.exact for each in asked], [each.size for each in asked])
        answers = np.empty((len(is_exact), self.transformer.model.config.num_labels))
        for exact, classify in ((True, self.classify), (False, self.roughly)):
            if some := [each for each in asked if each.exact == exact]:
                answers[is_exact == exact] = self.in_batches(classify, some)
        return answers

    def blur(self, odds: np.ndarray) -> np.ndarray:
        """The largest errors seen on DistilBERT. They shrink as the model grows sure."""
        return self.is_rough * DOUBTFUL_MARGIN / 2 * np.exp(-np.abs(odds).clip(max=9) / 3)

    def visible(self, text: str) -> int:
        ids, ends = self.transformer.spans(text)
        return max(end for _, end in ends) if len(ids) == self.transformer.window else len(text)

    def pieces(self, word: str, spaced: bool) -> tuple[int, ...]:
        return tuple(self.tokenizer(" " * spaced + word, add_special_tokens=False)["input_ids"])

    def unknown(self, swaps: Variants) -> list[bool | None]:
        words = [word or self.mask for spot in swaps.spots for word in spot.words]
        return [set(self.pieces(word, True)) <= {self.tokenizer.unk_token_id} for word in words]

    def slopes(self, variants: Variants, label: int) -> np.ndarray:
        ids, spans = self.transformer.spans(variants.text)
        text = Spliced(ids, [], [], [], [])
        for start, end, words in variants.spots:
            inside = [i for i, (low, high) in enumerate(spans) if low < end and high > start]
            spaced = variants.text[start - 1 : start].isspace()
            text.starts.extend([min(inside, default=0)] * len(words))
            text.stops.extend([max(inside, default=-1) + 1] * len(words))
            text.new.extend(self.pieces(word or self.mask, spaced) for word in words)
        gradient, table = self.transformer.gradient(ids, label)
        filler = self.tokenizer.unk_token_id or 0
        return first_order(Splices.of([text], table.device), gradient, table, filler)
