"""Where everything lies in a thread's workspace.

A vector holds `units` units of each of `networks` networks, so unit `u` of network `n` is element
`u * networks + n` of a layer. The split depends on the shape alone. That fixes the order of every sum, and so a
network's result does not depend on its neighbours.
"""

import json
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from simnet.architecture import Shape
from simnet.numba_engine.vector import WIDTH

SETTINGS = RATE, MOMENTUM, ENTROPY, CLIP, NOISE, PULL, PROJECTION = range(7)
"""The workspace starts with one vector for each of these."""

_FAST_BYTES = 40_000
"""Weights and velocities that fit a level-1 cache, with room to spare."""


@dataclass(frozen=True)
class Design:
    """All that a kernel is compiled for. A feature that is off leaves no instruction behind."""

    sizes: tuple[int, ...]
    controls: int
    tile: int
    """The most vectors of a layer that are held in registers at once."""
    masked: tuple[bool, ...]
    entropy: bool
    clip: bool
    noise: bool
    ewc: bool
    projected: tuple[int, ...]
    """For PCGrad, the boundaries of the response groups. Otherwise empty."""

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def loads(text: str) -> "Design":
        return Design(**{k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(text).items()})  # type: ignore[arg-type]


def padded(count: int, multiple: int = WIDTH) -> int:
    return -(-count // multiple) * multiple


def networks_per_vector(shape: Shape) -> int:
    """The split with the least estimated time for one network's update."""

    def cost(networks: int) -> float:
        units = WIDTH // networks
        vectors = sum(rows * padded(columns, units) // units for rows, columns in shape.blocks)
        spill = 1.0 if vectors * 128 <= _FAST_BYTES else 1.6 if vectors * 128 <= 700_000 else 3.0
        waiting = 100 * len(shape.blocks) + 2 * sum(shape.sizes[1:-1]) * (units > 1)
        return (2 * vectors * spill + waiting) / networks * (1 + 0.02 * networks)

    return min((1, 2, 4, 8, 16), key=cost)


@dataclass(frozen=True)
class Layer:
    """A layer of weights. Memory runs through tiles, then rows, then a tile's vectors, then planes."""

    start: int
    below: int
    rows: int
    vectors: int
    tile: int
    planes: int
    mask: int
    """The distance from a weight to its 0/1 plasticity, or 0 for none. Its velocity is one vector away."""
    fisher: int
    """The distance to its Fisher information, or 0. Its anchor is one vector further."""


class Layout:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.shape = Shape(design.sizes, design.controls)
        self.networks = networks_per_vector(self.shape)
        self.units = WIDTH // self.networks
        self.size = len(SETTINGS) * WIDTH
        self.layers = [self._layer(i) for i in range(len(self.shape.blocks))]
        above = design.sizes[1:]
        self.stimulus_size = (padded(design.sizes[0], self.units) + padded(design.controls, self.units)) * self.networks
        self.stimuli = self._take(2 * self.stimulus_size)
        """Two buffers of inputs and controls: this pattern's and the next one's."""
        self.net = self._per_unit(above[0])
        self.activity = [self._per_unit(size) for size in above]
        self.delta = [self._per_unit(size) for size in above]
        self.low, self.high = self._per_unit(above[-1]), self._per_unit(above[-1])
        self.totals = [self._per_unit(above[-1]) for _ in range(4)]
        self.noise = [self._per_unit(size * design.noise) for size in above]
        self.messages = [[self._per_unit(size) for size in above] for _ in design.projected[1:]]
        self.members = [self._per_unit(above[-1]) for _ in design.projected[1:]]
        self.input_stride = padded(design.sizes[0])
        self.bound_stride = padded(above[-1])
        self.lesson_stride = 2 * self.bound_stride + padded(design.controls)
        """A lesson is its low bounds, its high bounds and its controls."""

    def _take(self, floats: int) -> int:
        self.size += floats
        return self.size - floats

    def _per_unit(self, count: int) -> int:
        return self._take(self.vectors(count) * WIDTH)

    def vectors(self, count: int) -> int:
        return padded(count, self.units) // self.units

    def _layer(self, i: int) -> Layer:
        rows, columns = self.shape.blocks[i]
        vectors, masked, ewc = self.vectors(columns), self.design.masked[i], self.design.ewc
        tiles = -(-vectors // self.design.tile)
        planes = 2 + masked + 2 * ewc
        start = self._take(rows * vectors * planes * WIDTH)
        mask, fisher = 2 * WIDTH * masked, (2 + masked) * WIDTH * ewc
        return Layer(start, self.shape.sizes[i], rows, vectors, -(-vectors // tiles), planes, mask, fisher)

    @cached_property
    def places(self) -> np.ndarray:
        """For each parameter of the first network, the offsets of its (weight, mask, Fisher information); 0 is none."""
        places = []
        for layer, (rows, columns) in zip(self.layers, self.shape.blocks):
            vector, unit = np.divmod(np.arange(columns), self.units)
            first = vector // layer.tile * layer.tile
            width = np.minimum(layer.tile, layer.vectors - first)
            slot = first * rows + np.arange(rows)[:, None] * width + vector - first
            weight = (layer.start + slot * layer.planes * WIDTH + unit * self.networks).ravel()
            places.append(np.stack([weight, *((weight + far) * (far > 0) for far in (layer.mask, layer.fisher))], 1))
        return np.concatenate(places).astype(np.int32)

    def workspace(self) -> np.ndarray:
        """Zeroed memory that starts on a cache line."""
        raw = np.zeros(self.size + WIDTH, np.float32)
        space = raw[-raw.ctypes.data % 64 // 4 :][: self.size]
        for at, start, stop in zip(self.members, self.design.projected, self.design.projected[1:]):
            space[at + start * self.networks : at + stop * self.networks] = 1
        return space
