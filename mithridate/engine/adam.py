"""Adam with its state in plain sight, for checkpoints.

`torch.optim.Adam` runs the same kernel, but first imports torch's compiler, which takes seconds.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, tensors: Iterable[Tensor], weight_decay: float = 0) -> None:
        self.tensors, self.weight_decay = list(tensors), weight_decay
        self.means, self.squares = ([torch.zeros_like(t) for t in self.tensors] for _ in range(2))
        self.steps = [torch.zeros((), device=tensor.device) for tensor in self.tensors]

    def state(self, name: str) -> dict[str, Tensor]:
        kept = (*self.means, *self.squares, *self.steps)
        return {f"{name}.{number}": tensor for number, tensor in enumerate(kept)}

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], lr: float) -> None:
        adam(
            self.tensors,
            list(map(laid_out_as, self.tensors, gradients)),
            self.means,
            self.squares,
            [],
            self.steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=lr,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )


def laid_out_as(tensor: Tensor, gradient: Tensor) -> Tensor:
    """The fused kernel walks both in the order of their memory."""
    is_alike = gradient.stride() == tensor.stride()
    return gradient if is_alike else torch.empty_like(tensor).copy_(gradient)
