"""The nine tasks of Musslick and colleagues, and their measures."""

import itertools

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

import curricula
from simnet import plugins
from simnet.diagnostics import Case

ROUTES = list(itertools.product(range(3), repeat=2))
"""Each task's group of inputs and group of outputs."""


class Groups(curricula.CuedEnvironment):
    """Three groups of 15 inputs, which are independent."""

    def crossed(self, first: str, second: str, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Features of two groups are crossed by splicing stimuli. Those of one group cannot be."""
        groups = [slice(15 * int(name[1]), 15 * int(name[1]) + 15) for name in (first, second)]
        one, other = self.stimuli[rng.integers(len(self), size=(2, draws * (groups[0] != groups[1])))]
        stimuli = np.tile(one[:, None, None], (1, 2, 2, 1))
        stimuli[:, 1, :, groups[0]], stimuli[:, :, 1, groups[1]] = (other[:, None, each] for each in groups)
        return stimuli


@plugins.environment
def overlapping_tasks(rng: np.random.Generator, overlap: float = 0.0) -> curricula.Environment:
    """Each task reads five inputs of its group. A share `overlap` of them is common to the group's three tasks."""
    inputs, common, features = rng.random((50, 45)), np.arange(5) < round(5 * overlap), {}
    first, biases, second = rng.uniform(-15, 15, (5, 3)), rng.uniform(-2.5, 0, 3), rng.random(3)
    for group, response in ROUTES:
        answers = expit(inputs[:, 15 * group + np.arange(5) + 5 * response * ~common] @ first + biases) @ second
        features[f"s{group}{response}"] = np.eye(5)[answers.argsort().argsort() // 10]
    tasks = [f"s{group}{response}>r{response}" for group, response in ROUTES]
    return Groups(inputs, features, ["r0", "r1", "r2"], tasks=tasks, max_arity=2)


@plugins.diagnostic
def dual_task_accuracy(case: Case) -> ArrayLike:
    """The right unit's share of its group's activity, in pairs of tasks that share no group and differ in class."""
    env, shares = case.env, []
    for context, tasks in enumerate(env.contexts):
        if len({task[1] for task in tasks}) == 2:
            classes = [env.targets[task].argmax(1) for task in tasks]
            rows = np.flatnonzero(classes[0] != classes[1])
            for task, right in zip(tasks, classes):
                outputs = case.trained.outputs[:, context, :, env.columns(task)]
                shares.append((outputs[:, rows, right[rows]] / outputs[:, rows].sum(2)).mean(1))
    return np.mean(shares, axis=0)


@plugins.diagnostic
def cue_correlation(case: Case) -> ArrayLike:
    """Between the weights from the cues of one group's tasks to the hidden layer."""
    cues = case.networks.weights[0][0][:, 45:].reshape(-1, 3, 3, case.hidden.shape[2])
    return [np.mean([np.corrcoef(group)[np.triu_indices(3, 1)] for group in network]) for network in cues]
