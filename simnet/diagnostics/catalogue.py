"""The diagnostics of a moment's weights, by name."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from simnet.diagnostics import capacity, course, gradients, performance, representations, units
from simnet.diagnostics.case import Case, Findings
from simnet.model.measures import OWN_MEASURES, per_network
from simnet.runtime.registry import Code, Part, Registry


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostic(Part):
    """Several may have one `examine`, which is then called once."""

    examine: Callable[[Case], Findings] = field(compare=False)
    code: Code | None = None


DIAGNOSTICS = Registry[Diagnostic]("diagnostic")
DIAGNOSTICS.reserved |= {*OWN_MEASURES.reserved, *course.NAMES, "all"}

for _examine, _names in {
    units.concentration: "concentration",
    gradients.conflict: "conflict",
    gradients.cosine: "cosine",
    performance.from_draws: "r2 ct1 ct2 mie",
    performance.in_two_tasks: "sd vh",
    performance.losses: "mean_loss loss_2task",
    units.selectivity: "selectivity",
    units.lesions: "specialisation",
    capacity.capacity: "capacity predicted_capacity",
}.items():
    for _name in _names.split():
        DIAGNOSTICS.add(Diagnostic(_name, True, _examine))

OF_A_MOMENT = tuple(DIAGNOSTICS.parts)
NAMES = (*OF_A_MOMENT, *course.NAMES)
"""Those that "all" stands for. The diagnostics of geometry must be named."""
for _name, _examine in {
    "rsa": representations.rsa,
    "dimensionality": representations.dimensionality,
    "task_angle": representations.angle,
    "task_cka": representations.alignment,
    "task_variance": representations.variance,
    "variance_selectivity": representations.variance,
}.items():
    DIAGNOSTICS.add(Diagnostic(_name, True, _examine))
OWN_MEASURES.reserved |= {*NAMES, *DIAGNOSTICS.parts}


def _users(function: Callable[..., Any], name: str | None = None) -> Diagnostic:
    code = Code.of(function, name)
    return Diagnostic(code.name, False, lambda case: {code.name: per_network(code, len(case.networks), case)}, code)


def diagnostic(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Register `function(case)`, which returns a number for each network, as a diagnostic to ask for by name.

    `case.hidden` is a hidden layer as (network, pattern, unit). `simnet.diagnostics.Case` has the rest.
    `name` registers it under another name.

    >>> @diagnostic
    ... def sparseness(case):
    ...     return (case.hidden < 0.1).mean(axis=(1, 2))
    """
    return DIAGNOSTICS.decorator(_users, function, options)
