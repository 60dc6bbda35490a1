"""PCGrad (Yu and colleagues 2020) between the response groups' gradients on one pattern.

The projected gradients are weighted sums of the original ones. So it is enough to find the groups' Gram matrix,
and scale each group's output deltas before the ordinary backward pass.
"""

from collections.abc import Mapping
from typing import Any

from simnet.formulas import OPS, Backend, Formula, variable

_NEGLIGIBLE = 1e-30
"""A squared norm below this is a zero gradient, onto which nothing is projected."""
_dot, _norm, _total = variable("dot"), variable("norm"), variable("total")
_ADDED = Formula.of(
    {"added": OPS.where(_norm > _NEGLIGIBLE, OPS.maximum(-_dot, 0) / OPS.maximum(_norm, _NEGLIGIBLE), 0).tree}
)
_PLUS = Formula.of({"sum": (_total + variable("a") * variable("b")).tree})


def scales(groups: int, backend: Backend, gram: Mapping[tuple[int, int], Any], strength: Any) -> list[Any]:
    """Each group's weight in the sum of the projected gradients. `gram` has the dot products for i ≤ j."""
    result = [backend["number"](1.0)] * groups
    for i in range(groups):
        added: dict[int, Any] = {}
        for j in (j for j in range(groups) if j != i):
            dot = gram[min(i, j), max(i, j)]
            for k, each in added.items():
                dot = _PLUS(backend, total=dot, a=each, b=gram[k, j])
            added[j] = _ADDED(backend, dot=dot, norm=gram[j, j])
            result[j] = _PLUS(backend, total=result[j], a=added[j], b=strength)
    return result
