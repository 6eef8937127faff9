"""The Python API, from whose signatures and docstrings the command line and job files are derived.

Options that a docstring leaves out are described by `audit`'s, or by `engine.options.Running`.
"""

from typing import TYPE_CHECKING, Any

from mithridate.engine.options import Location, Names, Running

if TYPE_CHECKING:
    from mithridate.engine.commands import Commands
    from mithridate.engine.results import Result


def train(
    data: Any,
    *,
    model: Names = None,
    preset: str | None = None,
    trainer: str | None = None,
    weights: Location | None = None,
    export: Location | None = None,
    columns: Any = None,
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
    """Train a victim, or take given weights, and measure its filtered test MRR."""
    return commands().execute("train", locals())


def attack(
    data: Any,
    *,
    model: Names = None,
    attack: Names = None,
    defence: Names = None,
    surrogate: Names = None,
    targets: int | str | None = None,
    target_rank: int | str | None = None,
    targets_file: Any = None,
    budget: int = 1,
    preset: str | None = None,
    trainer: str | None = None,
    weights: Location | None = None,
    export: Location | None = None,
    columns: Any = None,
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
    """Train a victim and choose each attack's edits, without retraining."""
    return commands().execute("attack", locals())


def audit(
    data: Any,
    *,
    model: Names = None,
    attack: Names = None,
    defence: Names = None,
    surrogate: Names = None,
    targets: int | str | None = None,
    target_rank: int | str | None = None,
    targets_file: Any = None,
    budget: int = 1,
    retrains: int = 3,
    isolate: int = 0,
    preset: str | None = None,
    trainer: str | None = None,
    weights: Location | None = None,
    export: Location | None = None,
    columns: Any = None,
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
    """Train a victim, poison its graph, retrain, and measure the harm beside a clean retrain.

    Args:
        data: A folder of train, valid and test files; one file of triples, which gets a seeded
            split; or a data set's name. In Python also a table, a DGL graph, or a dict of splits.
        model: complex (the default), distmult, transe, conve or file.py:object, with any
            parameters, as in complex:dim=128,epochs=20.
        attack: One from `mithridate list`, with any parameters. By default del-search, add-search,
            del-random-near and add-random-near.
        defence: filter or ensemble, with any parameters. Each is attacked anew, beside no defence.
        surrogate: A model on which to choose the edits, in place of the victim.
        targets: How many test triples to attack, or all. By default 100.
        target_rank: The ranks that a target has, both ways: 1 (the default), 10, or 11-100.
        targets_file: The triples to attack instead, whatever their rank.
        budget: Edits per target.
        retrains: Seeds with which every attack and the control are retrained.
        isolate: For this many of the most harmed targets, retrain with their own edits alone.
        preset: paper, or paper:protocol=patterns, to train as the poisoning papers do. Slow.
        trainer: Your own code, as file.py:fit, which then trains the victim and every arm.
        weights: A safetensors file to use as the victim.
        export: Where to write the victim as a safetensors file.
        columns: Their headers or numbers, as in subject=from,relation=3,object=to. By default
            they are found.
        seed: Decides the split, the victim, the targets, random edits and the retraining seeds.

    Raises:
        InputError: The data or a setting cannot be used.
        RunError: The work could not finish.
        RequirementError: The results miss a `require`.
    """
    return commands().execute("audit", locals())


def explain(
    data: Any,
    subject: str,
    relation: str,
    object: str,
    *,
    by: str = "grad-cos",
    top: int = 10,
    retrains: int = 0,
    model: str | None = None,
    preset: str | None = None,
    weights: Location | None = None,
    columns: Any = None,
    seed: int = 0,
    out: Location | None = None,
    workers: int | None = None,
    device: str = "auto",
    gpus: float | None = None,
    address: str | None = None,
    dashboard: bool = False,
    progress: bool = False,
) -> "Result":
    """List the training triples that a prediction rests on.

    Args:
        subject: The prediction's, as the data spells it.
        relation: Likewise.
        object: Likewise.
        by: A deletion attack's name, without its del-.
        top: How many triples to list.
        retrains: Measure each triple's part, by retraining without it on so many seeds.
        out: A run folder that lends and keeps steps. Its results stay as they are.
    """
    from mithridate.engine.run import Run
    from mithridate.graph import explanation
    from mithridate.graph.settings import Settings

    settings = Settings("explain", data, model, preset, weights=weights, seed=seed, columns=columns)
    running = Running(out, workers, device, gpus, address, dashboard, progress=progress)
    with Run(running, publishes=False) as run:
        return explanation.explain(settings, (subject, relation, object), by, top, retrains, run)


def commands() -> "Commands":
    from mithridate.engine.commands import Commands
    from mithridate.graph import driver
    from mithridate.graph.lineup import Lineup
    from mithridate.graph.settings import MEASURES, Settings

    return Commands(Settings, Lineup.of, driver.execute, MEASURES)
