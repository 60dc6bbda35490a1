"""Elastic weight consolidation (Kirkpatrick and colleagues 2017): what a finished phase leaves behind."""

import numpy as np

from simnet.compiling import inner
from simnet.numba_engine.kernels import call
from simnet.numba_engine.tables import Machine, Material, Scratch
from simnet.numba_engine.vector import WIDTH


@inner
def consolidate(machine: Machine, material: Material, scratch: Scratch, lane: int, count: int) -> None:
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
        weight, at = space[place.weight + lane], place.weight + place.fisher + lane
        old, new = space[at], fisher[i] / count
        if new > 1e-20:  # anything less would hold nothing, and would breed denormals
            space[at], space[at + WIDTH] = old + new, (old * space[at + WIDTH] + new * weight) / (old + new)


@inner
def _add_pattern(machine: Machine, material: Material, scratch: Scratch, lane: int, lesson: int) -> None:
    """Outputs are Bernoulli variables, so a weight gains the sum of `a (1 - a) (d net / d weight)²` over them.

    The squared gradient of the error would not do: it is zero once a task is learned.
    """
    space, sizes, step = scratch.space, machine.sizes, machine.networks
    upper, lower, importance = scratch.jacobians[0], scratch.jacobians[1], scratch.jacobians[2, 0]
    outputs, end = sizes[-1], len(scratch.fisher)
    for k in range(outputs):
        a = space[machine.activity[-1] + k * step + lane]
        taught = (
            material.lessons[lesson, k] > -np.inf or material.lessons[lesson, machine.control_column // 2 + k] < np.inf
        )
        for j in range(outputs):
            upper[j, k] = np.sqrt(a * (1.0 - a)) if taught and j == k else 0.0
    for layer in range(len(sizes) - 2, -1, -1):
        below, above = sizes[layer], sizes[layer + 1]
        start = end - (below + machine.controls + 1) * above
        for j in range(above):
            total = 0.0
            for k in range(outputs):
                total += upper[j, k] ** 2
            importance[j] = total
        for i in range(below + machine.controls + 1):
            if i >= below:
                x = (
                    material.lessons[lesson, machine.control_column + i - below]
                    if i < below + machine.controls
                    else 1.0
                )
            elif layer:
                x = space[machine.activity[layer - 1] + i * step + lane]
                for k in range(outputs):
                    lower[i, k] = 0.0
                for j in range(above):
                    factor = space[machine.places[start + i * above + j].weight + lane] * x * (1.0 - x)
                    if layer == len(sizes) - 2:  # the outputs' own Jacobian is diagonal
                        lower[i, j] = factor * upper[j, j]
                    else:
                        for k in range(outputs):
                            lower[i, k] += factor * upper[j, k]
            else:
                x = material.inputs[material.patterns[lesson], i]
            for j in range(above if x else 0):
                scratch.fisher[start + i * above + j] += x * x * importance[j]
        upper, lower, end = lower, upper, start
