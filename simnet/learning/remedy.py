"""A remedy: its state for each weight, and its hooks."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from curricula import InputError, checks
from simnet.formulas import OPS, Tree, derivative, lift, vanishes, variable
from simnet.learning import weight
from simnet.runtime.registry import Code, Part, Registry, is_built_in

Assignments = tuple[tuple[str, Tree], ...]
_READS = {
    "start": ("value",),
    "penalty": weight.IN_A_STEP,
    "after_step": (*weight.IN_A_STEP, "change"),
    "hebbian": ("value", "pre", "post", "drive", "layer"),
    "end_of_phase": ("value", "fisher"),
}
"""Each hook, and what it may read beside the state and the strength."""
_IN_PYTHON = ("rehearse", "cue_weights")


class Cued(NamedTuple):
    """One network's hidden layer, as the hook `cue_weights` sees it.

    It has the counts of `tasks` and `units`, the units' `activation`, the remedy's `strength`, and its own `rng`.

    >>> @simnet.plugins.regulariser
    ... class RandomCues:
    ...     def cue_weights(self, cued):
    ...         return cued.rng.normal(0, cued.strength, (cued.tasks, cued.units))
    """

    tasks: int
    units: int
    activation: Callable[[np.ndarray], np.ndarray]
    strength: float
    rng: np.random.Generator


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
    rehearse: Code | None = None
    project: Tree | None = None
    cue_weights: Code | None = None

    @property
    def code(self) -> Code | None:
        """A hook that is ordinary Python, if it has one."""
        return self.rehearse or self.cue_weights

    @property
    def acts_on_weights(self) -> bool:
        """Whether it has a part in each weight's update."""
        return bool(self.gradient or self.after_step or self.hebbian or self.start or self.end_of_phase)

    @property
    def looks_back(self) -> bool:
        """Whether it can act only once a phase has ended."""
        return bool(self.rehearse or (self.end_of_phase and not self.start))

    def arguments(self, hook: Code, setting: Callable[[str, float], float]) -> dict[str, float]:
        """A Python hook's own settings, from a rule's."""
        return {name: setting(name, default) for name, default in weight.settings_of(hook.function, 1).items()}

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
        hooks = {
            checks.one_of("hook", key, [*_READS, *_IN_PYTHON, "project"]): each
            for key, each in methods
            if not key.startswith("_")
        }
    if not hooks:
        raise InputError(f"a regulariser needs at least one of the methods {', '.join(_READS)}")
    gradient: Tree = 0.0
    assignments, settings = dict.fromkeys(_READS, Assignments()), dict[str, float]()
    others: dict[str, Any] = {key: Code.of(hooks.pop(key)) for key in _IN_PYTHON if key in hooks}
    for hook in others.values():
        settings |= weight.settings_of(hook.function, 1)
    if "project" in hooks:
        if "rehearse" not in others:
            raise InputError("project needs rehearse, which gives the patterns of its second gradient")
        others["project"] = lift(hooks.pop("project")(variable("dot"), variable("norm"), OPS))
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
    others |= assignments
    return Remedy(name, is_built_in(given), own, gradient, settings=tuple(settings.items()), **others)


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

    All may read `w.strength`. Three more methods are of the whole network:

    `rehearse(self, past)` returns the `Memory` to rehearse in a phase, from a `Past`.
    `project(self, dot, norm, ops)` keeps the memory's gradient r apart from the batch's g. From g·r and r·r, it returns
    the multiple of r to add to g.
    `cue_weights(self, layer)` returns fixed weights (task, unit) from a cue for each task to a `Cued` hidden layer.

    Further arguments, with their defaults, become settings of the rule.

    >>> @regulariser
    ... def l1(w, ops):
    ...     return ops.abs(w.value)
    """
    return REMEDIES.decorator(_trace, given, options)
