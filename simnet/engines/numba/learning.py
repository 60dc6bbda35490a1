"""The kernels that learn: from one pattern at a time, or from batches."""

import itertools
from typing import NamedTuple

from simnet.engines.numba import changes
from simnet.engines.numba.layout import LEFT, Layout
from simnet.engines.numba.passes import Frame, Passes, Tile
from simnet.engines.numba.pcgrad import project
from simnet.engines.numba.sparse import SparseLayer, Stimulus
from simnet.engines.numba.vector import Index, Memory, Offset, Register, Vector, blocks, integers, loop


class Arguments(NamedTuple):
    """Network `n` is shown the lessons `order[cursors[n]:][:steps]`. In measuring, all follow the first cursor."""

    space: Memory
    inputs: Memory
    lessons: Memory
    patterns: Memory
    order: Memory
    cursors: Memory
    steps: Index

    def locate(self, layout: Layout, lesson: Index) -> Stimulus:
        """A lesson's inputs and controls."""
        inputs = self.inputs.beyond(self.patterns.integer(lesson) * layout.input_stride)
        return Stimulus(inputs, self.lessons.beyond(lesson * layout.lesson_stride + 2 * layout.bound_stride))

    def shown(self, layout: Layout, step: Offset) -> list[Index]:
        """Each network's lesson."""
        return [self.order.integer(self.cursors.integer(n) + step) for n in range(layout.networks)]


def _frame(passes: Passes, number: Offset) -> Frame:
    layout = passes.layout
    shift = number * layout.frame_size
    sources = passes.stored(layout.stimulus + shift), passes.stored(layout.controls + shift)
    return Frame(*sources, shift, shift if passes.design.batch > 1 else 0)


def _gather(passes: Passes, given: Arguments, shown: list[Index], frame: Frame) -> None:
    """Copy the lessons' dense inputs, controls and bounds into a frame."""
    layout, space, shape = passes.layout, passes.space, passes.layout.shape
    stimuli = [given.locate(layout, lesson) for lesson in shown]
    if not passes.design.sparse:
        passes.gather([each.inputs for each in stimuli], shape.sizes[0], space.beyond(layout.stimulus + frame.shift))
    passes.gather([each.controls for each in stimuli], shape.controls, space.beyond(layout.controls + frame.shift))
    for skip, buffer in ((0, layout.low), (layout.bound_stride, layout.high)):
        bounds = [given.lessons.beyond(lesson * layout.lesson_stride + skip) for lesson in shown]
        passes.gather(bounds, shape.sizes[-1], space.beyond(buffer + frame.delta_shift))


def _send_back(passes: Passes, frame: Frame) -> None:
    if passes.design.projected:
        project(passes, frame)
    passes.backward(passes.deltas(frame), frame)


def from_patterns(passes: Passes, given: Arguments) -> None:
    """Each step sends one pattern's error back, and updates the weights as it runs the next pattern forward."""
    layout, sparse = passes.layout, SparseLayer(passes) if passes.design.sparse else None

    def frame(step: Offset) -> Frame:
        return _frame(passes, step & 1)._replace(net_input=sparse.net_input if sparse else None)

    def present(step: Offset, now: Frame, previous: Index | None = None) -> None:
        shown = given.shown(layout, step)
        if sparse:
            earlier = [given.locate(layout, each) for each in given.shown(layout, previous)] if previous else []
            sparse.present([given.locate(layout, each) for each in shown], earlier)
        _gather(passes, given, shown, now)
        before = frame(previous) if previous else None
        passes.learn_forward(
            [now], (lambda tile: (before, changes.after_pattern(passes, tile, before))) if before else None
        )

    present(0, frame(0))
    for step in loop(passes.builder, given.steps):
        assert isinstance(step, Index)
        _send_back(passes, frame(step))
        passes.advance_noise(passes.one)
        changes.count_step(passes)
        present((step + 1).at_most(given.steps - 1), frame(step + 1), step)  # the last is a stand-in


def from_batches(passes: Passes, given: Arguments) -> None:
    """A few patterns go forward together, and each weight's gradient is summed in a register.

    A lane whose batch is short is shown lessons that teach nothing, and divides by its own count.
    """
    layout, builder, batch, frames = passes.layout, passes.builder, passes.design.batch, passes.layout.frames
    in_parts = batch > frames
    together = _at_once(passes, max(layer.tile for layer in layout.layers))
    for number in loop(builder, (given.steps + (batch - 1)) // batch):
        start = number * batch
        slots = (given.steps - start).at_most(batch)
        count = (
            (passes.lanes(LEFT) - integers(builder, start).to_floats()).at_most(passes.setting("batch")).at_least(1.0)
        )
        factor = -1.0 / count
        changes.count_step(passes)
        for part in loop(builder, (slots + (frames - 1)) // frames if in_parts else 1):
            first = part * frames
            patterns = (slots - first).at_most(frames)
            groups = (patterns + (together - 1)) // together
            for i in loop(builder, groups * together):
                _gather(passes, given, given.shown(layout, start + first + i), _frame(passes, i))
            for group in loop(builder, groups):
                own = [group * together + i for i in range(together)]
                passes.learn_forward([_frame(passes, i)._replace(position=first + i) for i in own])
            for i in loop(builder, patterns):
                _send_back(passes, _frame(passes, i))
            for layer in layout.layers:
                for tile in passes.tiles(layer):
                    _sum_gradients(passes, tile, patterns, None if in_parts else factor)
        for layer in layout.layers if in_parts else ():
            step = changes.Step(passes, layer)
            for place in changes.each_weight(passes, layer):
                total = place + layout.plane("gradient")
                step(place, gradient=passes.space[total] * factor)
                passes.space[total] = passes.zero
        passes.advance_noise(count)


def _at_once(passes: Passes, width: int) -> int:
    """How many patterns, or rows, can each have a tile's sums in registers. It changes no result."""
    return 4 if 2 * width <= passes.design.tile and passes.design.batch > 2 else 2


def _sum_gradients(passes: Passes, tile: Tile, patterns: Index, factor: Vector | None) -> None:
    """Given the `factor` that makes a mean gradient of the sum, update at once. Otherwise add to the stored sums."""
    layer, space, size = tile.layer, passes.space, _at_once(passes, tile.width)
    step, stored = changes.Step(passes, layer), 0 if factor else passes.layout.plane("gradient")
    for rows in (each for each in passes.rows(layer) if each.learns):
        for block, count in blocks(passes.builder, rows.length, size):
            own = [block * size + i for i in range(count)]
            places = [[tile.weight(rows.first + i, vector) for vector in range(tile.width)] for i in own]
            sums = [[Register(passes.zero if factor else space[place + stored]) for place in row] for row in places]
            for pattern in loop(passes.builder, patterns):
                frame = _frame(passes, pattern)
                inputs = [rows.source(frame, i) for i in own]
                for vector, place in enumerate(tile.spans(passes.deltas(frame)[layer.index])):
                    delta = space[place]
                    for x, totals in zip(inputs, sums):
                        totals[vector].set(delta.fma(x, totals[vector].get()))
            for place, total in zip(itertools.chain(*places), itertools.chain(*sums)):
                if factor:
                    step(place, gradient=total.get() * factor)
                else:
                    space[place + stored] = total.get()
