"""Users' files of weights, which are safetensors."""

import json
from typing import Any

from mithridate.engine.errors import InputError
from mithridate.engine.options import Location
from mithridate.engine.store import Store, shown


def read_tensors(location: "Location | Store") -> tuple[dict[str, Any], dict[str, str]]:
    """The torch tensors and the metadata of a user's safetensors file."""
    import safetensors.torch

    file = location if isinstance(location, Store) else Store.at(location)
    source = str(file) if isinstance(location, Store) else shown(location)
    try:
        data = file.read()
        tensors = safetensors.torch.load(data)
    except FileNotFoundError:
        raise InputError(f"{source}: no such file") from None
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{source}: not a safetensors file ({error})") from None
    return tensors, header_and_body(data)[0].get("__metadata__") or {}


def header_and_body(data: bytes) -> tuple[dict[str, Any], memoryview]:
    """The library gives a file's metadata only for a local path."""
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end]), memoryview(data)[end:]


def check_export(location: Location) -> None:
    """Refuse to put weights in the place of anything but other weights."""
    file = Store.at(location)
    if file.is_folder() or (file.exists() and file.head(9)[8:] not in (b"", b"{")):
        raise InputError(f"{shown(location)} exists and is no weights file; export elsewhere")
