"""For measures that are written once, and reduce activity where it lies: in NumPy, or in PyTorch on a GPU."""

import sys
from typing import Any

import numpy as np


def library(values: Any) -> Any:
    """The module `torch` for a tensor, and otherwise `numpy`."""
    torch = sys.modules.get("torch")
    return torch if isinstance(values, getattr(torch, "Tensor", ())) else np


def beside(values: np.ndarray, other: Any) -> Any:
    """The values, where `other` is."""
    return values if (own := library(other)) is np else own.tensor(np.ascontiguousarray(values), device=other.device)


def on_host(values: Any) -> np.ndarray:
    """The values in NumPy."""
    return values if library(values) is np else values.numpy(force=True)
