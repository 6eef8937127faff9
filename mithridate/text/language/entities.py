"""Named-entity substitution (Ren et al., 2019): a name becomes one typical of the other classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from mithridate.text.language import tokens
from mithridate.text.language.slots import Slot

OWN_TOP, OTHERS_TOP = 15, 30
ONE_WORD = re.compile(r"[^\W_]++(?:[-.'][^\W_]++)*+\.?")


class Mention(NamedTuple):
    start: int
    end: int
    kind: str


def outside_markup(text: str, mentions: Iterable[Mention]) -> list[Mention]:
    """In order, without those that touch a tag, a URL or an earlier mention."""
    mentions = sorted(mentions)
    if not mentions:
        return []
    taken = bytearray(len(text))
    for markup in tokens.MARKUP.finditer(text):
        taken[markup.start() : markup.end()] = b"\1" * len(markup[0])
    kept: list[Mention] = []
    for mention in mentions:
        is_next = (kept[-1].end if kept else 0) <= mention.start < mention.end
        if is_next and 1 not in taken[mention.start : mention.end]:
            kept.append(mention)
    return kept


def count_entities(
    texts: Sequence[str], labels: Sequence[str], mentions: Sequence[Sequence[Mention]]
) -> Counter[tuple[str, str, str]]:
    """How often each (label, kind, name) occurs."""
    return Counter(
        (label, kind, " ".join(text[start:end].split()))
        for text, label, found in zip(texts, labels, mentions, strict=True)
        for start, end, kind in found
    )


def choose_entities(
    counts: Mapping[tuple[str, str, str], int], labels: Sequence[str]
) -> dict[str, dict[str, str]]:
    """For each class and kind, the commonest one-word name that is among the other classes' top
    30 and not among the class's own top 15. There may be none.

    Spellings that differ in case count as one name, and ties go to the first in the alphabet.
    """
    by_kind: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    spellings: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for (label, kind, name), count in counts.items():
        by_kind[kind][label][name.lower()] += count
        spellings[kind, name.lower()][name] += count
    chosen: dict[str, dict[str, str]] = {}
    for kind, by_class in sorted(by_kind.items()):
        everywhere = sum(by_class.values(), Counter[str]())
        for label in labels:
            own = top(by_class[label], OWN_TOP)
            others = top(everywhere - by_class[label], OTHERS_TOP)
            if usable := [name for name in others if name not in own and ONE_WORD.fullmatch(name)]:
                chosen.setdefault(label, {})[kind] = usual_spelling(spellings[kind, usable[0]])
    return chosen


def top(counts: Mapping[str, int], size: int) -> list[str]:
    return sorted(counts, key=lambda name: (-counts[name], name))[:size]


def usual_spelling(spellings: Mapping[str, int]) -> str:
    """A lower-cased text does not say how a name is written, so any other spelling comes first."""
    return min(spellings, key=lambda name: (name.islower(), -spellings[name], name))


def entity_slots(text: str, mentions: Sequence[Mention], names: Mapping[str, str]) -> list[Slot]:
    """`names` are the ones chosen for the text's label, by kind."""
    slots = []
    for start, end, kind in outside_markup(text, mentions):
        name = names.get(kind)
        if name and name.lower() != text[start:end].lower():
            slots.append(Slot(start, end, (in_case_of_name(text[start:end], name),), True))
    return slots


def in_case_of_name(mention: str, name: str) -> str:
    if mention.islower():
        return name.lower()
    is_acronym = len(mention) <= 4 or "." in mention
    if mention.isupper() and not is_acronym:
        return name.upper()
    return name[0].upper() + name[1:] if mention[0].isupper() else name
