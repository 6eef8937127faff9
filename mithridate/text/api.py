"""The Python API. The command line and job files call these functions with the same settings."""

from collections.abc import Iterable, Sequence
from typing import Any

from mithridate.engine.results import Result
from mithridate.engine.run import Commands
from mithridate.engine.store import Location
from mithridate.text import driver
from mithridate.text.lineup import Lineup
from mithridate.text.settings import Names, Settings


def train(
    data: Any,
    *,
    model: Any = None,
    train: Any = None,
    examples: int | str | None = None,
    text_column: Names = None,
    label_column: str | int | None = None,
    label_map: Any = None,
    export: Location | None = None,
    out: Location | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Result:
    """Train each model, and measure its accuracy on `data`. See `audit`.

    `export` names a safetensors file for the model, which can be a `model` later.
    """
    return COMMANDS.execute("train", **locals())


def audit(
    data: Any,
    *,
    model: Any = None,
    train: Any = None,
    attack: Names = None,
    defence: Names = None,
    examples: int | str | None = None,
    candidates: str = "grammatical",
    stop_words: Location | Iterable[str] | None = None,
    entities: str | None = None,
    max_queries: int | None = None,
    max_changed: float | str | None = None,
    min_similarity: float | None = None,
    similarity: str | None = None,
    text_column: Names = None,
    label_column: str | int | None = None,
    label_map: Any = None,
    out: Location | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Result:
    """Swap words for synonyms until each model's prediction changes, and measure the harm.

    Args:
        data: The labelled texts to attack: a file, a table (Arrow, pandas, a list of rows), one
            folder per class, or a folder or mapping of "train" and "test" parts.
        model: One or a list of: a name in `MODELS` ("word-cnn" by default), with any parameters;
            "hf:NAME" or a folder; "file.py:object"; a file from `export`; a function from a list
            of texts to probabilities; an object with `predict_proba`. A dict gives them names.
        train: The texts to train on. Without them, a model that needs training splits `data`.
        attack: One or more of `ATTACKS`, with any parameters. By default "pwws" and "search".
        defence: "adversarial:added=N", as in `harden`.
        examples: How many texts to attack, as a seeded sample of every class. By default all.
        candidates: "grammatical", "paper" (the PWWS authors') or "wordnet" (TextAttack's).
        stop_words: A file or list of words that are never swapped.
        entities: What finds names: "wordnet", "wordnet+numbers", "none", "spacy:NAME" or "hf:NAME".
        max_queries: For each text, the clean one included.
        max_changed: A number of words for each text, or a share of its tokens: 3, 0.1, "10%".
        min_similarity: The least sentence-embedding similarity of a text to its original.
        similarity: The Hugging Face encoder that measures it, or "none".
        text_column: Its header or number from 1. Several are joined. By default it is found.
        label_column: Likewise.
        label_map: The model's class for each label: a dict, or "neg=0,pos=1".
        out: The run folder, a path or fsspec URI. Steps found there are reused. Without it
            nothing is kept on disk.
        seed: Decides the split, the sample, the training and the random choices of attacks.
        workers: 1 works in this process and more start Ray. By default the job's size decides.
        device: "auto", "cpu" or "cuda".
        progress: Whether to show progress on stderr.

    Raises:
        InputError: The data or a setting cannot be used.
        RunError: The work could not finish.
    """
    return COMMANDS.execute("audit", **locals())


def harden(
    data: Any,
    *,
    model: Any = None,
    train: Any = None,
    added: int | Sequence[int] | None = None,
    attack: Names = None,
    examples: int | str | None = None,
    candidates: str = "grammatical",
    stop_words: Location | Iterable[str] | None = None,
    entities: str | None = None,
    max_queries: int | None = None,
    max_changed: float | str | None = None,
    min_similarity: float | None = None,
    similarity: str | None = None,
    text_column: Names = None,
    label_column: str | int | None = None,
    label_map: Any = None,
    export: Location | None = None,
    out: Location | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Result:
    """Train again with each number of adversarial training texts `added`, and attack anew.

    The first attack ("pwws" by default) makes those texts, and `export` gets the model with the
    most. For the other settings, see `audit`.
    """
    return COMMANDS.execute("harden", **locals())


def transfer(
    data: Any,
    *,
    model: Any = None,
    train: Any = None,
    attack: Names = None,
    examples: int | str | None = None,
    candidates: str = "grammatical",
    stop_words: Location | Iterable[str] | None = None,
    entities: str | None = None,
    max_queries: int | None = None,
    max_changed: float | str | None = None,
    min_similarity: float | None = None,
    similarity: str | None = None,
    text_column: Names = None,
    label_column: str | int | None = None,
    label_map: Any = None,
    out: Location | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Result:
    """Attack each of several models, and have every one classify the results. See `audit`."""
    return COMMANDS.execute("transfer", **locals())


COMMANDS = Commands(Settings, Lineup.of, driver.execute)
