"""The error of an output, and the four measures of it."""

import numpy as np

from curricula import Environment
from curricula.coding import OFF, ON

MEASURES = ("sse", "aae", "mae", "mistaken")
MISTAKEN = 0.899
"""An error above this is 'entirely mistaken'."""


def bounds(env: Environment, wanted: np.ndarray, taught: np.ndarray | bool, reading: str) -> tuple[np.ndarray, ...]:
    """The range in which an output has no error, so that `E = clip(a, low, high) - a` covers every case."""
    low = high = np.where(env.binary, OFF + (ON - OFF) * wanted, wanted) if env.binary.any() else wanted
    if reading == "margin" and env.binary.any():
        low = np.where(env.binary & (wanted == 0), -np.inf, low)
        high = np.where(env.binary & (wanted == 1), np.inf, high)
    if taught is True:
        return low, high
    return np.where(taught, low, -np.inf).astype(np.float32), np.where(taught, high, np.inf).astype(np.float32)


def summarise(errors: np.ndarray) -> np.ndarray:
    """From errors (..., pattern, output) to (..., measure)."""
    size = np.abs(errors).reshape(*errors.shape[:-2], -1)
    return np.stack([0.5 * np.square(size).sum(-1), size.mean(-1), size.max(-1), (size > MISTAKEN).sum(-1)], axis=-1)
