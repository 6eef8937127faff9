"""The places in a text that an attack may change."""

from collections.abc import Sequence
from typing import NamedTuple


class Slot(NamedTuple):
    """A span of the original text, and what may stand there instead, in sorted order."""

    start: int
    end: int
    substitutes: tuple[str, ...]
    is_entity: bool = False


def merge(words: list[Slot], entities: Sequence[Slot]) -> list[Slot]:
    """In order, with the entities in place of the words that they overlap."""
    if not entities:
        return words
    taken = {index for entity in entities for index in range(entity.start, entity.end)}
    kept = [word for word in words if taken.isdisjoint(range(word.start, word.end))]
    return sorted([*kept, *entities])


def in_case_of(model: str, word: str) -> str:
    if model.islower():
        return word.lower()
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word[0].upper() + word[1:] if model[0].isupper() else word
