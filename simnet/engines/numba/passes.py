"""The forward and backward passes, as vector code for one design."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from simnet.engines.numba import functions
from simnet.engines.numba.layout import SETTINGS, Layer, Layout
from simnet.engines.numba.vector import (
    WIDTH,
    Memory,
    Offset,
    Register,
    Vector,
    blocks,
    constant,
    fold,
    integers,
    interleave,
    loop,
)
from simnet.runtime.streams import NOISE_HASH, NOISE_STEP

Source = Callable[[Offset], Vector]
"""From a unit's index to its activity, repeated for every unit that it feeds."""

_UNROLLED = 10
"""A layer of up to so many vectors is written out in full."""


class Frame(NamedTuple):
    """Where one pattern's values lie."""

    inputs: Source
    controls: Source
    shift: Offset
    """From `layout.activity` and `layout.slopes` to its own."""
    delta_shift: Offset = 0
    """Likewise for its deltas and its bounds."""
    position: Offset = 0
    """In its batch."""
    slot: Offset = 0
    """In this call of the kernel."""
    net_input: Callable[[Offset], Vector] | None = None
    """The first layer's, vector by vector, if a sparse layer has worked it out."""


class Tile(NamedTuple):
    """Some neighbouring vectors of a layer's units."""

    layer: Layer
    first: Offset
    width: int

    def weight(self, row: Offset, vector: int) -> Offset:
        """Where a vector of weights lies."""
        slot = self.first * self.layer.rows + row * self.width + vector
        return self.layer.start + slot * self.layer.spacing

    def spans(self, start: Offset) -> list[Offset]:
        """The tile's vectors within a per-unit buffer."""
        return [start + (self.first + vector) * WIDTH for vector in range(self.width)]


class Rows(NamedTuple):
    """A run of a layer's rows that are fed from one place."""

    first: int
    length: int
    source: Callable[[Frame, Offset], Vector]
    learns: bool = True
    on: int | None = None
    """Where a frame has a bit for each of them whose input is not 0, if the others are skipped."""


Change = Callable[[Offset, int, Vector], Vector]
"""Given a row, a vector of a tile and the row's input, it moves those weights and returns them."""


