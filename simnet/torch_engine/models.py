"""Stacks of networks as one computation. Every parameter's first axis is the network."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from curricula import InputError
from simnet import threads
from simnet.bodies import Activity, Body, Convolutional, Dense

CACHED = 800_000
"""On a CPU, a batch goes through in slices whose widest layer has about this many floats, to stay in cache."""

_ACTIVATIONS = {"logistic": torch.sigmoid, "elu": F.elu, "relu": F.relu}


def resolve_device(device: str | None) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device is 'cuda', but PyTorch finds no GPU: use device 'cpu'")
    return torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(np.ascontiguousarray(array), device=device)


class DenseStack:
    """Per layer: the weights from the units below, then the rows of the control units and of one or two biases."""

    def __init__(self, body: Dense) -> None:
        self.body = body
        self.widest = max(body.sizes[1:])

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        parts = []
        for matrix, below in zip(self.body.shape.split(flat), self.body.sizes):
            parts += [matrix[:, :below], matrix[:, below:]]
        return parts

    def forward(self, parameters: list[Tensor], x: Tensor, control: Tensor) -> Tensor:
        """From x (network, context, sample, input) and control (network, context, unit)."""
        networks, contexts, samples, _ = x.shape
        control = F.pad(control, (0, parameters[1].shape[1] - self.body.controls), value=1.0)
        layers = list(zip(parameters[::2], parameters[1::2]))
        for i, (weights, offsets) in enumerate(layers):
            drive = torch.bmm(x.view(networks, contexts * samples, -1), weights).view(networks, contexts, samples, -1)
            net = drive + torch.bmm(control, offsets)[:, :, None]
            x = _ACTIVATIONS[self.body.activation](net) if i < len(layers) - 1 else torch.sigmoid(net)
        return x


class Maps(NamedTuple):
    hidden: list[Tensor]
    drive: Tensor
    outputs: Tensor


class ConvolutionalStack:
    """Networks are the groups of a grouped convolution, with channels last in memory."""

    def __init__(self, body: Convolutional) -> None:
        self.body = body
        self.widest = body.images * body.channels * body.side**2

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        return list(itertools.chain(*self.body.layers(flat)))

    def forward(self, parameters: list[Tensor], x: Tensor, control: Tensor) -> Tensor:
        return self.maps(parameters, x, control).outputs.flatten(3)

    def maps(self, parameters: list[Tensor], x: Tensor, control: Tensor) -> Maps:
        """Each map is (network, context, sample, ...). Where `x` has one context, its first convolution serves all."""
        body, (networks, contexts, _), samples = self.body, control.shape, x.shape[2]
        weights, biases, wide, quarter = parameters[0:8:2], parameters[1:8:2], body.channels, body.side // 4
        biases[0] = biases[0].view(networks, body.images, wide).sum(1)  # a bias commutes with the pool and the sum
        offsets = [
            torch.baddbmm(bias[:, None], control, matrix).view(networks, contexts, 1, channels, side, side) + own[:, None, None, :, None, None]
            for matrix, bias, own, (channels, side) in zip(parameters[8::2], parameters[9::2], biases, body.maps)
        ]

        def pooled(below: Tensor, kernels: Tensor, groups: int) -> Tensor:
            """From and to (context, sample, y, x, network, channel)."""
            images = below.flatten(0, 1).flatten(3).permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)
            result = F.max_pool2d(F.conv2d(images, kernels.flatten(0, 1), padding=1, groups=groups), 2)
            return result.permute(0, 2, 3, 1).unflatten(3, (networks, -1)).unflatten(0, (-1, samples))

        def rectified(net: Tensor, offset: Tensor, *order: int) -> Tensor:
            return (net + offset.permute(order).contiguous()).relu_()

        images = x.unflatten(3, (body.images, body.side, body.side)).permute(1, 2, 4, 5, 0, 3)
        summing = torch.eye(wide, device=x.device).repeat(body.images, 1)
        first = rectified(pooled(images, weights[0], networks * body.images) @ summing, offsets[0], 1, 2, 4, 5, 0, 3)
        code = rectified(pooled(first, weights[1], networks), offsets[1], 1, 2, 4, 5, 0, 3).permute(4, 0, 1, 2, 3, 5)
        # A transposed convolution of kernel 2 and stride 2 is a matrix product that makes four pixels of one.
        # They stay together as extra axes until the very end.
        net = torch.bmm(code.reshape(networks, -1, body.CODE), weights[2].permute(0, 1, 3, 4, 2).flatten(2))
        net = net.view(networks, contexts, samples, quarter, quarter, 2, 2, wide)
        third = rectified(net, offsets[2].view(networks, contexts, 1, wide, quarter, 2, quarter, 2), 0, 1, 2, 4, 6, 5, 7, 3)
        net = torch.bmm(third.view(networks, -1, wide), weights[3].flatten(2))
        net = net.view(networks, contexts * samples, quarter, quarter, 2, 2, body.responses, 2, 2)
        drive = net.permute(0, 1, 6, 2, 4, 7, 3, 5, 8).reshape(networks, contexts, samples, -1, body.side, body.side)
        hidden = [first.permute(4, 0, 1, 2, 3, 5), code, third.permute(0, 1, 2, 3, 5, 4, 6, 7)]
        return Maps(hidden, drive, torch.sigmoid(drive + offsets[3]))


Stack = DenseStack | ConvolutionalStack


def default_start(body: Body, uniform: np.ndarray, output_bias: float) -> np.ndarray:
    """Scale draws within ±1 as PyTorch's layers do: by the root of the fan-in, which it reads off axis 1."""
    if isinstance(body, Dense):
        for matrix, below in zip(body.shape.split(uniform), body.sizes):
            matrix[:, :below] /= math.sqrt(below)
            matrix[:, below:-1] /= math.sqrt(max(body.controls, 1))
            matrix[:, -1] /= math.sqrt(below)
        return uniform
    layers = body.layers(uniform)
    for i, (weights, biases) in enumerate(layers):
        root = math.sqrt(math.prod(weights.shape[2:]) if i < 4 else body.controls)
        weights /= root
        biases /= root
    layers[3][1][:] += output_bias
    return uniform


def convolutional_activity(body: Convolutional, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray) -> Activity:
    """Hidden units come in the order (y, x, channel)."""
    device, stack = resolve_device(body.device), ConvolutionalStack(body)
    parameters = [tensor(part, device) for part in stack.split(flat)]
    control = tensor(controls, device).expand(len(flat), -1, -1)
    sizes = [channels * side**2 for channels, side in (*body.maps, body.maps[-1])]
    results = [torch.empty((len(flat), len(controls), len(stimuli), size), device=device) for size in sizes]
    step = max(1, CACHED // (stack.widest * len(flat))) if device.type == "cpu" else 512
    with torch.no_grad():
        for start in range(0, len(stimuli), step):
            threads.check_stop()
            x = tensor(stimuli[start : start + step], device).expand(len(flat), 1, -1, -1)
            hidden, drive, outputs = stack.maps(parameters, x, control)
            for result, part in zip(results, (*hidden, drive, outputs)):
                result[:, :, start : start + step].view(part.shape).copy_(part)
    *layers, drive_array, output_array = (result.cpu().numpy() for result in results)
    return Activity(layers, drive_array, output_array)
