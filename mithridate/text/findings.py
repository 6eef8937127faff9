"""What a text run found, in words and tables, from its stored results alone."""

from mithridate.engine.comparison import Terms
from mithridate.engine.results import NONE, Result, Row, grouped
from mithridate.engine.statistics import spell_interval
from mithridate.engine.words import counted

MEASURES = {
    "attacked_accuracy": "Accuracy under attack",
    "clean_accuracy": "Clean accuracy",
    "transfer_rate": "Transfer rate",
    "changed_fraction": "Tokens changed",
    "queries": "Queries",
}
LIMITS = ("candidates", "stop_words", "max_queries", "max_changed", "min_similarity")
AUDIT = (
    "clean_accuracy attacked_accuracy success_rate changed_fraction queries unknown_fraction "
    "similarity"
)
DEFENCE = "added clean_accuracy old_adversarial_accuracy attacked_accuracy gain changed_fraction"
WITH_INTERVAL = ("attacked_accuracy", "gain")


def audited(result: Result) -> list[Row]:
    """A row for each model, defence and attack."""
    return result.summary.get("audit", [row for row in result.rows if "attack" in row])


def undefended(result: Result) -> list[Row]:
    return [row for row in audited(result) if row["defence"] == NONE]


def curves(result: Result) -> dict[tuple[str, str], list[Row]]:
    """For each model and attack of a run with defences, its rows by the number of texts added."""
    rows = [row for row in audited(result) if "added" in row]
    return grouped(sorted(rows, key=lambda row: row["added"]), "model", "attack")


def matrices(result: Result) -> dict[str, dict[str, list[Row]]]:
    """For each attack of a transfer run, and each source, a row for each target."""
    by_attack = grouped(result.rows, "attack") if "audit" in result.summary else {}
    return {attack: grouped(rows, "source") for attack, rows in by_attack.items()}


def tabled(result: Result) -> list[list[Row]]:
    """The tables that a command prints."""
    if not audited(result):
        return [result.rows]
    tables = [[picked(row, AUDIT) for row in undefended(result)]]
    tables += [[picked(row, DEFENCE) for row in rows] for rows in curves(result).values()]
    for attack, sources in matrices(result).items():
        corner = f"{attack}: accuracy of target (across) on texts from source (down)"
        tables.append(
            [
                {corner: source} | {row["target"]: row["attacked_accuracy"] for row in rows}
                for source, rows in sources.items()
            ]
        )
    return tables


def picked(row: Row, keys: str) -> Row:
    bounds = [f"{key}_{end}" for key in WITH_INTERVAL if key in keys for end in ("low", "high")]
    found = {key: row[key] for key in ("model", "attack", *keys.split(), *bounds)}
    return found | ({"queries": round(found["queries"])} if found.get("queries") else {})


def interval(row: Row, name: str, form: str = ".1%") -> str:
    return spell_interval(row, name, form) or "too few texts for an interval"


def terms(result: Result) -> Terms:
    settings = result.record["settings"]
    basis = {"texts": result.record["inputs"]["data"]["digest"]}
    if audited(result):
        basis["rules for swaps"] = [settings.get(name) for name in LIMITS]
    return Terms(result.rows, ("model", "source", "target", "attack", "defence"), MEASURES, basis)


def headline(result: Result) -> list[str]:
    """The strongest attack beside the clean accuracy, and the defence that helped against it."""
    if not (rows := undefended(result)):
        return [trained(result.rows)]
    row = strongest([row for row in rows if row["successes"] + row["failures"]] or rows)
    if sources := matrices(result).get(row["attack"]):
        return [harm(row), transfer_verdict(sources)]
    return [harm(row), remedy(curves(result).get((row["model"], row["attack"]), []))]


def trained(rows: list[Row]) -> str:
    best = max(rows, key=lambda row: row["clean_accuracy"] or 0)
    if best["clean_accuracy"] is None:
        return "No text could be classified. Nothing was attacked."
    which = f", the best of {len(rows)} models," * (len(rows) > 1)
    return (
        f"{best['model']}{which} gets {best['clean_accuracy']:.1%} of "
        f"{counted(best['texts'], 'text')} right ({interval(best, 'clean_accuracy')}). "
        "Nothing was attacked."
    )


