"""Portable vector code, written as Python that runs once, at compile time, and leaves LLVM instructions behind.

A vector is 16 float32 lanes on every machine. LLVM maps it to one AVX-512 register, two of AVX2 or four of NEON.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

WIDTH = 16
_I32, _I64, _F32 = ir.IntType(32), ir.IntType(64), ir.FloatType()
_FLOATS, _INTS = ir.VectorType(_F32, WIDTH), ir.VectorType(_I32, WIDTH)


@dataclass(frozen=True)
class Index:
    """A whole number that is known only at run time."""

    builder: Any
    value: Any

    def _apply(self, operation: str, other: "Offset") -> "Index":
        return Index(self.builder, getattr(self.builder, operation)(self.value, _index(other)))

    def __add__(self, other: "Offset") -> "Index":
        return self._apply("add", other)

    def __mul__(self, other: "Offset") -> "Index":
        return self._apply("mul", other)

    def __and__(self, other: "Offset") -> "Index":
        return self._apply("and_", other)

    def __sub__(self, other: "Offset") -> "Index":
        return self._apply("sub", other)

    def __lshift__(self, other: "Offset") -> "Index":
        return self._apply("shl", other)

    def __or__(self, other: "Offset") -> "Index":
        return self._apply("or_", other)

    def __rsub__(self, other: int) -> "Index":
        return self * -1 + other

    def __rfloordiv__(self, other: int) -> "Index":
        return Index(self.builder, _index(other)) // self

    def __floordiv__(self, other: "Offset") -> "Index":
        return self._apply("udiv", other)

    def at_most(self, limit: "Offset") -> "Index":
        lower = self.builder.icmp_signed("<", self.value, _index(limit))
        return Index(self.builder, self.builder.select(lower, self.value, _index(limit)))

    __radd__, __rmul__ = __add__, __mul__


Offset = Index | int


def _index(offset: Offset) -> Any:
    return offset.value if isinstance(offset, Index) else _I64(int(offset))


@dataclass(frozen=True)
class Vector:
    builder: Any
    value: Any

    def _lift(self, other: "Vector | float") -> Any:
        return other.value if isinstance(other, Vector) else constant(self.builder, other).value

    def _apply(self, operation: str, left: "Vector | float", right: "Vector | float") -> "Vector":
        return Vector(self.builder, getattr(self.builder, operation)(self._lift(left), self._lift(right)))

    def call(self, name: str, *operands: "Vector | float") -> "Vector":
        """One of LLVM's functions of floats."""
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(operands))
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
        return Vector(self.builder, self.builder.call(function, [self._lift(each) for each in operands]))

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._apply("fadd", self, other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._apply("fsub", self, other)

    def __rsub__(self, other: float) -> "Vector":
        return self._apply("fsub", other, self)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._apply("fmul", self, other)

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self._apply("fdiv", self, other)

    def __rtruediv__(self, other: float) -> "Vector":
        return self._apply("fdiv", other, self)

    def __neg__(self) -> "Vector":
        return Vector(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> "Vector":
        return self.call("fabs", self)

    def fma(self, factor: "Vector | float", addend: "Vector | float") -> "Vector":
        """`self * factor + addend`, fused where the processor can."""
        return self.call("fmuladd", self, factor, addend)

    def if_above(self, limit: "Vector | float", then: "Vector | float", otherwise: "Vector | float") -> "Vector":
        above = self.builder.fcmp_ordered(">", self.value, self._lift(limit))
        return Vector(self.builder, self.builder.select(above, self._lift(then), self._lift(otherwise)))

    def at_least(self, low: "Vector | float") -> "Vector":
        return self.if_above(low, self, low)

    def at_most(self, high: "Vector | float") -> "Vector":
        return Vector(self.builder, self._lift(high)).if_above(self, self, high)

    def bits(self, operation: str, other: "Vector | int") -> "Vector":
        """An integer operation on the lanes' bit patterns."""
        cast = self.builder.bitcast
        right = cast(other.value, _INTS) if isinstance(other, Vector) else ir.Constant(_INTS, [_I32(other)] * WIDTH)
        return Vector(self.builder, cast(getattr(self.builder, operation)(cast(self.value, _INTS), right), _FLOATS))

    def to_integers(self) -> "Vector":
        """Whole numbers, as bit patterns."""
        return Vector(self.builder, self.builder.bitcast(self.builder.fptosi(self.value, _INTS), _FLOATS))

    def to_floats(self) -> "Vector":
        """The inverse of `to_integers`."""
        return Vector(self.builder, self.builder.sitofp(self.builder.bitcast(self.value, _INTS), _FLOATS))

    def pick(self, other: "Vector", lanes: Sequence[int]) -> "Vector":
        """Chosen lanes of this vector and the other, laid end to end."""
        return Vector(
            self.builder, self.builder.shuffle_vector(self.value, other.value, ir.Constant(_INTS, list(lanes)))
        )


@dataclass(frozen=True)
class Memory:
    """An array, addressed in elements."""

    builder: Any
    address: Any

    def _pointer(self, offset: Offset, element: Any, kind: Any) -> Any:
        base = self.builder.bitcast(self.address, element.as_pointer())
        return self.builder.bitcast(self.builder.gep(base, [_index(offset)], inbounds=True), kind.as_pointer())

    def __getitem__(self, offset: Offset) -> Vector:
        return self.repeated(offset, WIDTH)

    def __setitem__(self, offset: Offset, vector: Vector) -> None:
        self.builder.store(vector.value, self._pointer(offset, _F32, _FLOATS), align=4)

    def store_first(self, offset: Offset, vector: Vector, count: int) -> None:
        """Write only the first `count` lanes."""
        lanes = ir.Constant(ir.VectorType(_I32, count), list(range(count)))
        short = self.builder.shuffle_vector(vector.value, vector.value, lanes)
        if count == 1:  # LLVM aborts on some stores of one-lane vectors
            short = self.builder.extract_element(vector.value, _I32(0))
        self.builder.store(short, self._pointer(offset, _F32, short.type), align=4)

    def beyond(self, offset: Offset) -> "Memory":
        return Memory(self.builder, self._pointer(offset, _F32, _F32))

    def repeated(self, offset: Offset, count: int) -> Vector:
        """`count` floats, over and over."""
        short = self.builder.load(self._pointer(offset, _F32, ir.VectorType(_F32, count)), align=4)
        lanes = ir.Constant(_INTS, [i % count for i in range(WIDTH)])
        return Vector(self.builder, self.builder.shuffle_vector(short, short, lanes))

    def prefetch(self, offset: Offset) -> None:
        """Start to fetch an element's cache line, which need not exist."""
        byte = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [byte, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        base = self.builder.bitcast(self.address, _F32.as_pointer())
        self.builder.call(
            function,
            [self.builder.bitcast(self.builder.gep(base, [_index(offset)]), byte), _I32(0), _I32(3), _I32(1)],
        )

    def word(self, offset: Offset) -> Index:
        """The 64 bits that start at an element."""
        return Index(self.builder, self.builder.load(self._pointer(offset, _F32, _I64), align=4))

    def mark(self, offset: Offset, number: Offset, vector: Vector) -> None:
        """From an element on, set the `number`th 16 bits to say which of a vector's lanes are not 0."""
        on = self.builder.fcmp_unordered("!=", vector.value, constant(self.builder, 0).value)
        half = ir.IntType(WIDTH)
        self.builder.store(self.builder.bitcast(on, half), self.beyond(offset)._pointer(number, half, half))

    def integer(self, offset: Offset) -> Index:
        """An element of an int32 array."""
        return Index(self.builder, self.builder.sext(self.builder.load(self._pointer(offset, _I32, _I32)), _I64))


def on_stack(builder: Any, vectors: int) -> Memory:
    """Zeroed memory that LLVM turns into registers, if every offset into it is fixed."""
    return Memory(builder, cgutils.alloca_once(builder, ir.ArrayType(_FLOATS, vectors)))


class Register:
    """A vector that changes in a run-time loop."""

    def __init__(self, start: Vector) -> None:
        self._builder = start.builder
        self._slot = cgutils.alloca_once(self._builder, _FLOATS)
        self.set(start)

    def get(self) -> Vector:
        return Vector(self._builder, self._builder.load(self._slot))

    def set(self, vector: Vector) -> None:
        self._builder.store(vector.value, self._slot)


def constant(builder: Any, value: float) -> Vector:
    return Vector(builder, ir.Constant(_FLOATS, [_F32(float(value))] * WIDTH))


def integers(builder: Any, value: Offset) -> Vector:
    """A whole number's lowest 32 bits, in every lane."""
    first = builder.insert_element(ir.Constant(_INTS, None), builder.trunc(_index(value), _I32), _I32(0))
    return Vector(builder, builder.bitcast(builder.shuffle_vector(first, first, ir.Constant(_INTS, None)), _FLOATS))


def loop(builder: Any, count: Offset, unroll: int = 1) -> Iterator[Offset]:
    """A run-time loop around the body of a `for`. A fixed count of at most `unroll` is written out instead."""
    if isinstance(count, int) and count <= unroll:
        yield from range(count)
    else:
        with cgutils.for_range(builder, _index(count)) as counter:
            yield Index(builder, counter.index)


def set_bits(word: Index) -> Iterator[Index]:
    """A `loop` over the places of a word's 1s, from the lowest."""
    builder, left = word.builder, cgutils.alloca_once_value(word.builder, word.value)
    for _ in loop(builder, Index(builder, builder.ctpop(word.value))):
        bits = builder.load(left)
        builder.store(builder.and_(bits, builder.sub(bits, _I64(1))), left)
        yield Index(builder, builder.cttz(bits, cgutils.true_bit))


def either(one: Index, other: Offset) -> Iterator[bool]:
    """A run-time branch. The body of a `for` is written twice: for when the two are equal, and for when not."""
    with one.builder.if_else(one.builder.icmp_signed("==", one.value, _index(other))) as branches:
        for equal, branch in zip((True, False), branches):
            with branch:
                yield equal


def blocks(builder: Any, total: int, size: int, unroll: int = 1) -> Iterator[tuple[Offset, int]]:
    """A `loop` over blocks of `size`, and then over what is left. Each comes as its number and its length."""
    whole, rest = divmod(total, size)
    for block in loop(builder, whole, unroll):
        yield block, size
    if rest:
        yield whole, rest


def interleave(rows: Sequence[Vector]) -> list[Vector]:
    """Transpose: the result's lanes run through all the rows' first elements, then their second, and so on.

    Lanes move within their fours, and then whole fours move, since AVX2 is slow at any other shuffle.
    """
    fours = [_zip(rows[i : i + 4], 1, 4) for i in range(0, len(rows), 4)]
    return _zip([vector for same in zip(*fours) for vector in same], 4, WIDTH)


def by_network(vectors: Sequence[Vector]) -> Vector:
    """Each network's lanes from its own of these."""
    result = vectors[0]
    for network, own in enumerate(vectors[1:], 1):
        result = result.pick(own, [lane + WIDTH * (lane % len(vectors) == network) for lane in range(WIDTH)])
    return result


def transpose(rows: Sequence[Vector]) -> list[Vector]:
    """Swap the units of each network with the rows, of which there are as many."""
    return interleave(rows) if len(rows) == WIDTH else _zip(rows, WIDTH // len(rows), WIDTH)


def deinterleave(vectors: Sequence[Vector]) -> list[Vector]:
    """The inverse of `interleave`."""
    fours, count = _unzip(vectors, 4, WIDTH), max(1, len(vectors) // 4)
    return [row for i in range(count) for row in _unzip(fours[i::count], 1, 4)]


def _zipped(grain: int, span: int) -> list[int]:
    """The lanes of two vectors in turn, `grain` at a time: from the lower half of each `span`, then from the upper."""
    return [
        source + start + half + at + lane
        for half in (0, span // 2)
        for start in range(0, WIDTH, span)
        for at in range(0, span // 2, grain)
        for source in (0, WIDTH)
        for lane in range(grain)
    ]


def _zip(rows: Sequence[Vector], grain: int, span: int) -> list[Vector]:
    if len(rows) == 1:
        return list(rows)
    lanes, pairs = _zipped(grain, span), zip(_zip(rows[::2], grain, span), _zip(rows[1::2], grain, span))
    return [even.pick(odd, half) for even, odd in pairs for half in (lanes[:WIDTH], lanes[WIDTH:])]


def _unzip(vectors: Sequence[Vector], grain: int, span: int) -> list[Vector]:
    if len(vectors) == 1:
        return list(vectors)
    lanes, pairs = list(map(_zipped(grain, span).index, range(2 * WIDTH))), list(zip(vectors[::2], vectors[1::2]))
    evens, odds = (_unzip([a.pick(b, own) for a, b in pairs], grain, span) for own in (lanes[:WIDTH], lanes[WIDTH:]))
    return [row for pair in zip(evens, odds) for row in pair]


def fold(vectors: Sequence[Vector], networks: int) -> Vector:
    """Sum each vector over its units, upper half onto lower. Unit `u` of the result is the sum of vector `u`."""
    while len(vectors) > 1:
        half = networks * len(vectors) // 2  # the lanes that each sum will have left
        lower = [i // half * 2 * half + i % half for i in range(WIDTH)]
        upper = [i + half for i in lower]
        vectors = [a.pick(b, lower) + a.pick(b, upper) for a, b in zip(vectors[::2], vectors[1::2])]
    return vectors[0]
