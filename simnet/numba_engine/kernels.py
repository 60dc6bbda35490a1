"""The two kernels of a design, `learn` and `measure`, compiled on first use."""

import functools
import threading
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from simnet.compiling import cached
from simnet.measures import MISTAKEN
from simnet.numba_engine import sparse
from simnet.numba_engine.layout import Design, Layout, padded
from simnet.numba_engine.passes import Passes, Sources
from simnet.numba_engine.pcgrad import project
from simnet.numba_engine.vector import WIDTH, Index, Memory, Offset, loop


class Arguments(NamedTuple):
    """Network `n` is shown the lessons `order[cursors[n]:][:steps]`. In `measure`, all follow the first cursor."""

    space: Memory
    inputs: Memory
    lessons: Memory
    patterns: Memory
    order: Memory
    cursors: Memory
    steps: Index


def _locate(layout: Layout, given: Arguments, lesson: Index) -> sparse.Stimulus:
    controls = lesson * layout.lesson_stride + 2 * layout.bound_stride
    return sparse.Stimulus(given.inputs, given.patterns.whole(lesson) * layout.input_stride, given.lessons, controls)


def _learn(passes: Passes, given: Arguments) -> None:
    layout, design = passes.layout, passes.design
    controls_at = padded(design.sizes[0], layout.units) * layout.networks

    def lessons(step: Offset) -> list[Index]:
        return [given.order.whole(given.cursors.whole(n) + step) for n in range(layout.networks)]

    def buffer(step: Offset) -> Offset:
        return layout.stimuli + (step & 1) * layout.stimulus_size

    def stimulus(step: Offset) -> Sources:
        return Sources(passes.stored(buffer(step)), passes.stored(buffer(step) + controls_at))

    def fetch(shown: list[Index], step: Offset) -> list[sparse.Stimulus]:
        rows = [_locate(layout, given, lesson) for lesson in shown]
        if not design.sparse:
            passes.gather(given.inputs, [row.pattern for row in rows], design.sizes[0], buffer(step))
        passes.gather(given.lessons, [row.controls for row in rows], design.controls, buffer(step) + controls_at)
        return rows

    if not design.sparse:
        fetch(lessons(0), 0)
        passes.first_net_input(stimulus(0))
    for step in loop(passes.builder, given.steps):
        assert isinstance(step, Index)
        shown = lessons(step)
        if design.sparse:
            sparse.net_input(passes, rows := fetch(shown, step))
        for skip, start in ((0, layout.low), (layout.bound_stride, layout.high)):
            bounds: list[Offset] = [lesson * layout.lesson_stride + skip for lesson in shown]
            passes.gather(given.lessons, bounds, design.sizes[-1], start)
        for index, layer in enumerate(layout.layers):
            for tile in passes.tiles(layer):
                activities = passes.activate(index, tile, passes.nets(index, tile, stimulus(step)), learning=True)
                if layer is layout.layers[-1]:
                    passes.output_delta(tile, activities)
        if not design.sparse:
            fetch(lessons((step + 1).at_most(given.steps + -1)), step + 1)
        if design.projected:
            project(passes, stimulus(step))
        for index in range(len(layout.layers) - 1, 0, -1):
            passes.backward(index, layout.delta, passes.below(index, stimulus(step)))
        if design.sparse:
            sparse.update(passes, rows)
        else:
            passes.update_first(stimulus(step), stimulus(step + 1))


def _measure(passes: Passes, given: Arguments) -> None:
    """Per output: the sum of squared errors, the sum of their sizes, the largest, and the count of mistaken ones."""
    layout, space, top = passes.layout, passes.space, passes.layout.layers[-1]
    for span in passes.each_vector(top):
        for start in layout.totals:
            space[start + span] = passes.zero
    spread = [lane // layout.networks for lane in range(WIDTH)]
    for step in loop(passes.builder, given.steps):
        lesson = given.order.whole(given.cursors.whole(0) + step)
        row, shown = lesson * layout.lesson_stride, _locate(layout, given, lesson)
        stimulus = Sources(_shared(given.inputs, shown.pattern), _shared(given.lessons, shown.controls))
        if passes.design.sparse:
            sparse.net_input(passes, [shown] * layout.networks)
        else:
            passes.first_net_input(stimulus)
        for index, layer in enumerate(layout.layers):
            for tile in passes.tiles(layer):
                activities = passes.activate(index, tile, passes.nets(index, tile, stimulus), learning=False)
                for vector, activity in enumerate(activities if layer is top else ()):
                    first = row + (tile.first + vector) * layout.units
                    low, high = (given.lessons.repeated(first + far, layout.units) for far in (0, layout.bound_stride))
                    size = abs(passes.error(activity, low.pick(low, spread), high.pick(high, spread)))
                    squares, sizes, largest, mistaken = (tile.spans(start)[vector] for start in layout.totals)
                    space[squares] = size.fma(size, space[squares])
                    space[sizes] = space[sizes] + size
                    space[largest] = space[largest].at_least(size)
                    space[mistaken] = space[mistaken] + size.if_above(MISTAKEN, 1.0, 0.0)


def _shared(table: Memory, start: Offset) -> Any:
    return lambda unit: table.repeated(start + unit, 1)


@intrinsic(prefer_literal=True)
def _body(typing: Any, name: Any, design: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *pointers, count = (builder.extract_value(values[2], i) for i in range(7))
        given = Arguments._make([*(Memory(builder, pointer) for pointer in pointers), Index(builder, count)])
        passes = Passes(builder, Layout(Design.loads(design.literal_value)), given.space)
        {"learn": _learn, "measure": _measure}[name.literal_value](passes, given)
        return context.get_dummy_value()

    return types.void(name, design, arguments), generate


@functools.cache
def _compiled(name: str, design: str) -> Any:
    def kernel(space: Any, inputs: Any, lessons: Any, patterns: Any, order: Any, cursors: Any, count: int) -> None:
        _body(name, design, (space, inputs, lessons, patterns, order, cursors, count))

    signature = types.void(*[types.voidptr] * 6, types.int64)
    return cached(functools.partial(numba.cfunc, signature, _nrt=False), kernel, name + design)


_lock = threading.Lock()


def address(name: str, design: Design) -> int:
    with _lock:  # two threads compiling one kernel would leave one of them with the address of a discarded copy
        return _compiled(name, design.dumps()).address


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
