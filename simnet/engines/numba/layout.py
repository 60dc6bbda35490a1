"""Where everything lies in a thread's workspace.

A vector holds `units` units of each of `networks` networks, so unit `u` of network `n` is element
`u * networks + n` of a layer.
"""

import functools
import json
from dataclasses import asdict, dataclass

import numpy as np

from simnet.engines.numba.vector import WIDTH
from simnet.model.architecture import Shape

SETTINGS = RATE, MOMENTUM, ENTROPY, CLIP, NOISE, PULL, PROJECTION = range(7)
SCALE = len(SETTINGS)
GAINS = SCALE + 1
"""The workspace starts with one vector for each setting, one for a sparse layer's scale, and each layer's gain."""

PLACE = np.dtype([(name, "i4") for name in ("weight", "lane", "mask", "stiffness", "trace", "layer")])
"""A weight is at `weight + lane * network`. Its mask, stiffness and trace are distances from there, or 0 for none.

The Fisher information lies at twice the distance of the stiffness, which is its product with the phase's pull.
"""

SHORT_LIST = 8
"""A sparse layer pads lists of up to so many inputs to one length, which spares a mispredicted branch."""


@dataclass(frozen=True)
class Design:
    """All that a kernel is compiled for. A feature that is off leaves no instruction behind."""

    sizes: tuple[int, ...]
    controls: int
    networks: int
    sparse: int
    """For a sparse first layer, the most inputs that are on in one pattern. Otherwise 0."""
    tile: int
    """The most vectors of a layer that are held in registers at once. It changes no result."""
    masked: tuple[bool, ...]
    layered: bool
    """Whether layers have rates of their own."""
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
    stiffness: int
    """The distance to its stiffness under EWC, or 0. Its anchor is one vector further."""


class Layout:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.shape = Shape(design.sizes, design.controls)
        self.networks = design.networks
        self.units = WIDTH // self.networks
        self.size = (GAINS + len(self.shape.blocks)) * WIDTH
        above = design.sizes[1:]
        self.chunks = padded(2 * padded(above[0], self.units)) // WIDTH
        self.row_size = self.chunks * WIDTH * (1 + design.masked[0])
        self.table_size = self.shape.blocks[0][0] * self.row_size
        """One network's sparse layer, in rows of `chunks` vectors and perhaps as many of mask."""
        self.layers = [self._layer(i) for i in range(len(self.shape.blocks))]
        self.end_of_weights = self.size
        self.rows = self._take(2 * self.chunks * WIDTH * self.networks)
        """Room for two sparse rows of every network."""
        self.stimulus = self._per_unit(padded(design.sizes[0], self.units) + design.controls)
        self.activity = [self._per_unit(size) for size in above]
        self.frame_size = self.size - self.stimulus
        """Inputs, controls and activities are there twice: for one pattern, and for the next."""
        self._take(self.frame_size)
        self.delta = [self._per_unit(size) for size in above]
        self.low, self.high = self._per_unit(above[-1]), self._per_unit(above[-1])
        self.totals = [self._per_unit(above[-1]) for _ in range(4)]
        self.noise = [self._per_unit(size * design.noise) for size in above]
        self.messages = [[self._per_unit(size) for size in above] for _ in design.projected[1:]]
        self.members = [self._per_unit(above[-1]) for _ in design.projected[1:]]
        self.input_stride = 1 + 2 * design.sparse if design.sparse else padded(design.sizes[0])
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
        if self.design.sparse and not i:
            start, mask = self._take(self.table_size * self.networks), self.chunks * WIDTH * masked
            return Layer(start, self.shape.sizes[i], rows, vectors, -(-vectors // tiles), 0, mask, 0)
        planes, mask = 2 + masked, 2 * WIDTH * masked
        size = rows * vectors * planes * WIDTH
        start, stiffness = self._take(size * (1 + 2 * ewc)), size * ewc
        return Layer(start, self.shape.sizes[i], rows, vectors, -(-vectors // tiles), planes, mask, stiffness)

    @functools.cached_property
    def places(self) -> np.ndarray:
        """Each parameter's PLACE."""
        places = np.zeros(self.shape.size, PLACE)
        for index, (layer, place) in enumerate(zip(self.layers, self.shape.split(places))):
            rows, columns = np.indices(place.shape)
            if layer.planes:
                vector, unit = np.divmod(columns, self.units)
                first = vector // layer.tile * layer.tile
                slot = first * layer.rows + rows * np.minimum(layer.tile, layer.vectors - first) + vector - first
                place["weight"], place["lane"] = layer.start + slot * layer.planes * WIDTH + unit * self.networks, 1
            else:
                place["weight"], place["lane"] = layer.start + rows * self.row_size + columns, self.table_size
                place["trace"] = layer.vectors * self.units
            place["mask"], place["stiffness"], place["layer"] = layer.mask, layer.stiffness, index
        return places

    def workspace(self) -> np.ndarray:
        """Zeroed memory that starts on a cache line."""
        raw = np.zeros(self.size + WIDTH, np.float32)
        space = raw[-raw.ctypes.data % 64 // 4 :][: self.size]
        for at, start, stop in zip(self.members, self.design.projected, self.design.projected[1:]):
            space[at + start * self.networks : at + stop * self.networks] = 1
        return space
