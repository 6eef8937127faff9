"""The Markdown tables of docs/evidence/graph.md, from finished audits.

    python -m benchmarks.evidence.graph RUN...

Each search attack is also compared with the strongest other attack of its kind, target by target.
"""

import sys

import numpy as np
import pyarrow.compute as pc

from mithridate.engine.statistics import paired_estimate
from mithridate.engine.words import figure
from mithridate.graph import Result


def interval(row, name):
    return f"{figure(row[name])} ({figure(row[f'{name}_low'])} to {figure(row[f'{name}_high'])})"


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(cells), "|")
    print()


def by_attack(rows):
    """One model, in full."""
    print_table(
        ["Attack", "Triples", "MRR", "Damage", "Decoy MRR"],
        [
            [
                f"`{row['attack']}`",
                figure(row["edits"]),
                figure(row["mrr"]),
                "" if row["attack"] == "control" else interval(row, "damage"),
                f"{row['decoy_mrr_before']:.2f} → {row['decoy_mrr']:.2f}"
                if row["decoy_mrr"]
                else "",
            ]
            for row in rows
        ],
    )


def by_column(rows, line, column):
    """Damage, with the control's MRR above it."""
    cells = {
        (line(row), column(row)): figure(row["mrr"])
        if row["attack"] == "control"
        else interval(row, "damage")
        for row in rows
    }
    lines, columns = (list(dict.fromkeys(each)) for each in zip(*cells, strict=True))
    print_table(
        ["", *columns], [[name, *(cells.get((name, c), "") for c in columns)] for name in lines]
    )


def by_defence(rows):
    figures = ("clean_mrr_lost", "flagged", "precision", "recall")
    print_table(
        [
            "Defence",
            "Attack",
            "MRR",
            "Damage",
            "Gain",
            "Clean MRR lost",
            "Flagged",
            "Precision",
            "Recall",
        ],
        [
            [
                row["defence"],
                f"`{row['attack']}`",
                figure(row["mrr"]),
                "" if row["attack"] == "control" else interval(row, "damage"),
                "" if row["gain"] is None else interval(row, "gain"),
                *("" if row[key] is None else figure(row[key]) for key in figures),
            ]
            for row in rows
        ],
    )


def reciprocal_ranks(result, row):
    """(targets, retrains)"""
    arm = result.outcomes.filter(
        (pc.field("model") == row["model"]) & (pc.field("attack") == row["attack"])
    )
    ranks = np.array([arm["subject_rank"], arm["object_rank"]])
    return (1 / ranks).mean(0).reshape(row["targets"], row["retrains"])


def leads(name, result):
    for ours in (row for row in result.rows if row["attack"].endswith("-search")):
        kind = ours["model"], ours["attack"][:3]
        others = [
            r
            for r in result.rows
            if (r["model"], r["attack"][:3]) == kind and "search" not in r["attack"]
        ]
        best = max(others, key=lambda row: row["damage"])
        lead = paired_estimate(reciprocal_ranks(result, best) - reciprocal_ranks(result, ours))
        yield [
            name,
            ours["model"],
            f"`{ours['attack']}`",
            figure(ours["damage"]),
            f"`{best['attack']}`",
            figure(best["damage"]),
            f"{figure(lead.mean)} ({figure(lead.low)} to {figure(lead.high)})",
            f"{ours['damage'] / best['damage']:.1f}x",
        ]


def main(folders):
    compared = []
    for folder in folders:
        result, name = Result.load(folder), folder.rstrip("/").rpartition("/")[2]
        settings, rows = result.record["settings"], result.rows
        targets = sorted({row["targets"] for row in rows})
        print(f"{name}: {targets} targets, {settings['retrains']} retrains\n")
        if settings["defence"]:
            by_defence(rows)
        elif settings["surrogate"]:
            by_column(
                rows,
                lambda r: f"`{r['attack']}`" + f" on {r['surrogate']}" * bool(r["surrogate"]),
                lambda r: r["model"],
            )
        else:
            compared += leads(name, result)
            if len(settings["model"]) == 1:
                by_attack(rows)
            else:
                by_column(rows, lambda row: f"`{row['attack']}`", lambda row: row["model"])
    print_table(
        ["Run", "Model", "Ours", "Damage", "Best other", "Damage", "Lead", "Ratio"], compared
    )


if __name__ == "__main__":
    main(sys.argv[1:])
