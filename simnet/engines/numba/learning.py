"""What a kernel is given, and the kernel that learns from one pattern at a time."""

from typing import NamedTuple

from simnet.engines.numba import changes
from simnet.engines.numba.layout import Layout
from simnet.engines.numba.passes import Frame, Passes
from simnet.engines.numba.pcgrad import project
from simnet.engines.numba.sparse import SparseLayer, Stimulus
from simnet.engines.numba.vector import Index, Memory, Offset, loop


class Arguments(NamedTuple):
    """Network `n` is shown the lessons `order[cursors[n]:][:steps]`.

    In measuring, all follow the first cursor, and `cursors[1 + n]` is the first lesson of `n`'s environment.
    In learning, the last cursor is 1 if any lane has a memory.
    """

    space: Memory
    inputs: Memory
    lessons: Memory
    patterns: Memory
    order: Memory
    cursors: Memory
    memory: Memory
    steps: Index

    def locate(self, layout: Layout, lesson: Index, network: int) -> Stimulus:
        """The lesson that a network is shown."""
        inputs = self.inputs.beyond(self.patterns.integer(lesson) * layout.input_stride)
        row = self.lessons.beyond(lesson * layout.lesson_stride)
        if layout.design.permuted:
            order = self.inputs.beyond(row.integer(layout.permutation) * layout.input_stride)
            unmoved, inputs = inputs, self.space.beyond(layout.permuted + network * layout.input_stride)
            for i in loop(row.builder, layout.shape.sizes[0]):
                inputs.store_first(i, unmoved.repeated(order.integer(i), 1), 1)
        return Stimulus(inputs, row.beyond(2 * layout.bound_stride), row)

    def located(self, layout: Layout, step: Offset) -> list[Stimulus]:
        """Each network's lesson."""
        return [self.locate(layout, lesson, network) for network, lesson in enumerate(self.shown(layout, step))]

    def recalled(self, layout: Layout, step: Offset) -> list[Stimulus]:
        """Each network's pattern from memory."""
        rows = [self.memory.beyond(each * layout.memory_stride) for each in self.shown(layout, step)]
        return [Stimulus(row.beyond(layout.sides), row.beyond(2 * layout.bound_stride), row) for row in rows]

    def shown(self, layout: Layout, step: Offset) -> list[Index]:
        """Each network's number in a slot."""
        return [self.order.integer(self.cursors.integer(n) + step) for n in range(layout.networks)]


def frame_at(passes: Passes, number: Offset) -> Frame:
    """One of the frames in the workspace."""
    layout = passes.layout
    shift = number * layout.frame_size
    sources = passes.stored(layout.stimulus + shift), passes.stored(layout.controls + shift)
    return Frame(*sources, shift, shift if passes.design.batched else 0)


def gather(passes: Passes, stimuli: list[Stimulus], frame: Frame) -> None:
    """Copy the lessons' dense inputs, controls and bounds into a frame."""
    layout, space, shape = passes.layout, passes.space, passes.layout.shape
    if not passes.design.sparse:
        passes.gather([each.inputs for each in stimuli], shape.sizes[0], space.beyond(layout.stimulus + frame.shift))
    passes.gather(
        [each.controls for each in stimuli],
        shape.controls + passes.design.weighted,
        space.beyond(layout.controls + frame.shift),
    )
    for skip, buffer in ((0, layout.low), (layout.bound_stride, layout.high)):
        bounds = [each.row.beyond(skip) for each in stimuli]
        passes.gather(bounds, shape.sizes[-1], space.beyond(buffer + frame.delta_shift))


def from_patterns(passes: Passes, given: Arguments) -> None:
    """Each step sends one pattern's error back, and updates the weights as it runs the next pattern forward."""
    layout, sparse = passes.layout, SparseLayer(passes) if passes.design.sparse else None

    def frame(step: Offset) -> Frame:
        return frame_at(passes, step & 1)._replace(slot=step, net_input=sparse.net_input if sparse else None)

    def present(step: Offset, now: Frame, previous: Index | None = None) -> None:
        shown = given.located(layout, step)
        if sparse:
            sparse.present(shown, given.located(layout, previous) if previous else [])
        gather(passes, shown, now)
        before = frame(previous) if previous else None
        change = (lambda tile: (before, changes.after_pattern(passes, tile, before))) if before else None
        passes.compare(now, passes.forward(now, True, change), None if passes.design.update else passes.setting("rate"))

    present(0, frame(0))
    for step in loop(passes.builder, given.steps):
        assert isinstance(step, Index)
        if passes.design.projected:
            project(passes, frame(step))
        passes.backward(passes.deltas(frame(step)), frame(step))
        passes.advance_noise(passes.one)
        changes.count_step(passes)
        present((step + 1).at_most(given.steps - 1), frame(step + 1), step)  # the last is a stand-in
