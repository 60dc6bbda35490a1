"""Environments that each replication draws for itself."""

import copy
import inspect
import reprlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from curricula import checks
from curricula.checks import InputError
from curricula.environments.environment import Environment

_ALIKE = {
    "count of patterns": lambda env: [len(env.split(held_out)) for held_out in env.splits],
    "inputs": lambda env: (env.input_shape, env.input_names),
    "tasks and outputs": lambda env: (env.groups, env.group_of, env.contexts, env.measured),
    "permutations": lambda env: np.array(env.permutations).tolist(),
    "0/1 outputs": lambda env: env.binary.tolist(),
    "groups of classes": lambda env: env.classes,
}


class Drawn:
    """Stands for an environment wherever one is taken. Each replication gets `function(rng, **options)`.

    Its `rng` depends on the seed and its number alone, so conditions are paired. All draws must have the same tasks and
    counts of patterns, inputs and outputs. Any scaling, and any default rate, comes from one fixed draw.

    >>> def lists(rng, items=8):
    ...     return Environment(np.eye(items), {"a": rng.random((items, 3)), "b": rng.random((items, 3))})
    >>> Drawn(lists, items=5).environment
    Environment(5 patterns, 5 inputs, tasks ['a', 'b'])
    """

    def __init__(self, function: Callable[..., Environment], /, **options: Any) -> None:
        checks.kinds("curricula.Drawn", function=(function, Callable))
        self.function, self.options = function, options

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", None) or getattr(self.function, "name", type(self.function).__name__)
        options = "".join(f", {key}={value!r}" for key, value in sorted(self.options.items()))
        return f"Drawn({name}{options})"

    def _draw(self, key: int) -> Environment:
        made = self.function(rng=np.random.default_rng(key), **self.options)
        if not isinstance(made, Environment):
            raise InputError(f"{self} must return an Environment, not a {type(made).__name__}")
        return made

    @cached_property
    def environment(self) -> Environment:
        """The fixed draw, with this as its `source`."""
        fixed = copy.copy(self._draw(0))
        if fixed.content_digest != self._draw(0).content_digest:
            raise InputError(f"{self} gave two environments for one seed: take all its randomness from rng")
        fixed.source = Drawn(self.function, **self.options)
        for name in ("digest", "content_digest"):
            fixed.__dict__.pop(name, None)
        return fixed

    def draw_like(self, fixed: Environment, key: int) -> Environment:
        """A network's own, on the scales of the `fixed` draw."""
        made = self._draw(key)
        made = made.with_cues if fixed.controls.shape[1] else made
        for what, of in _ALIKE.items():
            if of(made) != of(fixed):
                found = " and ".join(reprlib.repr(of(each)) for each in (fixed, made))
                raise InputError(f"every draw of {self} must have the same {what}, but two have {found}")
        return made.rescaled(fixed.input_scale, fixed.target_scale)


def as_environment(env: Any) -> Environment:
    """What a `Drawn`, or a function of `rng`, stands for. Anything else stays as it is."""
    env = Drawn(env) if callable(env) and "rng" in inspect.signature(env).parameters else env
    return env.environment if isinstance(env, Drawn) else env
