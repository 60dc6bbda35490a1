"""What later learning does to earlier learning, and the reverse, from errors alone.

`errors[..., p, t]` is task `t`'s error as phase `p` ends, and `p = 0` is before learning. `taught[p, t]` says whether
phase `p` teaches it, so its row 0 is false. A result is (..., task), and NaN for a task to which it does not apply.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from curricula import InputError

LEARNED = 0.95
"""A task counts as learned once its error has made this share of the fall of its first teaching."""


def _per_task(errors: Any, taught: Any, value: Callable[[np.ndarray, int], np.ndarray | None]) -> np.ndarray:
    errors, taught = np.asarray(errors, float), np.asarray(taught, bool)
    if taught.ndim != 2 or errors.shape[-2:] != taught.shape or taught[0].any():
        raise InputError("errors and taught must both be (phase, task), with an untaught row 0 for before learning")
    result = np.full((*errors.shape[:-2], errors.shape[-1]), np.nan)
    for task in np.flatnonzero(taught.any(0)):
        if (found := value(errors[..., task], int(taught[:, task].argmax()))) is not None:
            result[..., task] = found
    return result


def forgetting(errors: Any, taught: Any) -> np.ndarray:
    """The final error, less the lowest at the end of any earlier phase since the task was first taught.

    `errors` is (..., phase, task), where phase 0 is before learning. `taught` (phase, task) says what each teaches.

    >>> errors, taught = [[9, 9], [1, 7], [4, 2]], [[False, False], [True, False], [False, True]]
    >>> forgetting(errors, taught).tolist()
    [3.0, nan]
    """
    return _per_task(
        errors, taught, lambda e, first: e[..., -1] - e[..., first:-1].min(-1) if first + 1 < e.shape[-1] else None
    )


def backward_transfer(errors: Any, taught: Any) -> np.ndarray:
    """The error after the task's first phase, less the final error. Positive means that later phases helped.

    `errors` and `taught` are as in `forgetting`.

    >>> errors, taught = [[9, 9], [1, 7], [4, 2]], [[False, False], [True, False], [False, True]]
    >>> backward_transfer(errors, taught).tolist()
    [-3.0, nan]
    """
    return _per_task(errors, taught, lambda e, first: e[..., first] - e[..., -1] if first + 1 < e.shape[-1] else None)


def forward_transfer(errors: Any, taught: Any) -> np.ndarray:
    """The untrained error, less the error just before the task's first phase. Positive means earlier phases helped.

    `errors` and `taught` are as in `forgetting`.

    >>> errors, taught = [[9, 9], [1, 7], [4, 2]], [[False, False], [True, False], [False, True]]
    >>> forward_transfer(errors, taught).tolist()
    [nan, 2.0]
    """
    return _per_task(errors, taught, lambda e, first: e[..., 0] - e[..., first - 1] if first > 1 else None)


def savings(learning: Any, relearning: Any) -> float:
    """1 less the epochs to relearn over the epochs to learn, from two error curves that each start before teaching.

    NaN if the task was never learned, or never regained.

    >>> savings(learning=[9, 6, 4, 2, 1], relearning=[5, 1])
    0.75
    """
    learning, relearning = np.asarray(learning, float), np.asarray(relearning, float)
    criterion = learning[0] - LEARNED * (learning[0] - learning[-1])
    if not learning[-1] < learning[0] or not (relearning <= criterion).any():
        return np.nan
    return float(1 - (relearning <= criterion).argmax() / (learning <= criterion).argmax())
