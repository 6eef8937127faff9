"""The tested texts with one arm's successes in the place of their originals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.datasets import table_digest
from mithridate.engine.errors import InputError
from mithridate.engine.results import Result
from mithridate.engine.rewrite import File, Revision, rewritten
from mithridate.engine.splits import is_folder
from mithridate.text.attempts import SUCCESS
from mithridate.text.columns import Columns
from mithridate.text.examples import (
    Examples,
    find_parts,
    from_cells,
    read_columns,
    read_folders,
    tested_name,
)
from mithridate.text.variants import swapped

ARM = ("attack", "model", "defence")
Swaps = list[tuple[int, int, str]]


def poisoned(result: Result, edits: pa.Table, source: Any) -> File | dict[str, File]:
    parts, settings = find_parts(source), result.record["settings"]
    source, swaps = parts[tested_name(parts)], swaps_by_row(edits)
    if is_folder(source):
        return poisoned_folders(same_texts(result, read_folders(source)), swaps)
    columns = Columns(tuple(settings.get("text_column") or ()), settings.get("label_column"))
    cells, texts, label, name = read_columns(source, "data", columns)
    whole = same_texts(result, from_cells(cells, texts, label, name)).table["text"]
    changed = {}
    for row, own in swaps.items():
        pieces = [cells.columns[i][row].as_py() for i in texts]
        changed[row] = dict(zip(texts, spread(whole[row].as_py(), pieces, own), strict=True))
    return rewritten(source, cells, Revision(changed=changed))


def same_texts(result: Result, examples: Examples) -> Examples:
    """Those that the run tested must be as they were, and in the same rows."""
    outcomes: pa.Table = result.outcomes
    rows, known = np.unique(outcomes["row"]), result.record["inputs"]["data"]["digest"]
    if rows[-1] >= len(examples) or table_digest(examples.take(rows).table) != known:
        raise InputError(f"{examples.source} is not the run's data any more")
    return examples


def swaps_by_row(edits: pa.Table) -> dict[int, Swaps]:
    found: dict[int, Swaps] = {}
    for swap in edits.filter(pc.field("status") == SUCCESS).sort_by("start").to_pylist():
        found.setdefault(swap["row"], []).append((swap["start"], swap["end"], swap["new_word"]))
    return found


def spread(text: str, pieces: Sequence[str], swaps: Swaps) -> list[str]:
    """Make swaps in the cells that were joined into `text`. A new word goes where it starts."""
    found, start = [], 0
    for piece in pieces:
        start = text.index(piece, start)
        own = [
            (max(0, a - start), min(len(piece), b - start), word if a >= start else "")
            for a, b, word in swaps
            if a < start + len(piece) and b > start
        ]
        found.append(swapped(piece, own))
        start += len(piece)
    return found


def poisoned_folders(examples: Examples, swaps: Mapping[int, Swaps]) -> dict[str, File]:
    texts = enumerate(examples.table["text"].to_pylist())
    return {
        examples.places[row]: File(swapped(text, swaps.get(row, [])).encode())
        for row, text in texts
    }
