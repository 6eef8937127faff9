"""A Hugging Face model, run faster than it runs by itself, and to the same effect."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mithridate.engine.devices import affine, fast_dtype, tile_rows
from mithridate.engine.errors import InputError
from mithridate.text import hub

USUAL_WINDOW, NO_LIMIT = 512, 10**6
PROBE = "A short text, and a few more words after it."


class Product(nn.Module):
    """Takes the place of a linear layer, and multiplies the fastest way."""

    def __init__(self, layer: nn.Linear, first_only: bool, owner: "Transformer") -> None:
        super().__init__()
        self.weight, self.bias, self.first_only = layer.weight, layer.bias, first_only
        self.owner, self.products = owner, dict[torch.dtype, Callable[[Tensor], Tensor]]()

    def forward(self, vectors: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return nn.functional.linear(vectors, self.weight, self.bias)
        rows = vectors[:, :1] if self.first_only else vectors
        # With one row for each text, float32 costs little, and there rounding would matter most.
        dtype = self.owner.dtype if rows.ndim > 2 and rows.shape[1] > 1 else torch.float32
        if dtype not in self.products:
            bias = None if self.bias is None else self.bias.to(dtype)
            self.products[dtype] = affine(self.weight.to(dtype), bias)
        found = self.products[dtype](rows.flatten(0, -2))
        return found.view(*rows.shape[:-1], -1).expand(*vectors.shape[:-1], -1)


class Transformer:
    def __init__(self, folder: Path, kind: str, device: torch.device, window: int = 0) -> None:
        self.tokenizer, self.model = hub.load(folder, kind, device)
        if not self.tokenizer.is_fast:
            raise InputError(f"{folder} has no fast tokenizer, which is needed to place words")
        self.device, self.dtype = device, torch.float32
        places = getattr(self.model.config, "max_position_embeddings", None) or USUAL_WINDOW
        stated = self.tokenizer.model_max_length
        # RoBERTa and its kin keep their first positions for the padding.
        kept = getattr(getattr(self.model.base_model, "embeddings", None), "padding_idx", None)
        limit = stated if stated < NO_LIMIT else places - (0 if kept is None else kept + 1)
        self.window = min(window or limit, limit)
        self.tokenizer.truncation_side = "right"
        first_only = self.first_only_layers() if kind != "AutoModel" else set()
        for name, layer in list(self.model.named_modules()):
            if type(layer) is nn.Linear:
                self.model.set_submodule(name, Product(layer, layer in first_only, self))

    def first_only_layers(self) -> set[nn.Module]:
        """The layers whose outputs reach the logits only at the first token, as gradients show.

        In BERT and its kin, that is ten twelfths of the last block.
        """
        outputs: list[tuple[nn.Module, Tensor]] = []
        layers = [layer for layer in self.model.modules() if type(layer) is nn.Linear]
        hooks = [
            layer.register_forward_hook(lambda layer, _, output: outputs.append((layer, output)))
            for layer in layers
        ]
        ids = self.spans(PROBE)[0]
        with torch.enable_grad():
            score = self.logits_of(self.vectors(ids)).square().sum()
            outputs = [(layer, output) for layer, output in outputs if output.requires_grad]
            slopes = (
                torch.autograd.grad(score, [o for _, o in outputs], materialize_grads=True)
                if outputs
                else ()
            )
        for hook in hooks:
            hook.remove()
        verdicts = [
            (
                layer,
                slope.shape[:-1] == (1, len(ids)) and slope[:, 0].any() and not slope[:, 1:].any(),
            )
            for (layer, _), slope in zip(outputs, slopes, strict=True)
        ]
        # ALBERT's blocks share their layers, so every use must agree.
        return {layer for layer, yes in verdicts if yes} - {
            layer for layer, yes in verdicts if not yes
        }

    def spans(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids that the model reads, and the characters of each."""
        found = self.tokenizer(
            text, truncation=True, max_length=self.window, return_offsets_mapping=True
        )
        return found["input_ids"], found["offset_mapping"]

    def vectors(self, ids: list[int]) -> Tensor:
        embedding = self.model.get_input_embeddings()
        return embedding(torch.tensor([ids], device=self.device)).requires_grad_()

    def logits_of(self, vectors: Tensor) -> Tensor:
        return self.model(inputs_embeds=vectors).logits

    def gradient(self, ids: list[int], label: int) -> tuple[Tensor, Tensor]:
        """Of the label's log-probability, for each token's embedding; and the embeddings."""
        with torch.enable_grad():
            vectors = self.vectors(ids)
            score = self.logits_of(vectors).double().log_softmax(1)[0, label]
            (gradient,) = torch.autograd.grad(score, vectors)
        return gradient[0], self.model.get_input_embeddings().weight

    @torch.inference_mode()
    def apply(
        self, texts: Sequence[str], take: Callable[[Any], Tensor], rough: bool = False
    ) -> Tensor:
        """What `take` makes of each text's output. Equal inputs run once, and none is padded.

        If `rough`, the linear layers multiply in bfloat16 where the hardware does that fast.
        """
        self.dtype = fast_dtype(self.device) if rough else torch.float32
        rows = self.tokenizer(
            list(texts),
            truncation=True,
            max_length=self.window,
            return_attention_mask=False,
            return_token_type_ids=False,
        )["input_ids"]
        by_length: dict[int, list[tuple[int, ...]]] = {}
        for ids in dict.fromkeys(map(tuple, rows)):
            by_length.setdefault(len(ids), []).append(ids)
        found, places = [], dict[tuple[int, ...], int]()
        for length, group in by_length.items():
            places |= {ids: i for i, ids in enumerate(group, len(places))}
            count = -(-len(group) * length // tile_rows(self.device))
            for batch in torch.tensor(group, device=self.device).chunk(count):
                with torch.autocast(self.device.type, torch.bfloat16, self.dtype != torch.float32):
                    found.append(take(self.model(input_ids=batch)))
        return torch.cat(found)[[places[tuple(ids)] for ids in rows]]
