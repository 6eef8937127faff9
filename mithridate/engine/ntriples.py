"""N-Triples, as a table of three columns. Terms stay as written, angle brackets included."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.cells import NTRIPLES, SAMPLE_ROWS, Cells
from mithridate.engine.errors import InputError
from mithridate.engine.lines import matching
from mithridate.engine.words import counted

IRI = r"<[^<>]*>"
NODE = rf"{IRI}|_:[^\s<>]*[^\s<>.]"
LITERAL = rf'"(?:[^"\\]|\\.)*"(?:@[-\w]+|\^\^{IRI})?'
START = rf"^\s*(?P<subject>{NODE})\s*(?P<predicate>{IRI})\s*"
END = rf"\s*(?:{NODE})?\s*\.\s*(?:#.*)?$"  # N-Quads name a graph here
LINK, VALUE = f"{START}(?P<object>{NODE}){END}", f"{START}{LITERAL}{END}"
STATEMENT = r"^\s*[^\s#\x1a]"


def is_ntriples(lines: pa.Array) -> bool:
    sample = lines[:SAMPLE_ROWS]
    statements = matching(sample, STATEMENT).sum()
    return 2 * (matching(sample, LINK) | matching(sample, VALUE)).sum() > statements


def read_ntriples(lines: pa.Array, source: str) -> Cells:
    """A literal is a value and no node, so a statement that ends in one is left out."""
    links = pc.extract_regex(lines, LINK)
    is_link = links.is_valid().to_numpy(zero_copy_only=False)
    others = np.flatnonzero(matching(lines, STATEMENT) & ~is_link)
    if (broken := others[~matching(lines.take(others), VALUE)]).size:
        line = lines[broken[0]].as_py()[:80]
        raise InputError(f"{source}, line {broken[0] + 1}: not an N-Triples statement: {line!r}")
    note = f"{source}: left out {counted(len(others), 'statement')} whose object is a literal."
    return Cells(
        links.type.names,
        [pa.chunked_array([terms.cast(pa.string())]) for terms in links.filter(is_link).flatten()],
        np.flatnonzero(is_link) + 1,
        format=NTRIPLES,
        notes=[note] * bool(len(others)),
    )
