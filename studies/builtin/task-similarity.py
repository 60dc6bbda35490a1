"""The seasons task of Holton and colleagues, and their measures."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

import curricula
from simnet import diagnostics, plugins
from simnet.diagnostics import Case

ROWS = np.arange(24)
"""Summer for the six stimuli of A and the six of B, and then winter for the same."""
UNTAUGHT = 12


@plugins.environment
def seasons(rng: np.random.Generator, shift: float = 0.0) -> curricula.Environment:
    """B's rule differs from A's by `shift` degrees, to either side."""
    summer = rng.uniform(0, 360, (2, 1)) + 60 * np.arange(6) + rng.uniform(-15, 15, (2, 6))
    rule, side = rng.uniform(60, 150) * rng.choice([-1, 1]), rng.choice([-1, 1])
    angles = np.radians([summer, summer + np.array([[rule], [rule + side * shift]])]).ravel()
    tasks = ["a-summer", "b-summer", "a-winter", "b-winter"]
    blocks = rng.permuted(np.tile(np.arange(6), (3, 10, 1)), axis=2) + np.array([0, 6, 0])[:, None, None]
    return curricula.Environment(
        np.eye(12)[ROWS % 12],
        dict.fromkeys(tasks, np.column_stack([np.cos(angles), np.sin(angles)])),
        items={task: i == ROWS // 6 for i, task in enumerate(tasks)},
        outputs={task: task[2:] for task in tasks},
        attributes={"all-but-one": ROWS != UNTAUGHT, "summer": ROWS < 12},
        orders=dict(zip(["a", "b", "a-again"], (blocks[..., None] + [0, 12]).reshape(3, -1))),
    )


def angle(pairs: np.ndarray) -> np.ndarray:
    """In radians, from cosines and sines."""
    return np.arctan2(pairs[..., 1], pairs[..., 0])


def winter(case: Case, phase: int, order: str, trials: slice) -> tuple[np.ndarray, np.ndarray]:
    """The items and the accuracy of some of a phase's winter trials. Each case is one network."""
    responses = case.run.responses[0].reshape(3, -1, 4)[phase, 1::2, 2:]
    items = np.resize([item for _, item in case.env.orders[order]][1::2], len(responses))[trials]
    errors = angle(responses[trials]) - angle(case.env.targets["a-winter"][items])
    return items, 1 - np.arccos(np.cos(errors)) / np.pi


@plugins.diagnostic
def switch_cost(case: Case) -> ArrayLike:
    """Winter accuracy on B's first six stimuli, less that on A's last six."""
    return [winter(case, 1, "b", slice(6))[1].mean() - winter(case, 0, "a", slice(-6, None))[1].mean()]


@plugins.diagnostic
def generalisation(case: Case) -> ArrayLike:
    """Winter accuracy through A, on the stimulus whose winter is never taught."""
    items, accuracy = winter(case, 0, "a", slice(None))
    return [accuracy[items == UNTAUGHT].mean()]


@plugins.diagnostic
def interference(case: Case) -> ArrayLike:
    """The weight of B's rule, in the likeliest mixture of two von Mises distributions on the rule that was applied."""
    rules = np.subtract(*angle(case.env.targets["a-winter"])[[[12, 18], [0, 6]]])
    if np.cos(rules[0] - rules[1]) > 1 - 1e-6:
        return [np.nan]
    pairs = case.run.responses[0].reshape(3, -1, 60, 2, 4)[2, ::10, :6].reshape(-1, 2, 4)
    applied = angle(pairs[:, 1, 2:]) - angle(pairs[:, 0, :2])
    concentration, weight = np.geomspace(0.05, 5000, 60)[:, None, None], np.linspace(0, 1, 101)[:, None]
    a, b = (np.exp(concentration * (np.cos(applied - each) - 1)) / special.i0e(concentration) for each in rules)
    likelihood = np.log((1 - weight) * a + weight * b + 1e-300).sum(2)
    return weight[likelihood.max(0).argmax()]


@plugins.diagnostic
def plane_angle(case: Case) -> ArrayLike:
    """The smallest principal angle between the two tasks' planes of hidden activity, in degrees."""
    return diagnostics.principal_angles(case.hidden[:, :6], case.hidden[:, 6:12])[:, 0]
