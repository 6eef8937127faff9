"""Each format, beside pyarrow or pandas reading the same file to the same ids with no checks."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from benchmarks import inputs
from benchmarks.figures import Case, Figure, Quality, measured
from benchmarks.sizes import LARGE, QUICK, SMALL, TENFOLD
from mithridate.engine.tables import read_table
from mithridate.graph.data import HEADERS
from mithridate.graph.labels import Labels
from mithridate.graph.triples import ROLES
from mithridate.recsys.data import read_ratings
from mithridate.text.columns import Columns
from mithridate.text.examples import read_examples

TIERS = (QUICK, SMALL, LARGE, TENFOLD)
SHEET_ROWS = 60_000  # writing a sheet is slow


def write_gzip(table, file):
    with gzip.open(file, "wb", 1) as stream:
        pyarrow.csv.write_csv(table, stream)


def write_lines(spell):
    return lambda table, file: Path(file).write_text("".join(map(spell, table.to_pylist())))


def read_headless(delimiter, names):
    reading = pyarrow.csv.ReadOptions(column_names=names)
    parsing = pyarrow.csv.ParseOptions(delimiter=delimiter)
    return lambda file: pyarrow.csv.read_csv(file, reading, parsing)


# With a common ending, labels sort alike whether or not a reader keeps their brackets.
STATEMENT = "<urn:{subject}:id> <urn:{relation}:id> <urn:{object}:id> .\n"
FORMATS = {  # by a file's ending: how to write it, and the baseline's reader
    "csv": (pyarrow.csv.write_csv, pyarrow.csv.read_csv),
    "tsv": (write_lines(lambda row: "\t".join(row.values()) + "\n"), read_headless("\t", ROLES)),
    "csv.gz": (write_gzip, pyarrow.csv.read_csv),
    "jsonl": (write_lines(lambda row: json.dumps(row) + "\n"), pyarrow.json.read_json),
    "parquet": (pq.write_table, pq.read_table),
    "nt": (write_lines(STATEMENT.format_map), read_headless(" ", [*ROLES, "stop"])),
    "xlsx": (
        lambda table, file: table.to_pandas().to_excel(file, index=False),
        lambda file: pa.Table.from_pandas(pd.read_excel(file, engine="calamine")),
    ),
}


def ids_among(*columns):
    labels = pa.chunked_array([chunk for each in columns for chunk in each.chunks]).unique().sort()
    return [pc.index_in(column, labels).to_numpy() for column in columns]


def compared(ours, theirs, baseline):
    (cost, found), (other, expected) = (measured(side, repeats=3) for side in (ours, theirs))
    same = np.mean(found == expected) if found.shape == expected.shape else 0
    quality = Quality("share read alike", same, is_matched=bool(same == 1))
    return Figure(cost, baseline, other, quality=quality, work=len(found), unit="row")


def triples(bench, ending):
    (write, read), file = FORMATS[ending], bench.fresh(f".{ending}")
    is_sheet = ending == "xlsx"
    write(inputs.labelled(bench.graph.train[: SHEET_ROWS if is_sheet else None]), file)

    def ours():
        return Labels.of(read_table(file, HEADERS, "data"))[1]

    def theirs():
        table = read(file)
        subjects, objects = ids_among(table["subject"], table["object"])
        return np.stack([subjects, *ids_among(table["relation"]), objects], axis=1)

    yield compared(ours, theirs, "pandas" if is_sheet else "pyarrow")


def texts(bench):
    file = bench.written(bench.training_texts)
    yield compared(
        lambda: read_examples(file, "data", Columns()).table["text"].to_numpy(),
        lambda: pyarrow.csv.read_csv(file)["text"].to_numpy(),
        "pyarrow",
    )


def ratings(bench):
    known = bench.data.ratings
    table = pa.table({"user": known.users, "item": known.items, "rating": known.values})
    file = bench.written(table.take(np.random.default_rng(bench.seed).permutation(len(table))))

    def ours():
        found = read_ratings(file).ratings
        return np.column_stack([found.users, found.items, found.values])

    def theirs():
        table = pyarrow.csv.read_csv(file)
        (users,), (items,) = ids_among(table["user"]), ids_among(table["item"])
        order = np.argsort(users.astype(np.int64) << 32 | items)
        return np.column_stack([users, items, table["rating"]])[order]

    yield compared(ours, theirs, "pyarrow")


def cases():
    for ending in FORMATS:
        tiers = (SMALL,) if ending == "xlsx" else TIERS
        yield Case(f"graph/read/{ending}", triples, tiers, (ending,))
    yield Case("text/read/csv", texts, TIERS)
    yield Case("recsys/read/csv", ratings, TIERS)
