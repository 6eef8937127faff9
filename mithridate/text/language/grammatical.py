"""Synonyms that leave a sentence grammatical: the same part of speech, inflection and case."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from mithridate.text.language import capitals, table, tagger, tokens, wordnet
from mithridate.text.language.function_words import FUNCTION_WORDS
from mithridate.text.language.senses import likely_synonyms
from mithridate.text.language.slots import Slot, in_case_of

ARTICLES = frozenset({"a", "an"})
VOWEL_SOUND = re.compile(
    r"(?!eu|ewe|one\b|uni[^mnd]|unanim|u[^aeioun][aeiou])[aeiou]|hour|hon[eo][sru]|heir"
)
CONSONANTS = str.maketrans("z", "s", "aeiou-")
VOWEL = re.compile("[aeiouy]")
# Verbs that act as auxiliaries, and idioms that WordNet lacks.
IDIOMS = {
    "according": "to",
    "instead": "of",
    "rather": "than",
    "going": "to",
    "used": "to",
    "supposed": "to",
    "got": "to",
    "let": "'s \u2019s me us",
    "lot": "of",
    "lots": "of",
    "sort": "of",
}


def slots(text: str, stop_words: frozenset[str]) -> list[Slot]:
    words, starts = tokens.split(text)
    tags = tagger.tag(words)
    names = capitals.proper_names(words, tags)
    lower = [*map(str.lower, words), ""]
    result = []
    for index, found in enumerate(map(substitutes, words, tags)):
        if not found or index in names or is_bound(lower, tags, index):
            continue
        word, start = words[index], starts[index]
        before = lower[index - 2 if index and tags[index - 1] == "QUOTE" else index - 1]
        if before in ARTICLES:
            found = after_article(word, tags[index], before)
        if found and lower[index] not in stop_words and word not in stop_words:
            result.append(Slot(start, start + len(word), found))
    return result


def is_bound(words: Sequence[str], tags: Sequence[str], index: int) -> bool:
    """Part of a set expression, such as "of course" or "gave up". `words` ends with a blank."""
    word, after = words[index], words[index + 1]
    return (
        after in followers(word, tags[index])
        or word in followers(words[index - 1], tags[index - 1])
        or after.endswith("#39;t")
    )


@lru_cache(wordnet.CACHED_WORDS)
def followers(word: str, tag: str) -> frozenset[str]:
    phrases = table.section("phrases")
    if tag[:2] == "VB":
        listed = " ".join(phrases.get(lemma, "") for lemma in wordnet.base_forms(word, "v"))
        seconds = [each[1:] for each in listed.split() if each[0] == "v"]
    else:
        listed = phrases.get(word, "")
        seconds = [each[1:] for each in listed.split() if each[0] != "v"]
        seconds += [each[1:] + "s" for each in listed.split() if each[0] == "n"]
    # WordNet lists "buy it" and "get it" for their rare, idiomatic senses.
    return frozenset(seconds + IDIOMS.get(word, "").split()) - {"it"}


@lru_cache(wordnet.CACHED_WORDS)
def after_article(word: str, tag: str, article: str) -> tuple[str, ...]:
    return tuple(
        each
        for each in substitutes(word, tag)
        if bool(VOWEL_SOUND.match(each.lower())) == (article == "an")
        and (tag != "NN" or "NNS" in wordnet.forms(each.lower(), "n"))  # not "a knowledge"
    )


@lru_cache(wordnet.CACHED_WORDS)
def substitutes(word: str, tag: str) -> tuple[str, ...]:
    pos, lower = wordnet.POS_OF_TAG.get(tag[:2]), word.lower()
    if pos is None or tag == "NNP" or not is_plain(lower) or in_case_of(word, lower) != word:
        return ()
    lemmas = wordnet.base_forms(lower, pos)
    own = {skeleton(each) for each in (lower, *lemmas)}
    found = {
        inflect(synonym, pos, needed)
        for lemma in lemmas
        if (needed := tags_to_keep(lower, lemma, pos, tag))
        for synonym in likely_synonyms(lemma, pos)
        if skeleton(synonym) not in own
    }
    return tuple(sorted(in_case_of(word, each) for each in found - {lower} if is_plain(each)))


def skeleton(word: str) -> str:
    """The same for two spellings of one word: grey, colour, theatre, realise, enrol, co-worker."""
    return "".join(letter for letter, _ in groupby(word.translate(CONSONANTS)))


def is_plain(word: str) -> bool:
    """Not a function word, a contraction, a number, a symbol or an evident abbreviation."""
    if word in FUNCTION_WORDS or not word.replace("-", "").isalpha():
        return False
    return word == "go" or (len(word) > 2 and VOWEL.search(word) is not None)


def tags_to_keep(word: str, lemma: str, pos: str, tag: str) -> list[str]:
    """What a substitute must be. Empty if `word` is not that form of `lemma`."""
    forms = wordnet.forms(lemma, pos)
    if forms.get(tag) != word and not (word == lemma and tag in wordnet.BASE_TAGS[pos]):
        return []
    # Where past and participle look alike the tagger often errs, so a substitute must be both.
    is_ambiguous = forms.get("VBD") == forms.get("VBN") == word
    return ["VBD", "VBN"] if is_ambiguous and tag in ("VBD", "VBN") else [tag]


def inflect(lemma: str, pos: str, tags: list[str]) -> str:
    """The one form that has all these tags, or a blank."""
    forms = wordnet.forms(lemma, pos)
    usual = table.section("tags").get(lemma, "")
    if not forms and wordnet.POS_OF_TAG.get(usual[:2]) == pos:
        forms = {usual: lemma}
    spelled = {forms.get(tag, "") for tag in tags}
    is_misread = usual in ("NNS", "NNP", "JJR", "JJS", "RBR", "RBS") and lemma in spelled
    is_misread |= pos == "r" and usual not in ("RB", "")  # "sure" for "certainly"
    return spelled.pop() if len(spelled) == 1 and not is_misread else ""
