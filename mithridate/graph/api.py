"""The Python API. The command line calls these three functions with the same settings."""

from typing import Any

from mithridate.engine.results import Result
from mithridate.engine.run import Run
from mithridate.engine.store import Location
from mithridate.graph.driver import execute
from mithridate.graph.settings import Names, Settings


def train(
    data: Any,
    *,
    model: Names = None,
    weights: Location | None = None,
    export: Location | None = None,
    out: Location | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Result:
    """Train each model, or take `weights`, and measure its filtered test MRR. See `audit`."""
    with Run(out, workers, device, progress) as run:
        return execute(Settings("train", data, model, weights, export, seed), run)


def attack(
    data: Any,
    *,
    model: Names = None,
    attack: Names = None,
    targets: int | None = None,
    targets_file: Any = None,
    budget: int = 1,
    weights: Location | None = None,
    export: Location | None = None,
    out: Location | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Result:
    """Go on to choose each attack's edits, without retraining. See `audit`."""
    aims = (attack, targets, targets_file, budget)
    with Run(out, workers, device, progress) as run:
        return execute(Settings("attack", data, model, weights, export, seed, *aims), run)


def audit(
    data: Any,
    *,
    model: Names = None,
    attack: Names = None,
    targets: int | None = None,
    targets_file: Any = None,
    budget: int = 1,
    retrains: int = 3,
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
        model: One or more of "complex" (the default) and "distmult", with any parameters, as in
            "complex:dim=128,epochs=20".
        attack: One or more of `ATTACKS`. By default del-grad-cos, del-cos, add-cos and
            del-random-near.
        targets: How many test triples to attack among those ranked first; 100 by default.
        targets_file: A file or table that names the targets instead, whatever their rank.
        budget: Edits per target.
        retrains: Seeds with which every attack and the control are retrained.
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
    aims = (attack, targets, targets_file, budget, retrains)
    with Run(out, workers, device, progress) as run:
        return execute(Settings("audit", data, model, weights, export, seed, *aims), run)
