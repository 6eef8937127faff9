"""The safetensors file of `--weights` and `--export`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.engine.options import Location
from mithridate.engine.store import Store, shown
from mithridate.engine.weights import read_tensors
from mithridate.graph.embeddings import SHARED, TABLES, Embeddings
from mithridate.graph.labels import Labels
from mithridate.graph.models import MODELS
from mithridate.graph.presets import Preset
from mithridate.graph.ranking import has_finite_scores
from mithridate.graph.recipe import Recipe
from mithridate.graph.triples import Graph

LABELS_OF = {
    "entities": "entity_labels",
    "relations": "relation_labels",
    "inverse_relations": "relation_labels",
}


@dataclass(frozen=True)
class Weights:
    """A user's tables, with their rows put in the order of the graph's ids."""

    source: str
    arrays: dict[str, np.ndarray]
    model: str | None  # files from `--export` name their model
    unused_entities: int

    def named_model(self) -> str:
        """The model that the file names. Code is only ever loaded on the user's own word."""
        name = self.model and specs.parse(self.model)[0]
        if name not in MODELS:  # tables of DistMult read as ComplEx would give plausible figures
            raise InputError(f"{self.source} does not say which model it holds; name the model")
        return str(self.model)

    def recipe(self, spec: str, graph: Graph, preset: Preset | None) -> Recipe:
        """The recipe that retrains in this model's place. The file decides its shape."""
        (name, typed), asked = specs.parse(spec), Recipe.parse(spec)
        model, (held, stored) = asked.model, specs.parse(self.model or "")
        dim, odd = divmod(self.arrays["relations"].shape[1], model.parts)
        if odd or (held and held != asked.portable_name):
            reason = "its rows have an odd length" if odd else f"it holds {held!r}"
            raise InputError(f"{self.source} is no {name} model: {reason}")
        shape = {"dim": dim, "reciprocal": "inverse_relations" in self.arrays}
        for key in typed.keys() & shape.keys():
            if shape[key] != getattr(asked, key):
                raise InputError(f"{self.source} has {key}={shape[key]}, unlike {spec!r}")
        own = {key: value for key, value in stored.items() if key in specs.values(model)}
        recipe = Recipe.of(specs.spell(name, own | typed | shape), graph, preset)
        self.check_tensors(recipe)
        return recipe

    def check_tensors(self, recipe: Recipe) -> None:
        model, columns = recipe.model, recipe.columns
        shared = model.initial_shared(columns, torch.Generator())
        expected = {SHARED + name: tuple(tensor.shape) for name, tensor in shared.items()}
        for name in self.arrays.keys() & TABLES:
            expected[name] = len(self.arrays[name]), columns + (model.biased and name == "entities")
        for name in sorted(expected.keys() | self.arrays.keys()):
            found = self.arrays[name].shape if name in self.arrays else "nothing"
            if found != expected.get(name):
                raise InputError(
                    f"{self.source} has {found} for {name}, where {recipe} needs "
                    f"{expected.get(name, 'nothing')}"
                )
        if not has_finite_scores(Embeddings.from_arrays(model, self.arrays)):
            raise InputError(f"{self.source} gives scores that are not finite")


def read_weights(location: Location, labels: Labels) -> Weights:
    source, (tensors, metadata) = shown(location), read_tensors(location)
    tables = {name for name in tensors if not name.startswith(SHARED)}
    if not {"entities", "relations"} <= tables <= set(TABLES):
        raise InputError(
            f"{source} holds the tensors {sorted(tensors)}; expected entities, relations, "
            f"and inverse_relations and {SHARED}* if the model has them"
        )
    arrays = {}
    for name, tensor in tensors.items():
        if not tensor.is_floating_point():
            raise InputError(f"{source}: {name} holds {tensor.dtype}; expected floats")
        arrays[name] = tensor.float().numpy()
        if name not in tables:
            continue
        theirs = read_labels(metadata, LABELS_OF[name], source)
        if tensor.ndim != 2 or len(tensor) != len(theirs) or not tensor.numel():
            raise InputError(
                f"{source}: {name} has the shape {tuple(tensor.shape)}; expected a row for each "
                f"of the {len(theirs):,} {LABELS_OF[name]}"
            )
        ours = labels.entities if name == "entities" else labels.relations
        rows = pc.index_in(ours, theirs)
        if rows.null_count:
            raise InputError(
                f"{source}: {LABELS_OF[name]} lacks {rows.null_count:,} of the graph's labels, "
                f"such as {ours.filter(rows.is_null())[0].as_py()!r}"
            )
        arrays[name] = arrays[name][rows.to_numpy()]
    unused = len(tensors["entities"]) - len(labels.entities)
    return Weights(source, dict(sorted(arrays.items())), metadata.get("mithridate_model"), unused)


def read_labels(metadata: Mapping[str, str], key: str, source: str) -> pa.Array:
    try:
        labels = json.loads(metadata[key], parse_int=str)
    except (KeyError, ValueError):
        labels = None
    if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
        raise InputError(f"{source}: the metadata needs {key}, a JSON list of labels")
    if len(set(labels)) < len(labels):
        raise InputError(f"{source}: {key} holds a label twice")
    return pa.array(labels, pa.string())


def write_weights(file: Store, arrays: Mapping[str, np.ndarray], labels: Labels, spec: str) -> None:
    metadata = {
        "entity_labels": json.dumps(labels.entities.to_pylist()),
        "relation_labels": json.dumps(labels.relations.to_pylist()),
        "mithridate_model": spec,
    }
    file.write_arrays(arrays, metadata)