class Passes:
    """Each method emits code."""

    def __init__(self, builder: Any, layout: Layout, space: Memory) -> None:
        self.builder, self.layout, self.design, self.space = builder, layout, layout.design, space
        self.zero, self.one = constant(builder, -0.0), constant(builder, 1)  # adding -0 compiles to nothing
        self.ops, self.update = functions.backend(builder), layout.design.update

    def without_remedies(self) -> "Passes":
        """The same, but that its steps are the optimiser's alone."""
        plain = Passes(self.builder, self.layout, self.space)
        plain.update = self.update and replace(self.update, remedies=())
        return plain

    def lanes(self, which: Offset) -> Vector:
        """One of the vectors at the start of the workspace."""
        return self.space.repeated(which * WIDTH, self.layout.networks)  # both halves can then share an AVX2 register

    def setting(self, name: str) -> Vector:
        """Each lane's own."""
        return self.lanes(SETTINGS + self.layout.settings.index(name))

    def stored(self, start: Offset) -> Source:
        """The units of a per-unit buffer."""
        return lambda unit: self.space.repeated(start + unit * self.layout.networks, self.layout.networks)

    def activity(self, index: int, frame: Frame) -> Offset:
        """Where the activity above a layer of weights lies."""
        return self.layout.activity[index] + frame.shift

    def deltas(self, frame: Frame) -> list[Offset]:
        """Where each layer's deltas lie."""
        return [each + frame.delta_shift for each in self.layout.delta]

    def each_vector(self, layer: Layer) -> Iterator[Offset]:
        """A loop over a per-unit buffer."""
        for vector in loop(self.builder, layer.vectors, unroll=_UNROLLED):
            yield vector * WIDTH

    def tiles(self, layer: Layer) -> Iterator[Tile]:
        """A loop over a layer."""
        unroll = _UNROLLED // layer.tile if not self.design.batched else 1
        for tile, width in blocks(self.builder, layer.vectors, layer.tile, unroll):
            yield Tile(layer, tile * layer.tile, width)

    def gather(self, rows: list[Memory], count: int, into: Memory) -> None:
        """Copy one row for each network into a per-unit buffer."""
        networks = self.layout.networks
        for chunk, vectors in blocks(self.builder, self.layout.vectors(count), networks, unroll=3):
            for i, vector in enumerate(interleave([row[chunk * WIDTH] for row in rows])[:vectors]):
                into[(chunk * networks + i) * WIDTH] = vector

    def rows(self, layer: Layer) -> list[Rows]:
        """All of a layer's rows. Every sum over them runs in this order."""
        index, late = layer.index, self.layout.shape.entering(layer.index)

        def below(frame: Frame, unit: Offset) -> Vector:
            return self.stored(self.activity(index - 1, frame))(unit) if index else frame.inputs(unit)

        def entering(start: int) -> Callable[[Frame, Offset], Vector]:
            return lambda frame, i: frame.inputs(start + i)

        starts = [i for i, unit in enumerate(late) if not i or unit != late[i - 1] + 1]
        return [
            Rows(layer.rows - 1, 1, lambda *_: self.one, not self.design.still_biases[index]),
            Rows(layer.below + len(late), self.layout.shape.controls, lambda frame, i: frame.controls(i)),
            *(Rows(layer.below + a, b - a, entering(late[a])) for a, b in zip(starts, [*starts[1:], len(late)])),
            Rows(0, layer.below, below, on=self.layout.on[index] if self.design.skipping[index] else None),
        ]

    def net_inputs(
        self, tile: Tile, runs: Sequence[Rows], frames: Sequence[Frame], previous: tuple[Frame, Change] | None = None
    ) -> list[list[Vector]]:
        """For each frame. The `previous` pattern's change is made in the same sweep, in the sums' idle time."""
        sums = [[Register(self.zero) for _ in range(tile.width)] for _ in frames]
        for rows in runs:
            for i in loop(self.builder, rows.length):
                inputs, row = [rows.source(frame, i) for frame in frames], rows.first + i
                before = rows.source(previous[0], i) if previous and rows.learns else None
                for vector in range(tile.width):
                    weight = (
                        previous[1](row, vector, before)
                        if previous and before
                        else self.space[tile.weight(row, vector)]
                    )
                    for x, own in zip(inputs, sums):
                        own[vector].set(weight.fma(x, own[vector].get()))
        return [[total.get() for total in own] for own in sums]

    def forward(
        self, frame: Frame, learning: bool, previous: Callable[[Tile], tuple[Frame, Change]] | None = None
    ) -> Iterator[tuple[Offset, Vector]]:
        """Work out every layer's activity, and hand on each vector of outputs with its place in the layer."""
        top, grouped = self.layout.layers[-1], self.design.output.grouped
        for layer in self.layout.layers:
            for tile in self.tiles(layer):
                if not layer.index and frame.net_input:
                    nets = [frame.net_input(span) for span in tile.spans(0)]
                else:
                    (nets,) = self.net_inputs(tile, self.rows(layer), [frame], previous(tile) if previous else None)
                activities = [self.activate(layer, frame, *each, learning) for each in zip(tile.spans(0), nets)]
                if layer is top and not grouped:
                    yield from zip(tile.spans(0), activities)
        if grouped:
            yield from self.softmax(frame)

    def activate(self, layer: Layer, frame: Frame, span: Offset, net: Vector, learning: bool) -> Vector:
        """Store a vector of activities. A softmax's net input is stored as it is."""
        top = layer is self.layout.layers[-1]
        units = self.design.output.activation if top else self.design.activation
        if learning and self.design.noise:
            net = self._uniform(self.space[self.layout.noise[layer.index] + span], frame).fma(
                self.setting("noise"), net
            )
        activity = net
        if not (top and self.design.output.grouped):
            activity = units.formula(self.ops, x=net)
            activity = units.clipped(self.ops, activity, self.setting("clip")) if self.design.clip else activity
        if not top and units.needs_net:
            self.space[self.layout.slopes[layer.index] + frame.shift + span] = units.slope(self.ops, x=net)
        self.space[self.activity(layer.index, frame) + span] = activity
        return activity

    def slope(self, index: int, frame: Frame, span: Offset) -> Vector:
        """Of a vector of the hidden units above a layer of weights."""
        if self.design.activation.needs_net:
            return self.space[self.layout.slopes[index] + frame.shift + span]
        return self.design.activation.slope(self.ops, activity=self.space[self.activity(index, frame) + span])

    def softmax(self, frame: Frame) -> Iterator[tuple[Offset, Vector]]:
        """Turn the output layer's net input into shares of each response group, vector by vector."""
        layout, space, top, own = self.layout, self.space, self.layout.layers[-1], self.activity(-1, frame)
        self.across_groups(own, Vector.at_least, layout.group_values)
        for span in self.each_vector(top):
            space[own + span] = functions.exp((space[own + span] - space[layout.group_values + span]).at_least(-30.0))
        self.across_groups(own, Vector.__add__, layout.group_totals)
        for span in self.each_vector(top):
            share = space[own + span] / space[layout.group_totals + span]
            if self.design.clip:
                share = self.design.output.activation.clipped(self.ops, share, self.setting("clip"))
            space[own + span] = share
            yield span, share

    def across_groups(self, source: Offset, combine: Callable[[Vector, Vector], Vector], into: int) -> None:
        """Give each output the values of its whole response group, combined in the order of the units."""
        networks, values = self.layout.networks, self.stored(source)
        for start, stop in self.design.groups:
            total = Register(values(start))
            for i in loop(self.builder, stop - start - 1, unroll=_UNROLLED):
                total.set(combine(total.get(), values(start + 1 + i)))
            for i in loop(self.builder, stop - start, unroll=_UNROLLED):
                self.space.store_first(into + (start + i) * networks, total.get(), networks)

    def _uniform(self, counter: Vector, frame: Frame) -> Vector:
        """Within ±0.5: each unit hashes a counter of its own."""
        x = counter.bits("add", integers(self.builder, (frame.position + 1) * NOISE_STEP))
        for shift, factor in NOISE_HASH:
            x = x.bits("xor", x.bits("lshr", shift)).bits("mul", factor)
        return x.bits("lshr", 9).bits("or_", 127 << 23) - 1.5

    def advance_noise(self, patterns: Vector) -> None:
        """Past so many of each lane's patterns."""
        step = patterns.to_integers().bits("mul", NOISE_STEP)
        for layer, start in zip(self.layout.layers, self.layout.noise if self.design.noise else ()):
            for span in self.each_vector(layer):
                self.space[start + span] = self.space[start + span].bits("add", step)

    def compare(self, frame: Frame, outputs: Iterable[tuple[Offset, Vector]], scale: Vector | None) -> None:
        """Leave the outputs' deltas, times a `scale` that is folded in here, once, for all below."""
        layout, space, design = self.layout, self.space, self.design
        if design.weighted:
            scale = frame.controls(layout.shape.controls) * (scale or self.one)
        averaged = (scale or self.one) * (1 / layout.shape.sizes[-1])
        for span, activity in outputs:
            place = frame.delta_shift + span
            if design.logged:
                space[layout.log + frame.slot * layout.log_size + span] = activity
            target = activity.at_least(space[layout.low + place]).at_most(space[layout.high + place])
            deltas = [
                loss.delta(self.ops, design.output, activity, target, averaged if loss.averaged else scale)
                for loss in design.losses
            ]
            space[layout.delta[-1] + place] = self._by_loss(deltas)
        if design.output.grouped and not all(loss.matched for loss in design.losses):
            own, applies = self.deltas(frame)[-1], [self.zero if loss.matched else self.one for loss in design.losses]
            self.across_groups(own, Vector.__add__, layout.group_values)
            for span in self.each_vector(layout.layers[-1]):
                total = space[layout.group_values + span] * self._by_loss(applies)
                space[own + span] = (-total).fma(space[self.activity(-1, frame) + span], space[own + span])

    def _by_loss(self, values: list[Vector]) -> Vector:
        """Each lane's own of one value per loss."""
        for number, value in enumerate(values[1:]):
            values[0] = self.setting("loss").if_above(number + 0.5, value, values[0])
        return values[0]

    def backward(self, deltas: Sequence[Offset], frame: Frame) -> None:
        """From the outputs' deltas, the last of `deltas`, to all the others."""
        layout, space = self.layout, self.space
        for index in range(len(layout.layers) - 1, 0, -1):
            layer = layout.layers[index]
            for block, count in blocks(self.builder, layer.below, layout.units, unroll=32 // layout.units):
                sums = [self._sent_back(layer, block * layout.units + i, deltas[index]) for i in range(count)]
                message = fold(sums + [self.zero] * (layout.units - count), layout.networks)
                space[deltas[index - 1] + block * WIDTH] = message * self.slope(index - 1, frame, block * WIDTH)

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
