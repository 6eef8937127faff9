"""A Hugging Face token classifier as an entity recogniser."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from mithridate.engine.errors import InputError
from mithridate.text import hub
from mithridate.text.language.entities import Mention

BATCH_WINDOWS = 16
MAX_WINDOW = 512


class Labelled(NamedTuple):
    """A word, with the label of its first piece in the window that saw most around it."""

    start: int
    end: int
    margin: int
    label: str


class TokenClassifier:
    def __init__(self, name: str, device: torch.device) -> None:
        folder = hub.folder_of(name)
        self.tokenizer, self.model = hub.load(folder, "AutoModelForTokenClassification", device)
        if "O" not in self.model.config.id2label.values() or not self.tokenizer.is_fast:
            raise InputError(
                f"hf:{name} is no entity recogniser with labels such as O and B-PER and a fast "
                "tokenizer; try hf:dslim/bert-base-NER"
            )
        # RoBERTa spends two of its positions on padding.
        positions = getattr(self.model.config, "max_position_embeddings", MAX_WINDOW) - 2
        self.window = min(self.tokenizer.model_max_length, positions, MAX_WINDOW)

    def __call__(self, texts: Sequence[str]) -> list[list[Mention]]:
        if not texts:
            return []
        windows = self.tokenizer(
            list(texts),
            truncation=True,
            max_length=self.window,
            stride=self.window // 4,
            return_overflowing_tokens=True,
        )
        words: list[dict[int, Labelled]] = [{} for _ in texts]
        for index, labels in self.labels(windows["input_ids"]):
            record(words[windows["overflow_to_sample_mapping"][index]], windows[index], labels)
        return [join(text, sorted(each.values())) for text, each in zip(texts, words, strict=True)]

    @torch.inference_mode()
    def labels(self, windows: list[list[int]]) -> list[tuple[int, list[str]]]:
        order = sorted(range(len(windows)), key=lambda index: len(windows[index]))
        found: list[tuple[int, list[str]]] = []
        for first in range(0, len(order), BATCH_WINDOWS):
            batch = order[first : first + BATCH_WINDOWS]
            inputs = self.tokenizer.pad(
                {"input_ids": [windows[index] for index in batch]},
                padding_side="right",
                return_tensors="pt",
            )
            best = self.model(**inputs.to(self.model.device)).logits.argmax(-1).tolist()
            named = ([self.model.config.id2label[each] for each in row] for row in best)
            found += zip(batch, named, strict=True)
        return sorted(found)


def check(name: str) -> str:
    """The model's fingerprint, once it is known to load."""
    TokenClassifier(name, torch.device("cpu"))
    return hub.fingerprint(hub.folder_of(name))


def record(words: dict[int, Labelled], window: Any, labels: list[str]) -> None:
    for word, new in pieces(window, labels):
        old = words.get(word, new)
        is_better = new.start == old.start and new.margin > old.margin
        words[word] = (new if is_better else old)._replace(end=max(old.end, new.end))


def pieces(window: Any, labels: list[str]) -> Iterator[tuple[int, Labelled]]:
    for place, (word, span) in enumerate(zip(window.word_ids, window.offsets, strict=True)):
        if word is not None:
            yield word, Labelled(span[0], span[1], min(place, len(window) - place), labels[place])


def join(text: str, words: list[Labelled]) -> list[Mention]:
    """Reads the IO, BIO, BIOES and BILOU schemes."""
    mentions: list[Mention] = []
    open_kind = None
    for start, end, _, label in words:
        prefix, kind = (label[0], label[2:]) if label[1:2] == "-" else ("I", label)
        if kind == open_kind and prefix in "IEL":
            mentions[-1] = mentions[-1]._replace(end=end)
        elif label != "O":
            # SentencePiece counts the space before a word as part of it.
            mentions.append(Mention(end - len(text[start:end].lstrip()), end, kind))
        open_kind = kind if label != "O" and prefix in "BI" else None
    return mentions
