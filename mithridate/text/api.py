"""The Python API, from whose signatures and docstrings the command line and job files are derived.

Options that a docstring leaves out are described by `audit`'s, or by `engine.options.Running`.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from mithridate.engine.options import Location, Names

if TYPE_CHECKING:
    from mithridate.engine.commands import Commands
    from mithridate.engine.results import Result


def train(
    data: Any,
    *,
    model: Sequence[Any] | object = None,
    train: Any = None,
    examples: int | str | None = None,
    text_column: Names = None,
    label_column: str | int | None = None,
    label_map: Any = None,
    export: Location | None = None,
    seed: int = 0,
    out: Location | None = None,
    workers: int | None = None,
    device: str = "auto",
    gpus: float | None = None,
    address: str | None = None,
    dashboard: bool = False,
    require: Names = None,
    dry_run: bool = False,
    progress: bool = False,
) -> "Result":
    """Train a victim and measure its accuracy.

    Args:
        export: Where to write the model as a safetensors file, which can be a model later.
    """
    return commands().execute("train", locals())


def audit(
    data: Any,
    *,
    model: Sequence[Any] | object = None,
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
    seed: int = 0,
    out: Location | None = None,
    workers: int | None = None,
    device: str = "auto",
    gpus: float | None = None,
    address: str | None = None,
    dashboard: bool = False,
    require: Names = None,
    dry_run: bool = False,
    progress: bool = False,
) -> "Result":
    """Swap words for synonyms until each model's prediction changes, and measure the harm.

    Args:
        data: Labelled texts: a file, one folder per class, a folder of train and test parts, or a
            data set's name. In Python also a table, or a dict of parts.
        model: word-cnn (the default), bilstm, lstm or char-cnn, with any parameters, as in
            lstm:glove=FILE; hf:NAME or a folder; file.py:object; or an exported file. In Python
            also a function from texts to probabilities, an object with predict_proba, or a dict.
        train: The texts to train on. Without them, a model that needs training splits the data.
        attack: One from `mithridate list`, with any parameters. By default pwws, and in an audit
            search too.
        defence: adversarial:added=N, which is attacked anew.
        examples: How many texts to use, as a seeded sample of every class. By default all.
        candidates: grammatical, paper (the PWWS authors') or wordnet (TextAttack's).
        stop_words: A file of words that are never swapped, or in Python a list.
        entities: What finds names: wordnet, wordnet+numbers, none, spacy:NAME or hf:NAME. By
            default the candidates decide.
        max_queries: For each text, the clean one included.
        max_changed: A number of words for each text, or a share of its tokens: 3, 0.1, 10%.
        min_similarity: The least similarity of a text to its original, from 0 to 1.
        similarity: The Hugging Face encoder that measures it, or none. With the hf extra, the
            default is all-MiniLM-L6-v2.
        text_column: Its header, or its number from 1. Several are joined. By default it is found.
        label_column: Its header, or its number from 1.
        label_map: The model's class for each label, as in neg=0,pos=1.
        seed: Decides the split, the sample, the training and the random choices of attacks.

    Raises:
        InputError: The data or a setting cannot be used.
        RunError: The work could not finish.
        RequirementError: The results miss a `require`.
    """
    return commands().execute("audit", locals())


def harden(
    data: Any,
    *,
    model: Sequence[Any] | object = None,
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
    seed: int = 0,
    out: Location | None = None,
    workers: int | None = None,
    device: str = "auto",
    gpus: float | None = None,
    address: str | None = None,
    dashboard: bool = False,
    require: Names = None,
    dry_run: bool = False,
    progress: bool = False,
) -> "Result":
    """Train again with adversarial training texts added, and attack anew.

    Args:
        added: How many to add; the first attack makes them. By default 1000, 2000 and 4000, or
            fewer on little data.
        export: Where to write the model with the most added, as a safetensors file.
    """
    return commands().execute("harden", locals())


def transfer(
    data: Any,
    *,
    model: Sequence[Any] | object = None,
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
    seed: int = 0,
    out: Location | None = None,
    workers: int | None = None,
    device: str = "auto",
    gpus: float | None = None,
    address: str | None = None,
    dashboard: bool = False,
    require: Names = None,
    dry_run: bool = False,
    progress: bool = False,
) -> "Result":
    """Try the texts that break each of several models on all the others."""
    return commands().execute("transfer", locals())


def commands() -> "Commands":
    from mithridate.engine.commands import Commands
    from mithridate.text import driver
    from mithridate.text.lineup import Lineup
    from mithridate.text.settings import MEASURES, Settings

    return Commands(Settings, Lineup.of, driver.execute, MEASURES)
