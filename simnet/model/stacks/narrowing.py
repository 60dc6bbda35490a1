"""A 3×3 convolution from many channels to few: one matrix product for all nine taps, and then a sum of their shifts."""

import functools
import itertools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simnet.model.stacks.base import tensor


def convolve(kernels: Tensor, planes: Tensor) -> Tensor:
    """From kernels (network, to, from, 3, 3) and square planes (network, from, image, pixel), with a border of 0."""
    taps = torch.bmm(kernels.permute(0, 3, 4, 1, 2).flatten(1, 3), planes.flatten(2))
    return _Shifted.apply(taps.view(len(planes), 9, -1, *planes.shape[2:]))


@functools.cache
def _shifts(pixels: int, device: torch.device) -> list[tuple[slice, slice, Tensor]]:
    """For each tap: the pixels that it serves, those that it reads, and 0 where it would wrap round an edge."""
    side, shifts = math.isqrt(pixels), []
    for down, across in itertools.product((-1, 0, 1), repeat=2):
        far = down * side + across
        served, read = slice(max(0, -far), pixels - max(0, far)), slice(max(0, far), pixels - max(0, -far))
        column = np.arange(pixels)[served] % side + across
        shifts.append((served, read, tensor(((column >= 0) & (column < side)).astype(np.float32), device)))
    return shifts


class _Shifted(torch.autograd.Function):
    """Autograd's own gradient of these slices would fill nine whole copies."""

    @staticmethod
    def forward(context: Any, taps: Tensor) -> Tensor:
        total = torch.zeros_like(taps[:, 0])
        for tap, (served, read, inside) in zip(taps.unbind(1), _shifts(taps.shape[-1], taps.device)):
            total[..., served].addcmul_(tap[..., read], inside)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        taps = gradient.new_zeros((len(gradient), 9, *gradient.shape[1:]))
        for tap, (served, read, inside) in zip(taps.unbind(1), _shifts(taps.shape[-1], taps.device)):
            tap[..., read].addcmul_(gradient[..., served], inside)
        return taps
