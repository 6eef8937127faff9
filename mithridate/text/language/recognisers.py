"""What finds the names in a text: WordNet, a spaCy pipeline or a Hugging Face model."""

import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mithridate.engine.errors import InputError
from mithridate.engine.specs import suggestion
from mithridate.engine.words import first_line
from mithridate.text.language import names, numerals, table, tokens
from mithridate.text.language.entities import Mention, outside_markup

if TYPE_CHECKING:
    import torch

Recogniser = Callable[[Sequence[str]], list[list[Mention]]]
BUILT_IN: dict[str, Callable[[str], list[Mention]]] = {
    "wordnet": names.find,
    "wordnet+numbers": lambda text: outside_markup(text, names.find(text) + numerals.find(text)),
}


def parse(spec: str) -> tuple[str, str]:
    source, _, name = spec.partition(":")
    if spec in BUILT_IN or (source in ("spacy", "hf") and name):
        return source, name
    near = [f"{each}:{name or 'NAME'}" for each in ("spacy", "hf")]
    raise InputError(
        f"unknown entity recogniser {spec!r}.{suggestion(spec, [*BUILT_IN, 'none', *near])} "
        "Choose from: wordnet, wordnet+numbers, none, spacy:NAME, hf:NAME"
    )


def check_recogniser(spec: str) -> str:
    """A fingerprint that changes when the recogniser does, or an InputError if it is unusable."""
    from mithridate.engine.datasets import digest

    source, name = parse(spec)
    if source in BUILT_IN:
        return digest(source, table.FILE.read_bytes())
    if source == "hf":
        from mithridate.text.language import token_classifier

        return token_classifier.check(name)
    folder = Path(load_spacy(name).path)
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return digest([digest(file.name, file.read_bytes()) for file in files])


def load_recogniser(spec: str, device: "torch.device") -> Recogniser:
    """A function from texts to their mentions, which are in order and outside any markup."""
    source, name = parse(spec)
    find: Recogniser
    if source == "hf":
        from mithridate.text.language.token_classifier import TokenClassifier

        find = TokenClassifier(name, device)
    elif source == "spacy":
        find = spacy_recogniser(load_spacy(name))
    else:
        return lambda texts: list(map(BUILT_IN[source], texts))
    return lambda texts: list(map(outside_markup, texts, find(list(map(without_tags, texts)))))


def without_tags(text: str) -> str:
    """Spaces take their place, so that positions stay as they are."""
    return tokens.TAGS.sub(lambda tag: " " * len(tag[0]), text)


def load_spacy(name: str) -> Any:
    if importlib.util.find_spec("spacy") is None:
        raise InputError(f"spacy:{name} needs spaCy: pip install spacy, or use --entities wordnet")
    import spacy

    try:
        pipeline = spacy.load(name, exclude=["tagger", "parser", "attribute_ruler", "lemmatizer"])
    except (OSError, ValueError) as error:
        reason = first_line(error)
        raise InputError(
            f"spacy:{name} cannot be loaded: {reason} Name a pipeline's folder, or install one: "
            "python -m spacy download en_core_web_sm"
        ) from None
    if not any("doc.ents" in pipeline.get_pipe_meta(each).assigns for each in pipeline.pipe_names):
        raise InputError(f"spacy:{name} finds no entities; try spacy:en_core_web_sm")
    return pipeline


def spacy_recogniser(pipeline: Any) -> Recogniser:
    def find(texts: Sequence[str]) -> list[list[Mention]]:
        readable = (text[: pipeline.max_length] for text in texts)
        return [
            [Mention(each.start_char, each.end_char, each.label_) for each in document.ents]
            for document in pipeline.pipe(readable, batch_size=32)
        ]

    return find
