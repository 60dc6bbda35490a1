"""Evaluating trees, on any back end."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simnet.formulas.symbols import Tree, variables

Backend = Mapping[str, Callable[..., Any]]
"""Each operation of a tree, `number` to turn a constant into the back end's own value, and `result` to finish one."""

ARITHMETIC: Backend = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "result": lambda value: value,
}


def _logistic(x: np.ndarray) -> np.ndarray:
    result = np.negative(x, out=np.empty_like(x))
    with np.errstate(over="ignore"):
        np.exp(result, out=result)
    return np.reciprocal(np.add(result, 1, out=result), out=result)


NUMPY: Backend = {
    **ARITHMETIC,
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "sqrt", "tanh", "sin", "cos", "maximum", "minimum")},
    "number": np.float32,
    "logistic": _logistic,
    "above": lambda a, b, then, otherwise: np.where(a > b, then, otherwise),
}


@dataclass(frozen=True)
class Formula:
    """Named results, whose common parts are worked out once."""

    results: tuple[tuple[str, Tree], ...]

    @staticmethod
    def of(results: Mapping[str, Tree]) -> "Formula":
        """The formula for these trees."""
        return Formula(tuple(results.items()))

    @cached_property
    def variables(self) -> frozenset[str]:
        """The names that it needs values for."""
        return frozenset().union(*(variables(tree) for _, tree in self.results))

    @cached_property
    def _program(self) -> tuple[list[Any], list[int]]:
        """Steps whose operands are earlier steps' numbers, and the step of each result."""
        steps: dict[Any, int] = {}

        def visit(tree: Tree) -> int:
            step = (tree[0], *map(visit, tree[1:])) if isinstance(tree, tuple) else tree
            return steps.setdefault(step, len(steps))

        ends = [visit(tree) for _, tree in self.results]
        return list(steps), ends

    def evaluate(self, backend: Backend, given: Mapping[str, Any]) -> dict[str, Any]:
        """Each result, from the variables' values."""
        (steps, ends), values = self._program, list[Any]()
        for step in steps:
            if isinstance(step, tuple):
                values.append(backend[step[0]](*(values[i] for i in step[1:])))
            else:
                values.append(given[step] if isinstance(step, str) else backend["number"](step))
        return {name: backend["result"](values[end]) for (name, _), end in zip(self.results, ends)}

    def __call__(self, backend: Backend, **given: Any) -> Any:
        """The first result."""
        return next(iter(self.evaluate(backend, given).values()))
