"""The largest of four matrix products: a convolution and its max pool, on 4×4 patches.

On a CPU the products would be written to memory and read back many times, so there they are fused in Numba.
"""

import functools
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from simnet.compiling import cached

_TAPS = 16
_BLOCK = 512
"""Patches that stay in the level-1 cache while every channel uses them."""
_fused = functools.partial(cached, functools.partial(numba.njit, nogil=True, fastmath={"reassoc", "contract"}))


def pooled_product(kernels: Tensor, patches: Tensor) -> Tensor:
    """From kernels (group, corner, channel, tap) and patches (group, tap, patch) to (group, channel, patch)."""
    if kernels.device.type == "cpu":
        return Fused.apply(kernels.contiguous(), patches.contiguous())
    return plain(kernels, patches)


def plain(kernels: Tensor, patches: Tensor) -> Tensor:
    return torch.bmm(kernels.flatten(1, 2), patches).unflatten(1, (4, -1)).max(1).values


class Fused(torch.autograd.Function):
    """Only the winning corner is sent a gradient, and only the kernels need one."""

    @staticmethod
    def forward(context: Any, kernels: Tensor, patches: Tensor) -> Tensor:
        best = torch.empty((len(kernels), kernels.shape[2], patches.shape[2]))
        context.patches, context.winners = patches.numpy(), np.empty(best.shape, np.uint8)
        _forward(kernels.detach().numpy(), context.patches, best.numpy(), context.winners)
        return best

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        result = torch.zeros((len(gradient), 4, gradient.shape[1], _TAPS))
        for group, each in enumerate(gradient):
            _backward(each.contiguous().numpy(), context.patches[group], context.winners[group], result.numpy()[group])
        return result, None


@_fused
def _forward(kernels: np.ndarray, patches: np.ndarray, best: np.ndarray, winners: np.ndarray) -> None:
    block, sums = np.zeros((_TAPS, _BLOCK), np.float32), np.empty((4, _BLOCK), np.float32)
    for group in range(len(patches)):
        for start in range(0, patches.shape[2], _BLOCK):
            _load(patches[group], start, block)
            for channel in range(kernels.shape[2]):
                for corner in range(4):
                    kernel = kernels[group, corner, channel]
                    for i in range(_BLOCK):
                        total = np.float32(0)
                        for tap in range(_TAPS):
                            total += kernel[tap] * block[tap, i]
                        sums[corner, i] = total
                top, won = best[group, channel, start : start + _BLOCK], winners[group, channel, start:]
                for i in range(len(top)):
                    upper, lower = max(sums[0, i], sums[1, i]), max(sums[2, i], sums[3, i])
                    left, right = np.uint8(sums[1, i] > sums[0, i]), np.uint8(2 + (sums[3, i] > sums[2, i]))
                    top[i], won[i] = max(upper, lower), right if lower > upper else left


@_fused
def _backward(gradient: np.ndarray, patches: np.ndarray, winners: np.ndarray, result: np.ndarray) -> None:
    block = np.zeros((_TAPS, _BLOCK), np.float32)
    sent = np.zeros((4, _BLOCK), np.float32)
    for start in range(0, patches.shape[1], _BLOCK):
        _load(patches, start, block)
        for channel in range(len(gradient)):
            given, won = gradient[channel, start : start + _BLOCK], winners[channel, start:]
            for corner in range(4):
                for i in range(len(given)):
                    sent[corner, i] = given[i] * np.float32(won[i] == corner)
            for tap in range(_TAPS):
                a = b = c = d = np.float32(0)
                for i in range(_BLOCK):
                    x = block[tap, i]
                    a, b, c, d = a + sent[0, i] * x, b + sent[1, i] * x, c + sent[2, i] * x, d + sent[3, i] * x
                for corner, total in enumerate((a, b, c, d)):
                    result[corner, channel, tap] += total


@_fused
def _load(patches: np.ndarray, start: int, block: np.ndarray) -> None:
    """The next patches, and zeros past the last."""
    for tap in range(_TAPS):
        row = patches[tap, start : start + _BLOCK]
        for i in range(len(row)):
            block[tap, i] = row[i]
        block[tap, len(row) :] = 0
