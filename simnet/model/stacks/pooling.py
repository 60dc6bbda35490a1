"""A 3×3 convolution of one plane, and its 2×2 max pool, on the 4×4 patches that each pool sees.

On a CPU the four corners' sums would be written to memory and read back many times, so there they are fused in Numba.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from simnet.runtime.compiling import cached

_BLOCK = 512
"""Patches that stay in the level-1 cache while every channel uses them."""


def _fused(function: Callable[..., Any]) -> Any:
    return cached(numba.njit(function, nogil=True, fastmath={"reassoc", "contract"}))


def pooled_product(kernels: Tensor, patches: Tensor) -> Tensor:
    """From kernels (group, channel, 3, 3) and patches (group, 16, patch) to (group, channel, patch)."""
    if kernels.device.type == "cpu":
        return Fused.apply(kernels.contiguous(), patches.contiguous())
    return plain(kernels, patches)


def plain(kernels: Tensor, patches: Tensor) -> Tensor:
    corners = torch.cat([F.pad(kernels, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)], dim=1)
    return torch.bmm(corners.flatten(2), patches).unflatten(1, (4, -1)).max(1).values


class Fused(torch.autograd.Function):
    """Only the winning corner is sent a gradient, and only the kernels need one."""

    @staticmethod
    def forward(context: Any, kernels: Tensor, patches: Tensor) -> Tensor:
        best = kernels.new_empty((*kernels.shape[:2], patches.shape[2]))
        context.patches, context.winners = patches.numpy(), np.empty(best.shape, np.uint8)
        for arrays in zip(kernels.detach().flatten(2).numpy(), context.patches, best.numpy(), context.winners):
            _forward(*arrays)
        return best

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        result = gradient.new_zeros((*gradient.shape[:2], 9))
        for each, *arrays in zip(gradient, context.patches, context.winners, result.numpy()):
            _backward(each.contiguous().numpy(), *arrays)
        return result.unflatten(2, (3, 3)), None


@_fused
def _forward(kernels: np.ndarray, patches: np.ndarray, best: np.ndarray, winners: np.ndarray) -> None:
    block, top, won = np.zeros(16 * _BLOCK, np.float32), np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.int32)
    for start in range(0, patches.shape[1], _BLOCK):
        _load(patches, start, block)
        for channel in range(len(kernels)):
            w = kernels[channel]
            k = w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8]
            for i in range(_BLOCK):
                a, b, c, d = _sum(k, block, 0, i), _sum(k, block, 1, i), _sum(k, block, 4, i), _sum(k, block, 5, i)
                upper, lower = max(a, b), max(c, d)
                top[i], won[i] = max(upper, lower), 2 + (d > c) if lower > upper else 0 + (b > a)
            own_best, own_winners = best[channel, start : start + _BLOCK], winners[channel, start:]
            for i in range(len(own_best)):
                own_best[i], own_winners[i] = top[i], won[i]


@_fused
def _backward(gradient: np.ndarray, patches: np.ndarray, winners: np.ndarray, result: np.ndarray) -> None:
    block, sent = np.zeros(16 * _BLOCK, np.float32), np.zeros((4, _BLOCK), np.float32)
    for start in range(0, patches.shape[1], _BLOCK):
        _load(patches, start, block)
        for channel in range(len(gradient)):
            given, won = gradient[channel, start : start + _BLOCK], winners[channel, start:]
            for corner in range(4):
                for i in range(len(given)):
                    sent[corner, i] = given[i] * np.float32(won[i] == corner)
            for row in range(3):
                left = middle = right = np.float32(0)
                pixels = block[4 * row * _BLOCK :]
                for i in range(_BLOCK):
                    left += _received(sent, pixels, 0, i)
                    middle += _received(sent, pixels, 1, i)
                    right += _received(sent, pixels, 2, i)
                for column, total in enumerate((left, middle, right)):
                    result[channel, 3 * row + column] += total


@_fused
def _sum(kernel: tuple[float, ...], block: np.ndarray, corner: int, i: int) -> np.float32:
    total = np.float32(0)
    for tap in range(9):
        total += kernel[tap] * block[(corner + tap // 3 * 4 + tap % 3) * _BLOCK + i]
    return total


@_fused
def _received(sent: np.ndarray, pixels: np.ndarray, column: int, i: int) -> np.float32:
    total = np.float32(0)
    for corner in range(4):
        total += sent[corner, i] * pixels[(column + corner // 2 * 4 + corner % 2) * _BLOCK + i]
    return total


@_fused
def _load(patches: np.ndarray, start: int, block: np.ndarray) -> None:
    """The next patches, and zeros past the last."""
    for pixel in range(16):
        row, place = patches[pixel, start : start + _BLOCK], block[pixel * _BLOCK : (pixel + 1) * _BLOCK]
        for i in range(len(row)):
            place[i] = row[i]
        place[len(row) :] = 0
