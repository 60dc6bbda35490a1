"""Explicit orders of trials, such as a participant's."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from curricula import checks
from curricula.checks import InputError

Trial = tuple[str | None, int | str]
"""A task, or `None` for all of the phase's, and an item: a pattern's row from 0, or its `name`."""

MAX_TRIALS = 1_000_000


def trials_of(field: str, order: Any) -> tuple[Trial, ...]:
    """From items, from (task, item) pairs, or from a table with the columns `item` and perhaps `task`."""
    if isinstance(order, Mapping) or hasattr(order, "columns"):
        items = order[checks.one_of(f"column of {field}", "item", list(order))]
        order = list(zip(order["task"], items, strict=True)) if "task" in list(order) else items
    if isinstance(order, set | frozenset) or not isinstance(order, Iterable):
        raise InputError(f"{field} must list trials, each an item or a (task, item) pair, not {order!r}")
    listed = order.tolist() if isinstance(order, np.ndarray) else list(order)
    if not 0 < len(listed) <= MAX_TRIALS:
        raise InputError(f"{field} must have 1 to {MAX_TRIALS:,} trials, not {len(listed):,}")
    if isinstance(order, np.ndarray) and order.ndim == 1 and order.dtype.kind in "iu" and order.min() >= 0:
        return tuple((None, item) for item in listed)
    pairs = [tuple(each) if isinstance(each, list | tuple) else (None, each) for each in listed]
    if stray := next((each for each in pairs if len(each) != 2 or not isinstance(each[0], str | None)), None):
        raise InputError(f"each trial of {field} must be an item or a (task, item) pair, not {list(stray)}")
    return tuple(
        (task, item if isinstance(item, str) else checks.integer(f"an item of {field}", item)) for task, item in pairs
    )
