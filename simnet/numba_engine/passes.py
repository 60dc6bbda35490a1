"""The forward and backward passes, as vector code for one design."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from simnet.numba_engine import layout as at
from simnet.numba_engine.layout import Layer, Layout
from simnet.numba_engine.vector import WIDTH, Memory, Offset, Register, Vector, constant, fold, interleave, loop

Source = Callable[[Offset], Vector]
"""From a unit's index to its activity, repeated for every unit that it feeds."""

_SATURATED = 30.0
_ROUNDER = 1.5 * 2**23
_EXP2 = (1.0, 0.693147004, 0.240222424, 0.0555073358, 0.00967151299, 0.00132647273)
"""A polynomial for 2**f on -0.5..0.5, within 2e-7."""
_FLOOR = 1e-30
"""Added to a decaying velocity for free. It keeps clear of denormals, which some processors handle slowly."""


class Sources(NamedTuple):
    """What feeds a layer."""

    units: Source
    controls: Source


class Tile(NamedTuple):
    layer: Layer
    first: Offset
    width: int

    def weight(self, row: Offset, vector: int) -> Offset:
        slot = self.first * self.layer.rows + row * self.width + vector
        return self.layer.start + slot * (self.layer.planes * WIDTH)

    def spans(self, start: int) -> list[Offset]:
        """The tile's vectors within a per-unit buffer."""
        return [start + (self.first + vector) * WIDTH for vector in range(self.width)]


def logistic(net: Vector) -> Vector:
    power = (net * -math.log2(math.e)).at_least(-_SATURATED * math.log2(math.e)).at_most(_SATURATED * math.log2(math.e))
    rounded = power + _ROUNDER  # the nearest whole number now sits in the low bits
    f = power - (rounded - _ROUNDER)
    square = f * f
    low, middle, high = (f.fma(_EXP2[i + 1], _EXP2[i]) for i in (0, 2, 4))
    scale = rounded.bits("shl", 23).bits("add", 127 << 23)
    return 1.0 / square.fma(square.fma(high, middle), low).fma(scale, 1.0)


