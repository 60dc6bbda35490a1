"""One weight, as an optimiser's or a remedy's formulas see it."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from curricula import InputError, checks
from simnet.formulas import OPS, Symbol, Tree, lift, variable

OF_EACH_WEIGHT = ("value", "gradient", "pre", "post", "plastic", "fisher", "drive", "layer")
IN_A_STEP = ("value", "gradient", "pre", "post", "rate", "momentum", "step", "layer")


class Weight:
    """The `w` of a formula. Its attributes are:

    `value`, and `gradient`: the loss's, averaged over the batch.
    `pre` and `post`: the activities of the units that it joins. They need a batch of 1.
    `rate`, `momentum`, and `step`: the count of updates, this one included, since the optimiser last started.
    `layer`: that of the unit that it feeds, from 1.
    The part's own state, which starts at 0 and can be assigned to.

    >>> @simnet.plugins.rule
    ... def signs(w, ops):
    ...     return -w.rate * ops.sign(w.gradient)
    """

    def __init__(self, known: dict[str, Tree], writable: Sequence[str]) -> None:
        self.__dict__.update(_known=known, _writable=writable)

    def __getattr__(self, name: str) -> Symbol:
        return Symbol(self._known[checks.one_of("attribute of w", name, self._known)])  # type: ignore[index, arg-type]

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__dict__["_writable"]:
            raise InputError(f"w.{name} cannot be assigned to here: declare it in state")
        self.__dict__["_known"][name] = lift(value)


def qualified(part: str, name: str) -> str:
    """The variable for a part's own state, which cannot clash with another part's."""
    return f"{part}.{name}"


def state_of(names: Any) -> tuple[str, ...]:
    """Checked names of state."""
    state = checks.names("state", names)
    if taken := set(state) & {*IN_A_STEP, "change", "fisher", "strength", "drive"}:
        raise InputError(f"{min(taken)!r} is an attribute of every weight: give the state another name")
    return state


def settings_of(function: Callable[..., Any], after: int = 2) -> dict[str, float]:
    """A hook's arguments after the first few, such as `w` and `ops`, with their defaults."""
    own = list(inspect.signature(function).parameters.values())[after:]
    return {each.name: checks.number(f"the default of {each.name}", each.default, -1e30) for each in own}


def trace(
    function: Callable[..., Any], part: str, state: Sequence[str], given: Sequence[str], moves: bool = False
) -> tuple[Any, dict[str, Tree]]:
    """What `function(w, ops, **settings)` returns, and the variables that it assigns to.

    `given` are the attributes that it may read beside its `state`. If it `moves` the weight, it may assign to `value`.
    """
    start: dict[str, Any] = {name: name for name in given} | {name: qualified(part, name) for name in state}
    start |= {"strength": part} if "strength" in given else {}
    known = dict(start)
    settings = {name: variable(name) for name in settings_of(function)}
    result = function(Weight(known, [*state, *["value"] * moves]), OPS, **settings)
    return result, {start[name]: tree for name, tree in known.items() if tree != start[name]}
