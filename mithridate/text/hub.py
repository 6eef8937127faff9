"""Hugging Face models, by name or from a folder. None may bring code or pickled weights."""

import importlib.util
from pathlib import Path
from typing import Any

import torch

from mithridate.engine import luggage
from mithridate.engine.datasets import digest
from mithridate.engine.errors import InputError
from mithridate.engine.store import Store
from mithridate.engine.words import first_line

PREFIX = "hf:"
FILES = ["*.json", "*.safetensors", "*.txt", "*.model"]


def is_installed() -> bool:
    return importlib.util.find_spec("transformers") is not None


def folder_of(name: str) -> Path:
    """The model's folder. A name is looked for in the Hub's cache, and downloaded if missing."""
    if not is_installed():
        raise InputError(f"{name} needs the Hugging Face extra: pip install '.[hf]'")
    if (folder := Path(name).expanduser()).is_dir():
        return folder.absolute()
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, "config.json")
        if isinstance(cached, str) and is_whole(Path(cached).parent):
            return Path(cached).parent
        return Path(snapshot_download(name, allow_patterns=FILES, ignore_patterns="*/*"))
    except Exception as error:  # the Hub's client, and its HTTP library, have errors of their own
        reason = first_line(error)
        raise InputError(f"{name} is no folder, and cannot be downloaded: {reason}") from None


def is_whole(folder: Path) -> bool:
    """Another program, or an interrupted download, may have cached only some of the files."""
    words = ("tokenizer.json", "vocab.*", "*.model")
    return (folder / "model.safetensors").exists() and any(any(folder.glob(w)) for w in words)


def files_in(folder: Path) -> list[Path]:
    return sorted({file for pattern in FILES for file in luggage.found(folder).glob(pattern)})


def fingerprint(folder: Path) -> str:
    return digest([(file.name, Store.at(file).sha256()) for file in files_in(folder)])


def load(folder: Path, kind: str, device: torch.device) -> tuple[Any, Any]:
    """The tokenizer, and the float32 model as the transformers class `kind`, such as AutoModel."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = luggage.found(folder)
    safely: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safely)
        model, loading = getattr(transformers, kind).from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **safely
        )
    except Exception as error:
        reason = first_line(error)
        raise InputError(f"{folder}: cannot be loaded from safetensors files: {reason}") from None
    if kind != "AutoModel" and (missing := sorted(loading["missing_keys"])):
        raise InputError(
            f"{folder} has no trained {missing[0]}, so its answers would be random; "
            "name a model that was fine-tuned for this task"
        )
    return tokenizer, model.to(device).eval().requires_grad_(False)
