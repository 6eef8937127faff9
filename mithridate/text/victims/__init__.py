"""The classifiers that can be attacked, and what a model's name stands for."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from mithridate.engine import plugins, specs
from mithridate.engine.datasets import digest
from mithridate.engine.errors import InputError
from mithridate.engine.store import Store, shown
from mithridate.text import hub
from mithridate.text.victims import glove
from mithridate.text.victims.base import Source, guarded, told
from mithridate.text.victims.designs import MODELS, find_design
from mithridate.text.victims.function import Function
from mithridate.text.victims.network import Design, WordDesign
from mithridate.text.victims.pretrained import Pretrained
from mithridate.text.victims.weights import Stored

__all__ = ["MODELS", "find_design_to_train", "find_source"]

CPU = torch.device("cpu")


def find_design_to_train(model: Any) -> Design | None:
    """None if the model is one that has been trained already."""
    if not isinstance(model, str) or model.partition(":")[0].strip() not in MODELS:
        return None
    design = find_design(model)
    if isinstance(design, WordDesign) and design.glove:
        dim = glove.dimension(design.glove)
        if "dim" in specs.parse(model)[1] and dim != design.dim:
            raise InputError(f"{shown(design.glove)} has {dim} dimensions, unlike {model!r}")
        return replace(design, dim=dim, glove=str(Store.at(design.glove)))
    return design


def find_source(name: str, model: Any, texts: Sequence[str]) -> tuple[Source, list[str]]:
    """A trained model and its classes' names. A function is tried on the `texts` at once."""
    if not isinstance(model, str):  # nothing tells whether it has changed, so nothing is reused
        return tried(Function(name, own=model, behaviour=uuid.uuid4().hex), texts)
    if model.endswith(".safetensors"):
        stored = Stored(Store.at(model))
        return stored, stored.load(CPU).classes
    place, parameters = specs.parse(model.removeprefix(hub.PREFIX))
    if plugins.is_plugin(place):
        (function,) = specs.configure(model, parameters, Function(plugins.located(place)))
        return tried(function, texts)
    if model.startswith(hub.PREFIX) or Path(place).expanduser().is_dir():
        (source,) = specs.configure(model, parameters, Pretrained(Path()))
        source = replace(source, folder=hub.folder_of(place))
        return source, source.class_names()
    if place.endswith(".py"):
        raise InputError(f"say which object in the file is the model, as in {place}:predict")
    raise InputError(
        f"unknown model {place!r}.{specs.suggestion(place, MODELS)} Choose from "
        f"{', '.join(MODELS)}, or name hf:NAME, a folder, file.py:object or a file from --export"
    )


def tried(function: Function, texts: Sequence[str]) -> tuple[Source, list[str]]:
    victim = function.load(CPU)
    answers = guarded(victim.classify, list(texts))
    scores = [each for each in answers if not isinstance(each, Exception)]
    if not scores:
        error = next(each for each in answers if isinstance(each, Exception))
        with plugins.blamed(function.name, InputError):
            raise error if function.own is None else InputError(f"{function.name}: {told(error)}")
    behaviour = function.behaviour or digest(*(each.round(4) + 0.0 for each in scores))
    return replace(function, behaviour=behaviour), victim.class_names(len(scores[0]))
