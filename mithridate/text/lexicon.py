"""A run's candidates: its rule and stop words, and the names that stand in for each label's."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from mithridate.engine.datasets import digest
from mithridate.engine.pool import Worker
from mithridate.engine.results import Row
from mithridate.text import language
from mithridate.text.language import Mention, Slot

COUNTS = pa.schema(
    {"label": pa.string(), "kind": pa.string(), "name": pa.string(), "count": pa.int64()}
)


@dataclass(frozen=True)
class Lexicon:
    rule: str
    stop_words: frozenset[str] | None = None
    recogniser: str | None = None
    recogniser_key: str = ""
    names: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by label and kind

    @property
    def key(self) -> str:
        stop_words = None if self.stop_words is None else sorted(self.stop_words)
        return digest(self.rule, stop_words, self.recogniser_key, self.names)

    def mentions(self, worker: Worker, rows: Sequence[Row]) -> list[list[Mention]]:
        if not (spec := self.recogniser):
            return [[] for _ in rows]
        load = partial(language.load_recogniser, spec, worker.device)
        return worker.keep("recogniser", self.recogniser_key, load)([row["text"] for row in rows])

    def slots(self, worker: Worker, rows: Sequence[Row]) -> list[list[Slot]]:
        found = []
        for row, mentions in zip(rows, self.mentions(worker, rows), strict=True):
            names = self.names.get(row["label"], {})
            entities = language.entity_slots(row["text"], mentions, names)
            found.append(language.find_slots(row["text"], self.rule, self.stop_words, entities))
        return found

    def count(self, worker: Worker, rows: Sequence[Row]) -> pa.Table:
        texts, labels = [row["text"] for row in rows], [row["label"] for row in rows]
        counts = language.count_entities(texts, labels, self.mentions(worker, rows))
        found = [dict(zip(COUNTS.names, (*key, n), strict=True)) for key, n in counts.items()]
        return pa.Table.from_pylist(found, COUNTS)

    def with_names(self, tables: Iterable[pa.Table], labels: Sequence[str]) -> "Lexicon":
        counts: Counter[tuple[str, str, str]] = Counter()
        for row in (row for table in tables for row in table.to_pylist()):
            counts[row["label"], row["kind"], row["name"]] += row["count"]
        return replace(self, names=language.choose_entities(counts, labels))
