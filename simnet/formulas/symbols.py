"""Tracing: arithmetic on a `Symbol` builds a tree, which can be differentiated, stored and compiled."""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any, NoReturn

from curricula import InputError

Tree = float | str | tuple[Any, ...]
"""A number, a variable's name, or (operation, *operands). `("above", a, b, c, d)` is c where a > b, and otherwise d."""


def lift(value: Any) -> Tree:
    """The tree of a symbol or a number."""
    if isinstance(value, Symbol):
        return value.tree
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"a formula works on its arguments and on numbers, not on {value!r}")
    return float(value)


def _node(operation: str, *operands: Any) -> "Symbol":
    """Adding 0, multiplying by 0 or 1, and halving what is doubled leave nothing, to keep derivatives short."""
    match (operation, *map(lift, operands)):
        case ("add", 0, x) | ("add" | "sub", x, 0) | ("mul", 1, x) | ("mul" | "div", x, 1) | ("neg", ("neg", x)):
            return Symbol(x)
        case ("mul", 0, _) | ("mul", _, 0) | ("div", 0, _) | ("above", _, _, 0, 0):
            return Symbol(0.0)
        case ("sub", 0, x) | ("mul", -1, x) | ("mul", x, -1):
            return _node("neg", Symbol(x))
        case ("mul", 0.5, ("mul", 2, x)):
            return Symbol(x)
        case ("mul", ("mul", 0.5, a), ("mul", 2, b)):
            return Symbol(("mul", a, b))
        case ("neg", float(x)):
            return Symbol(-x)
        case tree:
            return Symbol(tree)


def _operator(operation: str, reverse: bool = False) -> Callable[..., "Symbol"]:
    return lambda *operands: _node(operation, *(reversed(operands) if reverse else operands))


class Symbol:
    """Stands for a number in a formula. It has + - * / ** and comparisons, and `ops` has the functions."""

    __array_ufunc__ = None

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    __add__, __sub__, __mul__, __truediv__ = (_operator(each) for each in ("add", "sub", "mul", "div"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = (_operator(each, True) for each in ("add", "sub", "mul", "div"))
    __neg__, __abs__ = _operator("neg"), _operator("abs")

    def __pow__(self, power: Any) -> "Symbol":
        if isinstance(exponent := lift(power), float) and exponent.is_integer() and 1 <= abs(exponent) <= 16:
            product = functools.reduce(_operator("mul"), [self] * int(abs(exponent)))
            return product if exponent > 0 else 1 / product
        return OPS.sqrt(self) if exponent == 0.5 else OPS.exp(power * OPS.log(self))

    def __rpow__(self, base: float) -> "Symbol":
        return OPS.exp(self * math.log(base))

    def __gt__(self, other: Any) -> "Symbol":
        return _node("above", self, other, 1, 0)

    def __lt__(self, other: Any) -> "Symbol":
        return _node("above", other, self, 1, 0)

    def __ge__(self, other: Any) -> "Symbol":
        return _node("above", other, self, 0, 1)

    def __le__(self, other: Any) -> "Symbol":
        return _node("above", self, other, 0, 1)

    def _refuse(self, *_: object) -> NoReturn:
        raise InputError("a formula cannot use if, ==, max or math: use ops.where(x > 0, a, b), ops.maximum and so on")

    __bool__ = __float__ = __eq__ = __ne__ = _refuse  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]


def variable(name: str) -> Symbol:
    """A value that is given when the formula is evaluated."""
    return Symbol(name)


class Ops:
    """The functions that a formula may use. All are named and behave as in NumPy, and `logistic` is 1 / (1 + e^-x).

    >>> @simnet.plugins.activation
    ... def leaky(x, ops):
    ...     return ops.where(x > 0, x, 0.01 * x)
    """

    abs, exp, expm1, log, sqrt, tanh, logistic, sin, cos, maximum, minimum = (
        staticmethod(_operator(each))
        for each in ("abs", "exp", "expm1", "log", "sqrt", "tanh", "logistic", "sin", "cos", "maximum", "minimum")
    )

    def where(self, condition: Any, then: Any, otherwise: Any) -> Symbol:
        """`then` where a comparison holds."""
        match lift(condition):
            case ("above", a, b, 1, 0):
                return _node("above", Symbol(a), Symbol(b), then, otherwise)
            case ("above", a, b, 0, 1):
                return _node("above", Symbol(a), Symbol(b), otherwise, then)
        return _node("above", self.abs(condition), 0, then, otherwise)

    def square(self, x: Any) -> Symbol:
        """x²."""
        return _node("mul", x, x)

    def sign(self, x: Symbol) -> Symbol:
        """-1, 0 or 1."""
        return self.where(x > 0, 1, self.where(x < 0, -1, 0))

    def clip(self, x: Any, low: Any, high: Any) -> Symbol:
        """x, held within two bounds."""
        return self.minimum(self.maximum(x, low), high)

    def log1p(self, x: Any) -> Symbol:
        """log(1 + x)."""
        return self.log(1 + x)

    def softplus(self, x: Symbol) -> Symbol:
        """log(1 + e^x), without overflow."""
        return self.where(x > 20, x, self.log1p(self.exp(self.minimum(x, 20))))


OPS = Ops()
_SLOPES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda y, a, b: (1, 1),
    "sub": lambda y, a, b: (1, -1),
    "mul": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (1 / b, -y / b),
    "neg": lambda y, x: (-1,),
    "abs": lambda y, x: (OPS.sign(x),),
    "exp": lambda y, x: (y,),
    "expm1": lambda y, x: (y + 1,),
    "log": lambda y, x: (1 / x,),
    "sqrt": lambda y, x: (0.5 / y,),
    "tanh": lambda y, x: (1 - y * y,),
    "logistic": lambda y, x: (y * (1 - y),),
    "sin": lambda y, x: (OPS.cos(x),),
    "cos": lambda y, x: (-OPS.sin(x),),
}
"""From an operation's result and operands to its slope in each operand."""


def derivative(tree: Tree, name: str) -> Tree:
    """With respect to one variable. At a kink, `maximum` and `minimum` take the slope of their second operand."""
    if not isinstance(tree, tuple):
        return float(tree == name)
    operation, operands = tree[0], [Symbol(each) for each in tree[1:]]
    inner = [Symbol(derivative(each, name)) for each in tree[1:]]
    if operation in ("above", "maximum", "minimum"):
        a, b = operands[1::-1] if operation == "minimum" else operands[:2]
        return _node("above", a, b, *inner[-2:]).tree
    if operation == "mul" and tree[1] == tree[2]:
        return lift(2 * (operands[0] * inner[0]))
    return lift(sum(slope * each for slope, each in zip(_SLOPES[operation](Symbol(tree), *operands), inner)))


def substitute(tree: Tree, values: Mapping[str, Tree]) -> Tree:
    """With these trees in place of these variables."""
    if isinstance(tree, tuple):
        return (tree[0], *(substitute(each, values) for each in tree[1:]))
    return values.get(tree, tree) if isinstance(tree, str) else tree


def vanishes(tree: Tree, zeros: Collection[str]) -> bool:
    """Whether a tree is plainly 0 once these variables are."""

    def simplified(own: Tree) -> Symbol:
        return (
            _node(own[0], *map(simplified, own[1:])) if isinstance(own, tuple) else Symbol(0.0 if own in zeros else own)
        )

    return simplified(tree).tree == 0


def variables(tree: Tree) -> set[str]:
    """The names that a tree uses."""
    if isinstance(tree, tuple):
        return set().union(*map(variables, tree[1:]))
    return {tree} if isinstance(tree, str) else set()
