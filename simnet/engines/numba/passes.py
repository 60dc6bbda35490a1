"""The forward and backward passes, as vector code for one design."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from simnet.engines.numba import layout as at
from simnet.engines.numba.layout import Layer, Layout
from simnet.engines.numba.vector import (
    WIDTH,
    Memory,
    Offset,
    Register,
    Vector,
    blocks,
    constant,
    fold,
    interleave,
    loop,
)

Source = Callable[[Offset], Vector]
"""From a unit's index to its activity, repeated for every unit that it feeds."""

_UNROLLED = 10
"""A layer of up to so many vectors is written out in full."""
_SATURATED = 30.0
_ROUNDER = 1.5 * 2**23
_EXP2 = (1.0, 0.693147004, 0.240222424, 0.0555073358, 0.00967151299, 0.00132647273)
"""A polynomial for 2**f on -0.5..0.5, within 2e-7."""
_STEP = 0x9E3779B9
_FLOOR = 1e-30
"""Added to a decaying velocity for free. It keeps clear of denormals, which some processors handle slowly."""


class Frame(NamedTuple):
    """Where one pattern's values lie."""

    inputs: Source
    controls: Source
    shift: Offset
    """From `layout.activity` to its own activities."""
    net_input: Callable[[Offset], Vector] | None
    """The first layer's, vector by vector, if a sparse layer has worked it out."""


class Tile(NamedTuple):
    layer: Layer
    first: Offset
    width: int

    def weight(self, row: Offset, vector: int) -> Offset:
        slot = self.first * self.layer.rows + row * self.width + vector
        return self.layer.start + slot * (self.layer.planes * WIDTH)

    def spans(self, start: Offset) -> list[Offset]:
        """The tile's vectors within a per-unit buffer."""
        return [start + (self.first + vector) * WIDTH for vector in range(self.width)]


def logistic(net: Vector) -> Vector:
    limit = _SATURATED * math.log2(math.e)
    power = net.fma(-math.log2(math.e), 1e-18).at_least(-limit).at_most(limit)  # no square below may be a denormal
    rounded = power + _ROUNDER  # the nearest whole number now sits in the low bits
    f = power - (rounded - _ROUNDER)
    square = f * f
    low, middle, high = (f.fma(_EXP2[i + 1], _EXP2[i]) for i in (0, 2, 4))
    scale = rounded.bits("shl", 23).bits("add", 127 << 23)
    return 1.0 / square.fma(square.fma(high, middle), low).fma(scale, 1.0)


