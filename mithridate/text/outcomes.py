"""From the attempts of each arm to the published tables and the summary's rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.results import Row
from mithridate.engine.spool import Spool
from mithridate.engine.statistics import as_columns, paired_estimate, share_estimate
from mithridate.text.attempts import (
    ATTEMPTS,
    ERROR,
    FAILURE,
    OUT_OF_QUERIES,
    SKIPPED,
    SUCCESS,
    SWAP,
)
from mithridate.text.contest import NO_ANSWER, Arm, Entrant
from mithridate.text.pipeline import Chunks

KEYS = [
    ("row", pa.int64()),
    *((key, pa.string()) for key in ("model", "attack", "defence", "status")),
]
EDITS = pa.schema([*KEYS, *SWAP])
OUTCOMES = pa.schema(
    [
        *KEYS,
        *(
            (key, pa.string())
            for key in ("reason", "label", "prediction", "text", "adversarial_text")
        ),
        *((key, pa.int64()) for key in ("words_changed", "tokens", "queries")),
        ("similarity", pa.float64()),
        ATTEMPTS.field("saliency"),
    ]
)
TALLIED = ["status", "reason", "words_changed", "tokens", "queries", "similarity"]


@dataclass(frozen=True)
class Tally:
    """An arm's outcomes without their texts, and the flags of its swaps."""

    texts: pa.Table
    swaps: pa.Table

    def has(self, *statuses: str) -> np.ndarray:
        return pc.is_in(self.texts["status"], pa.array(statuses)).to_numpy()

    def ended_by(self, reason: str) -> int:
        return pc.sum(pc.equal(self.texts["reason"], reason), min_count=0).as_py()

    def mean(self, values: Any, *statuses: str) -> float | None:
        return pc.mean(pc.filter(values, self.has(*statuses))).as_py()


class Tables:
    def __init__(self) -> None:
        self.edits, self.outcomes = Spool(EDITS), Spool(OUTCOMES)

    def add(
        self, arm: Arm, entrant: Entrant, attempts: Chunks, similarities: Chunks | None
    ) -> Tally:
        (model, defence), attack = arm
        keys, texts, swaps = {"model": model, "attack": attack, "defence": defence}, [], []
        for number, chunk in enumerate(attempts):
            table = chunk.table()
            columns = dict(zip(table.column_names, table.columns, strict=True)) | {
                **{key: pa.repeat(value, len(table)) for key, value in keys.items()},
                "reason": pc.coalesce(table["fault"], table["reason"]),
                "prediction": pa.array(entrant.model.classes).take(table["prediction"]),
                "words_changed": pc.list_value_length(table["swaps"]),
                "similarity": similarities[number].table()[0]
                if similarities
                else pa.nulls(len(table), pa.float64()),
            }
            table = pa.table(columns)
            owners = table.select([key for key, _ in KEYS]).take(
                pc.list_parent_indices(table["swaps"])
            )
            edits = pa.Table.from_struct_array(pc.list_flatten(table["swaps"]).combine_chunks())
            for key in owners.column_names:
                edits = edits.append_column(key, owners[key])
            self.outcomes.append(table)
            self.edits.append(edits)
            texts.append(table.select(TALLIED))
            swaps.append(edits.select(["is_entity", "is_unknown"]))
        return Tally(pa.concat_tables(texts), pa.concat_tables(swaps))


def share(name: str, flags: np.ndarray) -> Row:
    """The share of true flags, with its interval."""
    return as_columns(name, share_estimate(int(flags.sum()), len(flags)) if len(flags) else None)


def training_row(model: str, entrant: Entrant) -> Row:
    answered = entrant.predictions != NO_ANSWER
    accuracy = share("clean_accuracy", (entrant.predictions == entrant.truth)[answered])
    return {
        "model": model,
        **accuracy,
        "texts": int(answered.sum()),
        "errors": int((~answered).sum()),
    }


def audit_row(arm: Arm, tally: Tally) -> Row:
    """Texts with the status error are counted, and are in no other figure."""
    ((model, defence), attack), texts = arm, tally.texts
    judged, attacked = ~tally.has(ERROR), tally.has(SUCCESS, FAILURE)
    changed = texts["words_changed"].to_numpy() / texts["tokens"].to_numpy().clip(min=1)
    return {
        "model": model,
        "attack": attack,
        "defence": defence,
        **share("clean_accuracy", attacked[judged]),
        **share("attacked_accuracy", tally.has(FAILURE)[judged]),
        **share("success_rate", tally.has(SUCCESS)[attacked]),
        "changed_fraction": tally.mean(changed, SUCCESS, FAILURE),
        "words_changed": tally.mean(texts["words_changed"], SUCCESS),
        "queries": tally.mean(texts["queries"], SUCCESS, FAILURE),
        "unknown_fraction": pc.mean(tally.swaps["is_unknown"]).as_py(),
        "entity_fraction": pc.mean(tally.swaps["is_entity"]).as_py(),
        "similarity": tally.mean(texts["similarity"], SUCCESS),
        "texts": int(judged.sum()),
        "successes": int(tally.has(SUCCESS).sum()),
        "failures": int(tally.has(FAILURE).sum()),
        "skipped": int(tally.has(SKIPPED).sum()),
        "errors": int((~judged).sum()),
        "out_of_queries": tally.ended_by(OUT_OF_QUERIES),
    }


def defence_row(entrant: Entrant, tally: Tally, before: Tally, on_old: np.ndarray | None) -> Row:
    """Against the undefended model under the same attack. `on_old` are answers to its texts."""
    old = before.has(SUCCESS)
    is_right = np.zeros(len(old), bool) if on_old is None else on_old == entrant.truth
    row = {"added": entrant.added, **share("old_adversarial_accuracy", is_right[old])}
    judged = ~(tally.has(ERROR) | before.has(ERROR))
    for name, statuses in (("gain", [FAILURE]), ("clean_gain", [SUCCESS, FAILURE])):
        gains = (tally.has(*statuses).astype(float) - before.has(*statuses))[judged, None]
        is_measured = on_old is not None and judged.any()
        row |= as_columns(name, paired_estimate(gains, bound=1) if is_measured else None)
    return row


def transfer_row(arm: Arm, tally: Tally, model: str, target: Entrant, answers: np.ndarray) -> Row:
    """`answers` are the target's, to the texts as the attack on the source left them."""
    judged = (answers != NO_ANSWER) & (target.predictions != NO_ANSWER)
    was_right, is_right = target.predictions == target.truth, answers == target.truth
    at_stake = judged & tally.has(SUCCESS) & was_right
    return {
        "source": arm[0].model,
        "target": model,
        "attack": arm[1],
        **share("clean_accuracy", was_right[judged]),
        **share("attacked_accuracy", is_right[judged]),
        **share("transfer_rate", ~is_right[at_stake]),
        "texts": int(judged.sum()),
        "adversarial_texts": int(at_stake.sum()),
    }


def withstood(tallies: Mapping[Arm, Tally]) -> list[Row]:
    """For each victim, its accuracy if every text meets the attack that is worst for it."""
    rows = []
    for name in dict.fromkeys(name for name, _ in tallies):
        own = [tally for (other, _), tally in tallies.items() if other == name]
        judged = ~np.any([tally.has(ERROR) for tally in own], axis=0)
        stands = np.all([tally.has(FAILURE) for tally in own], axis=0)
        rows.append(name._asdict() | share("attacked_accuracy", stands[judged]))
    return rows
