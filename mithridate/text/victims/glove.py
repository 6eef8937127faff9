"""Word vectors from a GloVe file: a word and its numbers on each line."""

from collections.abc import Iterator, Sequence

import numpy as np

from mithridate.engine import luggage
from mithridate.engine.errors import InputError
from mithridate.engine.store import Store, shown


def lines(location: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's number, its word and the rest. word2vec's first line of sizes is passed over."""
    file = luggage.stored(Store.at(location))
    if not file.exists() or file.is_folder():
        raise InputError(f"{shown(location)}: no such file")
    with file.fs.open(
        file.path, "rt", compression="infer", encoding="utf-8-sig", errors="replace"
    ) as text:
        for number, line in enumerate(text, 1):
            cells = line.split(maxsplit=1)
            if len(cells) == 2 and not (number == 1 and "".join(cells).strip().isdigit()):
                yield number, cells


def dimension(location: str) -> int:
    for _, (_, numbers) in lines(location):
        return len(numbers.split())
    raise InputError(f"{shown(location)} holds no word vectors")


def read_glove(location: str, words: Sequence[str], dim: int) -> np.ndarray:
    """A row of zeros for id 0, then each word's vector; zeros too for those that the file lacks."""
    wanted = {word: row for row, word in enumerate(words, 1)}
    table = np.zeros((len(words) + 1, dim), np.float32)
    for number, (word, rest) in lines(location):
        if word not in wanted or len(cells := rest.split()) > dim:  # some entries hold spaces
            continue
        try:
            table[wanted.pop(word)] = np.asarray_chkfinite(cells, np.float32).reshape(dim)
        except ValueError:
            raise InputError(f"{shown(location)}, line {number}: expected {dim} numbers") from None
    if len(wanted) == len(words):
        raise InputError(f"{shown(location)} has a vector for none of the training texts' words")
    return table
