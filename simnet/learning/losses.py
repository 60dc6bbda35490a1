"""Losses: one formula each, of an output and its target."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from curricula import InputError
from simnet.formulas import OPS, Backend, Formula, Ops, Symbol, derivative, lift, variable
from simnet.model.outputs import Output
from simnet.runtime.registry import Part, Registry, is_built_in


@dataclass(frozen=True, eq=False, repr=False)
class Loss(Part):
    """Summed over a pattern's outputs, and averaged over a batch."""

    signal: Formula
    """Minus its slope, in terms of `output` and `target`. It is 0 where they are equal, as for an untaught output."""
    matched: bool = False
    """Whether the signal is already that of the net input, because the output's slope cancels."""
    averaged: bool = False
    """Whether it is averaged over the outputs instead."""

    def check(self, output: Output) -> None:
        """Raise if it makes no sense for these outputs."""
        if self.matched and not output.activation.bounds:
            raise InputError(f"the loss {self} needs logistic or softmax outputs, not {output}")

    def delta(self, backend: Backend, output: Output, activity: Any, target: Any, scale: Any = None) -> Any:
        """The signal to the outputs' net input, times `scale`.

        For a softmax, `within_groups` completes it.
        """
        signal = self.signal(backend, output=activity, target=target)
        signal = signal if scale is None else signal * scale
        if self.matched:
            return signal
        return signal * (activity if output.grouped else output.activation.slope(backend, activity=activity))

    def within_groups(self, delta: Any, activity: Any, groups: tuple[int, ...]) -> None:
        """Unless the loss is `matched`, take from each unit of a softmax its share of its group's deltas, in place."""
        for start, stop in itertools.pairwise(() if self.matched else groups):
            delta[..., start:stop] -= activity[..., start:stop] * delta[..., start:stop].sum(-1)[..., None]


LOSSES = Registry[Loss]("loss")


def _trace(function: Callable[..., Any], signal: Callable[..., Any] | None = None, **facts: Any) -> Loss:
    output, target = variable("output"), variable("target")
    derived = -Symbol(derivative(lift(function(output, target, OPS)), "output"))
    if derived.tree == 0:
        raise InputError("a loss must depend on the output")
    told = signal(output, target, OPS) if signal else OPS.where(abs(target - output) > 0, derived, 0)
    name = function.__name__.replace("_", "-") if (built_in := is_built_in(function)) else function.__name__
    return Loss(name, built_in, Formula.of({"signal": lift(told)}), **facts)


def loss(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Register `function(output, target, ops)` as the loss of one output, under its own name. Its slope is derived.

    An output that is not taught, or that has met its target, sends no error.

    >>> @loss
    ... def absolute(output, target, ops):
    ...     return ops.abs(output - target)
    """
    return LOSSES.decorator(_trace, function, options)


@loss(signal=lambda output, target, ops: target - output)
def squared(output: Symbol, target: Symbol, ops: Ops) -> Symbol:
    """½E²."""
    return ops.square(target - output) / 2


@loss(signal=lambda output, target, ops: target - output, matched=True)
def cross_entropy(output: Symbol, target: Symbol, ops: Ops) -> Symbol:
    """That of a logistic output. A softmax has the first term alone, and the same signal to its net input."""
    return -target * ops.log(output) - (1 - target) * ops.log(1 - output)


@loss(signal=lambda output, target, ops: ops.clip(target - output, -1, 1), averaged=True)
def smooth_l1(output: Symbol, target: Symbol, ops: Ops) -> Symbol:
    """½E² within ±1, and |E| − ½ beyond."""
    return ops.where(abs(target - output) < 1, ops.square(target - output) / 2, abs(target - output) - 0.5)
