"""The animals and plants of McClelland, McNaughton and Lampinen, and the modes of their features."""

import functools

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import curricula
from simnet import plugins
from simnet.diagnostics import Case

NAMES = ["sparrow", "hawk", "salmon", "sunfish", "oak", "maple", "rose", "daisy", "sparrowhawk"]
STRENGTHS = (23, 21, 7, 5, 3, 1)
"""The old items' squared singular values. The last two are those of two modes each."""
RATE, START = 0.001, 0.0001


@plugins.environment
def living_things() -> curricula.Environment:
    """Features of a kingdom, of a pair and of one item. Two are spare, and the new item takes one as its name."""
    kingdoms, pairs, own = np.eye(2).repeat(4, 0), np.eye(4).repeat(2, 0), np.eye(8)
    old = np.hstack([kingdoms.repeat(4, 1), pairs.repeat(2, 1), own.repeat([3] * 4 + [1] * 4, 1), np.zeros((8, 2))])
    new = old[0] * old[1]
    new[[16, 19, 32]] = 1
    features, is_old = np.vstack([old, new]), np.arange(9) < 8
    return curricula.Environment(
        features,
        {"old": features, "new": features},
        items={"old": is_old, "new": ~is_old},
        outputs={"old": "features", "new": "features"},
        attributes={"name": NAMES},
    )


def mode(strength: int, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How much of a mode the outputs have. It tends to the singular value."""
    left, values, right = np.linalg.svd(targets, full_matrices=False)
    own = np.isclose(values**2, strength, atol=0.01)
    found = ((outputs @ right[own].T) * left[:, own]).sum((1, 2))
    return found / own.sum() if own.any() else np.full(len(outputs), np.nan)


def closed_form(strength: int, outputs: np.ndarray, targets: np.ndarray, epoch: np.ndarray) -> np.ndarray:
    """The same by the solution of Saxe, McClelland and Ganguli."""
    return strength**0.5 / (1 + (strength**0.5 / START - 1) * np.exp(-4 * RATE * strength * epoch))


def courses(case: Case, task: str, measure: str) -> pd.DataFrame:
    """(epoch, network)."""
    history = case.run.history
    return history[history["task"] == task].pivot(index="epoch", columns="replication", values=measure)


def crossing(course: pd.Series, level: float) -> float:
    """The epoch at which a rising course first passes a level, between two records."""
    return np.interp(level, course.cummax(), course.index, right=np.nan)


def half_time(strength: int, case: Case) -> ArrayLike:
    """The epoch at which a mode is half learned."""
    return courses(case, "old", f"mode_{strength}").apply(crossing, level=strength**0.5 / 2)


for each in STRENGTHS:
    plugins.measure(functools.partial(mode, each), name=f"mode_{each}")
    plugins.measure(functools.partial(closed_form, each), name=f"saxe_{each}")
    plugins.diagnostic(functools.partial(half_time, each), name=f"half_time_{each}")


@plugins.diagnostic
def epochs_to_learn(case: Case) -> ArrayLike:
    """From the new item's arrival until its ΣE² is under 0.1."""
    arrival = case.run.curriculum.phases[0].epochs
    return (-2 * courses(case, "new", "sse").loc[arrival:]).apply(crossing, level=-0.1) - arrival


@plugins.diagnostic
def disruption(case: Case) -> ArrayLike:
    """The old items' highest ΣE² after it."""
    return 2 * courses(case, "old", "sse").loc[case.run.curriculum.phases[0].epochs :].max()