class Passes:
    def __init__(self, builder: Any, layout: Layout, space: Memory, held: bool) -> None:
        """`held` adds EWC's penalty."""
        self.held = held
        self.builder, self.layout, self.design, self.space = builder, layout, layout.design, space
        self.zero, self.one = constant(builder, -0.0), constant(builder, 1)  # adding -0 compiles to nothing

    def setting(self, which: int) -> Vector:
        return self.space.repeated(which * WIDTH, self.layout.networks)  # both halves can then share an AVX2 register

    def stored(self, start: Offset) -> Source:
        return lambda unit: self.space.repeated(start + unit * self.layout.networks, self.layout.networks)

    def activity(self, index: int, frame: Frame) -> Offset:
        return self.layout.activity[index] + frame.shift

    def each_vector(self, layer: Layer) -> Iterator[Offset]:
        for vector in loop(self.builder, layer.vectors, unroll=_UNROLLED):
            yield vector * WIDTH

    def tiles(self, layer: Layer) -> Iterator[Tile]:
        for tile, width in blocks(self.builder, layer.vectors, layer.tile, unroll=_UNROLLED // layer.tile):
            yield Tile(layer, tile * layer.tile, width)

    def gather(self, rows: list[Memory], count: int, into: Memory) -> None:
        """Copy one row for each network into a per-unit buffer."""
        networks = self.layout.networks
        for chunk, vectors in blocks(self.builder, self.layout.vectors(count), networks, unroll=3):
            for i, vector in enumerate(interleave([row[chunk * WIDTH] for row in rows])[:vectors]):
                into[(chunk * networks + i) * WIDTH] = vector

    def rows(self, index: int, *frames: Frame) -> Iterator[tuple[Offset, list[Vector]]]:
        """Each row of a layer, with its input in each frame. Every sum over rows runs in this order."""
        layer = self.layout.layers[index]
        sources = [self.stored(self.activity(index - 1, frame)) if index else frame.inputs for frame in frames]
        yield layer.rows - 1, [self.one for _ in frames]
        for control in loop(self.builder, self.design.controls):
            yield layer.below + control, [frame.controls(control) for frame in frames]
        for unit in loop(self.builder, layer.below):
            yield unit, [source(unit) for source in sources]

    def net_input(self, index: int, tile: Tile, frame: Frame, previous: Frame | None) -> list[Vector]:
        """Given the `previous` pattern, its update is made in the same sweep, where it fills the sums' idle time."""
        if frame.net_input and not index:
            return [frame.net_input(span) for span in tile.spans(0)]
        sums, update = [Register(self.zero) for _ in range(tile.width)], previous and self._updater(index, tile)
        for row, (x, *before) in self.rows(index, frame, *([previous] if previous else [])):
            for vector, total in enumerate(sums):
                weight = update(row, vector, before[0]) if update else self.space[tile.weight(row, vector)]
                total.set(weight.fma(x, total.get()))
        return [total.get() for total in sums]

    def forward(self, frame: Frame, previous: Frame | None, learning: bool) -> Iterator[tuple[Tile, list[Vector]]]:
        """Work out every layer's activity, and hand on the outputs, tile by tile."""
        for index, layer in enumerate(self.layout.layers):
            for tile in self.tiles(layer):
                activities = []
                places = zip(tile.spans(self.activity(index, frame)), tile.spans(self.layout.noise[index]))
                for net, (place, counter) in zip(self.net_input(index, tile, frame, previous), places):
                    if learning and self.design.noise:
                        net = self._uniform(self.space[counter]).fma(self.setting(at.NOISE), net)
                    activity = logistic(net)
                    if self.design.clip:
                        activity = activity.at_least(self.setting(at.CLIP)).at_most(1.0 - self.setting(at.CLIP))
                    self.space[place] = activity
                    activities.append(activity)
                if layer is self.layout.layers[-1]:
                    yield tile, activities

    def _uniform(self, counter: Vector) -> Vector:
        """Within ±0.5: each unit hashes a counter of its own."""
        x = counter.bits("add", _STEP)
        for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
            x = x.bits("xor", x.bits("lshr", shift)).bits("mul", factor)
        return x.bits("lshr", 9).bits("or_", 127 << 23) - 1.5

    def advance_noise(self) -> None:
        for layer, start in zip(self.layout.layers, self.layout.noise):
            for span in self.each_vector(layer):
                self.space[start + span] = self.space[start + span].bits("add", _STEP)

    def error(self, activity: Vector, low: Vector, high: Vector) -> Vector:
        return activity.at_least(low).at_most(high) - activity

    def output_delta(self, tile: Tile, activities: list[Vector]) -> None:
        """The highest rate is folded in here, once, and every delta below inherits it."""
        spans = map(tile.spans, (self.layout.low, self.layout.high, self.layout.delta[-1]))
        for activity, low, high, place in zip(activities, *spans):
            slope = activity * (1.0 - activity)
            if self.design.entropy:
                slope = slope.at_least(self.setting(at.ENTROPY))
            error = self.error(activity, self.space[low], self.space[high])
            self.space[place] = error * self.setting(at.RATE) * slope

    def own_delta(self, index: int, place: Offset) -> Vector:
        """A delta at its own layer's rate."""
        return self.space[place] * self.setting(at.GAINS + index) if self.design.layered else self.space[place]

    def _updater(self, index: int, tile: Tile) -> Callable[[Offset, int, Vector], Vector]:
        """A function that moves one vector of weights, and returns them."""
        layer, space, momentum = tile.layer, self.space, self.setting(at.MOMENTUM)
        deltas = [self.own_delta(index, place) for place in tile.spans(self.layout.delta[index])]

        def update(row: Offset, vector: int, x: Vector) -> Vector:
            place = tile.weight(row, vector)
            weight = space[place]
            velocity = deltas[vector].fma(x, space[place + WIDTH].fma(momentum, _FLOOR))
            if self.held:
                distance = space[place + layer.stiffness + WIDTH] - weight
                velocity = space[place + layer.stiffness].fma(distance, velocity)
            if layer.mask:
                velocity = velocity * space[place + layer.mask]
            space[place] = weight = weight + velocity
            space[place + WIDTH] = velocity
            return weight

        return update

    def backward(self, deltas: Sequence[Offset], frame: Frame) -> None:
        """From the outputs' deltas, the last of `deltas`, to all the others."""
        layout, space = self.layout, self.space
        for index in range(len(layout.layers) - 1, 0, -1):
            layer = layout.layers[index]
            for block, count in blocks(self.builder, layer.below, layout.units, unroll=32 // layout.units):
                sums = [self._sent_back(layer, block * layout.units + i, deltas[index]) for i in range(count)]
                activity = space[self.activity(index - 1, frame) + block * WIDTH]
                message = fold(sums + [self.zero] * (layout.units - count), layout.networks)
                space[deltas[index - 1] + block * WIDTH] = message * (activity * (1.0 - activity))

    def _sent_back(self, layer: Layer, row: Offset, deltas: Offset) -> Vector:
        """A row's weights times the deltas, summed but for a last `fold`.

        However many networks share a vector, column `j` goes to partial sum `j % 16`, and then the upper half of the
        sums is added to the lower until one is left. So every arrangement gives the same bits.
        """
        networks, stretch = self.layout.networks, math.lcm(layer.tile, self.layout.networks)
        parts = [Register(self.zero) for _ in range(min(networks, layer.vectors))]
        for i, count in blocks(self.builder, layer.vectors, stretch, unroll=_UNROLLED // stretch):
            for first in range(0, count, layer.tile):
                tile = Tile(layer, i * stretch + first, min(layer.tile, count - first))
                for vector, place in enumerate(tile.spans(deltas)):
                    part = parts[(first + vector) % networks]
                    part.set(self.space[tile.weight(row, vector)].fma(self.space[place], part.get()))
        sums = [part.get() for part in parts]
        while networks := networks // 2:
            for i, upper in enumerate(sums[networks:]):
                sums[i] += upper
            del sums[networks:]
        return sums[0]
