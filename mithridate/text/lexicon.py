"""A run's candidates: its rule and stop words, and the names that stand in for each label's."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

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
        load: Callable[[], Any] = lambda: language.load_recogniser(spec, worker.device)  # noqa: E731
        return worker.keep("recogniser", self.recogniser_key, load)([row["text"] for row in rows])

    def slots(self, worker: Worker, rows: Sequence[Row]) -> list[list[Slot]]:
        found = []
        for row, mentions in zip(rows, self.mentions(worker, rows), strict=True):
            table = {(0, kind): name for kind, name in self.names.get(row["label"], {}).items()}
            entities = language.entity_slots(row["text"], mentions, 0, table)
            found.append(language.find_slots(row["text"], self.rule, self.stop_words, entities))
        return found

    def count(self, worker: Worker, rows: Sequence[Row]) -> pa.Table:
        labels = sorted({row["label"] for row in rows})
        texts, classes = [r["text"] for r in rows], [labels.index(r["label"]) for r in rows]
        counts = language.count_entities(texts, classes, self.mentions(worker, rows))
        found = [(labels[label], kind, name, n) for (label, kind, name), n in counts.items()]
        return pa.Table.from_pylist(
            [dict(zip(COUNTS.names, f, strict=True)) for f in found], COUNTS
        )

    def with_names(self, tables: Iterable[pa.Table], labels: Sequence[str]) -> "Lexicon":
        counts: Counter[tuple[int, str, str]] = Counter()
        classes = {label: i for i, label in enumerate(labels)}
        for row in (row for table in tables for row in table.to_pylist()):
            counts[classes[row["label"]], row["kind"], row["name"]] += row["count"]
        names: dict[str, dict[str, str]] = {}
        for (label, kind), name in language.choose_entities(counts, len(labels)).items():
            names.setdefault(labels[label], {})[kind] = name
        return replace(self, names=names)
