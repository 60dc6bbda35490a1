"""Activation functions: one formula each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from curricula import InputError
from simnet.formulas import NUMPY, OPS, Backend, Formula, Ops, Symbol, derivative, lift, variable
from simnet.runtime.registry import Part, Registry, is_built_in


@dataclass(frozen=True, eq=False, repr=False)
class Activation(Part):
    """A unit's activity as a function of its net input `x`."""

    formula: Formula
    slope: Formula
    """In terms of `activity` if it was given, which is cheaper, or else of `x`."""
    bounds: tuple[float, float] | None = None
    """The range of its activity, which `clip` keeps away from."""
    steepness: float = 8.0
    """How much smaller than a logistic unit's its default rate must be."""
    native: str | None = None
    """The same function in `torch.nn.functional`."""
    rectified: bool = False
    """Whether its activity is often 0, and then has no slope."""

    @property
    def needs_net(self) -> bool:
        """Whether the slope cannot be had from the activity."""
        return "x" in self.slope.variables

    def clipped(self, backend: Backend, activity: Any, clip: Any) -> Any:
        """Held away from each bound by a share `clip` of the range."""
        if self.bounds is None:
            return activity
        low, high = map(backend["number"], self.bounds)
        margin = clip * (high - low)
        return backend["minimum"](backend["maximum"](activity, low + margin), high - margin)


ACTIVATIONS = Registry[Activation]("activation")


def _trace(function: Callable[..., Any], slope: Callable[..., Any] | None = None, **facts: Any) -> Activation:
    tree = lift(function(variable("x"), OPS))
    steep = lift(slope(variable("activity"), OPS)) if slope else derivative(tree, "x")
    formula, slopes = Formula.of({"activity": tree}), Formula.of({"slope": steep})
    with np.errstate(all="ignore"):
        activity = formula(NUMPY, x=(x := np.array([-1, 0, 1], np.float32)))
        if "x" not in formula.variables or not np.isfinite(activity + slopes(NUMPY, x=x, activity=activity)).all():
            raise InputError("an activation must depend on x, and it and its slope must be finite at -1, 0 and 1")
    return Activation(function.__name__, is_built_in(function), formula, slopes, **facts)


def activation(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Register `function(x, ops)` as an activation, under its own name. Its slope is derived.

    `slope(activity, ops)` may give the slope instead. `bounds=(low, high)` lets `clip` act on it.

    >>> @activation
    ... def softsign(x, ops):
    ...     return x / (1 + ops.abs(x))
    """
    return ACTIVATIONS.decorator(_trace, function, options)


@activation(slope=lambda a, ops: a * (1 - a), bounds=(0.0, 1.0), steepness=1.0, native="sigmoid")
def logistic(x: Symbol, ops: Ops) -> Symbol:
    """1 / (1 + e^-x)."""
    return ops.logistic(x)


@activation(slope=lambda a, ops: 1 - a * a, bounds=(-1.0, 1.0), native="tanh")
def tanh(x: Symbol, ops: Ops) -> Symbol:
    """The hyperbolic tangent."""
    return ops.tanh(x)


@activation(slope=lambda a, ops: a > 0, native="relu", rectified=True)
def relu(x: Symbol, ops: Ops) -> Symbol:
    """x, or 0 if that is more."""
    return ops.maximum(x, 0)


@activation(slope=lambda a, ops: ops.minimum(a, 0) + 1, native="elu")
def elu(x: Symbol, ops: Ops) -> Symbol:
    """x above 0, and e^x - 1 below."""
    return ops.maximum(x, ops.expm1(ops.minimum(x, 0)))


@activation
def linear(x: Symbol, ops: Ops) -> Symbol:
    """x itself."""
    return x
