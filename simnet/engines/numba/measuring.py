"""The kernels that hold the weights still, and show every lane the same row of its patterns."""

from collections.abc import Iterator

from simnet.engines.numba.batches import Part
from simnet.engines.numba.learning import Arguments, frame_at, gather
from simnet.engines.numba.passes import Frame, Passes, Source
from simnet.engines.numba.sparse import SparseLayer, Stimulus
from simnet.engines.numba.vector import WIDTH, Memory, Offset, Register, Vector, by_network, loop
from simnet.model.measures import MISTAKEN


def _shared(row: Memory) -> Source:
    return lambda unit: row.repeated(unit, 1)


Answered = tuple[list[Memory], Frame, Iterator[tuple[Offset, Vector]]]
"""A lesson's row, or one for each network, with its frame and its outputs."""


def _located(passes: Passes, given: Arguments, step: Offset, own: bool) -> list[Stimulus]:
    lesson = given.order.integer(given.cursors.integer(0) + step)
    networks = range(passes.layout.networks if own else 1)
    return [given.locate(passes.layout, lesson + given.cursors.integer(1 + n), n) for n in networks]


def _each_lesson(passes: Passes, given: Arguments, own: bool) -> Iterator[Answered]:
    """Networks may have their `own` environments."""
    layout, sparse = passes.layout, SparseLayer(passes) if passes.design.sparse else None
    for step in loop(passes.builder, given.steps):
        shown = _located(passes, given, step, own)
        if sparse:
            sparse.present(shown * (layout.networks // len(shown)))
        frame = frame_at(passes, 0) if own else Frame(_shared(shown[0].inputs), _shared(shown[0].controls), 0)
        if own:
            gather(passes, shown, frame)
        frame = frame._replace(net_input=sparse.net_input if sparse else None)
        yield [each.row for each in shown], frame, passes.forward(frame, learning=False)


def _in_batches(passes: Passes, given: Arguments, own: bool) -> Iterator[Answered]:
    """The same, for a network whose weights are too many to go through for each pattern."""
    layout, frames = passes.layout, passes.layout.frames
    for number in loop(passes.builder, (given.steps + (frames - 1)) // frames):
        part = Part(passes, 0, number * frames, (given.steps - number * frames).at_most(frames))
        for frame in part.frames():
            shown = _located(passes, given, frame.slot, own)
            gather(passes, shown * (layout.networks // len(shown)), frame)
        for frame, outputs in part.forward(learning=False):
            lesson = given.order.integer(given.cursors.integer(0) + frame.slot)
            firsts = (given.cursors.integer(1 + n) for n in range(layout.networks if own else 1))
            yield [given.lessons.beyond((lesson + each) * layout.lesson_stride) for each in firsts], frame, outputs


def measure(passes: Passes, given: Arguments) -> None:
    """Per output: the sums of the errors' squares and sizes, the largest, and the counts of mistaken and right."""
    layout, space = passes.layout, passes.space
    for span in passes.each_vector(layout.layers[-1]):
        for start in layout.totals:
            space[start + span] = passes.zero
    by_unit = [lane // layout.networks for lane in range(WIDTH)]

    def of_lesson(rows: list[Memory], start: int, gathered: Offset, span: Offset) -> Vector:
        if passes.design.drawn:
            return space[gathered + span]
        values = rows[0].repeated(start + span // layout.networks, layout.units)
        return values.pick(values, by_unit)

    hits = [Register(passes.zero) for _ in passes.design.classes]
    for rows, frame, outputs in (_in_batches if layout.many else _each_lesson)(passes, given, passes.design.drawn):
        if passes.design.drawn and passes.design.sided:
            passes.gather(
                [row.beyond(layout.sides) for row in rows], layout.shape.sizes[-1], space.beyond(layout.sides_seen)
            )
        for span, activity in outputs:
            low = of_lesson(rows, 0, layout.low + frame.delta_shift, span)
            high = of_lesson(rows, layout.bound_stride, layout.high + frame.delta_shift, span)
            size = abs(activity.at_least(low).at_most(high) - activity)
            squares, sizes, largest, mistaken, right = (start + span for start in layout.totals)
            space[squares] = size.fma(size, space[squares])
            space[sizes] = space[sizes] + size
            space[largest] = space[largest].at_least(size)
            space[mistaken] = space[mistaken] + size.if_above(MISTAKEN, 1.0, 0.0)
            if passes.design.sided:
                side = of_lesson(rows, layout.sides, layout.sides_seen, span)
                space[right] = space[right] + ((activity - 0.5) * side).if_above(0.0, 1.0, 0.0)
        for total, hit in zip(hits, _right_classes(passes, frame, [row.beyond(layout.right) for row in rows])):
            total.set(total.get() + hit)
    for total, (first, _) in zip(hits, passes.design.classes):  # a group's count goes to its first output
        space.store_first(layout.totals[-1] + first * layout.networks, total.get(), layout.networks)


def _right_classes(passes: Passes, frame: Frame, rows: list[Memory]) -> Iterator[Vector]:
    """For each group of classes, 1 where it is judged and the right unit is above all the others."""
    outputs = passes.stored(passes.activity(-1, frame))
    for number, (start, stop) in enumerate(passes.design.classes):
        right, beaten = by_network([outputs(row.integer(2 * number)) for row in rows]), Register(passes.zero)
        for i in loop(passes.builder, stop - start, unroll=10):
            beaten.set(right.if_above(outputs(start + i), beaten.get() + 1.0, beaten.get()))
        yield beaten.get().if_above(
            stop - start - 1.5, by_network([row.repeated(2 * number + 1, 1) for row in rows]), 0.0
        )


def inspect(passes: Passes, given: Arguments) -> None:
    """Leave a pattern's activities, and the hidden units' slopes in place of their deltas."""
    for _, frame, outputs in _each_lesson(passes, given, own=False):
        for _ in outputs:
            pass
        for layer in passes.layout.layers[:-1]:
            for span in passes.each_vector(layer):
                passes.space[passes.layout.delta[layer.index] + span] = passes.slope(layer.index, frame, span)
