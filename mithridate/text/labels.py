"""From the data's labels to a model's classes. A wrong match would make every figure wrong."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy.special import bdtr

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.text.examples import Examples

SHORTEST_PREFIX = 3  # as in IMDB's "neg" and "pos"
UNLIKELY = 0.01


def parse_label_map(given: Any) -> dict[str, str]:
    """From a mapping, or from "label=class,label=class"."""
    if given is None or isinstance(given, Mapping):
        return {str(label): str(name) for label, name in (given or {}).items()}
    pairs = [item.rpartition("=") for item in specs.text("label_map", given).split(",") if item]
    found = {label.strip(): name.strip() for label, _, name in pairs}
    if not all(found) or not all(found.values()) or len(found) < len(pairs):
        raise InputError(f"label map {given!r}: write each label once, as in neg=0,pos=1")
    return found


def by_name(label: str, classes: Sequence[str]) -> int | None:
    if label in classes:
        return classes.index(label)
    word, names = label.casefold(), [name.casefold() for name in classes]
    found = [i for i, name in enumerate(names) if name == word]
    if not found and len(word) >= SHORTEST_PREFIX and word.isalpha():
        found = [i for i, name in enumerate(names) if name.startswith(word)]
    return found[0] if len(found) == 1 else None


def match_labels(
    examples: Examples,
    classes: Sequence[str],
    model: str,
    label_map: Mapping[str, str],
    aliases: Mapping[str, str],
) -> dict[str, int]:
    """Each label's class. All are read as names, or else all as indices, but for mapped ones."""
    indices = {str(i): i for i in range(len(classes))}
    labels, mapped = examples.labels(), {}
    for label in filter(label_map.__contains__, labels):
        name = label_map[label]
        if (index := by_name(name, classes)) is None and (index := indices.get(name)) is None:
            raise InputError(f"the label map sends {label!r} to {name!r}; {has(model, classes)}")
        mapped[label] = index
    rest = [label for label in labels if label not in mapped]
    readings = [
        {label: by_name(label, classes) for label in rest},
        {label: indices.get(label) for label in rest},
        {label: by_name(aliases.get(label, ""), classes) for label in rest},
    ]
    found = [{k: v for k, v in reading.items() if v is not None} for reading in readings]
    if len(best := max(found, key=len)) == len(rest):
        return mapped | best
    stray, usable = next(label for label in rest if label not in best), examples.usable()
    guess = spell_map(dict(zip(labels, classes, strict=False)))
    hint = (
        f", as in --label-map {guess}" if len(labels) == len(classes) <= 20 else " with --label-map"
    )
    raise InputError(
        f"{usable.where(pc.index(usable.table['label'], stray).as_py())}: the label "
        f"{stray[:80]!r} matches no class; {has(model, classes)}. Say which is which{hint}"
    )


def has(model: str, classes: Sequence[str]) -> str:
    return f"{model} has the classes {', '.join(classes[:20])}{', ...' * (len(classes) > 20)}"


def spell_map(pairs: Mapping[str, str]) -> str:
    return shlex.quote(",".join(f"{label}={name}" for label, name in pairs.items()))


def check_accuracy(
    counts: np.ndarray, matched: Mapping[str, int], classes: Sequence[str], model: str, mapped: bool
) -> None:
    """`counts` (labels, classes) are the model's answers. Refuse labels that look mismatched.

    That is an accuracy far below chance or, with no map given, far below what another gives.
    """
    rows, total = np.arange(len(matched)), int(counts.sum())
    right = int(counts[rows, list(matched.values())].sum())
    likeliest = counts.argmax(1)
    best, chance = int(counts.max(1).sum()), 1 / len(classes)
    is_poor = right < 0.7 * chance * total and bdtr(right, total, chance) < UNLIKELY
    is_permuted = (
        not mapped
        and len(set(likeliest)) == len(matched) > 1
        and best - right > max(0.2 * total, 2 * total**0.5)
    )
    if is_poor or is_permuted:
        better = spell_map({label: classes[i] for label, i in zip(matched, likeliest, strict=True)})
        raise InputError(
            f"{model} gets only {right / total:.0%} of {total:,} clean texts right, so the labels "
            f"seem not to be in its order. With --label-map {better} it would get "
            f"{best / total:.0%}"
        )
