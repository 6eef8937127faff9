"""The default entity recogniser: the people, places and organisations that WordNet knows."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from mithridate.text.language import table
from mithridate.text.language.entities import Mention, outside_markup
from mithridate.text.language.function_words import FUNCTION_WORDS

WORD = re.compile(r"(?:[^\W\d_]\.){2,}+|\w++(?:(?:-|['\u2019](?![sS]\b))\w++)*+")
# Starting with a plain character class lets the engine skip ahead to each capital.
REST = r"(?:(?:\.[A-Z]){1,7}+\.|\w*+(?:(?:-|['\u2019](?![sS]\b))\w++)*+)"
CAPITALISED = re.compile(
    rf"[A-Z](?<![\w'\u2019-][A-Z]){REST}(?:(?: of |(?<= [A-Z])\. | )[A-Z]{REST}){{0,15}}+"
)
NEXT_WORD = re.compile(r"\w++")
CLAUSE_BREAK = re.compile(r'[.!?:>"(\u201c]')
# The words that Title Case leaves in lower case.
HEADLINE_WORDS = frozenset(
    {"a", "an", "and", "as", "at", "by", "for", "from", "in", "is", "of", "on", "or", "the", "to"}
    | {"but", "into", "over", "vs", "with"}
)
LOOK_BACK = 80
LONGEST_NAME = 5
SHORTEST_LOWER_CASE = 4  # shorter names, such as "la" and "un", are too often something else


class Name(NamedTuple):
    kind: str
    is_common: bool  # an ordinary word too, as "Turkey" and "Young" are


@cache
def known() -> dict[str, Name]:
    """As WordNet spells them, and in capitals, as datelines do."""
    listed = {
        name: Name(about.partition(" ")[0], about.endswith(" common"))
        for name, about in table.section("names").items()
        if name.lower() not in FUNCTION_WORDS or name == "US"
    }
    return {name.upper(): each for name, each in listed.items() if not each.is_common} | listed


@cache
def lower_case() -> dict[str, list[tuple[str, str]]]:
    """Names that are nothing else and their kinds, by first word, the longest first."""
    by_first: dict[str, dict[str, str]] = {}
    for name, (kind, is_common) in sorted(known().items(), key=lambda item: -len(item[0])):
        first = WORD.match(name.lower())
        if first and not is_common and len(name) >= SHORTEST_LOWER_CASE:
            by_first.setdefault(first[0], {})[name.lower()] = kind
    return {first: list(each.items()) for first, each in by_first.items()}


def find(text: str) -> list[Mention]:
    return outside_markup(text, in_lower_case(text) if text.islower() else in_mixed_case(text))


def in_lower_case(text: str) -> Iterator[Mention]:
    names = lower_case()
    for word in WORD.finditer(text):
        for name, kind in names.get(word[0], ()):
            start, end = word.start(), word.start() + len(name)
            if text.startswith(name, start) and not NEXT_WORD.match(text[end : end + 1]):
                yield Mention(start, end, kind)
                break


def in_mixed_case(text: str) -> Iterator[Mention]:
    names = known()
    for run in CAPITALISED.finditer(text):
        if " " in run[0]:
            yield from in_run(text, run)
        elif (name := names.get(run[0])) and (not name.is_common or is_telling(text, run.start())):
            yield Mention(run.start(), run.end(), name.kind)


def is_telling(text: str, start: int) -> bool:
    """A capital says nothing in a headline, or at the start of a sentence."""
    clause = CLAUSE_BREAK.split(text[max(start - LOOK_BACK, 0) : start])[-1].split()
    words = clause[1:] if start > LOOK_BACK and len(clause) > 3 else clause  # the first may be cut
    return any(word.islower() and word not in HEADLINE_WORDS for word in words)


def in_run(text: str, run: re.Match[str]) -> Iterator[Mention]:
    """The names among several capitalised words, which may be a headline."""
    words, start, index = run[0].split(" "), run.start(), 0
    while index < len(words):
        size, kind = name_at(words, index)
        end = start + len(" ".join(words[index : index + size]))
        if kind:
            yield Mention(start, end, kind)
        start, index = end + 1, index + size


def name_at(words: list[str], index: int) -> tuple[int, str | None]:
    """How many words to take from `index`, and their kind if they are a name."""
    names, rest = known(), words[index : index + LONGEST_NAME]
    for size in range(len(rest), 1, -1):
        if name := names.get(" ".join(rest[:size])):
            return size, name.kind
    size = next((i for i, word in enumerate(rest) if is_ordinary(word)), len(rest))
    kinds = [names[word].kind for word in rest[:size] if word in names]
    if size > 1 and "person" in kinds:  # WordNet knows only a part of "Alicia Wharton"
        return size, "person"
    if size > 1 and len(kinds) < size:  # the "Gary" of "Gary Bettman" is no town
        return size, None
    name = names.get(rest[0])
    return 1, name.kind if name and not name.is_common else None


def is_ordinary(word: str) -> bool:
    lower = word.lower()
    return lower in FUNCTION_WORDS or not table.section("tags").get(lower, "NNP").startswith("NNP")
