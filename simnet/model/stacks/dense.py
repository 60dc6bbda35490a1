"""A stack of dense networks."""

import functools
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from simnet.model.stacks.base import Pass, Stack, Tensors, activate, tensor
from simnet.runtime import streams

if TYPE_CHECKING:
    from simnet.model.dense import Dense


@functools.cache
def _indices(units: tuple[int, ...], device: torch.device) -> Tensor:
    return tensor(np.array(units, np.int64), device)


class DenseStack(Stack):
    """Per layer: the weights from the units below and late inputs, then the rows of control units and of the biases."""

    model: "Dense"

    def __init__(self, model: "Dense") -> None:
        self.model, self.widest = model, max(model.sizes[1:])

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        edge = -self.model.shape.controls - 1
        return [part for matrix in self.model.shape.split(flat) for part in (matrix[:, :edge], matrix[:, edge:])]

    def _with_control_biases(self, flat: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
        """They come from the bias rows of `second`."""
        parts = self.split(flat)
        if self.model.control_biases:
            parts[1::2] = [np.hstack([a, b[:, -1:]]) for a, b in zip(parts[1::2], self.split(second)[1::2])]
        return parts

    def start(self, flat: np.ndarray, keys: np.ndarray, fresh: bool) -> list[np.ndarray]:
        """The control units' biases start as PyTorch's do, from the draws after the other parameters'."""
        draws = np.zeros((len(keys), 2 * self.model.size), np.float32)
        if fresh and self.model.control_biases:
            streams.fill_uniform(keys, np.ones(draws.shape[1]), draws)
            draws /= np.sqrt(self.model.shape.controls)
        return self._with_control_biases(flat, draws[:, self.model.size :])

    def like(self, flat: np.ndarray) -> list[np.ndarray]:
        return self._with_control_biases(flat, flat)

    def flatten(self, tensors: list[np.ndarray]) -> np.ndarray:
        if self.model.control_biases:
            tensors = list(tensors)
            tensors[1::2] = [np.hstack([each[:, :-2], each[:, -2:-1] + each[:, -1:]]) for each in tensors[1::2]]
        return super().flatten(tensors)

    def forward(self, parameters: list[Tensor], x: Tensor, control: Tensor, noise: list[Tensor] | None = None) -> Pass:
        model, below = self.model, x
        control = F.pad(control, (0, 1 + model.control_biases), value=1.0)
        result = Pass([], [], [])
        for index, (weights, offsets) in enumerate(zip(parameters[::2], parameters[1::2])):
            if late := model.shape.entering(index):
                below = torch.cat(
                    [below, x.index_select(3, _indices(tuple(late), x.device)).expand(*below.shape[:3], -1)], dim=3
                )
            drive = torch.bmm(below.flatten(1, 2), weights)
            net = drive.unflatten(1, below.shape[1:3]) + torch.bmm(control, offsets)[:, :, None]
            result.nets.append(net + noise[index] if noise else net)
            result.inputs.extend([below, control[:, :, None]])
            if index < len(model.sizes) - 2:
                below = activate(model.activation, result.nets[-1], model.clip)
                result.hidden.append(below)
        return result

    def activity(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray, device: torch.device) -> Tensors:
        parameters = [tensor(each, device) for each in self.start(flat, np.zeros(len(flat), np.uint64), fresh=False)]
        x = tensor(stimuli, device).expand(len(flat), 1, -1, -1)
        done = self.forward(parameters, x, tensor(controls, device).expand(len(flat), -1, -1))
        last = slice(self.model.sizes[-2])
        drive = done.inputs[-2][..., last] @ parameters[-2][:, None, last]
        return done.hidden, drive, self.outputs(done.nets[-1], self.model.clip)
