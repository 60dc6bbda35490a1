"""A stack of the multitask paper's autoencoders.

Library convolutions are slow on so few channels. So activity is kept as (network, channel, context, sample, pixel),
and the layers are matrix products with long rows.
"""

import functools
import itertools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from simnet.model.stacks.base import CACHED, Pass, Stack, Tensors, tensor
from simnet.model.stacks.narrowing import convolve
from simnet.model.stacks.pooling import pooled_product
from simnet.runtime import threads

if TYPE_CHECKING:
    from simnet.model.autoencoder import Convolutional


@functools.cache
def _order(side: int, device: torch.device) -> Tensor:
    """Each output's pixel."""
    pixels = np.arange(side**2).reshape(side // 4, 2, 2, side // 4, 2, 2)
    return tensor(pixels.transpose(2, 5, 1, 4, 0, 3).ravel(), device)


class Maps(NamedTuple):
    hidden: list[Tensor]
    drive: Tensor
    net: Tensor


class ConvolutionalStack(Stack):
    """Its outputs are ordered by their place within 4×4 blocks."""

    model: "Convolutional"

    def __init__(self, model: "Convolutional") -> None:
        self.model = model
        self.widest = model.images * model.channels * model.side**2

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        return list(itertools.chain(*self.model.layers(flat)))

    def forward(self, parameters: list[Tensor], x: Tensor, control: Tensor, noise: list[Tensor] | None = None) -> Pass:
        return Pass([self.maps(parameters, x, control).net], [], [])

    def arrange(self, targets: Tensor) -> Tensor:
        images = targets.view(-1, self.model.side**2)
        ordered = images.gather(1, _order(self.model.side, targets.device).expand_as(images))
        return ordered.view(*targets.shape[:3], self.model.responses, 16, -1).movedim((1, 2), (-3, -2)).contiguous()

    def maps(self, parameters: list[Tensor], x: Tensor, control: Tensor) -> Maps:
        """Where `x` has one context, its first convolution serves them all."""
        model, (networks, contexts, _), samples = self.model, control.shape, x.shape[2]
        weights, biases, wide, half = parameters[0:8:2], parameters[1:8:2], model.channels, model.side // 2
        biases[0] = biases[0].view(networks, model.images, wide).sum(1)  # a bias commutes with the pool and the sum

        def offset(layer: int, *pixels: int) -> Tensor:
            """The control term and the bias, as (network, channel, *pixels[:-1], context, 1, pixels[-1])."""
            term = torch.baddbmm(parameters[9 + 2 * layer][:, None], control, parameters[8 + 2 * layer])
            term = term.view(networks, contexts, biases[layer].shape[1], -1) + biases[layer][:, None, :, None]
            return term.unflatten(3, pixels).movedim(1, -2).contiguous().unsqueeze(-2)

        images = F.pad(x.reshape(networks, -1, model.images, model.side, model.side), (1, 1, 1, 1))
        patches = (
            images.unfold(3, 4, 2).unfold(4, 4, 2).permute(0, 2, 5, 6, 1, 3, 4).reshape(networks * model.images, 16, -1)
        )
        pooled = pooled_product(weights[0].view(-1, wide, 3, 3), patches)
        first = (pooled.view(networks, model.images, wide, -1, samples, half**2).sum(1) + offset(0, half**2)).relu_()

        code = F.max_pool2d(convolve(weights[1], first.flatten(2, 3)).view(-1, half, half), 2)
        code = (code.view(networks, model.CODE, contexts, samples, -1) + offset(1, half**2 // 4)).relu_()

        # A transposed convolution of kernel 2 and stride 2 makes four pixels of one. They stay an axis of their own.
        net = torch.bmm(weights[2].flatten(2).mT, code.flatten(2)).view(networks, wide, 4, *code.shape[2:])
        third = (net + offset(2, 4, half**2 // 4)).relu_()
        drive = torch.bmm(weights[3].flatten(2).mT, third.flatten(2)).view(
            networks, model.responses, 16, *code.shape[2:]
        )
        return Maps([first, code, third], drive, drive + offset(3, 16, half**2 // 4))

    def activity(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray, device: torch.device) -> Tensors:
        model, parameters = self.model, [tensor(part, device) for part in self.split(flat)]
        control = tensor(controls, device).expand(len(flat), -1, -1)
        sizes = [channels * side**2 for channels, side in (*model.maps, model.maps[-1])]
        results = [control.new_empty((len(flat), len(controls), len(stimuli), size)) for size in sizes]
        step = max(1, CACHED // (self.widest * len(flat))) if device.type == "cpu" else 512
        pixels = _order(model.side, device).argsort()
        with torch.no_grad():
            for start in range(0, len(stimuli), step):
                threads.check_stop()
                x = tensor(stimuli[start : start + step], device).expand(len(flat), 1, -1, -1)
                hidden, drive, net = self.maps(parameters, x, control)
                parts = [part.movedim((-3, -2), (1, 2)) for part in (*hidden, drive, net.sigmoid())]
                images = [part.reshape(-1, model.side**2) for part in parts[-2:]]
                parts[-2:] = [
                    each.gather(1, pixels.expand_as(each)).view(part.shape) for each, part in zip(images, parts[-2:])
                ]
                for result, part in zip(results, parts):
                    result[:, :, start : start + step].view(part.shape).copy_(part)
        *layers, drives, outputs = results
        return layers, drives, outputs
