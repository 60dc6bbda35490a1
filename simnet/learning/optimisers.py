"""Optimisers: each one's state for a weight, and its update."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from curricula import InputError
from simnet.formulas import Ops, Symbol, Tree, lift
from simnet.learning import weight
from simnet.learning.weight import Weight
from simnet.runtime.registry import Part, Registry, is_built_in

FLOOR = 1e-30
"""Added to a decaying value for free. It keeps clear of denormals, which some processors handle slowly."""


@dataclass(frozen=True, eq=False, repr=False)
class Optimiser(Part):
    """What a rule's `method` names."""

    change: Tree
    state: tuple[tuple[str, Tree], ...]
    """Each variable of its state, and its value after a step."""
    settings: tuple[tuple[str, float], ...]
    """Its own, with their defaults."""
    preset: tuple[tuple[str, Any], ...] = ()
    """The defaults that it gives to the rule's other settings."""
    specialisation: str | None = None
    """The name under which an engine may have faster code for the same update."""


OPTIMISERS = Registry[Optimiser]("method")


def _trace(
    function: Callable[..., Any], state: Sequence[str] = (), preset: Mapping[str, Any] | None = None, **facts: Any
) -> Optimiser:
    name, state = function.__name__, weight.state_of(state)
    change, assigned = weight.trace(function, name, state, weight.IN_A_STEP)
    if change is None:
        raise InputError("a learning rule must return the weight's change")
    after = tuple((own, assigned.get(own, own)) for own in (weight.qualified(name, each) for each in state))
    settings = tuple(weight.settings_of(function).items())
    return Optimiser(name, is_built_in(function), lift(change), after, settings, tuple((preset or {}).items()), **facts)


def rule(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Register `function(w, ops, **settings)`, which returns one weight's change, as a `method` of its own name.

    `state` names what it keeps for each weight, and `preset` gives defaults to other settings, as in `{"rate": 0.01}`.
    Further arguments, with their defaults, become settings of the rule. `plugins.Weight` lists what `w` has.

    >>> @rule(state=["power"], preset={"rate": 0.01})
    ... def rmsprop(w, ops, decay=0.99):
    ...     w.power = decay * w.power + (1 - decay) * w.gradient**2
    ...     return -w.rate * w.gradient / (ops.sqrt(w.power) + 1e-8)
    """
    return OPTIMISERS.decorator(_trace, function, options)


@rule(state=["velocity"], specialisation="momentum")
def backprop(w: Weight, ops: Ops) -> Symbol:
    """Gradient descent with momentum. The rate is inside the velocity, so a change of rate acts gradually."""
    w.velocity = (w.momentum * w.velocity + FLOOR) - w.rate * w.gradient
    return w.velocity


_ADAM = {"rate": 0.01, "batch": 96, "loss": "smooth-l1", "targets": "plain", "init": "fan-in"}


@rule(state=["mean", "power"], preset=_ADAM | {"restart": True, "contexts": "split"}, specialisation="adam")
def adam(w: Weight, ops: Ops, beta2: Any = 0.999, epsilon: Any = 1e-8) -> Symbol:
    """Kingma and Ba (2015), with the momentum as β₁."""
    w.mean = (1 - w.momentum) * w.gradient + (w.momentum * w.mean + FLOOR)
    w.power = (1 - beta2) * w.gradient * w.gradient + (beta2 * w.power + FLOOR)
    root = ops.sqrt(-ops.expm1(w.step * ops.log(beta2)))
    return w.rate * root / ops.expm1(w.step * ops.log(w.momentum)) * w.mean / (ops.sqrt(w.power) + epsilon * root)
