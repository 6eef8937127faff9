"""A model of one's own: RotatE (Sun et al., 2019), with a Euclidean distance.

mithridate graph audit DATA --model examples/rotate.py:RotatE
"""

import torch

from mithridate.graph import Model


class RotatE(Model):
    parts = 2  # a row holds complex numbers, each as two columns
    distance = True
    defaults = {"lr": 1, "n3": 0, "negatives": 126}  # noqa: RUF012

    def query(self, given, relations, shared):
        real, imaginary = given[:, 0::2], given[:, 1::2]
        angles = relations[:, 0::2] + relations[:, 1::2]
        cos, sin = angles.cos(), angles.sin()
        return torch.stack([real * cos - imaginary * sin, real * sin + imaginary * cos], 2).flatten(
            1
        )
