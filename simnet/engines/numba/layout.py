"""Where everything lies in a thread's workspace.

A vector holds `units` units of each of `networks` networks, so unit `u` of network `n` is element
`u * networks + n` of a layer.
"""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from simnet.engines.numba.vector import WIDTH
from simnet.formulas import Tree
from simnet.learning.losses import Loss
from simnet.learning.update import Update
from simnet.model.activations import Activation
from simnet.model.measures import MEASURES
from simnet.model.outputs import Output
from simnet.model.shape import Shape

SCALE, STEP, LEFT, CHOSEN, OWN_WEIGHT, MEMORY_WEIGHT, COOLING, SETTINGS = range(8)
"""The workspace starts with a vector for each of these: a sparse layer's scale, the count of updates, the lessons left,
whether a hook applies to the lane, the weights of its own lessons and of its memory, 1 over its memory's temperature,
and then each setting."""

PLACE = np.dtype([(name, "i4") for name in ("weight", "lane", "mask", "trace")])
"""A weight is at `weight + lane * network`. Its mask and trace are distances from there, or 0 for none."""

SHORT_LIST = 8
"""A sparse layer pads lists of up to so many inputs to one length, which spares a mispredicted branch."""
FEW_FRAMES, MANY_FRAMES = 16, 128
"""The patterns of a batch whose activities are kept at once: many if zeros are skipped, or the weights are `_LARGE`."""
_LARGE = 100_000
_NARROW_TILE = 5
"""With many frames, a tile's deltas then stay in the level-1 cache."""
_MOST_AT_ONCE = 8
MOST_STEPS = 256
"""For one call of a kernel, before they are rounded up to whole batches."""
Spans = tuple[tuple[int, int], ...]


