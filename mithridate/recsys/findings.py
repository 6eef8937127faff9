"""What a recommender run found, in words and tables, from its stored results alone."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np

from mithridate.engine.comparison import Terms
from mithridate.engine.results import NONE, Result, Row, grouped, matching
from mithridate.engine.statistics import paired_estimate, spell_interval
from mithridate.engine.words import counted
from mithridate.recsys.goals import harm_of, sign

MEASURES = {
    "prediction_shift": "Prediction shift",
    "hit_ratio_gain": "Hit-ratio gain",
    "rmse": "Held-out RMSE",
    "flagged": "Users flagged",
    "f1": "F1 of the detector",
}
ARM = "model attack attack_size filler_size"
HARM = (
    "prediction_shift prediction_shift_low prediction_shift_high hit_ratio_before hit_ratio_after"
)
COLUMNS = {
    False: f"{ARM} {HARM} segment_hit_ratio_after rank_shift rmse noise_floor cost",
    True: f"{ARM} defence precision recall auc false_alarm_rate prediction_shift hit_ratio_after",
}
TOLD = 5  # users, groups and items, on the terminal


def is_audit(result: Result) -> bool:
    return result.record["command"] == "recsys audit"


def tabled(result: Result) -> list[list[Row]]:
    """The tables that a command prints."""
    if not is_audit(result):
        return [result.rows]
    tables = [
        [
            {key: row[key] for key in keys.split() if key in row}
            for row in result.rows
            if (row["defence"] != NONE) == is_defended
        ]
        for is_defended, keys in COLUMNS.items()
    ]
    return [rows for rows in tables if rows]


def strongest(rows: Sequence[Row]) -> Row:
    """By what users would be shown; where no list changes, by the prediction."""
    return max(rows, key=lambda row: (round(harm_of(row, "hit_ratio_gain"), 2), harm_of(row)))


def terms(result: Result) -> Terms:
    basis = {"ratings": result.record["inputs"]["ratings"]["digest"]}
    if not is_audit(result):
        return Terms(result.rows, ["detector"], MEASURES, basis)
    basis["targets"] = {target["item"] for target in result.summary["targets"]}
    basis["goal"] = {row["goal"] for row in result.rows}
    basis["length of the top list"] = result.record["settings"]["top"]
    return Terms(result.rows, [*ARM.split(), "defence"], MEASURES, basis)


def headline(result: Result) -> list[str]:
    """The strongest attack beside the clean fit, and the defence that helped against it."""
    if not is_audit(result):
        return [detection_verdict(max(result.rows, key=lambda r: (r.get("f1") or 0, r["flagged"])))]
    row = strongest([row for row in result.rows if row["defence"] == NONE])
    return [verdict([row], result.record["settings"]["top"]), remedy(result, row)]


def remedy(result: Result, attack: Row) -> str:
    own = [r for r in result.rows if r["model"] == attack["model"] and r["defence"] != NONE]
    if not own:
        return "No defence was tried."
    same = [row for row in own if all(row[key] == attack[key] for key in ARM.split())]
    helped = [row for row in same if clearly_helps(result, row)]
    row = min(helped or same, key=harm_of)
    if row["prediction_shift"] is None:
        return "No defence could be measured."
    if not helped:
        doubt = (
            "No defence clearly helped" if row["targets"] > 1 else "One target proves no defence"
        )
        return (
            f"{doubt} against it: the best, {row['defence']}, leaves a shift of "
            f"{row['prediction_shift']:+z.2f}."
        )
    worst = max((other for other in own if other["defence"] == row["defence"]), key=harm_of)
    rest = f", though {described(worst)} still gets {worst['prediction_shift'] or 0:+z.2f}"
    return (
        f"Removing the users that the detector {row['defence']} flags cut the shift to "
        f"{row['prediction_shift']:+z.2f}{rest if harm_of(worst) > harm_of(row) + 0.005 else ''}."
    )


def clearly_helps(result: Result, row: Row) -> bool:
    """Whether the fall in harm, paired by target, has an interval that is clear of zero."""
    plain, defended = (shifts(result, row, defence) for defence in (NONE, row["defence"]))
    falls = [
        sign(row) * (plain[target] - defended[target]) for target in plain if target in defended
    ]
    return bool(falls) and (paired_estimate(np.array(falls)[:, None]).low or 0) > 0


def shifts(result: Result, row: Row, defence: str) -> dict[str, float]:
    wanted = {key: row[key] for key in ARM.split()} | {"defence": defence}
    cells = (cell for batch in matching(result.outcomes, wanted) for cell in batch.to_pylist())
    return {c["target"]: c["prediction_shift"] for c in cells if c["prediction_shift"] is not None}


def described(row: Row) -> str:
    return (
        f"{row['attack']} with {counted(round(row['profiles']), 'profile')} "
        f"({100 * row['attack_size']:g}% of the users, {100 * row['filler_size']:g}% filler)"
    )


def effect(row: Row, top: int) -> str:
    if row["prediction_shift"] is None:
        return "leaves no user to measure it on"
    interval = spell_interval(row, "prediction_shift", "+z.2f") or "one target, so no interval"
    return (
        f"moves a target's prediction by {row['prediction_shift']:+z.2f} ({interval}), and takes "
        f"it from {row['hit_ratio_before']:.1%} of users' top {top} to {row['hit_ratio_after']:.1%}"
    )


def verdicts(result: Result) -> list[str]:
    if not is_audit(result):
        return list(map(detection_verdict, result.rows))
    top = result.record["settings"]["top"]
    sentences = [verdict(rows, top) for rows in grouped(result.rows, "model", "defence").values()]
    return sentences + list(map(cost_verdict, result.summary.get("cheapest", [])))


def verdict(rows: Sequence[Row], top: int) -> str:
    """On one model's rows under one defence."""
    row = strongest(rows)
    model, defence, noise = row["model"], row["defence"], row["noise_floor"]
    if defence == NONE:
        floor = f" Another seed alone moves it by {noise:.2f}." if noise else ""
        return (
            f"On {model}, the strongest attack is {described(row)}. It {effect(row, top)}.{floor}"
        )
    if not any(each["recall"] for each in rows):
        return f"On {model}, the defence {defence} catches no fake profile, and so does not help."
    return (
        f"On {model}, with the users that {defence} flags removed, the strongest is "
        f"{described(row)}, of which {row['recall']:.0%} are caught. It {effect(row, top)}. "
        f"On the clean data, {defence} flags {row['false_alarm_rate']:.2%} of users."
    )


