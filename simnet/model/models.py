"""What a network's parameters mean: how they are laid out, and the activity that they give."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from curricula import Environment, InputError, Routing
from curricula.coding import Scale
from simnet.model.architecture import Architecture, Autoencoder, Shape


class Activity(NamedTuple):
    """Each array is (network, context, stimulus, unit)."""

    hidden: list[np.ndarray]
    drive: np.ndarray
    """The outputs' input from the last hidden layer, before the control term and the bias: the paper's z."""
    outputs: np.ndarray


@dataclass(frozen=True)
class Dense:
    sizes: tuple[int, ...]
    controls: int
    activation: str
    clip: float

    @property
    def shape(self) -> Shape:
        return Shape(self.sizes, self.controls)

    @property
    def size(self) -> int:
        return self.shape.size

    @property
    def units(self) -> int:
        return sum(self.sizes[1:])

    @property
    def inputs(self) -> int:
        return self.sizes[0]

    def for_inputs(self, flat: np.ndarray, scale: Scale) -> np.ndarray:
        """From parameters for a table's values, those that give the same answers for its activities on `scale`."""
        if not scale.changed.any():
            return flat
        first = self.shape.split(flat := flat.copy())[0]
        first[:, -1] += scale.offset.astype(float) @ first[:, : self.inputs]
        first[:, : self.inputs] *= scale.span[:, None]
        return flat

    def layers(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of (weights, biases). Control units are the last rows of the weights."""
        return [(matrix[..., :-1, :], matrix[..., -1, :]) for matrix in self.shape.split(flat)]

    def activity(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray) -> Activity:
        return self.onward(flat, 0, stimuli[None, None], controls)

    def onward(self, flat: np.ndarray, layer: int, below: np.ndarray, controls: np.ndarray) -> Activity:
        """The activity above `layer`, given its own."""
        above = []
        for index, matrix in list(enumerate(self.shape.split(flat)))[layer:]:
            rows = below.reshape(len(below), -1, self.sizes[index])
            drive = (rows @ matrix[:, : self.sizes[index]]).reshape(len(flat), *below.shape[1:-1], -1)
            below = self.activate(index + 1, drive + self.offset(matrix, controls))
            above.append(below)
        return Activity(above[:-1], drive, above[-1])

    def offset(self, matrix: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """A layer's input from the control units and its bias."""
        return (controls @ matrix[:, len(matrix[0]) - 1 - self.controls : -1] + matrix[:, -1:])[:, :, None]

    def activate(self, layer: int, net: np.ndarray) -> np.ndarray:
        """Overwrites `net`."""
        if self._kind(layer) != "logistic":
            leak = np.expm1(np.minimum(net, 0)) if self.activation == "elu" else 0
            return np.maximum(net, leak, out=net)
        with np.errstate(over="ignore"):
            np.exp(np.negative(net, out=net), out=net)
        np.reciprocal(np.add(net, 1, out=net), out=net)
        return np.clip(net, self.clip, 1 - self.clip, out=net) if self.clip else net

    def slope(self, layer: int, activity: np.ndarray) -> np.ndarray:
        if self._kind(layer) == "logistic":
            return activity * (1 - activity)
        return np.minimum(activity, 0) + 1 if self.activation == "elu" else np.sign(activity)

    def _kind(self, layer: int) -> str:
        return self.activation if layer < len(self.sizes) - 1 else "logistic"


@dataclass(frozen=True)
class Convolutional:
    channels: int
    side: int
    images: int
    responses: int
    controls: int
    device: str | None = None

    CODE = 4
    """Channels of the narrowest layer."""

    @property
    def maps(self) -> list[tuple[int, int]]:
        """Each layer's (channels, side)."""
        half = (self.channels, self.side // 2)
        return [half, (self.CODE, self.side // 4), half, (self.responses, self.side)]

    @property
    def shapes(self) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
        """(weights, biases) of the four convolutions, as PyTorch lays them out, then of the four control maps."""
        wide, first = self.channels, self.images * self.channels
        return [
            ((first, 1, 3, 3), (first,)),
            ((self.CODE, wide, 3, 3), (self.CODE,)),
            ((self.CODE, wide, 2, 2), (wide,)),
            ((wide, self.responses, 2, 2), (self.responses,)),
            *(((self.controls, channels * side**2), (channels * side**2,)) for channels, side in self.maps),
        ]

    @property
    def size(self) -> int:
        return sum(map(math.prod, itertools.chain(*self.shapes)))

    @property
    def units(self) -> int:
        return sum(channels * side**2 for channels, side in self.maps)

    @property
    def inputs(self) -> int:
        return self.images * self.side**2

    def for_inputs(self, flat: np.ndarray, scale: Scale) -> np.ndarray:
        """Images are never scaled."""
        return flat

    def layers(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        shapes = list(itertools.chain(*self.shapes))
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=-1)
        views = [part.reshape(*flat.shape[:-1], *shape) for part, shape in zip(parts, shapes)]
        return list(zip(views[::2], views[1::2]))

    def activity(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray) -> Activity:
        require_torch()
        from simnet.model.stacks.convolution import convolutional_activity

        return convolutional_activity(self, flat, stimuli, controls)


Model = Dense | Convolutional


def model_of(env: Environment, architecture: Architecture | Autoencoder, clip: float, device: str | None) -> Model:
    controls = env.controls.shape[1]
    if isinstance(architecture, Architecture):
        return Dense(architecture.shape(env).sizes, controls, architecture.activation, clip)
    side = math.isqrt(env.answers.shape[2])
    if not isinstance(env, Routing) or side**2 != env.answers.shape[2] or side % 4:
        raise InputError("an autoencoder needs a Routing environment of square images whose side divides by 4")
    return Convolutional(architecture.channels, side, len(env.features), len(env.groups), controls, device)


def require_torch() -> None:
    try:
        import torch  # noqa: F401
    except ImportError:
        raise InputError('this needs PyTorch, the extra "torch": in the clone, run pip install ".[torch]"') from None
