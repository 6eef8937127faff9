"""The report of a text run."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine.charts import Bar, Chart, Intervals, Line, chart, intervals
from mithridate.engine.report import render
from mithridate.engine.results import NONE, Result, Row, grouped, matching
from mithridate.text import findings
from mithridate.text.attempts import SUCCESS

SHOWN_TEXTS, SHOWN_SWAPS = 6, 12  # for each model and attack
CONTEXT = 250  # characters kept on each side of a swap in a long text
CURVES = {
    "clean_accuracy": "Clean texts",
    "old_adversarial_accuracy": "Old adversarial texts",
    "attacked_accuracy": "Under a new attack",
}


class Piece(NamedTuple):
    text: str
    shade: float = 0  # the word's saliency, as a share of the text's highest
    swap: Row | None = None


def render_report(result: Result) -> str:
    return render(
        "mithridate.text",
        result,
        findings.headline(result),
        findings=findings,
        plain=grouped(findings.undefended(result), "model"),
        harm_plot=harm_plot,
        accuracy_plot=accuracy_plot,
        arms=[showcase(result, row) for row in findings.undefended(result) if row["successes"]],
        charts={arm: hardening_chart(rows) for arm, rows in findings.curves(result).items()},
    )


def accuracy_plot(rows: list[Row]) -> Intervals:
    bars = [Bar.of(row["model"], row, "clean_accuracy") for row in rows]
    return intervals(bars, "Accuracy on clean texts", (0, 1), ".1%")


def harm_plot(rows: list[Row]) -> Intervals:
    bars = [
        Bar.of(row["attack"], row, "attacked_accuracy")._replace(
            tone="harm" if row["successes"] else "plain"
        )
        for row in sorted(rows, key=lambda row: -row["successes"])
    ]
    clean = Bar.of("no attack", rows[0], "clean_accuracy")
    return intervals([clean, *bars], "Accuracy", (0, 1), ".1%")


def hardening_chart(rows: list[Row]) -> Chart:
    lines = [Line.of(title, rows, "added", key) for key, title in CURVES.items()]
    return chart(lines, "Adversarial training texts added", "Accuracy", (0, 1))


def successes(table: pa.Table, arm: Row) -> Iterator[pa.RecordBatch]:
    wanted = {"model": arm["model"], "attack": arm["attack"], "defence": NONE, "status": SUCCESS}
    return matching(table, wanted)


def showcase(result: Result, arm: Row) -> dict[str, Any]:
    """An arm's first broken texts, which nobody picked, and its commonest swaps."""
    broken = (row for batch in successes(result.outcomes, arm) for row in batch.to_pylist())
    texts, counts = list(islice(broken, SHOWN_TEXTS)), Counter[tuple[str, str]]()
    swaps: dict[int, list[Row]] = {text["row"]: [] for text in texts}
    for batch in successes(result.edits, arm):
        for swap in batch.filter(pc.field("row").isin(list(swaps))).to_pylist():
            swaps[swap["row"]].append(swap)
        counts.update(
            zip(batch["old_word"].to_pylist(), batch["new_word"].to_pylist(), strict=True)
        )
    for text in texts:
        text["pieces"] = list(pieces(text, swaps[text["row"]]))
    return {"row": arm, "texts": texts, "swaps": counts.most_common(SHOWN_SWAPS)}


def pieces(outcome: Row, swaps: list[Row]) -> Iterator[Piece]:
    """The text word by word, with its swaps in place, and without stretches far from any."""
    text, words, done = outcome["text"], outcome["saliency"] or [], 0
    highest = max([1e-12, *(word["saliency"] for word in words)])

    def within(span: Row, reach: int) -> list[Row]:
        return [
            s
            for s in swaps
            if s["start"] - reach < span["end"] and span["start"] < s["end"] + reach
        ]

    shown = [word for word in words if within(word, CONTEXT) and not within(word, 0)]
    for span in sorted([*shown, *swaps], key=lambda span: span["start"]):
        yield Piece(shortened(text[done : span["start"]], bool(words)))
        is_swap = "new_word" in span
        inside = (
            [w for w in words if w["start"] < span["end"] and span["start"] < w["end"]]
            if is_swap
            else [span]
        )
        shade = max([0, *(word["saliency"] for word in inside)]) / highest
        yield Piece(text[span["start"] : span["end"]], shade, span if is_swap else None)
        done = span["end"]
    yield Piece(shortened(text[done:], bool(words)))


def shortened(gap: str, is_context_shown: bool) -> str:
    kept = 0 if is_context_shown else CONTEXT
    return gap if len(gap) <= 2 * kept + 40 else f"{gap[:kept]} […] {gap[len(gap) - kept :]}"
