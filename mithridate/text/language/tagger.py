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
ADVERBS = frozenset({"RB", "NOT", "ADV", "QUOTE"})
NOUN, BASE, PAST = "NN NNS NNP", "VB VBP", "VBD VBN"
OBJECT = "ART DT PRP SUBJ3"
FINITE = "BE HAVE MD VBZ VBD"
END = ". , IN CC SUB WH TO"
# The tag before, the word's commonest tag and the tag after (any, where empty); then the tags that
# the word takes in that place, if they have more than this share of its uses. The first fit wins.
CONTEXTS = (
    ("MD", "JJ", BASE, "RB", 0),
    ("MD", "", "", "VB", 0.01),
    ("TO", "", OBJECT, "VB", 0.01),
    ("TO", f"NN JJ IN {BASE} {PAST}", "", "VB", 0.25),
    ("SUBJ", f"{NOUN} JJ IN {BASE}", "", "VBP", 0.01),
    ("SUBJ3 WH", "NNS", "", "VBZ", 0.1),
    ("SUBJ SUBJ3 WH", PAST, "", "VBD", 0),
    ("BE HAVE", f"VBD {BASE}", "", "VBN", 0),
    ("HAVE", "JJ NN", "", "VBN", 0.2),
    ("BE", BASE, "", "JJ NN", 0.05),
    ("ART POS", "RB", NOUN, "JJ", 0),
    ("ART JJ POS", f"RB {BASE} {PAST}", NOUN, "JJ", 0.05),
    ("ART", f"{BASE} VBZ", "", "NN NNS JJ", 0),
    ("JJ JJR JJS POS ORD", f"{BASE} VBZ", "", "NN NNS JJ", 0.02),
    ("ART JJ", "VBD", "", "NN", 0.01),
    ("IN QUANT CD", f"{BASE} VBZ", "", "NN NNS JJ", 0.02),
    ("VBD VBG VBN VBZ", BASE, "TO IN . , CC", "JJ NN", 0.1),
    (". ,", BASE, "TO", "JJ", 0.2),
    ("IN SUB", "NN JJ", OBJECT, "VBG", 0.1),
    ("BE QUANT", "VBG VBN", END, "JJ", 0.3),
    ("ART JJ", "VBG", f"{END} {FINITE}", "NN", 0),
    ("ART JJ QUANT", "VBG", NOUN, "JJ", 0.05),
    ("ART JJ POS", "VBG", "", "NN", 0.05),
    ("", "NN", f"{NOUN} JJ", "JJ", 0.35),
    ("ART", "NN", NOUN, "JJ", 0.2),
    ("BE", "NN", "", "JJ", 0.25),
    ("ART JJ", "JJ RB", f"{END} {FINITE}", "NN", 0.2),
    ("", "JJ", "JJ VBN", "RB", 0.4),
    ("", f"{BASE} VBZ", "BE HAVE MD", "NN NNS", 0.02),
    ("NN NNP CC , DT", "NNS", OBJECT, "VBZ", 0.2),
    ("NN NNP", "NNS", "IN TO RB SUB WH ADV JJ", "VBZ", 0.6),
    ("NNS CC . , WH PRP", "NN", OBJECT, "VBP", 0.4),
    ("NNS CC", "NN", "", "VBP", 0.65),
    (NOUN, "VBN", f"{OBJECT} WH CD", "VBD", 0),
    ("NN", BASE, f"{END} {FINITE}", "NN", 0.1),
    ("NNS WH", "VB", "", "VBP", 0),
)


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
    if readings and tag not in (*readings, "IN", "NNP", "NNS"):
        tag = max(readings, key=readings.__getitem__)
    tag = tag or guess(token)
    return Word(tag, readings if readings.keys() - {tag} else {})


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
            for wanted, share in expected(before, current, tags[index + 1]):
                if readings.get(wanted, 0) > share:
                    current = tags[index] = wanted
                    break
        if current not in ADVERBS:
            before = current
    return tags[:-1]


@lru_cache(2**14)
def expected(before: str, usual: str, after: str) -> tuple[tuple[str, float], ...]:
    """The tags to try in turn, each with the share of the word's uses that it must have."""
    return tuple(
        (wanted, share)
        for befores, usuals, afters, tags, share in CONTEXTS
        if all(map(fits, (before, usual, after), (befores, usuals, afters)))
        for wanted in tags.split()
    )


def fits(tag: str, tags: str) -> bool:
    return not tags or tag in tags.split()
