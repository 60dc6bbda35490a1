"""The kernel that learns from batches. Each pass is a matrix product, with a tile's sums held in registers.

Every sum runs in one order, whatever the tiles and however many zeros are skipped, so all give the same bits.
"""

import itertools
from collections.abc import Iterator, Sequence

from simnet.engines.numba import changes
from simnet.engines.numba.layout import COOLING, LEFT, MEMORY_WEIGHT, OWN_WEIGHT, Layer, padded
from simnet.engines.numba.learning import Arguments, frame_at, gather
from simnet.engines.numba.passes import Frame, Passes, Rows, Tile
from simnet.engines.numba.pcgrad import project
from simnet.engines.numba.vector import (
    WIDTH,
    Index,
    Offset,
    Register,
    Vector,
    blocks,
    either,
    integers,
    loop,
    set_bits,
    transpose,
)

_WORDS = 2
"""A stretch of rows has this many times 64."""


def from_batches(passes: Passes, given: Arguments) -> None:
    """A lane whose batch is short is shown lessons that teach nothing, and divides by its own count."""
    layout, builder, design, frames = passes.layout, passes.builder, passes.design, passes.layout.frames
    for number in loop(builder, (given.steps + (design.slots - 1)) // design.slots):
        start = number * design.slots
        slots = (given.steps - start).at_most(design.batch)
        left = passes.lanes(LEFT) - integers(builder, start).to_floats()
        count = left.at_most(passes.setting("batch")).at_least(1.0)
        changes.count_step(passes)
        for layer in layout.layers[1:]:
            _transpose(passes, layer)
        parts = (slots + (frames - 1)) // frames
        total = parts * (given.cursors.integer(layout.networks) + 1) if design.rehearses else parts
        for at in loop(builder, total if "gradient" in layout.planes else 1):
            section = at // parts if design.rehearses else 0  # 1 for the patterns from memory
            first = (at - section * parts) * frames if design.rehearses else at * frames
            part = Part(passes, start + section * design.batch, first, (slots - first).at_most(frames))
            part.learn(given, section, -1.0 / count)
            if design.project is not None:
                part.sum_gradients(
                    False, layout.plane("gradient") + section * (layout.plane("reference") - layout.plane("gradient"))
                )
                continue
            for last in either(total, at + 1) if "gradient" in layout.planes else [True]:
                part.sum_gradients(last, layout.plane("gradient") if "gradient" in layout.planes else 0)
        if design.project is not None:
            changes.projected_step(passes)
        passes.advance_noise(count)


def _transpose(passes: Passes, layer: Layer) -> None:
    copy, units = passes.layout.transposed[layer.index], passes.layout.units

    def place(own: Layer, row: Offset, vector: Offset) -> Offset:
        first = vector // own.tile * own.tile
        width = (
            min(own.tile, own.vectors - first) if isinstance(first, int) else (own.vectors - first).at_most(own.tile)
        )
        return own.start + (first * own.rows + row * width + vector - first) * WIDTH

    for down, rows in blocks(passes.builder, layer.below, units):
        for across, columns in blocks(passes.builder, copy.rows, units):
            block = [passes.space[place(layer, down * units + i, across)] for i in range(rows)]
            for i, vector in enumerate(transpose(block + [passes.zero] * (units - rows))[:columns]):
                passes.space[place(copy, across * units + i, down)] = vector


class Part:
    """As many of a batch's patterns as there are frames. Each method emits code."""

    def __init__(self, passes: Passes, start: Offset, first: Offset, patterns: Index) -> None:
        """The batch takes the slots from `start`, and this part those from its `first`."""
        self.passes, self.start, self.first, self.patterns = passes, start, first, patterns
        self.layout, self.space, self.builder = passes.layout, passes.space, passes.builder

    def frame(self, i: Offset) -> Frame:
        """That of one of its patterns."""
        return frame_at(self.passes, i)._replace(position=self.first + i, slot=self.start + self.first + i)

    def frames(self) -> Iterator[Frame]:
        """A loop over its patterns."""
        return map(self.frame, loop(self.builder, self.patterns))

    def _products(self, layer: Layer, runs: Sequence[Rows], room: int) -> Iterator[tuple[Frame, Offset, Vector]]:
        """Each pattern's sums over some rows. `room` is a per-unit buffer that may hold them meanwhile."""
        for tile in self.passes.tiles(layer):
            if runs[-1].on is not None:
                yield from self._skipping_products(tile, runs, room)
                continue
            together = self.passes.design.registers.at_once(tile.width, self.layout.frames)
            for group in loop(self.builder, (self.patterns + (together - 1)) // together):
                frames = [self.frame(group * together + i) for i in range(together)]  # some may be spare
                for frame, sums in zip(frames, self.passes.net_inputs(tile, runs, frames)):
                    yield from ((frame, *each) for each in zip(tile.spans(0), sums))

    def _skipping_products(self, tile: Tile, runs: Sequence[Rows], room: int) -> Iterator[tuple[Frame, Offset, Vector]]:
        """All patterns use one stretch of rows before the next, so that it stays in the level-1 cache."""
        space, (*others, rows) = self.space, runs
        assert rows.on is not None
        for frame in self.frames():
            for place, total in zip(tile.spans(room + frame.shift), *self.passes.net_inputs(tile, others, [frame])):
                space[place] = total
        for stretch, words in blocks(self.builder, -(-rows.length // 64), _WORDS):
            for frame in self.frames():
                places = tile.spans(room + frame.shift)
                sums = [Register(space[place]) for place in places]
                for word in (stretch * _WORDS + i for i in range(words)):
                    for row in (bit + word * 64 for bit in set_bits(space.word(rows.on + frame.shift + word * 2))):
                        x = rows.source(frame, row)
                        for vector, total in enumerate(sums):
                            total.set(space[tile.weight(row, vector)].fma(x, total.get()))
                for place, total in zip(places, sums):
                    space[place] = total.get()
        for frame in self.frames():
            yield from ((frame, span, space[room + frame.shift + span]) for span in tile.spans(0))

    def learn(self, given: Arguments, section: Offset, scale: Vector) -> None:
        """Leave all the activities, and the deltas times `scale`."""
        passes, cooling = self.passes, None
        for own in either(section, 0) if isinstance(section, Index) else [True]:
            locate = given.located if own else given.recalled
            for frame in self.frames():
                if self.layout.many and not passes.design.permuted:  # so large a table is not in any cache
                    for each in locate(
                        self.layout, (self.patterns - 1 + self.start + self.first).at_most(frame.slot + 2)
                    ):
                        for line in loop(self.builder, self.layout.input_stride // WIDTH):
                            each.inputs.prefetch(line * WIDTH)
                gather(passes, locate(self.layout, frame.slot), frame)
        if isinstance(section, Index):
            scale = scale * passes.lanes(section * (MEMORY_WEIGHT - OWN_WEIGHT) + OWN_WEIGHT)
            cooling = integers(self.builder, section).to_floats().if_above(0.0, passes.lanes(COOLING), 1.0)
        for frame, outputs in self.forward(True, cooling):
            passes.compare(frame, outputs, scale)
            if passes.design.projected:
                project(passes, frame)
        self.backward()

    def forward(
        self, learning: bool, cooling: Vector | None = None
    ) -> Iterator[tuple[Frame, Iterator[tuple[Offset, Vector]]]]:
        """Work out the activities, and hand on each pattern's outputs, whose net input is multiplied by `cooling`."""
        passes, top = self.passes, self.layout.layers[-1]
        for layer in self.layout.layers:
            if passes.design.skipping[layer.index]:
                self._mark(layer)
            for frame, span, net in self._products(layer, passes.rows(layer), self.layout.activity[layer.index]):
                passes.activate(layer, frame, span, net * cooling if cooling and layer is top else net, learning)
        for frame in self.frames():
            stored = ((span, self.space[passes.activity(-1, frame) + span]) for span in passes.each_vector(top))
            yield frame, passes.softmax(frame) if passes.design.output.grouped else stored

    def _mark(self, layer: Layer) -> None:
        """Note which units below a layer are not 0: for each frame, and for each unit."""
        layout, index, zero = self.layout, layer.index, integers(self.builder, 0)
        below = layout.activity[index - 1] if index else layout.stimulus
        for word in loop(self.builder, 2 * -(-layout.frames // 64)):
            for vector, units in blocks(self.builder, layer.below, WIDTH):
                frames = Register(zero)
                for i in loop(self.builder, (self.patterns - word * 32).at_most(32)):
                    shift = (word * 32 + i) * layout.frame_size
                    values = self.space[below + shift + vector * WIDTH]
                    values = values.pick(zero, [lane if lane < units else WIDTH for lane in range(WIDTH)])
                    self.space.mark(layout.on[index] + shift, vector, values)
                    bit = integers(self.builder, 1).bits("shl", integers(self.builder, i))
                    frames.set(abs(values).if_above(0.0, frames.get().bits("or_", bit), frames.get()))
                self.space[layout.on_in[index] + word * padded(layer.below) + vector * WIDTH] = frames.get()

    def backward(self) -> None:
        """Leave the hidden units' deltas. A unit that is skipped for its 0 has no slope, so it sends nothing back."""
        passes, skipping = self.passes, (*self.passes.design.skipping, False)
        for index, copy in reversed(self.layout.transposed.items()):
            rows = Rows(0, copy.rows, lambda frame, unit, at=index: passes.stored(passes.deltas(frame)[at])(unit))  # type: ignore[misc]
            on = self.layout.on[index + 1] if skipping[index + 1] else None
            for frame, span, message in self._products(copy, [rows._replace(on=on)], self.layout.delta[index - 1]):
                self.space[passes.deltas(frame)[index - 1] + span] = message * passes.slope(index - 1, frame, span)

    def sum_gradients(self, update: bool, kept: Offset) -> None:
        """Add to the earlier parts' sums, if a plane has `kept` any. Then `update` the weights, or keep the sums."""
        passes, space = self.passes, self.space
        for layer in self.layout.layers:
            assert passes.update
            step = changes.Step(passes, layer, passes.update.step)
            for tile in passes.tiles(layer):
                for rows in (each for each in passes.rows(layer) if each.learns):
                    for place, total in self._gradients(tile, rows, kept):
                        if update:
                            step(place, gradient=total)
                        if kept:
                            space[place + kept] = passes.zero if update else total

    def _gradients(self, tile: Tile, rows: Rows, kept: Offset) -> Iterator[tuple[Offset, Vector]]:
        passes, space = self.passes, self.space
        size = passes.design.registers.at_once(tile.width, max(1, rows.length)) if rows.on is None else 1
        for block, count in blocks(self.builder, rows.length, size):
            own = [block * size + i for i in range(count)]
            places = [[tile.weight(rows.first + i, vector) for vector in range(tile.width)] for i in own]
            sums = [[Register(space[place + kept] if kept else passes.zero) for place in row] for row in places]
            patterns = loop(self.builder, self.patterns) if rows.on is None else self._having(tile.layer, own[0])
            for frame in map(self.frame, patterns):
                inputs = [rows.source(frame, i) for i in own]
                for vector, place in enumerate(tile.spans(passes.deltas(frame)[tile.layer.index])):
                    delta = space[place]
                    for x, totals in zip(inputs, sums):
                        totals[vector].set(delta.fma(x, totals[vector].get()))
            yield from zip(itertools.chain(*places), (total.get() for total in itertools.chain(*sums)))

    def _having(self, layer: Layer, unit: Offset) -> Iterator[Offset]:
        """A loop over the patterns in which a unit below a layer is not 0."""
        words = self.space.beyond(self.layout.on_in[layer.index] + unit)
        for pair in loop(self.builder, -(-self.layout.frames // 64)):
            low, high = (words.integer((2 * pair + i) * padded(layer.below)) for i in (0, 1))
            yield from (bit + pair * 64 for bit in set_bits((low & 0xFFFFFFFF) | high << 32))
