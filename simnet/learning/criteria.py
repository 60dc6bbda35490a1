"""What ends a phase early."""

from typing import Any

import numpy as np

from curricula import Phase
from simnet.model.measures import MEASURES

_ROUNDING = 1e-7
"""An accuracy of 19 in 20 meets a criterion of 0.95, although its float32 is a little less."""


def criterion(phase: Phase) -> tuple[float, float]:
    """The most summed SSE and the least mean accuracy that end it. An accuracy of -1 is none."""
    sse, accuracy = phase.until_sse, phase.until_accuracy
    return np.inf if sse is None else sse, -1.0 if accuracy is None else accuracy - _ROUNDING


def standing(values: np.ndarray, watched: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The summed SSE and the mean accuracy of the `watched` scores, from measures (record, score, measure)."""
    own = np.where(watched[..., None], values[:, : watched.shape[-1]].astype(float), 0).sum(1)
    return own[:, MEASURES.index("sse")], own[:, MEASURES.index("accuracy")] / watched.sum(-1)


def meets(sse: Any, accuracy: Any, most_sse: Any, least_accuracy: Any) -> Any:
    """Whether a `standing` meets a `criterion`. The Numba engine compiles this too."""
    return (sse <= most_sse) & ((least_accuracy < 0) | (accuracy >= least_accuracy))
