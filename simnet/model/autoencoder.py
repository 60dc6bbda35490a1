"""The multitask paper's convolutional autoencoder."""

import itertools
import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from curricula import Environment, InputError, Routing, checks
from simnet.model.base import Activity, BaseArchitecture, Model, require_torch
from simnet.model.initialisers import Initialiser
from simnet.model.outputs import OUTPUTS


@dataclass(frozen=True)
class Autoencoder(BaseArchitecture):
    """The multitask paper's convolutional network, for a `Routing` environment of square images.

    Its outer layers have so many `channels`, and `output_bias` is added to the outputs' initial bias.

    >>> simnet.Autoencoder(channels=5, output_bias=0).model(curricula.image_routing()).channels
    5
    """

    channels: int
    output_bias: float = -2.0
    """Added to the outputs' initial bias. Without it, wide networks tend to collapse to a blank image."""

    output = OUTPUTS["logistic"]

    def __post_init__(self) -> None:
        checks.settle(self, channels=checks.integer("channels", self.channels, 1, 1024))
        checks.settle(self, output_bias=checks.number("output_bias", self.output_bias, -100, 100))

    def model(self, env: Environment, clip: float = 0.0, device: str | None = None) -> "Convolutional":
        side = math.isqrt(env.answers.shape[2])
        if not isinstance(env, Routing) or side**2 != env.answers.shape[2] or side % 4:
            raise InputError("an autoencoder needs a Routing environment of square images whose side divides by 4")
        counts = len(env.features), len(env.groups), env.controls.shape[1]
        return Convolutional(self.channels, side, *counts, self.output_bias, device)


@dataclass(frozen=True)
class Convolutional(Model):
    """Two convolutions with pools, and two transposed ones. Each has a map from the control units."""

    channels: int
    side: int
    images: int
    responses: int
    controls: int
    output_bias: float = -2.0
    device: str | None = None

    output, groups = OUTPUTS["logistic"], ()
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

    def layers(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        shapes = list(itertools.chain(*self.shapes))
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=-1)
        views = [part.reshape(*flat.shape[:-1], *shape) for part, shape in zip(parts, shapes)]
        return list(zip(views[::2], views[1::2]))

    def __str__(self) -> str:
        return "convolutional"

    def initial(self, keys: np.ndarray, init: Initialiser) -> np.ndarray:
        for i, (weights, biases) in enumerate(self.layers(fan_in := np.empty(self.size))):
            weights[:] = biases[:] = math.prod(weights.shape[1:]) if i < 4 else self.controls  # as PyTorch reads it
        flat = init.draw(keys, self.layers, fan_in)
        self.layers(flat)[3][1][:] += self.output_bias
        return flat

    def activity(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray) -> Activity:
        return self.stack().fetched(flat, stimuli, controls, self.device)

    def stack(self) -> Any:
        require_torch()
        from simnet.model.stacks.convolution import ConvolutionalStack

        return ConvolutionalStack(self)

    def header(self) -> dict[str, Any]:
        return asdict(self) | {"device": None}

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> "Convolutional":
        return cls(**header)

    def seconds_per_sample(self) -> float:
        return 2e-8 * self.units
