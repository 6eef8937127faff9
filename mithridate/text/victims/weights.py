"""A trained network as one safetensors file, with its design, symbols and classes as metadata."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import torch

from mithridate.engine import luggage, specs
from mithridate.engine.datasets import digest
from mithridate.engine.errors import InputError
from mithridate.engine.store import Store
from mithridate.engine.weights import header_and_body, read_tensors
from mithridate.text.victims.designs import find_design
from mithridate.text.victims.network import Trained


def write_weights(file: Store, victim: Trained) -> None:
    shape = {key: value for key, value in specs.values(victim.design).items() if key != "glove"}
    metadata = {
        "mithridate_model": specs.spell(victim.design.name, shape),
        "symbols": json.dumps(victim.encoding.symbols),
        "classes": json.dumps(victim.classes),
    }
    arrays = {name: tensor.cpu().numpy() for name, tensor in victim.network.state_dict().items()}
    file.write_arrays(arrays, metadata)


@dataclass(frozen=True)
class Stored:
    file: Store
    chunk: ClassVar[int] = 128

    @cached_property
    def key(self) -> str:
        """Not of the file's header, in which the metadata stand in any order."""
        header, body = header_and_body(self.file.read())
        return digest(header, bytes(body))

    def load(self, device: torch.device) -> Trained:
        tensors, metadata = read_tensors(luggage.stored(self.file))
        try:
            design = find_design(metadata["mithridate_model"])
            symbols, classes = (
                [*map(str, json.loads(metadata[k]))] for k in ("symbols", "classes")
            )
            with torch.device("meta"):  # so that a false size costs no memory
                network = design.build(len(symbols), len(classes))
            network.load_state_dict({k: v.float() for k, v in tensors.items()}, assign=True)
        except (KeyError, ValueError, TypeError, RuntimeError):
            raise InputError(f"{self.file} is no text model from --export") from None
        network = network.to(device).eval().requires_grad_(False)
        return Trained(design, design.encoding(symbols), network, classes)
