"""The candidates of TextAttack 0.3.11's PWWS: every sense, in every part of speech."""

from functools import lru_cache

from mithridate.text.language import tokens, wordnet
from mithridate.text.language.slots import Slot


def slots(text: str, stop_words: frozenset[str]) -> list[Slot]:
    """Words with no substitute are kept, since TextAttack spends a query on their saliency."""
    return [
        Slot(start, start + len(word), substitutes(word))
        for word, start in tokens.textattack_words(text)
        if word not in stop_words
    ]


@lru_cache(wordnet.CACHED_WORDS)
def substitutes(word: str) -> tuple[str, ...]:
    return tuple(sorted(wordnet.synonyms(word.lower(), wordnet.PARTS_OF_SPEECH) - {word}))
