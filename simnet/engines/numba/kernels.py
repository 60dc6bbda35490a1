"""A design's kernels, compiled on first use."""

import functools
import threading
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from simnet.engines.numba.layout import Design, Layout, padded
from simnet.engines.numba.passes import Frame, Passes, Source
from simnet.engines.numba.pcgrad import project
from simnet.engines.numba.sparse import SparseLayer, Stimulus
from simnet.engines.numba.vector import WIDTH, Index, Memory, Offset, loop
from simnet.model.measures import MISTAKEN
from simnet.runtime.compiling import callback


class Arguments(NamedTuple):
    """Network `n` is shown the lessons `order[cursors[n]:][:steps]`. In `measure`, all follow the first cursor."""

    space: Memory
    inputs: Memory
    lessons: Memory
    patterns: Memory
    order: Memory
    cursors: Memory
    steps: Index


def _locate(layout: Layout, given: Arguments, lesson: Index) -> Stimulus:
    inputs = given.inputs.beyond(given.patterns.integer(lesson) * layout.input_stride)
    return Stimulus(inputs, given.lessons.beyond(lesson * layout.lesson_stride + 2 * layout.bound_stride))


def _learn(passes: Passes, given: Arguments) -> None:
    """Each step sends one pattern's error back, and updates the weights as it runs the next pattern forward."""
    layout, design, space = passes.layout, passes.design, passes.space
    controls_at = layout.stimulus + padded(design.sizes[0], layout.units) * layout.networks
    sparse = SparseLayer(passes) if design.sparse else None

    def lessons(step: Offset) -> list[Index]:
        return [given.order.integer(given.cursors.integer(n) + step) for n in range(layout.networks)]

    def frame(step: Offset) -> Frame:
        shift = (step & 1) * layout.frame_size
        inputs, controls = passes.stored(layout.stimulus + shift), passes.stored(controls_at + shift)
        return Frame(inputs, controls, shift, sparse.net_input if sparse else None)

    def present(shown: list[Index], now: Frame, previous: Index | None = None) -> None:
        stimuli = [_locate(layout, given, lesson) for lesson in shown]
        if sparse:
            sparse.present(stimuli, [_locate(layout, given, each) for each in lessons(previous)] if previous else ())
        else:
            passes.gather([each.inputs for each in stimuli], design.sizes[0], space.beyond(layout.stimulus + now.shift))
        passes.gather([each.controls for each in stimuli], design.controls, space.beyond(controls_at + now.shift))
        for skip, buffer in ((0, layout.low), (layout.bound_stride, layout.high)):
            bounds = [given.lessons.beyond(lesson * layout.lesson_stride + skip) for lesson in shown]
            passes.gather(bounds, design.sizes[-1], space.beyond(buffer))
        for tile, outputs in passes.forward(now, frame(previous) if previous else None, learning=True):
            passes.output_delta(tile, outputs)

    present(lessons(0), frame(0))
    for step in loop(passes.builder, given.steps):
        assert isinstance(step, Index)
        if design.projected:
            project(passes, frame(step))
        passes.backward(layout.delta, frame(step))
        if design.noise:
            passes.advance_noise()
        present(lessons((step + 1).at_most(given.steps + -1)), frame(step + 1), step)  # the last is a stand-in


def _measure(passes: Passes, given: Arguments) -> None:
    """Per output: the sum of squared errors, the sum of their sizes, the largest, and the count of mistaken ones."""
    layout, space = passes.layout, passes.space
    for span in passes.each_vector(layout.layers[-1]):
        for start in layout.totals:
            space[start + span] = passes.zero
    sparse = SparseLayer(passes) if passes.design.sparse else None
    spread = [lane // layout.networks for lane in range(WIDTH)]
    for step in loop(passes.builder, given.steps):
        lesson = given.order.integer(given.cursors.integer(0) + step)
        row, shown = lesson * layout.lesson_stride, _locate(layout, given, lesson)
        if sparse:
            sparse.present([shown] * layout.networks)
        frame = Frame(_shared(shown.inputs), _shared(shown.controls), 0, sparse.net_input if sparse else None)
        for tile, outputs in passes.forward(frame, None, learning=False):
            for vector, activity in enumerate(outputs):
                first = row + (tile.first + vector) * layout.units
                low, high = (given.lessons.repeated(first + far, layout.units) for far in (0, layout.bound_stride))
                size = abs(passes.error(activity, low.pick(low, spread), high.pick(high, spread)))
                squares, sizes, largest, mistaken = (tile.spans(start)[vector] for start in layout.totals)
                space[squares] = size.fma(size, space[squares])
                space[sizes] = space[sizes] + size
                space[largest] = space[largest].at_least(size)
                space[mistaken] = space[mistaken] + size.if_above(MISTAKEN, 1.0, 0.0)


def _shared(row: Memory) -> Source:
    return lambda unit: row.repeated(unit, 1)


@intrinsic(prefer_literal=True)
def _body(typing: Any, name: Any, design: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *pointers, count = (builder.extract_value(values[2], i) for i in range(7))
        given = Arguments._make([*(Memory(builder, pointer) for pointer in pointers), Index(builder, count)])
        passes = Passes(
            builder, Layout(Design.loads(design.literal_value)), given.space, name.literal_value == "learn_held"
        )
        (_measure if name.literal_value == "measure" else _learn)(passes, given)
        return context.get_dummy_value()

    return types.void(name, design, arguments), generate


@functools.cache
def _compiled(name: str, design: Design) -> Any:
    text = design.dumps()

    def kernel(space: Any, inputs: Any, lessons: Any, patterns: Any, order: Any, cursors: Any, count: int) -> None:
        _body(name, text, (space, inputs, lessons, patterns, order, cursors, count))

    signature = types.void(*[types.voidptr] * 6, types.int64)
    return callback(kernel, signature, name + text)


_lock = threading.Lock()


def address(name: str, design: Design) -> int:
    with _lock:  # two threads compiling one kernel would leave one of them with the address of a discarded copy
        return _compiled(name, design).address


@intrinsic
def call(typing: Any, target: Any, arrays: Any, count: Any) -> Any:
    """Call a kernel by its address, so that one compiled driver serves every design."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        byte = ir.IntType(8).as_pointer()
        pointers = [
            builder.bitcast(context.make_array(kind)(context, builder, builder.extract_value(values[1], i)).data, byte)
            for i, kind in enumerate(arrays)
        ]
        kind = ir.FunctionType(ir.VoidType(), [byte] * 6 + [ir.IntType(64)])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), [*pointers, values[2]])
        return context.get_dummy_value()

    return types.void(types.int64, arrays, types.int64), generate
