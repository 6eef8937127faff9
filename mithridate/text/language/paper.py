"""The candidates of Ren et al. (2019): synonyms in their base form that have the word's own tag."""

from functools import lru_cache

from mithridate.text.language import tagger, tokens, wordnet
from mithridate.text.language.slots import Slot


def slots(text: str, stop_words: frozenset[str]) -> list[Slot]:
    words, starts = tokens.split(text, tokens.WITHOUT_COMPOUNDS)
    return [
        Slot(start, start + len(word), found)
        for word, start, tag in zip(words, starts, tagger.tag(words), strict=True)
        if (found := substitutes(word, tag)) and word.lower() not in stop_words
    ]


@lru_cache(wordnet.CACHED_WORDS)
def substitutes(word: str, tag: str) -> tuple[str, ...]:
    pos, word = wordnet.POS_OF_TAG.get(tag[:2]), word.lower()
    if pos is None:
        return ()
    own = {word, *wordnet.base_forms(word, pos)}
    synonyms = (each for each in wordnet.synonyms(word, pos) if each.lower() not in own)
    return tuple(sorted(each for each in synonyms if tagger.look_up(each).tag == tag))
