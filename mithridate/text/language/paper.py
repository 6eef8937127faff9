"""The candidates of Ren et al. (2019): synonyms in their base form that have the word's own tag.

The authors tag each synonym alone, with spaCy. Its commonest tag stands in for that here.
"""

from functools import lru_cache

from mithridate.text.language import capitals, tagger, tokens, wordnet
from mithridate.text.language.slots import Slot

# The authors have no stop words, so function words that are adverbs or adjectives are swapped.
PENN = {"ADV": "RB", "NOT": "RB", "QUANT": "JJ", "ORD": "JJ"}


def slots(text: str, stop_words: frozenset[str]) -> list[Slot]:
    words, starts = tokens.split(text, tokens.WITHOUT_COMPOUNDS)
    tags = tagger.tag(words)
    for index in capitals.proper_names(words, tags):
        tags[index] = "NNP"
    return [
        Slot(start, start + len(word), found)
        for word, start, found in zip(words, starts, map(substitutes, words, tags), strict=True)
        if found and word.lower() not in stop_words and word not in stop_words
    ]


@lru_cache(wordnet.CACHED_WORDS)
def substitutes(word: str, tag: str) -> tuple[str, ...]:
    word = word.lower()
    tag = PENN.get(tag, tag)
    pos = wordnet.POS_OF_TAG.get(tag[:2])
    if pos is None:
        return ()
    own = {word, *wordnet.base_forms(word, pos)}
    synonyms = (each for each in wordnet.synonyms(word, pos) if each.lower() not in own)
    return tuple(sorted(each for each in synonyms if tag_alone(each) == tag))


def tag_alone(word: str) -> str:
    if not word.islower():
        return "NNP"
    tag = tagger.look_up(word).tag
    return "VB" if tag == "VBP" else PENN.get(tag, tag)
