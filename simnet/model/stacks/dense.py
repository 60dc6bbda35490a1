"""Stacks of networks as one computation. Every parameter's first axis is the network."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from curricula import InputError
from simnet.model.models import Dense, Model

CACHED = 2_400_000
"""On a CPU, a batch goes through in slices whose widest layer has about this many floats, to stay in cache."""

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"logistic": torch.sigmoid, "elu": F.elu, "relu": F.relu}


def resolve_device(device: str | None) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device is 'cuda', but PyTorch finds no GPU: use device 'cpu'")
    return torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(np.ascontiguousarray(array), device=device)


class DenseStack:
    """Per layer: the weights from the units below, then the rows of the control units and of one or two biases."""

    def __init__(self, model: Dense) -> None:
        self.model = model
        self.widest = max(model.sizes[1:])

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        parts = []
        for matrix, below in zip(self.model.shape.split(flat), self.model.sizes):
            parts += [matrix[:, :below], matrix[:, below:]]
        return parts

    def arrange(self, targets: Tensor) -> Tensor:
        """Targets in the order of `forward`'s outputs."""
        return targets

    def forward(self, parameters: list[Tensor], x: Tensor, control: Tensor) -> Tensor:
        """From x (network, context, sample, input) and control (network, context, unit)."""
        networks, contexts, samples, _ = x.shape
        control = F.pad(control, (0, parameters[1].shape[1] - self.model.controls), value=1.0)
        layers = list(zip(parameters[::2], parameters[1::2]))
        for i, (weights, offsets) in enumerate(layers):
            drive = torch.bmm(x.view(networks, contexts * samples, -1), weights).view(networks, contexts, samples, -1)
            net = drive + torch.bmm(control, offsets)[:, :, None]
            x = _ACTIVATIONS[self.model.activation](net) if i < len(layers) - 1 else torch.sigmoid(net)
        return x


def default_start(model: Model, uniform: np.ndarray, output_bias: float) -> None:
    """Scale draws within ±1 as PyTorch's layers do: by the root of the fan-in, which it reads off axis 1."""
    if isinstance(model, Dense):
        for matrix, below in zip(model.shape.split(uniform), model.sizes):
            matrix[:, :below] /= math.sqrt(below)
            matrix[:, below:-1] /= math.sqrt(max(model.controls, 1))
            matrix[:, -1] /= math.sqrt(below)
        return
    layers = model.layers(uniform)
    for i, (weights, biases) in enumerate(layers):
        root = math.sqrt(math.prod(weights.shape[2:]) if i < 4 else model.controls)
        weights /= root
        biases /= root
    layers[3][1][:] += output_bias
