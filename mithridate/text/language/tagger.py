"""Penn tags: each word's commonest tag, changed where its neighbours call for another reading.

A statistical tagger would cost more than the attack on a small victim does.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from mithridate.text.language import function_words, table, wordnet

ENDINGS = {"ly": "RB", "ing": "VBG", "ed": "VBN", "ss": "NN", "ous": "JJ", "s": "NNS"}
MARKS = {"'s": "POS", "#39;s": "POS", "&#39;s": "POS", "#39;t": "NOT", "&#39;t": "NOT"}
MARKS |= dict.fromkeys(".!?:", ".") | dict.fromkeys("\"'`\u201c\u201d\u2018", "QUOTE")
NOUNS = frozenset({"NN", "NNS", "NNP"})
OBJECTS = frozenset({"ART", "DT", "PRP", "SUBJ3"})  # what can start a verb's object
MODIFIED = NOUNS | {"JJ"}
ADVERBS = frozenset({"RB", "NOT", "ADV", "QUOTE"})
FINITE = frozenset({"BE", "HAVE", "MD", "VBZ", "VBD"})


class Word(NamedTuple):
    tag: str  # the commonest
    readings: dict[str, float]  # every possible tag, with its part of speech's share of the uses


@lru_cache(wordnet.CACHED_WORDS)
def look_up(token: str) -> Word:
    word = token.lower().replace("\u2019", "'")
    if closed := function_words.TAGS.get(word) or MARKS.get(word):
        return Word(closed, {})
    if not word[0].isalpha() or word[-1] == ";":
        return Word("CD" if word[0].isdigit() else "." if len(word) > 1 else ",", {})
    readings = readings_of(word)
    tag = table.section("tags").get(word)
    if readings and tag not in readings and word != "like":
        tag = max(readings, key=readings.__getitem__)
    return Word(tag or guess(token), readings if len(readings) > 1 else {})


def readings_of(word: str) -> dict[str, float]:
    uses: dict[str, float] = {}
    total = 0.0
    for pos in wordnet.PARTS_OF_SPEECH:
        for lemma in wordnet.base_forms(word, pos):
            tags = [tag for tag, form in wordnet.forms(lemma, pos).items() if form == word]
            if tags := tags or list(wordnet.BASE_TAGS[pos] if lemma == word else ()):
                count = sum(sense.uses + 0.5 for sense in wordnet.senses(lemma, pos))
                total += count
                uses |= {tag: uses.get(tag, 0) + count for tag in tags}
    return {tag: count / total for tag, count in uses.items()}


def guess(token: str) -> str:
    if token[0].isupper():
        return "NNP"
    ending = (tag for ending, tag in ENDINGS.items() if token.endswith(ending))
    return next(ending, "JJ" if "-" in token else "NN")


def tag(tokens: Sequence[str]) -> list[str]:
    words = list(map(look_up, tokens))
    tags = [word.tag for word in words] + ["."]
    before = "."  # adverbs and quotation marks are looked past
    for index, (current, readings) in enumerate(words):
        if readings:
            for wanted in expected(before, current, tags[index + 1]):
                if readings.get(wanted, 0) > 0.02:
                    current = tags[index] = wanted
                    break
        if current not in ADVERBS:
            before = current
    return tags[:-1]


@lru_cache(2**14)
def expected(before: str, usual: str, after: str) -> tuple[str, ...]:
    if before in ("MD", "TO"):
        return ("VB",)
    if before in ("SUBJ", "SUBJ3"):
        return ("VBD", "VBZ", "VBP")
    if before in ("ART", "JJ") and usual[:2] == "VB":
        return ("JJ", "NN", "NNS")
    return ()
