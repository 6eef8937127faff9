"""What an attack asks of a victim: one text, with one span at a time replaced."""

from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

MASK: Final = None  # in place of a word: whatever stands for an unknown word in the victim
UNKNOWN = "[UNK]"

Words = tuple[str | None, ...]


class Spot(NamedTuple):
    start: int
    end: int
    words: Words  # each is tried in the span's place


class Variants(NamedTuple):
    text: str
    spots: list[Spot]
    exact: bool = False  # whether the answers must be in full precision

    @property
    def size(self) -> int:
        return sum(len(spot.words) for spot in self.spots)

    def spelt(self, mask: str = UNKNOWN) -> Iterator[str]:
        for start, end, words in self.spots:
            before, after = self.text[:start], self.text[end:]
            yield from (f"{before}{mask if word is MASK else word}{after}" for word in words)


def swapped(text: str, swaps: Iterable[tuple[int, int, str]]) -> str:
    """The text with these spans, given in order, replaced. Nothing else changes."""
    pieces, done = list[str](), 0
    for start, end, word in swaps:
        pieces += text[done:start], word
        done = end
    return "".join([*pieces, text[done:]])
