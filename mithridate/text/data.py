"""The texts that a run tests on, and those that it trains on."""

import numpy as np

from mithridate.engine.errors import InputError
from mithridate.engine.words import counted
from mithridate.text.examples import Examples, find_parts, read_examples, tested_name
from mithridate.text.settings import Settings

HELD_OUT_FRACTION = 0.2


def read_data(
    settings: Settings, trains: bool, notes: list[str]
) -> tuple[Examples, Examples | None]:
    """The texts to test on, and those to train on. With no training data, DATA is split."""
    parts = find_parts(settings.data)
    name = tested_name(parts)
    whole = read_examples(parts.pop(name), "data", settings.columns)
    notes += whole.notes
    given = parts.get("train")
    if settings.train is not None:
        parts = find_parts(settings.train)
        given = parts.get("train", next(iter(parts.values())))
    if given is not None:
        training = read_examples(given, "train", settings.columns)
        notes += [*training.notes, *training.faults("are left out of training")]
        training = training.usable()
    elif trains:
        whole, training = split(whole, settings.seed)
        notes.append(
            f"With no training data named, seed {settings.seed} took {len(training):,} of the "
            f"texts to train on, and left {len(whole):,} to test on."
        )
    else:
        return whole, None
    if trains and len(training.labels()) < 2:
        raise InputError(f"{training.source} has texts of one class only, so nothing can be learnt")
    return whole, training


def split(examples: Examples, seed: int) -> tuple[Examples, Examples]:
    """Every class keeps a text in training. Rows that cannot be used stay with the tested ones."""
    usable = examples.usable()
    count = max(len(usable.labels()), round(len(usable) * (1 - HELD_OUT_FRACTION)))
    if count >= len(usable):
        raise InputError(
            f"{examples.source} has only {counted(len(usable), 'text')} in "
            f"{len(usable.labels()):,} classes, too few to split; name training data with --train"
        )
    training = usable.sample(count, seed, "split")
    is_left = ~np.isin(examples.table["row"], training.table["row"])
    return examples.take(np.flatnonzero(is_left)), training