class Passes:
    def __init__(self, builder: Any, layout: Layout, space: Memory) -> None:
        self.builder, self.layout, self.design, self.space = builder, layout, layout.design, space
        self.zero, self.one = constant(builder, 0), constant(builder, 1)

    def setting(self, which: int) -> Vector:
        return self.space[which * WIDTH]

    def stored(self, start: Offset) -> Source:
        return lambda unit: self.space.repeated(start + unit * self.layout.networks, self.layout.networks)

    def below(self, index: int, stimulus: Sources) -> Sources:
        return Sources(self.stored(self.layout.activity[index - 1]), stimulus.controls) if index else stimulus

    def each_vector(self, layer: Layer) -> Iterator[Offset]:
        for vector in loop(self.builder, layer.vectors, unroll=10):
            yield vector * WIDTH

    def tiles(self, layer: Layer) -> Iterator[Tile]:
        whole, rest = divmod(layer.vectors, layer.tile)
        for tile in loop(self.builder, whole):
            yield Tile(layer, tile * layer.tile, layer.tile)
        if rest:
            yield Tile(layer, whole * layer.tile, rest)

    def gather(self, table: Memory, rows: list[Offset], count: int, start: Offset) -> None:
        """Copy one row of a table for each network into a per-unit buffer."""
        networks = self.layout.networks
        whole, rest = divmod(self.layout.vectors(count), networks)

        def copy(chunk: Offset, vectors: int) -> None:
            for i, vector in enumerate(interleave([table[row + chunk * WIDTH] for row in rows])[:vectors]):
                self.space[start + (chunk * networks + i) * WIDTH] = vector

        for chunk in loop(self.builder, whole, unroll=3):
            copy(chunk, networks)
        if rest:
            copy(whole, rest)

    def rows(self, layer: Layer, *sources: Sources, units: bool = True) -> Iterator[tuple[Offset, list[Vector]]]:
        """Each row of a layer with its input from each source. Every sum runs in this order."""
        yield layer.rows - 1, [self.one for _ in sources]
        for control in loop(self.builder, self.design.controls):
            yield layer.below + control, [source.controls(control) for source in sources]
        for unit in loop(self.builder, layer.below if units else 0):
            yield unit, [source.units(unit) for source in sources]

    def net_input(self, tile: Tile, sources: Sources) -> list[Vector]:
        sums = [Register(self.zero) for _ in range(tile.width)]
        for row, (x,) in self.rows(tile.layer, sources):
            for vector, total in enumerate(sums):
                total.set(self.space[tile.weight(row, vector)].fma(x, total.get()))
        return [total.get() for total in sums]

    def nets(self, index: int, tile: Tile, stimulus: Sources) -> list[Vector]:
        """A tile's net input. The first layer's has been worked out beforehand."""
        if index:
            return self.net_input(tile, self.below(index, stimulus))
        return [self.space[place] for place in tile.spans(self.layout.net)]

    def first_net_input(self, stimulus: Sources) -> None:
        for tile in self.tiles(self.layout.layers[0]):
            for place, net in zip(tile.spans(self.layout.net), self.net_input(tile, stimulus)):
                self.space[place] = net

    def activate(self, index: int, tile: Tile, nets: list[Vector], learning: bool) -> list[Vector]:
        activities = []
        for net, place, state in zip(nets, *map(tile.spans, (self.layout.activity[index], self.layout.noise[index]))):
            if learning and self.design.noise:
                net = self._uniform(state).fma(self.setting(at.NOISE), net)
            activity = logistic(net)
            if self.design.clip:
                activity = activity.at_least(self.setting(at.CLIP)).at_most(1.0 - self.setting(at.CLIP))
            self.space[place] = activity
            activities.append(activity)
        return activities

    def _uniform(self, place: Offset) -> Vector:
        """Within ±0.5: each unit hashes a counter of its own."""
        x = self.space[place] = self.space[place].bits("add", 0x9E3779B9)
        for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
            x = x.bits("xor", x.bits("lshr", shift)).bits("mul", factor)
        return x.bits("lshr", 9).bits("or_", 127 << 23) - 1.5

    def error(self, activity: Vector, low: Vector, high: Vector) -> Vector:
        return activity.at_least(low).at_most(high) - activity

    def output_delta(self, tile: Tile, activities: list[Vector]) -> None:
        """The rate is folded in here, once, and every delta below inherits it."""
        spans = map(tile.spans, (self.layout.low, self.layout.high, self.layout.delta[-1]))
        for activity, low, high, place in zip(activities, *spans):
            slope = activity * (1.0 - activity)
            if self.design.entropy:
                slope = slope.at_least(self.setting(at.ENTROPY))
            error = self.error(activity, self.space[low], self.space[high])
            self.space[place] = error * self.setting(at.RATE) * slope

    def updater(self, tile: Tile, deltas: list[Vector]) -> Callable[[Offset, int, Vector], tuple[Vector, Vector]]:
        """A function that moves one vector of weights, and returns them as (before, after)."""
        layer, space = tile.layer, self.space
        momentum, pull = self.setting(at.MOMENTUM), self.setting(at.PULL)

        def update(row: Offset, vector: int, x: Vector) -> tuple[Vector, Vector]:
            place = tile.weight(row, vector)
            before = space[place]
            velocity = deltas[vector].fma(x, space[place + WIDTH].fma(momentum, _FLOOR))
            if layer.fisher:
                velocity = (space[place + layer.fisher] * pull).fma(
                    space[place + layer.fisher + WIDTH] - before, velocity
                )
            if layer.mask:
                velocity = velocity * space[place + layer.mask]
            after = before + velocity
            space[place], space[place + WIDTH] = after, velocity
            return before, after

        return update

    def backward(self, index: int, deltas: list[int], sources: Sources | None) -> None:
        """Send deltas down one layer. Given `sources`, update its weights in the same sweep."""
        layout, layer, space, lower = self.layout, self.layout.layers[index], self.space, deltas[index - 1]
        several = layer.vectors > layer.tile
        for span in self.each_vector(layout.layers[index - 1]) if several else ():
            space[lower + span] = self.zero
        for tile in self.tiles(layer):
            upper = [space[place] for place in tile.spans(deltas[index])]
            update = self.updater(tile, upper)
            for block, count in self._blocks(layer.below):
                sums = [self.zero] * layout.units
                for i in range(count):
                    row = block * layout.units + i
                    x = sources and sources.units(row)
                    for vector, delta in enumerate(upper):
                        weight = update(row, vector, x)[0] if x else space[tile.weight(row, vector)]
                        sums[i] = weight.fma(delta, sums[i]) if vector else weight * delta
                activity = space[layout.activity[index - 1] + block * WIDTH]
                message = fold(sums, layout.networks) * (activity * (1.0 - activity))
                space[lower + block * WIDTH] = space[lower + block * WIDTH] + message if several else message
            for row, (x,) in self.rows(layer, sources, units=False) if sources else ():
                for vector in range(tile.width):
                    update(row, vector, x)

    def _blocks(self, rows: int) -> Iterator[tuple[Offset, int]]:
        whole, rest = divmod(rows, self.layout.units)
        for block in loop(self.builder, whole):
            yield block, self.layout.units
        if rest:
            yield whole, rest

    def update_first(self, current: Sources, following: Sources) -> None:
        """Update the first layer, and in the same sweep work out its net input for the next pattern."""
        for tile in self.tiles(self.layout.layers[0]):
            update = self.updater(tile, [self.space[place] for place in tile.spans(self.layout.delta[0])])
            sums = [Register(self.zero) for _ in range(tile.width)]
            for row, (x, next_x) in self.rows(tile.layer, current, following):
                for vector, total in enumerate(sums):
                    total.set(update(row, vector, x)[1].fma(next_x, total.get()))
            for place, total in zip(tile.spans(self.layout.net), sums):
                self.space[place] = total.get()
