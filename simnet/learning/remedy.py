"""A remedy that acts on each weight: its state, and its hooks."""

import inspect
from dataclasses import dataclass
from typing import Any

from curricula import InputError, checks
from simnet.formulas import Tree, derivative, lift, vanishes
from simnet.learning import weight
from simnet.runtime.registry import Part, Registry, is_built_in

Assignments = tuple[tuple[str, Tree], ...]
_READS = {
    "start": ("value",),
    "penalty": weight.IN_A_STEP,
    "after_step": (*weight.IN_A_STEP, "change"),
    "hebbian": ("value", "pre", "post", "drive", "layer"),
    "end_of_phase": ("value", "fisher"),
}
"""Each hook, and what it may read beside the state and the strength."""


@dataclass(frozen=True, eq=False, repr=False)
class Remedy(Part):
    """Its strength is the setting, and the variable, of its own name."""

    state: tuple[str, ...]
    gradient: Tree
    """Of its penalty, at a strength of 1."""
    start: Assignments
    after_step: Assignments
    hebbian: Assignments
    end_of_phase: Assignments
    settings: tuple[tuple[str, float], ...]
    """Its own, with their defaults."""

    def rests(self, on: bool, consolidated: bool) -> bool:
        """Whether it does nothing in a step. It has `consolidated` once a phase has ended."""
        blank = not self.start and not consolidated and vanishes(self.gradient, self.state)
        return not self.after_step and not self.hebbian and (blank or not on)


REMEDIES = Registry[Remedy]("regulariser")


def _trace(given: Any, name: str | None = None) -> Remedy:
    name, state = name or given.__name__, weight.state_of(getattr(given, "state", ()))
    hooks = {"penalty": given}
    if isinstance(given, type):
        methods = inspect.getmembers(given(), inspect.ismethod)
        hooks = {checks.one_of("hook", key, _READS): each for key, each in methods if not key.startswith("_")}
    if not hooks:
        raise InputError(f"a regulariser needs at least one of the methods {', '.join(_READS)}")
    gradient: Tree = 0.0
    assignments, settings = dict.fromkeys(_READS, Assignments()), dict[str, float]()
    for key, hook in hooks.items():
        result, assigned = weight.trace(
            hook, name, state, (*_READS[key], "strength"), moves=key in ("after_step", "hebbian")
        )
        assignments[key], settings = tuple(assigned.items()), settings | weight.settings_of(hook)
        if key == "penalty":
            gradient = derivative(lift(result), "value")
    if assignments.pop("penalty"):
        raise InputError("penalty cannot assign to the state: use after_step")
    own = tuple(weight.qualified(name, each) for each in state)
    return Remedy(name, is_built_in(given), own, gradient, settings=tuple(settings.items()), **assignments)


def regulariser(given: Any = None, **options: Any) -> Any:
    """Register a remedy. Its name, or `name`, becomes a setting of every rule: its strength, which is 0 by default.

    A function `(w, ops)` is a penalty on one weight, which is added to the loss times the strength. A class names its
    `state` for each weight, and has any of these methods, each of `(self, w, ops)`:

    `start` sets the state before learning.
    `penalty` returns the penalty.
    `after_step` may read `w.change`, and may assign to `w.value` as well as to the state.
    `hebbian` may do so after that, from `w.pre`, `w.post` and `w.drive`: the unit's new net input, without its bias.
    It leaves biases alone.
    `end_of_phase` sets the state after each phase that taught something. It may read `w.fisher`.

    All may read `w.strength`. Further arguments, with their defaults, become settings of the rule.

    >>> @regulariser
    ... def l1(w, ops):
    ...     return ops.abs(w.value)
    """
    return REMEDIES.decorator(_trace, given, options)
