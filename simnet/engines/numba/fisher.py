"""The Fisher information of a phase's patterns, for one lane of small networks."""

import numpy as np

from simnet.engines.numba.kernels import call
from simnet.engines.numba.tables import Lessons, Machine, Scratch
from simnet.runtime.compiling import entry, inlined, inner


@entry
def store_fisher(machine: Machine, lessons: Lessons, scratch: Scratch, lane: int, first: int) -> None:
    """Beside each weight, its mean over the lessons that were drawn for the lane's last epoch, from the `first` on."""
    space, fisher, count = scratch.space, scratch.fisher, scratch.lanes[lane].drawn
    for i in range(len(fisher)):
        fisher[i] = 0
    for position in range(count):
        scratch.cursors[0], scratch.cursors[1] = lane * scratch.epochs.shape[1] + position, first
        arrays = (space, lessons.inputs, lessons.rows, lessons.patterns, scratch.epochs, scratch.cursors, space)
        call(machine.inspect, arrays, np.int64(1))
        _add_pattern(machine, lessons, scratch, lane, first + scratch.epochs[lane, position])
    for i in range(len(fisher)):
        space[machine.places[i].weight + lane + machine.fisher] = fisher[i] / count


@inner
def _add_pattern(machine: Machine, lessons: Lessons, scratch: Scratch, lane: int, lesson: int) -> None:
    """A weight gains the expected square of the log-likelihood's slope, under the network's own answers.

    The squared gradient of the error would not do: it is zero once a task is learned.
    """
    space, sizes, step, row = scratch.space, machine.sizes, machine.networks, lessons.rows[lesson]
    # A Jacobian is (unit, output). That of the outputs themselves is a root of their information, kept in one row.
    upper, lower, importance = scratch.jacobians[0], scratch.jacobians[1], scratch.jacobians[2].reshape(-1)
    outputs, top, end = sizes[-1], len(sizes) - 2, len(scratch.fisher)
    answers, stimulus = space[machine.activity[-1] + lane :: step], lessons.inputs[lessons.patterns[lesson]]
    for k in range(outputs):
        taught = row[k] > -np.inf or row[machine.control_column // 2 + k] < np.inf
        importance[k] = (answers[k] * (1.0 - answers[k]) if machine.bounded else 1.0) * taught
        upper[0, k] = np.sqrt(answers[k] * taught if len(machine.groups) else importance[k])
    for layer in range(top, -1, -1):
        below, above, first_late, end_late = sizes[layer], sizes[layer + 1], 0, 0
        for entered in machine.late[:, 0]:
            first_late, end_late = first_late + (entered < layer), end_late + (entered <= layer)
        fed = below + end_late - first_late
        start = end - (fed + machine.controls + 1) * above
        for i in range(fed + machine.controls + 1):
            if i < below:
                x = space[machine.activity[layer - 1] + i * step + lane] if layer else stimulus[i]
            elif i < fed:
                x = stimulus[machine.late[first_late + i - below, 1]]
            else:
                x = row[machine.control_column + i - fed] if i < fed + machine.controls else 1.0
            if x:
                _add(scratch.fisher[start + i * above :], x * x, importance, above)
        if not layer:
            return
        for i in range(below):
            slope, places = space[machine.slopes[layer - 1] + i * step + lane], machine.places[start + i * above :]
            lower[i, :outputs] = 0.0
            for j in range(above):
                factor = space[places[j].weight + lane] * slope
                if layer == top:
                    lower[i, j] = factor
                else:
                    _add(lower[i], factor, upper[j], outputs)
            if layer == top:
                _through_outputs(lower[i], answers, upper[0], machine.groups, outputs)
        for i in range(below):
            importance[i] = _squares(lower[i], outputs)
        upper, lower, end = lower, upper, start


@inlined
def _through_outputs(slopes: np.ndarray, answers: np.ndarray, root: np.ndarray, groups: np.ndarray, count: int) -> None:
    """Raising all of a softmax's net inputs alike changes nothing, so their mean slope is taken away first."""
    for g in range(len(groups) - 1):
        mean = 0.0
        for k in range(groups[g], groups[g + 1]):
            mean += answers[k] * slopes[k]
        for k in range(groups[g], groups[g + 1]):
            slopes[k] -= mean
    for k in range(count):
        slopes[k] *= root[k]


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
