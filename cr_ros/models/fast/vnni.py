"""Exact products of bytes by torch's private oneDNN operators, on processors with VNNI."""

import functools

import torch
from torch import Tensor

from cr_ros.models.fast import probing

ZERO = 128  # Inputs are unsigned.


class Weights:
    def __init__(self, rounded: Tensor, scales: Tensor) -> None:
        self._packed = torch.ops.onednn.qlinear_prepack(rounded.view(torch.int8), None)
        self._scales = scales
        self._zeros = torch.zeros(len(scales), dtype=torch.long)

    def __call__(self, rows: Tensor) -> Tensor:
        """The sums of products, each times its column's scale."""
        weights = (self._packed, self._scales, self._zeros)
        y: Tensor = torch.ops.onednn.qlinear_pointwise(
            rows, 1.0, ZERO, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return y


@functools.cache
def works() -> bool:
    """Without VNNI, oneDNN adds pairs of products in 16 bits, and large ones come out wrong."""
    rows = (probing.sample(8, 64) * 127 + ZERO).byte()
    weights = (probing.sample(16, 64) * 127).char()
    wanted = (rows.float() - ZERO) @ weights.float().T
    return probing.agrees(lambda: Weights(weights, torch.ones(16))(rows), wanted, tolerance=1e-6)
