"""An attack on a chunk of texts: run side by side, kept within the limits, and judged."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from mithridate.engine import seeds
from mithridate.engine.errors import RunError
from mithridate.engine.results import Row
from mithridate.text.attacks.base import Attack
from mithridate.text.attempts import (
    ERROR,
    FAILURE,
    NO_CANDIDATES,
    OUT_OF_QUERIES,
    SKIPPED,
    SUCCESS,
    UNBREAKABLE,
)
from mithridate.text.case import Asking, Case, Draft, OutOfQueries, judge
from mithridate.text.language import Slot, count_tokens, word_spans
from mithridate.text.variants import MASK, Spot, Variants
from mithridate.text.victims.base import Victim, finite, guarded, told

MAX_EXPLAINED_WORDS = 1000


@dataclass(frozen=True)
class Limits:
    max_queries: int | None = None
    max_changed: float | None = None  # a number of swaps, or below 1 a fraction of the tokens
    min_similarity: float | None = None

    def max_swaps(self, text: str) -> float:
        if self.max_changed is None:
            return math.inf
        scale = count_tokens(text) if self.max_changed < 1 else 1
        return math.floor(self.max_changed * scale + 1e-9)


@dataclass(frozen=True)
class Campaign:
    victim: Victim
    attack: Attack
    slots: Callable[[Sequence[Row]], list[list[Slot]]]
    classes: Mapping[str, int]  # by label
    limits: Limits
    seed: int
    is_similar: Callable[[str, str], bool] | None = None

    def run(self, rows: list[Row], explained: int = 0) -> list[Row]:
        """Each row has row, text, label, and either clean `scores` or a `fault`.

        The first `explained` successes also get their words' saliency.
        """
        results = [self.untouched(row) for row in rows]
        live = [i for i, result in enumerate(results) if result["status"] == FAILURE]
        slots = self.slots([rows[i] for i in live])
        cases = [self.case(rows[i], each) for i, each in zip(live, slots, strict=True)]
        endings = self.drive(cases)
        for case in cases:
            self.check(case)
        verdicts = guarded(self.victim.classify, [case.spelt(case.draft.swaps) for case in cases])
        for i, case, ending, verdict in zip(live, cases, endings, verdicts, strict=True):
            results[i] |= self.outcome(case, ending, verdict)
            if results[i]["status"] == SUCCESS and (explained := explained - 1) >= 0:
                results[i]["saliency"] = self.saliency(case)
        return results

    def saliency(self, case: Case) -> list[Row] | None:
        visible = self.victim.visible(case.text)
        spots = [Spot(*span, (MASK,)) for span in word_spans(case.text) if span[0] < visible]
        (answers,) = guarded(self.answer, [Variants(case.text, spots[:MAX_EXPLAINED_WORDS])])
        if isinstance(answers, Exception):
            return None
        drops = expit(-judge(answers, case.label)[0]) - expit(-case.clean.odds)
        pairs = zip(spots, drops.tolist(), strict=False)
        return [{"start": spot.start, "end": spot.end, "saliency": drop} for spot, drop in pairs]

    def untouched(self, row: Row) -> Row:
        found: Row = {key: row[key] for key in ("row", "text", "label")} | {
            "adversarial_text": row["text"],
            "swaps": [],
            "tokens": 0,
        }
        if row["fault"]:
            return found | {"status": ERROR, "fault": row["fault"], "queries": 0}
        prediction = int(np.argmax(row["scores"]))
        status = FAILURE if prediction == self.classes[row["label"]] else SKIPPED
        return found | {"status": status, "queries": 1, "prediction": prediction}

    def case(self, row: Row, slots: list[Slot]) -> Case:
        text, label = row["text"], self.classes[row["label"]]
        odds, margins, _ = judge(np.array([row["scores"]]), label)
        visible = self.victim.visible(text)
        return Case(
            text,
            label,
            [slot for slot in slots if slot.start < visible],
            Draft({}, float(odds[0]), float(margins[0]), False),
            seeds.generator(self.seed, "attack", row["row"]),
            self.limits.max_queries or math.inf,
            self.limits.max_swaps(text),
            self.is_similar,
            self.victim.slopes if self.attack.needs_gradients else None,
            self.victim.blur,
        )

    def drive(self, cases: list[Case]) -> list[Exception | None]:
        """Every round answers one question from each text. Returns what cut each attack short."""
        endings: list[Exception | None] = [None] * len(cases)
        running: dict[int, Asking[None]] = {
            i: self.attack.run(case) for i, case in enumerate(cases) if case.open and case.max_swaps
        }
        answers: dict[int, Any] = dict.fromkeys(running)
        while answers:
            asked: dict[int, Variants] = {}
            for i, answer in answers.items():
                if isinstance(answer, Exception):
                    endings[i] = answer
                    continue
                try:
                    asked[i] = running[i].send(answer)
                except StopIteration:
                    pass
                except OutOfQueries as ending:
                    endings[i] = ending.with_traceback(None)
            answers = dict(zip(asked, guarded(self.answer, list(asked.values())), strict=True))
        return endings

    def answer(self, asked: list[Variants]) -> list[np.ndarray]:
        answers = finite(self.victim.answer(asked))
        return np.split(answers, np.cumsum([variants.size for variants in asked[:-1]], dtype=int))

    def check(self, case: Case) -> None:
        swaps = case.draft.swaps
        if any(word not in case.open.get(slot, ()) for slot, word in swaps.items()):
            raise RunError(f"{self.attack.name} put in a word that is no candidate")
        if not case.permits(swaps):
            raise RunError(f"{self.attack.name} changed more than `case.permits` allows")

    def outcome(self, case: Case, ending: Exception | None, verdict: Any) -> Row:
        """Success is the plain classifier's word on the text as it is saved."""
        swaps = dict(sorted(case.draft.swaps.items()))
        singly = [case.variants({}, {slot: (word,) for slot, word in swaps.items()})]
        (unknown,) = guarded(lambda v: [self.victim.unknown(v[0]) if swaps else []], singly)
        for error in (ending, verdict):
            if isinstance(error, Exception) and not isinstance(error, OutOfQueries):
                return {
                    "status": ERROR,
                    "fault": told(error),
                    "prediction": None,
                    "queries": case.queries,
                }
        prediction = int(verdict.argmax())
        fooled = bool(swaps) and prediction != case.label
        is_cut = bool(ending) or case.queries >= case.max_queries
        reason = OUT_OF_QUERIES if is_cut else None if case.open else NO_CANDIDATES
        reason = UNBREAKABLE if case.is_unbreakable else reason
        return {
            "status": SUCCESS if fooled else FAILURE,
            "reason": None if fooled else reason,
            "adversarial_text": case.spelt(swaps),
            "prediction": prediction,
            "queries": case.queries,
            "tokens": count_tokens(case.text),
            "swaps": [
                {
                    "start": case.slots[slot].start,
                    "end": case.slots[slot].end,
                    "old_word": case.original(slot),
                    "new_word": word,
                    "is_entity": case.slots[slot].is_entity,
                    "is_unknown": None if isinstance(unknown, Exception) else unknown[i],
                }
                for i, (slot, word) in enumerate(swaps.items())
            ],
        }
