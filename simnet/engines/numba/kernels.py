"""A design's kernels, compiled on first use."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from simnet.engines.numba import batches, changes, denormals, learning, measuring
from simnet.engines.numba.layout import Design, Layout
from simnet.engines.numba.learning import Arguments
from simnet.engines.numba.passes import Passes
from simnet.engines.numba.vector import Index, Memory
from simnet.runtime.compiling import callback
from simnet.runtime.files import fingerprint


def _learn(passes: Passes, given: Arguments) -> None:
    (batches.from_batches if passes.design.batched else learning.from_patterns)(passes, given)


_KERNELS: dict[str, Callable[[Passes, Arguments], None]] = {
    "learn": _learn,
    "learn_plainly": lambda passes, given: _learn(passes.without_remedies(), given),
    "measure": measuring.measure,
    "inspect": measuring.inspect,
    "start": lambda passes, _: changes.hook(passes, "start"),
    "end_of_phase": lambda passes, _: changes.hook(passes, "end_of_phase"),
}
_ARRAYS = len(Arguments._fields) - 1
_designs: dict[str, Design] = {}
"""By their hashes, since compiled code can be given only text."""


@intrinsic(prefer_literal=True)
def _body(typing: Any, name: Any, key: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *pointers, count = (builder.extract_value(values[2], i) for i in range(_ARRAYS + 1))
        given = Arguments._make([*(Memory(builder, pointer) for pointer in pointers), Index(builder, count)])
        with denormals.flushed(builder):
            _KERNELS[name.literal_value](Passes(builder, Layout(_designs[key.literal_value]), given.space), given)
        return context.get_dummy_value()

    return types.void(name, key, arguments), generate


@functools.cache
def _compiled(name: str, design: Design) -> Any:
    _designs[key := fingerprint(design)] = design

    def kernel(
        space: Any, inputs: Any, lessons: Any, patterns: Any, order: Any, cursors: Any, memory: Any, count: int
    ) -> None:
        _body(name, key, (space, inputs, lessons, patterns, order, cursors, memory, count))

    return callback(kernel, types.void(*[types.voidptr] * _ARRAYS, types.int64), name + key)


_lock = threading.Lock()


def address(name: str, design: Design) -> int:
    """Where one of a design's kernels starts."""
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
        kind = ir.FunctionType(ir.VoidType(), [byte] * _ARRAYS + [ir.IntType(64)])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), [*pointers, values[2]])
        return context.get_dummy_value()

    return types.void(types.int64, arrays, types.int64), generate
