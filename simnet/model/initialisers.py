"""Initial weights, layer by layer. Each is a function of a network's key alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from curricula import InputError, checks
from simnet.runtime import streams

Layers = Callable[[np.ndarray], list[tuple[np.ndarray, np.ndarray]]]
"""From flat parameters to views of each layer's (weights, biases)."""


class Initialiser(ABC):
    """A way to draw weights."""

    imposed = True
    """Whether it also replaces the initial weights that a user's module draws for itself."""

    @abstractmethod
    def draw(self, keys: np.ndarray, layers: Layers, fan_in: np.ndarray) -> np.ndarray:
        """(network, parameter). `fan_in` has each parameter's."""


@dataclass(frozen=True, init=False, repr=False)
class _ByLayer(Initialiser):
    sizes: tuple[float, ...]
    biases: float | None
    _fill: ClassVar[Callable[..., None]]

    def __init__(self, *sizes: float, biases: float | None = None) -> None:
        if not sizes:
            raise InputError(f"{type(self).__name__} needs a size for all layers, or one for each")
        start = None if biases is None else checks.number("biases", biases, -1e5, 1e5)
        checks.settle(self, sizes=tuple(checks.number("init", each) for each in sizes), biases=start)

    def __repr__(self) -> str:
        start = "" if self.biases is None else f", biases={self.biases:g}"
        return f"{type(self).__name__}({', '.join(f'{each:g}' for each in self.sizes)}{start})"

    def draw(self, keys: np.ndarray, layers: Layers, fan_in: np.ndarray) -> np.ndarray:
        views = layers(sizes := np.empty(len(fan_in)))
        if len(self.sizes) not in (1, len(views)):
            raise InputError(f"init lists {len(self.sizes)} layers, but the network has {len(views)} layers of weights")
        for i, (weights, biases) in enumerate(views):
            weights[...] = biases[...] = self.sizes[i % len(self.sizes)]
        type(self)._fill(keys, sizes, flat := np.empty((len(keys), len(sizes)), np.float32))
        for _, biases in layers(flat) if self.biases is not None else ():
            biases[...] = self.biases
        return flat


class Uniform(_ByLayer):
    """Uniform within ± a bound: one for all layers, or one for each. `biases` is their value, if they are not drawn.

    >>> Uniform(0.1, 0.5, biases=0)
    Uniform(0.1, 0.5, biases=0)
    """

    _fill = streams.fill_uniform


class Normal(_ByLayer):
    """Normal about 0, with one SD for all layers or one for each. `biases` is their value, if they are not drawn.

    >>> Normal(0.001, 0.1)
    Normal(0.001, 0.1)
    """

    _fill = streams.fill_normal


@dataclass(frozen=True, init=False, repr=False)
class Spread(Uniform):
    """What a rule's `spread` stands for."""

    imposed = False


@dataclass(frozen=True)
class FanIn(Initialiser):
    """Uniform within ± 1 / √(fan-in), as PyTorch's layers start."""

    imposed = False

    def draw(self, keys: np.ndarray, layers: Layers, fan_in: np.ndarray) -> np.ndarray:
        streams.fill_uniform(keys, np.ones(len(fan_in)), flat := np.empty((len(keys), len(fan_in)), np.float32))
        return np.divide(flat, np.sqrt(fan_in).astype(np.float32), out=flat)
