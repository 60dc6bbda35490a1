"""Elastic weight consolidation (Kirkpatrick and colleagues 2017): what a finished phase leaves behind."""

import numpy as np

from simnet.engines.numba.kernels import call
from simnet.engines.numba.layout import GAINS, PULL
from simnet.engines.numba.tables import Lessons, Machine, Scratch
from simnet.engines.numba.vector import WIDTH
from simnet.runtime.compiling import inlined, inner


@inner
def consolidate(machine: Machine, material: Lessons, scratch: Scratch, lane: int, count: int) -> None:
    """Add the Fisher information of the lane's last `count` lessons to its penalty.

    A sum of quadratic penalties is one quadratic penalty, about the Fisher-weighted mean of their anchors.
    """
    space, fisher = scratch.space, scratch.fisher
    for i in range(len(fisher)):
        fisher[i] = 0
    for position in range(count):
        scratch.cursors[0] = lane * scratch.order.shape[1] + position
        arrays = (space, material.inputs, material.lessons, material.patterns, scratch.order, scratch.cursors)
        call(machine.measure, arrays, np.int64(1))  # for the activities that it leaves
        _add_pattern(machine, material, scratch, lane, scratch.order[lane, position])
    for i in range(len(fisher)):
        place = machine.places[i]
        at = place.weight + lane
        anchor, information = at + place.stiffness + WIDTH, at + 2 * place.stiffness
        old, new = space[information], fisher[i] / count
        if new > 1e-20:  # anything less would hold nothing, and would breed denormals
            space[information], space[anchor] = old + new, (old * space[anchor] + new * space[at]) / (old + new)


@inner
def scale_penalty(machine: Machine, scratch: Scratch, lane: int) -> None:
    """Scale the Fisher information by a new phase's pull."""
    space = scratch.space
    for place in machine.places:
        at = place.weight + lane + place.stiffness
        pull = space[PULL * WIDTH + lane] * space[(GAINS + place.layer) * WIDTH + lane]
        space[at] = space[at + place.stiffness] * pull


@inner
def _add_pattern(machine: Machine, material: Lessons, scratch: Scratch, lane: int, lesson: int) -> None:
    """Outputs are Bernoulli variables, so a weight gains the sum of `a (1 - a) (d net / d weight)²` over them.

    The squared gradient of the error would not do: it is zero once a task is learned.
    """
    space, sizes, step, row = scratch.space, machine.sizes, machine.networks, material.lessons[lesson]
    # A Jacobian is (unit, output). That of the outputs themselves is diagonal, and is kept in one row.
    upper, lower, importance = scratch.jacobians[0], scratch.jacobians[1], scratch.jacobians[2].reshape(-1)
    outputs, top, end = sizes[-1], len(sizes) - 2, len(scratch.fisher)
    for k in range(outputs):
        a = space[machine.activity[-1] + k * step + lane]
        taught = row[k] > -np.inf or row[machine.control_column // 2 + k] < np.inf
        importance[k] = a * (1.0 - a) * taught
        upper[0, k] = np.sqrt(importance[k])
    for layer in range(top, -1, -1):
        below, above = sizes[layer], sizes[layer + 1]
        start = end - (below + machine.controls + 1) * above
        activity = space[machine.activity[layer - 1] + lane :: step]
        for i in range(below + machine.controls + 1):
            if i < below:
                x = activity[i] if layer else material.inputs[material.patterns[lesson], i]
            else:
                x = row[machine.control_column + i - below] if i < below + machine.controls else 1.0
            if x:
                _add(scratch.fisher[start + i * above :], x * x, importance, above)
        if not layer:
            return
        for i in range(below):
            slope, places = activity[i] * (1.0 - activity[i]), machine.places[start + i * above :]
            lower[i, :outputs] = 0.0
            for j in range(above):
                factor = space[places[j].weight + lane] * slope
                if layer == top:
                    lower[i, j] = factor * upper[0, j]
                else:
                    _add(lower[i], factor, upper[j], outputs)
        for i in range(below):
            importance[i] = _squares(lower[i], outputs)
        upper, lower, end = lower, upper, start


@inlined
def _add(total: np.ndarray, factor: float, values: np.ndarray, count: int) -> None:
    for i in range(count):
        total[i] += factor * values[i]


@inlined
def _squares(values: np.ndarray, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += values[i] * values[i]
    return total
