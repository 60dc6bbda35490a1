"""The geometry of a hidden layer, applied to an environment's tasks and features."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from curricula import Environment
from simnet.diagnostics import geometry
from simnet.diagnostics.activity import mean_of_known
from simnet.diagnostics.case import Absent, Case, Findings
from simnet.model.networks import Networks

MOST_POINTS = 200
"""Of more patterns, a distance matrix takes an even choice."""

_ONE_TASK = Absent("there is only one task")


class Points(NamedTuple):
    """The rows of a distance matrix: each pattern, and with cues once for each task."""

    contexts: np.ndarray
    rows: np.ndarray
    tasks: np.ndarray
    """The task of each, as text, or several with + between them."""

    @staticmethod
    def of(env: Environment) -> "Points":
        """Those of the training patterns that are measured."""
        scores = env.scores()[: len(env.tasks)]
        contexts, rows = np.unique(np.hstack([np.broadcast_arrays(s.context, s.rows) for s in scores]), axis=1)
        chosen = np.linspace(0, len(rows) - 1, min(len(rows), MOST_POINTS)).round().astype(int)
        places = zip(contexts[chosen], rows[chosen])
        tasks = ["+".join(task for task in env.contexts[context] if env.items[task][row]) for context, row in places]
        return Points(contexts[chosen], rows[chosen], np.array(tasks))

    def labels(self, env: Environment) -> np.ndarray:
        """The attribute `name`, or else the row."""
        return env.attributes.get("name", np.arange(len(env)))[self.rows].astype(str)

    def distances(self, env: Environment, networks: Networks, layer: int) -> np.ndarray:
        """(network, point, point), in one of the hidden layers counted from 0."""
        (contexts, context), (rows, row) = (np.unique(each, return_inverse=True) for each in self[:2])
        hidden = networks.in_contexts(env, env.stimuli[rows], contexts).hidden[layer]
        return geometry.distances(hidden[:, context, row])


def rsa(case: Case) -> Findings:
    """The rank correlation of the layer's distances with those of the inputs, the task, each feature and attribute."""
    env, points = case.env, Points.of(case.env)
    if len(points.rows) < 3:
        return {"rsa": Absent("there are fewer than three patterns")}
    features = env.features if env.complete[points.rows].all() else {}
    shown = np.concatenate([env.shown(context, env.stimuli[[row]]) for context, row in zip(*points[:2])])
    values = {"inputs": shown} | {name: each[points.rows] for name, each in {**features, **env.attributes}.items()}
    values = {name: each for name, each in values.items() if name != "name"} | {"task": points.tasks}
    models = {f"rsa_{name}": matrix for name, each in values.items() if (matrix := geometry.model_matrix(each)).any()}
    return dict(geometry.model_fit(points.distances(env, case.networks, case.layer), models))


def _by_task(case: Case, layer: np.ndarray) -> list[np.ndarray]:
    """Each task's activity (network, pattern, unit).

    Where tasks are answered at once on the same patterns, those would be alike. Each pattern then gets the mean
    activity of the patterns that have its target in that task.
    """
    env, found = case.env, []
    for task, context in zip(env.tasks, case.alone):
        activity = layer[:, context, rows := env.rows(task)]
        if len(env.contexts) == 1 and env.complete[rows].all():
            codes = np.unique(env.codes[task][rows], return_inverse=True)[1]
            members = (codes == np.arange(codes.max() + 1)[:, None]).astype(np.float32)
            activity = (members / members.sum(1, keepdims=True) @ activity)[:, codes]
        found.append(activity)
    return found


def _over_pairs(tasks: list[np.ndarray], value: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray | Absent:
    values = [value(*pair) for pair in itertools.combinations(tasks, 2)]
    return mean_of_known(np.array(values), 0) if values else _ONE_TASK


def dimensionality(case: Case) -> Findings:
    """Over all patterns and contexts."""
    return {"dimensionality": geometry.dimensionality(case.hidden)}


def angle(case: Case) -> Findings:
    """The smallest principal angle between two tasks' planes of activity."""
    tasks = _by_task(case, case.trained.hidden[case.layer])
    return {"task_angle": _over_pairs(tasks, lambda *pair: geometry.principal_angles(*pair)[:, 0])}


def alignment(case: Case) -> Findings:
    """CKA between two tasks, whose patterns are paired in order."""
    tasks = _by_task(case, case.trained.hidden[case.layer])
    paired = len({each.shape for each in tasks}) == 1
    return {
        "task_cka": _over_pairs(tasks, geometry.cka) if paired else Absent("tasks differ in their counts of patterns")
    }


def variance(case: Case) -> Findings:
    """Each unit's task variance, and the mean size of the layer's fractional task variances."""
    layers = [_by_task(case, each) for each in case.trained.hidden]
    return {
        "task_variance": np.concatenate(list(map(geometry.task_variance, layers)), axis=1),
        "variance_selectivity": _over_pairs(
            layers[case.layer], lambda *pair: mean_of_known(np.abs(geometry.fractional_task_variance(*pair)))
        ),
    }