class Registers(NamedTuple):
    """What a processor has room for. It changes no result."""

    total: int
    per_vector: int
    tile: int
    """The most vectors of a layer that are held at once."""

    def at_once(self, width: int, count: int) -> int:
        """How many of `count` patterns, or rows, have a tile's sums in registers together."""
        return evenly(count, min(_MOST_AT_ONCE, (self.total - 1) // (self.per_vector * width + 1)))


@dataclass(frozen=True)
class Design:
    """All that a kernel is compiled for. A feature that is off leaves no instruction behind."""

    shape: Shape
    activation: Activation
    output: Output
    losses: tuple[Loss, ...]
    update: Update | None
    """`None` for the fused step: momentum alone, after each pattern, with the rate folded into the deltas."""
    batch: int
    networks: int
    sparse: int
    """For a sparse first layer, the most inputs that are on in one pattern. Otherwise 0."""
    skipping: tuple[bool, ...]
    """For each layer of units but the outputs, whether a batch's sums skip its zeros. It changes no result."""
    registers: Registers
    masked: tuple[bool, ...]
    still_biases: tuple[bool, ...]
    """For each layer, whether no network ever changes its biases."""
    layered: bool
    """Whether, in the fused step, layers have rates of their own."""
    clip: bool
    noise: bool
    projected: bool
    """Whether PCGrad acts between the response groups."""
    groups: Spans
    classes: Spans
    """The response groups whose answer is their largest output."""
    sided: bool
    """Whether any other output has 0/1 targets."""
    weighted: bool
    """Whether lessons have loss weights."""
    drawn: bool
    """Whether each network has an environment of its own."""
    logged: bool
    """Whether each trial's outputs are kept."""
    permuted: bool
    """Whether each lesson shows its inputs in its context's order."""
    rehearses: bool
    """Whether a batch from the lane's memory may follow each of its own."""
    project: Tree | None
    """The formula that joins those two batches' gradients, unless they are just added."""

    @property
    def batched(self) -> bool:
        """Whether a step can take several patterns."""
        return self.batch > 1 or self.rehearses

    @property
    def slots(self) -> int:
        """Those of a lane's order that one step takes."""
        return self.batch * (1 + self.rehearses)


def padded(count: int, multiple: int = WIDTH) -> int:
    """Rounded up."""
    return -(-count // multiple) * multiple


def evenly(count: int, most: int) -> int:
    """The size of the fewest even shares of `count` that are no larger than `most`."""
    return -(-count // max(1, -(-count // most)))


def settings_of(layers: int, update: Update | None) -> tuple[str, ...]:
    """The settings that each lane has, in order. In the fused step, a layer's rate is a share of `rate`."""
    common = ("rate", "momentum", "loss", "batch", "clip", "noise", "pcgrad", *(f"rate {i}" for i in range(layers)))
    return tuple(dict.fromkeys((*common, *(update.settings if update else ()))))


@dataclass(frozen=True)
class Layer:
    """A layer of weights. Memory runs through tiles, then rows, then a tile's vectors."""

    index: int
    start: int
    below: int
    rows: int
    vectors: int
    tile: int
    spacing: int
    """From one vector of weights to the next, or 0 in a sparse layer."""
    mask: int
    """The distance from a weight to its 0/1 plasticity, or 0 for none."""


class Layout:
    """Offsets, in floats. A frame holds what is worked out for one pattern."""

    def __init__(self, design: Design) -> None:
        self.design, self.shape, self.networks = design, design.shape, design.networks
        self.units, above = WIDTH // self.networks, self.shape.sizes[1:]
        self.settings = settings_of(len(above), design.update)
        self.size = (SETTINGS + len(self.settings)) * WIDTH
        self.many = design.batched and (any(design.skipping) or self.shape.size * self.networks > _LARGE)
        self.frames = 2 if not design.batched else evenly(design.batch, MANY_FRAMES if self.many else FEW_FRAMES)
        self.planes = self._planes()
        """What is kept for each weight."""
        self.beside = 1 if design.batched else 1 + len(design.update.optimiser_state) if design.update else 2
        """So many planes lie side by side, vector by vector. Those that a pass does not read are best kept apart."""
        self.chunks = padded(2 * padded(above[0], self.units)) // WIDTH
        self.row_size = self.chunks * WIDTH * (1 + design.masked[0])
        self.table_size = self.shape.blocks[0][0] * self.row_size
        """One network's sparse layer, in rows of `chunks` vectors and perhaps as many of mask."""
        sizes = (rows * self.vectors(columns) * self._spacing(i) for i, (rows, columns) in enumerate(self.shape.blocks))
        self.plane_block = sum(sizes) | WIDTH  # an odd count of vectors uses all of the cache
        self.layers = [self._layer(i) for i in range(len(above))]
        self._take(WIDTH + self.plane_block * ((len(self.planes) - 1) // self.beside + (design.batched)))
        self.end_of_weights = self.size
        self.transposed = {each.index: self._transposed(each) for each in self.layers[1:] if design.batched}
        """A copy of each later layer's weights, through which a batch's errors are sent back."""
        self.rows = self._take(2 * self.chunks * WIDTH * self.networks)
        """Room for two sparse rows of every network."""
        self._lay_out_frames()
        self.totals = [self._per_unit(above[-1]) for _ in MEASURES]
        self.noise = [self._per_unit(size * design.noise) for size in above]
        self.group_values, self.group_totals = (self._per_unit(above[-1] * design.output.grouped) for _ in range(2))
        self.messages = [[self._per_unit(size) for size in above] for _ in design.groups if design.projected]
        self.members = [self._per_unit(above[-1]) for _ in self.messages]
        self.log_size = self.vectors(above[-1]) * WIDTH * design.logged
        self.log = self._take(self.log_size * (MOST_STEPS + 2 * design.slots))
        self.sides_seen = self._per_unit(above[-1] * design.drawn)
        self.input_stride = 1 + 2 * design.sparse if design.sparse else padded(self.shape.sizes[0])
        self.bound_stride = padded(above[-1])
        self.sides = 2 * self.bound_stride + padded(self.shape.controls + design.weighted)
        self.right = self.sides + self.bound_stride * design.sided
        self.permutation = self.right + 2 * len(design.classes)
        self.permuted = self._take(self.input_stride * self.networks * design.permuted)
        self.lesson_stride = padded(self.permutation + design.permuted)
        """A lesson is its low bounds, its high bounds, its controls and loss weight, its `sides`, and then for each
        group of classes the `right` unit and whether it is judged. Last is the row of inputs that holds its
        permutation."""
        self.memory_stride = self.sides + self.input_stride
        """A pattern in memory is a lesson as far as its sides, and then its inputs."""

    def _planes(self) -> tuple[str, ...]:
        if not (update := self.design.update):
            return "value", "velocity"
        sums = ["gradient"] * (self.design.batch > self.frames or self.design.rehearses)
        sums += ["reference"] * (self.design.project is not None) + ["fisher"] * ("fisher" in update.variables)
        return "value", *update.state, *sums

    def _lay_out_frames(self) -> None:
        above = self.shape.sizes[1:]
        self.stimulus = self._per_unit(self.shape.sizes[0])
        self.controls = self._per_unit(self.shape.controls + self.design.weighted)
        self.activity = [self._per_unit(size) for size in above]
        self.slopes = [self._per_unit(size * self.design.activation.needs_net) for size in above[:-1]]
        if not self.design.batched:  # one pattern's update is made as the next goes forward, so the two share the rest
            self._repeat_frame()
        self.delta = [self._per_unit(size) for size in above]
        self.low, self.high = self._per_unit(above[-1]), self._per_unit(above[-1])
        self.on = [self._take(padded(2 * padded(size, 64) // 64) * skips) for size, skips in self._skipped()]
        """For each layer of units that is skipped, a bit for each unit that is not 0."""
        if self.design.batched:
            self._take(WIDTH * ((self.size - self.stimulus) // WIDTH % 2 == 0))  # an odd stride uses all of the cache
            self._repeat_frame(spare=_MOST_AT_ONCE)
        self.on_in = [self._per_unit(padded(size) * skips * MANY_FRAMES // 32) for size, skips in self._skipped()]
        """Likewise, for every 32 frames and each unit, a bit for each frame."""

    def _skipped(self) -> list[tuple[int, bool]]:
        return list(zip(self.shape.sizes, self.design.skipping))

    def _repeat_frame(self, spare: int = 0) -> None:
        self.frame_size = self.size - self.stimulus
        self._take(self.frame_size * (self.frames - 1 + spare))

    def _take(self, floats: int) -> int:
        self.size += floats
        return self.size - floats

    def _per_unit(self, count: int) -> int:
        return self._take(self.vectors(count) * WIDTH)

    def vectors(self, count: int) -> int:
        """Those that so many units take."""
        return padded(count, self.units) // self.units

    def plane(self, name: str) -> int:
        """Its distance from a weight."""
        block, within = divmod(self.planes.index(name), self.beside)
        return block * self.plane_block + within * WIDTH

    def _spacing(self, i: int) -> int:
        return WIDTH * (self.beside + (self.design.masked[i] and not self.design.batched))

    def _tile(self, vectors: int, source: int) -> int:
        """For sums over the layer of units `source`."""
        if (*self.design.skipping, False)[source]:  # one pattern at a time leaves more registers
            return evenly(vectors, _NARROW_TILE)
        if self.design.update and not self.design.batched and self.design.registers.per_vector > 1:
            return 1  # a formula's settings and state need the other registers
        most = max(self.design.registers.tile, 3 * self.design.batched)  # a batch holds no deltas beside its sums
        return evenly(vectors, min(most, _NARROW_TILE if self.many else vectors))

    def _layer(self, i: int) -> Layer:
        (rows, columns), masked = self.shape.blocks[i], self.design.masked[i]
        vectors, below = self.vectors(columns), self.shape.sizes[i]
        tile = self._tile(vectors, i)
        if self.design.sparse and not i:
            start, mask = self._take(self.table_size * self.networks), self.chunks * WIDTH * masked
            return Layer(i, start, below, rows, vectors, tile, 0, mask)
        mask = self.beside * WIDTH if not self.design.batched else len(self.planes) * self.plane_block
        start = self._take(rows * vectors * self._spacing(i))
        return Layer(i, start, below, rows, vectors, tile, self._spacing(i), mask * masked)

    def _transposed(self, layer: Layer) -> Layer:
        rows, vectors = self.shape.sizes[layer.index + 1], self.vectors(layer.below)
        tile, start = self._tile(vectors, layer.index + 1), self._take(rows * vectors * WIDTH)
        return replace(layer, start=start, below=rows, rows=rows, vectors=vectors, tile=tile)

    @functools.cached_property
    def places(self) -> np.ndarray:
        """Each parameter's PLACE."""
        places = np.zeros(self.shape.size, PLACE)
        for layer, place in zip(self.layers, self.shape.split(places)):
            rows, columns = np.indices(place.shape)
            if layer.spacing:
                vector, unit = np.divmod(columns, self.units)
                first = vector // layer.tile * layer.tile
                slot = first * layer.rows + rows * np.minimum(layer.tile, layer.vectors - first) + vector - first
                place["weight"], place["lane"] = layer.start + slot * layer.spacing + unit * self.networks, 1
            else:
                place["weight"], place["lane"] = layer.start + rows * self.row_size + columns, self.table_size
                place["trace"] = layer.vectors * self.units
            place["mask"] = layer.mask
        return places

    def workspace(self) -> np.ndarray:
        """Zeroed memory that starts on a cache line."""
        raw = np.zeros(self.size + WIDTH, np.float32)
        space = raw[-raw.ctypes.data % 64 // 4 :][: self.size]
        space[self.group_totals :][: self.group_totals - self.group_values] = 1  # for the lanes past the last output
        for at, (start, stop) in zip(self.members, self.design.groups):
            space[at + start * self.networks : at + stop * self.networks] = 1
        return space
