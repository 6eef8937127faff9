"""The safetensors file of `--weights` and `--export`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.torch

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.engine.store import Location, Store, shown
from mithridate.graph.data import Labels
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.ranking import has_finite_scores
from mithridate.graph.recipe import Recipe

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

    def recipe(self, spec: str) -> Recipe:
        """The recipe that retrains in this model's place. The file decides its shape."""
        recipe, (_, typed) = Recipe.parse(spec), specs.parse(spec)
        dim, odd = divmod(self.arrays["entities"].shape[1], recipe.model.parts)
        if odd or (self.model and specs.parse(self.model)[0] != recipe.name):
            reason = "its rows have an odd length" if odd else f"it holds {self.model!r}"
            raise InputError(f"{self.source} is no {recipe.name} model: {reason}")
        shaped = replace(recipe, dim=dim, reciprocal="inverse_relations" in self.arrays)
        for key in typed:
            if getattr(shaped, key) != getattr(recipe, key):
                raise InputError(f"{self.source} has {key}={getattr(shaped, key)}, unlike {spec!r}")
        if not has_finite_scores(Embeddings.from_arrays(recipe.model, self.arrays)):
            raise InputError(f"{self.source} gives scores that are not finite")
        return shaped


def read_weights(location: Location, labels: Labels) -> Weights:
    source = shown(location)
    try:
        data = Store.at(location).read()
        tensors = safetensors.torch.load(data)
    except FileNotFoundError:
        raise InputError(f"{source}: no such file") from None
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{source}: not a safetensors file ({error})") from None
    # The library gives metadata only for a local path. It lies in the JSON that starts the file.
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    metadata = header.get("__metadata__") or {}
    if not {"entities", "relations"} <= set(tensors) <= set(LABELS_OF):
        raise InputError(
            f"{source} holds the tensors {sorted(tensors)}; expected entities, relations, "
            "and inverse_relations if the model has them"
        )
    arrays = {}
    for name, tensor in tensors.items():
        theirs = read_labels(metadata, LABELS_OF[name], source)
        shape = (len(theirs), *tensors["entities"].shape[-1:])
        if tensor.shape != shape or tensor.ndim != 2 or not tensor.numel():
            raise InputError(
                f"{source}: {name} has the shape {tuple(tensor.shape)}; expected a row for each "
                f"of the {len(theirs):,} {LABELS_OF[name]}, of one length in all tensors"
            )
        if not tensor.is_floating_point():
            raise InputError(f"{source}: {name} holds {tensor.dtype}; expected floats")
        ours = labels.entities if name == "entities" else labels.relations
        rows = pc.index_in(ours, theirs)
        if rows.null_count:
            raise InputError(
                f"{source}: {LABELS_OF[name]} lacks {rows.null_count:,} of the graph's labels, "
                f"such as {ours.filter(rows.is_null())[0].as_py()!r}"
            )
        arrays[name] = tensor.float().numpy()[rows.to_numpy()]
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
