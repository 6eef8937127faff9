"""Text as an Arrow array of lines, which the readers of all text formats start from."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from bs4.dammit import UnicodeDammit

from mithridate.engine.cells import check_size
from mithridate.engine.errors import InputError


def decoded(data: bytes) -> str:
    text = data and UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return str(text or "").replace("\r\n", "\n").replace("\r", "\n")


def split_lines(data: bytes, source: str) -> pa.Array:
    text = decoded(data).replace("\n\ufeff", "\n")  # files that were joined keep their marks
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{source}, line {line}: not text; save it as CSV, TSV or Parquet")
    check_size(source, rows=text.count("\n"))
    return pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()


def matching(lines: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(lines, pattern).to_numpy(zero_copy_only=False)


def joined_lines(lines: pa.Array) -> pa.Buffer:
    """Each with its line end."""
    ended = pa.concat_arrays([lines, pa.array([""], lines.type)])
    whole = pa.LargeListArray.from_arrays([0, len(ended)], ended)
    return pc.binary_join(whole, pa.scalar("\n", lines.type))[0].as_buffer()
