"""On x86, numbers under 1e-38 count as 0 inside a kernel. Decaying values reach them, and would slow it severalfold."""

import contextlib
from collections.abc import Iterator
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils

_FLUSH = 0x8040
"""The bits of the register MXCSR that do it, for results and for operands."""


def _transfer(builder: Any, instruction: str, place: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{instruction}")
    builder.call(function, [builder.bitcast(place, cgutils.voidptr_t)])


@contextlib.contextmanager
def flushed(builder: Any) -> Iterator[None]:
    """Around the code that is emitted. The thread's own setting is put back after it."""
    if not binding.get_process_triple().startswith("x86_64"):
        yield
        return
    before, during = (cgutils.alloca_once(builder, cgutils.int32_t) for _ in range(2))
    _transfer(builder, "stmxcsr", before)
    builder.store(builder.or_(builder.load(before), cgutils.int32_t(_FLUSH)), during)
    _transfer(builder, "ldmxcsr", during)
    yield
    _transfer(builder, "ldmxcsr", before)
