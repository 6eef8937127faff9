"""From text to the ids that the paper's networks read. Id 0 is the padding and the mask."""

import functools
import re
import string
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, repeat

from mithridate.text.variants import MASK, Variants, Words
from mithridate.text.victims.splices import Ids, Spliced

TOKEN = re.compile(r"(<[^<>\s][^<>]*>|[\w']+)")  # an HTML tag is a token, but never a known one
LETTERS = string.ascii_lowercase + string.digits + string.punctuation + "\n"
CACHED_SPOTS = 2**14


class Encoding:
    def __init__(self, symbols: Sequence[str], window: int) -> None:
        self.symbols, self.window = list(symbols), window
        self.ids = {symbol: number for number, symbol in enumerate(symbols, 1)}
        self.options = functools.lru_cache(CACHED_SPOTS)(self.encode_options)

    def encode(self, text: str) -> list[int]:
        raise NotImplementedError

    def tokens(self, text: str) -> tuple[list[int], Sequence[int], Sequence[int]]:
        """The text's ids; its tokens' starts and ends, in turn; the ids before each token."""
        raise NotImplementedError

    def covering(self, bounds: Sequence[int], start: int, end: int) -> tuple[int, int, int, int]:
        """The tokens that a change of the span may alter, and the span that takes them in."""
        raise NotImplementedError

    def knows(self, word: str) -> bool | None:
        return None

    def visible(self, text: str) -> int:
        raise NotImplementedError

    def encode_options(
        self, before: str, words: Words, after: str, masked: int
    ) -> tuple[list[Ids], list[int]]:
        """The distinct ids that these words give, and which each one gives."""
        found: dict[Ids, int] = {}
        each = (
            (0,) * masked if w is MASK else tuple(self.encode(before + w + after)) for w in words
        )
        which = [found.setdefault(ids, len(found)) for ids in each]
        return list(found), which

    def splice(self, variants: Variants) -> Spliced:
        text = variants.text
        ids, bounds, before = self.tokens(text)
        spliced = Spliced(ids, [], [], [], [])
        for start, end, words in variants.spots:
            first, last, left, right = self.covering(bounds, start, end)
            low, high = before[first], before[last]
            new, which = self.options(text[left:start], words, text[end:right], high - low)
            if low >= self.window:  # earlier swaps have pushed it out of sight
                low, high, new, which = 0, 0, [()], [0] * len(words)
            known = len(spliced.new)
            spliced.splice_of.extend([known + each for each in which])
            spliced.starts.extend(repeat(low, len(new)))
            spliced.stops.extend(repeat(high, len(new)))
            spliced.new.extend(new)
        if len(ids) > self.window:  # ids beyond it come into sight as others go
            del ids[self.window + max(map(int.__sub__, spliced.stops, spliced.starts)) :]
        return spliced


class Vocabulary(Encoding):
    """Lower-cased words by frequency rank. As in the paper, other words are left out."""

    @staticmethod
    def commonest(texts: Iterable[str], count: int) -> list[str]:
        counts: Counter[str] = Counter()
        for text in texts:
            counts.update(TOKEN.findall(plain(text)))
        return sorted((w for w in counts if w[0] != "<"), key=lambda w: (-counts[w], w))[:count]

    def encode(self, text: str) -> list[int]:
        return list(filter(None, map(self.ids.get, TOKEN.findall(plain(text)))))

    def tokens(self, text: str) -> tuple[list[int], Sequence[int], Sequence[int]]:
        pieces = TOKEN.split(plain(text))
        found = list(map(self.ids.get, pieces[1::2]))
        bounds = list(accumulate(map(len, pieces[:-1])))
        return list(filter(None, found)), bounds, [0, *accumulate(map(bool, found))]

    def covering(self, bounds: Sequence[int], start: int, end: int) -> tuple[int, int, int, int]:
        first, last = bisect_left(bounds, start) // 2, (bisect_right(bounds, end) + 1) // 2
        if first == last:
            return first, last, start, end
        return first, last, min(start, bounds[2 * first]), max(end, bounds[2 * last - 1])

    def knows(self, word: str) -> bool:
        return bool(self.encode(word))

    def visible(self, text: str) -> int:
        ids, bounds, before = self.tokens(text)
        if len(ids) < self.window:
            return len(text)
        return bounds[2 * bisect_left(before, self.window) - 1]


class Alphabet(Encoding):
    """One id for each character, whatever its case. Spaces and other characters are 0."""

    def __init__(self, symbols: Sequence[str], window: int) -> None:
        super().__init__(symbols, window)
        self.table = bytes(self.ids.get(chr(code).lower(), 0) for code in range(128)) + bytes(128)

    def encode(self, text: str) -> list[int]:
        return list(OTHER.sub(" ", text).encode().translate(self.table))

    def tokens(self, text: str) -> tuple[list[int], Sequence[int], Sequence[int]]:
        return self.encode(text), (), range(len(text) + 1)

    def covering(self, bounds: Sequence[int], start: int, end: int) -> tuple[int, int, int, int]:
        return start, end, start, end

    def visible(self, text: str) -> int:
        return min(len(text), self.window)


OTHER = re.compile(r"[^\x00-\x7f]")


def plain(text: str) -> str:
    """In lower case, and of the same length: only a dotted capital I would grow."""
    return text.replace("İ", "i").lower().replace("\u2019", "'").replace("_", " ")
