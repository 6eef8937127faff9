"""About how long a text command takes on one core, and what a worker needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mithridate.engine.sizing import Stage, Workload
from mithridate.engine.store import Store
from mithridate.engine.words import counted
from mithridate.text import hub
from mithridate.text.examples import Examples
from mithridate.text.similarity import Encoder
from mithridate.text.victims.network import Design
from mithridate.text.victims.pretrained import Pretrained
from mithridate.text.victims.weights import Stored

# Seconds for each thousand characters: to train on them, and to attack them.
SECONDS = {"word-cnn": (0.001, 0.02), "char-cnn": (0.02, 0.3), "lstm": (0.003, 0.15)}
SECONDS |= {"bilstm": (0.005, 0.25), "pretrained": (0, 6), "other": (0, 0.05)}
SIMILARITY, CHUNK = 0.05, 64
EACH_TEXT = 200  # characters that cost as much as handling a text at all


def estimate(
    models: Sequence[Any],  # a design to train, or the source of a trained one
    tested: Examples,
    training: Examples | None,
    attacks: Sequence[str],
    defences: int,
    encoder: Encoder | None,
) -> Workload:
    tests, lessons = (
        each.table["text"].nbytes + EACH_TEXT * len(each) if each else 0
        for each in (tested, training)
    )
    rates, rounds = [SECONDS[kind_of(model)] for model in models], 1 + defences
    trained = sum(isinstance(model, Design) for model in models) * rounds
    arms, chunks = len(models) * len(attacks) * rounds, -(-len(tested) // CHUNK)
    learning, attacking = (sum(column) * rounds / 1000 for column in zip(*rates, strict=True))
    work = f"{counted(len(tested), 'text')} in {counted(arms, 'arm')}"
    stages = [
        Stage("train", counted(trained, "training"), trained, learning * lessons),
        Stage("attack", work, arms * chunks, attacking * tests * len(attacks)),
    ]
    if encoder:
        stages.append(
            Stage("measure", "similarity", arms * chunks, SIMILARITY * tests * arms / 1000)
        )
    files = [file for each in (*models, encoder) for file in files_of(each)]
    weights = 3 * sum(file.stat().st_size for file in files if file.suffix == ".safetensors")
    return Workload(
        [s for s in stages if s.calls] or stages[:1], weights + 8 * lessons, weights, files
    )


def kind_of(model: Any) -> str:
    if isinstance(model, Design):
        return model.name
    return "pretrained" if isinstance(model, Pretrained) else "other"


def files_of(model: Any) -> list[Path]:
    """Those on this machine's disk that a worker reads."""
    if isinstance(model, Pretrained | Encoder):
        return hub.files_in(model.folder)
    glove = getattr(model, "glove", None)
    file = model.file if isinstance(model, Stored) else glove and Store.at(glove)
    return [Path(file.path)] if file and file.is_local else []