def remedy(curve: list[Row]) -> str:
    if not curve:
        return "No defence was tried."
    row = curve[-1]
    if row["gain"] is None or not row["added"]:
        return defence_verdict(curve)
    return (
        f"Training on {counted(row['added'], 'adversarial text')} "
        f"{'helped' if (row['gain_low'] or 0) > 0 else 'did not clearly help'}: a new attack "
        f"leaves {row['attacked_accuracy']:.1%} ({interval(row, 'attacked_accuracy')})."
    )


def told(result: Result) -> list[str]:
    """The paragraphs that follow a command's tables."""
    sentences = [verdict(rows) for rows in grouped(undefended(result), "model").values()]
    sentences += [defence_verdict(rows) for rows in curves(result).values()]
    return sentences + [transfer_verdict(sources) for sources in matrices(result).values()]


def strongest(rows: list[Row]) -> Row:
    return min(rows, key=lambda r: (-r["successes"], r["words_changed"] or 0))


def harm(row: Row) -> str:
    if not row["successes"] + row["failures"]:
        return f"{row['model']} got no clean text right, so there was nothing to attack."
    if not row["successes"]:
        return (
            f"{row['model']} withstood these attacks on the {counted(row['failures'], 'text')} "
            "that it gets right. A stronger attack may exist."
        )
    return (
        f"The {row['attack']} attack took the accuracy of {row['model']} on "
        f"{counted(row['texts'], 'text')} from {row['clean_accuracy']:.1%} to "
        f"{row['attacked_accuracy']:.1%} ({interval(row, 'attacked_accuracy')})."
    )


def verdict(rows: list[Row]) -> str:
    row = strongest(rows)
    return f"{harm(row)} {means(row)}".strip()


def means(row: Row) -> str:
    """What it took to break a text."""
    if not row["successes"]:
        return ""
    sentence = f"A broken text has {row['words_changed']:.1f} words changed on average."
    if (unknown := row["unknown_fraction"] or 0) >= 0.01:
        sentence += f" {unknown:.0%} of the swaps put in a word that the model does not know."
    return sentence


def defence_verdict(rows: list[Row]) -> str:
    """By the most texts added, not by the best result, which would flatter."""
    before, row = rows[0], rows[-1]
    if row["gain"] is None or not row["added"]:
        return f"No adversarial text could be added to the training of {row['model']}."
    low, high = row["gain_low"] or 0, row["gain_high"] or 0
    effect = "helps" if low > 0 else "harms" if high < 0 else "does not clearly help"
    sentence = (
        f"Adding {counted(row['added'], 'adversarial text')} {effect} {row['model']}: under a new "
        f"{row['attack']} attack its accuracy goes from {before['attacked_accuracy']:.1%} to "
        f"{row['attacked_accuracy']:.1%} (the gain has a {interval(row, 'gain', '+.1%')}), and on "
        f"clean texts from {before['clean_accuracy']:.1%} to {row['clean_accuracy']:.1%}."
    )
    if (old := row["old_adversarial_accuracy"]) is None:
        return sentence
    return f"{sentence} It gets {old:.0%} of the old adversarial texts right, which flatters it."


def transfer_verdict(sources: dict[str, list[Row]]) -> str:
    rows = [
        r
        for rows in sources.values()
        for r in rows
        if r["source"] != r["target"] and r["adversarial_texts"]
    ]
    if not rows:
        return "No adversarial text was left to try on another model."
    row = max(rows, key=lambda r: r["transfer_rate"])
    return (
        f"{row['attack']} transfers best from {row['source']} to {row['target']}: "
        f"{row['transfer_rate']:.0%} of {counted(row['adversarial_texts'], 'text')} that broke the "
        f"one break the other too ({interval(row, 'transfer_rate', '.0%')})."
    )
