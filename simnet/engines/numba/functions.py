"""The operations of formulas, as vector code. The functions are within about 3e-7 of their values."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from simnet.engines.numba.vector import Vector, constant
from simnet.formulas import Backend

_ROUNDER = 1.5 * 2**23
_EXP2 = (1.0, 0.693147004, 0.240222424, 0.0555073358, 0.00967151299, 0.00132647273)
"""A polynomial for 2**f on -0.5..0.5, within 2e-7."""
_LOG2E = math.log2(math.e)
_SATURATED, _LARGEST = 30.0, 87.0


def _reduced(x: Vector, sign: int, limit: float) -> tuple[Vector, Vector]:
    """`f` within ±0.5, and a power of two, such that e^(sign × x) = 2**f × power. x is held within ±`limit`."""
    exponent = x.fma(sign * _LOG2E, 1e-18).at_least(-limit * _LOG2E).at_most(limit * _LOG2E)  # f² is no denormal
    rounded = exponent + _ROUNDER  # the nearest whole number now sits in the low bits
    return exponent - (rounded - _ROUNDER), rounded.bits("shl", 23).bits("add", 127 << 23)


def _exp2(f: Vector) -> Vector:
    square = f * f
    low, middle, high = (f.fma(_EXP2[i + 1], _EXP2[i]) for i in (0, 2, 4))
    return square.fma(square.fma(high, middle), low)


def logistic(x: Vector) -> Vector:
    """1 / (1 + e^-x)."""
    f, power = _reduced(x, -1, _SATURATED)
    return 1.0 / _exp2(f).fma(power, 1.0)


def exp(x: Vector) -> Vector:
    """e^x."""
    f, power = _reduced(x, 1, _LARGEST)
    return _exp2(f) * power


def expm1(x: Vector, limit: float = _LARGEST) -> Vector:
    """e^x − 1, which keeps its digits near 0."""
    f, power = _reduced(x, 1, limit)
    square = f * f
    rest = square.fma(square.fma(f.fma(_EXP2[5], _EXP2[4]), f.fma(_EXP2[3], _EXP2[2])), f * _EXP2[1])
    return rest.fma(power, power - 1.0)


def tanh(x: Vector) -> Vector:
    """The hyperbolic tangent."""
    grown = expm1(x + x, _SATURATED)
    return grown / (grown + 2.0)


def log(x: Vector) -> Vector:
    """From x = m × 2**k with m near 1, and the series of artanh((m − 1) / (m + 1))."""
    k = x.bits("sub", 0x3F3504F3).bits("ashr", 23)  # those are the bits of √½
    m = x.bits("sub", k.bits("shl", 23))
    s = (m - 1.0) / (m + 1.0)
    square = s * s
    series = square.fma(square.fma(square.fma(2 / 7, 2 / 5), 2 / 3), 2.0) * s
    return x.if_above(0.0, k.to_floats().fma(math.log(2), series), (-x).if_above(0.0, math.nan, -math.inf))


@dataclass(frozen=True)
class Product:
    """A product that is not worked out until it is known whether it is added to something, with which it then fuses."""

    one: Vector
    other: Vector


def _value(x: Vector | Product) -> Vector:
    return x.one * x.other if isinstance(x, Product) else x


def _add(a: Vector | Product, b: Vector | Product) -> Vector:
    a, b = (b, a) if isinstance(b, Product) else (a, b)
    return a.one.fma(a.other, _value(b)) if isinstance(a, Product) else a + _value(b)


def _negative(x: Vector | Product) -> Vector | Product:
    return Product(-x.one, x.other) if isinstance(x, Product) else -x


_OF_VALUES: Mapping[str, Callable[..., Any]] = {
    "mul": Product,
    "div": Vector.__truediv__,
    "abs": abs,
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "tanh": tanh,
    "logistic": logistic,
    "sqrt": lambda x: x.call("sqrt", x),
    "sin": lambda x: x.call("sin", x),
    "cos": lambda x: x.call("cos", x),
    "maximum": Vector.at_least,
    "minimum": Vector.at_most,
    "above": Vector.if_above,
}


def backend(builder: Any) -> Backend:
    """For formulas that are evaluated as a kernel is compiled."""

    def on_values(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *operands: function(*map(_value, operands))

    return {
        **{name: on_values(function) for name, function in _OF_VALUES.items()},
        "add": _add,
        "sub": lambda a, b: _add(a, _negative(b)),
        "neg": _negative,
        "number": lambda value: constant(builder, value),
        "result": _value,
    }
