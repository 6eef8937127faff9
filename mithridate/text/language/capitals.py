"""Whether a capital letter marks a name, or only the start of a sentence or a headline."""

from collections import Counter
from collections.abc import Sequence

from mithridate.text.language import table

CONTENT = ("NN", "VB", "JJ", "RB")
HEADLINE_WORDS = 3
LONGEST_ACRONYM = 4
MONTHS = ("March", "August")  # those that are ordinary words too


def proper_names(words: Sequence[str], tags: Sequence[str]) -> set[int]:
    """The places of the capitalised words that should be taken for names."""
    capitals = [i for i, word in enumerate(words) if word[0].isupper() and tags[i][:2] in CONTENT]
    if not capitals:
        return set()
    headline = headline_length(words, tags)
    names = {
        i
        for i in capitals
        if is_acronym(words, tags, i)
        or (i >= headline and not words[i].isupper() and not starts_sentence(tags, i))
    }
    known = {words[i] for i in names} | repeated_nouns(words, tags, capitals)
    return names | {
        i
        for i in capitals
        if words[i] in known
        or looks_like_name(words, tags, i)
        or (i >= headline and i + 1 in names)  # the "Bill" of "Bill Murray"
    }


def repeated_nouns(words: Sequence[str], tags: Sequence[str], capitals: list[int]) -> set[str]:
    """Such as an "Oracle" that starts both the headline and the story, and is never "oracle"."""
    counts = Counter(words[i] for i in capitals if tags[i] == "NN" and not words[i].isupper())
    present = set(words)
    return {word for word, count in counts.items() if count > 1 and word.lower() not in present}


def headline_length(words: Sequence[str], tags: Sequence[str]) -> int:
    """How many tokens make up the first sentence, if it is in Title Case; otherwise 0."""
    capitalised = 0
    for index, (word, tag) in enumerate(zip(words, tags, strict=True)):
        if tag == "." and word != ":":
            return index if capitalised >= HEADLINE_WORDS else 0
        if tag[:2] in CONTENT and word.islower():
            return 0
        capitalised += word[0].isupper()
    return len(words) if capitalised >= HEADLINE_WORDS else 0


def starts_sentence(tags: Sequence[str], index: int) -> bool:
    return index == 0 or tags[index - 1] == "."


def is_acronym(words: Sequence[str], tags: Sequence[str], index: int) -> bool:
    """A short noun in capitals, unless the words around it are shouted too."""
    if len(words[index]) > LONGEST_ACRONYM or tags[index][:2] != "NN":
        return False
    near = words[max(index - 1, 0) : index + 2]
    return words[index].isupper() and sum(len(word) > 1 and word.isupper() for word in near) < 2


def looks_like_name(words: Sequence[str], tags: Sequence[str], index: int) -> bool:
    is_after_title = index > 1 and words[index - 1] == "." and tags[index - 2] == "TITLE"
    if is_after_title or words[index] in MONTHS:
        return True
    return tags[index][:2] == "NN" and words[index] in table.section("names")
