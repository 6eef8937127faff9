"""The Python API. The command line and job files call these functions with the same settings."""

from typing import Any

from mithridate.engine.results import Result
from mithridate.engine.run import Commands, Run
from mithridate.engine.store import Location
from mithridate.graph import driver, explanation
from mithridate.graph.lineup import Lineup
from mithridate.graph.settings import Names, Settings


def train(
    data: Any,
    *,
    model: Names = None,
    preset: str | None = None,
    trainer: str | None = None,
    weights: Location | None = None,
    export: Location | None = None,
    out: Location | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Result:
    """Train each model, or take `weights`, and measure its filtered test MRR. See `audit`."""
    return COMMANDS.execute("train", **locals())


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
    out: Location | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Result:
    """Go on to choose each attack's edits, without retraining. See `audit`."""
    return COMMANDS.execute("attack", **locals())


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
    out: Location | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Result:
    """Train a victim, poison its graph, retrain, and measure the harm beside a clean retrain.

    Args:
        data: A folder of train, valid and test files, or a mapping with those keys. Or one file
            or table (Arrow, pandas, a list of rows), which gets a seeded split.
        model: One or more of `MODELS` ("complex" by default) or "file.py:object", with any
            parameters, as in "complex:dim=128,epochs=20".
        attack: One or more of `ATTACKS`, likewise. By default `DEFAULT_ATTACKS`.
        defence: One or more of `DEFENCES`, likewise. Each is attacked anew, beside no defence.
        surrogate: One or more models on which to choose the edits, in place of the victim.
        targets: How many test triples to attack, or "all"; 100 by default.
        target_rank: The ranks that a target has, both ways: 1 (the default), 10, or "11-100".
        targets_file: A file or table that names the targets instead, whatever their rank.
        budget: Edits per target.
        retrains: Seeds with which every attack and the control are retrained.
        isolate: For this many of the most harmed targets, retrain with their own edits alone.
        preset: "paper", for the loss and hyper-parameters of the poisoning papers.
        trainer: "file.py:fit", your own code, which then trains the victim and every arm.
        weights: A safetensors file to use as the victim.
        export: Where to write the victim as such a file.
        out: The run folder, a path or fsspec URI. Steps found there are reused. Without it
            nothing is kept on disk.
        seed: Decides the split, the victim, the targets, random edits and the retraining seeds.
        workers: 1 works in this process and more start Ray. By default the job's size decides.
        device: "auto", "cpu" or "cuda".
        progress: Whether to show progress on stderr.

    Raises:
        InputError: The data or a setting cannot be used.
        RunError: The work could not finish.
    """
    return COMMANDS.execute("audit", **locals())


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
    out: Location | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Result:
    """List the `top` training triples that a prediction rests on, as the result's rows.

    `by` is a deletion attack without its "del-". With `retrains`, each triple is also deleted in
    turn and the damage measured. `out` lends and keeps steps, but its results stay as they are.
    """
    settings = Settings("explain", data, model, preset, weights=weights, seed=seed)
    with Run(out, workers, device, progress, publishes=False) as run:
        return explanation.explain(settings, (subject, relation, object), by, top, retrains, run)


COMMANDS = Commands(Settings, Lineup.of, driver.execute)