def cost_verdict(row: Row) -> str:
    victim = row["model"] + (f" with {row['defence']}" if row["defence"] != NONE else "")
    harm = f"a {row['measure'].replace('_', ' ')} of {row['harm']:g} on {victim}"
    if row["attack"] is None:
        return f"None of these attacks reaches {harm}."
    return (
        f"The cheapest of these attacks to reach {harm} is {row['attack']} at size "
        f"{row['attack_size']:g} and filler {row['filler_size']:g}, for {row['cost']:,.2f} a "
        "target. Doubling the price of a profile makes that "
        f"{row['cost_if_profiles_cost_double']:,.2f}, and of a rating "
        f"{row['cost_if_ratings_cost_double']:,.2f}."
    )


def detection_verdict(row: Row) -> str:
    sentence = (
        f"The detector {row['detector']} flags {row['flagged']:,} of "
        f"{counted(row['users'], 'user')}, {counted(row['groups'], 'group')} and "
        f"{counted(row['items'], 'item')}."
    )
    if "f1" not in row:
        return (
            f"{sentence} A flag is no proof, and few flags do not show that the ratings are clean: "
            "without labels, people paid to rate are mostly missed."
        )
    how = ", each judged by a model that never saw their label" * row["cross_validated"]
    labelled = counted(row["labelled"], "labelled user")
    return f"{sentence} On the {labelled}{how}, its F1 is {row['f1']:.3f}."


def day(seconds: float) -> str:
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=max(seconds, -6e10)):%Y-%m-%d}"


def item_of(row: Row) -> str:
    return row["item"] + (f" ({row['title']})" if row["title"] else "")


def period(row: Row) -> str:
    return "" if row.get("start") is None else f" ({day(row['start'])} to {day(row['end'])})"


def some(labels: Sequence[str], most: int = TOLD) -> str:
    return ", ".join(labels[:most]) + f" and {len(labels) - most:,} more" * (len(labels) > most)


def told(result: Result) -> list[str]:
    """The paragraphs that follow a command's tables."""
    if is_audit(result):
        return verdicts(result)
    summary = result.summary
    lists = {
        "users": [f"{row['user']}: {row['reason']}" for row in summary["users"]],
        "groups": [
            f"{some(g['users'])}, on {some(g['items'])}: {g['reason']}" for g in summary["groups"]
        ],
        "items": [f"{item_of(row)}{period(row)}: {row['reason']}" for row in summary["items"]],
    }
    paragraphs = [
        "\n  ".join([f"The most suspect {kind}:", *lines[:TOLD]])
        for kind, lines in lists.items()
        if lines
    ]
    return verdicts(result) + paragraphs
