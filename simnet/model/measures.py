"""The standard measures of a network's answers, and users' own."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from curricula import Environment, InputError
from curricula.environments.environment import Score
from simnet.runtime import arrays
from simnet.runtime.registry import Code, Registry, blaming

MEASURES = ("sse", "aae", "mae", "mistaken", "accuracy")
MISTAKEN = 0.899
"""An error above this is 'entirely mistaken'."""

OWN_MEASURES = Registry[Code]("measure")
OWN_MEASURES.reserved |= {*MEASURES, "replication", "phase", "epoch", "epochs", "task", "status", "condition"}


def measure(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Register `function(outputs, targets)` as a measure of one task, to be asked for by name in `measures`.

    `outputs` is (network, pattern, output) and `targets` is (pattern, output), both in the targets' own units. It
    returns a number for each network. Over several tasks, the measure is their mean. A third argument named `epoch`
    gets each network's. `name` registers it under another name.

    >>> @measure
    ... def bias(outputs, targets):
    ...     return (outputs - targets).mean(axis=(1, 2))
    """
    return OWN_MEASURES.decorator(Code.of, function, options)


def own_measures(names: Any) -> tuple[Code, ...]:
    """Registered measures, from one name or function, or several. The standard ones are always taken."""
    listed = names if isinstance(names, list | tuple) else [names]
    return tuple(dict.fromkeys(OWN_MEASURES[each] for each in listed if each not in MEASURES))


def users(parts: Sequence[Code], outputs: np.ndarray, targets: np.ndarray, epochs: np.ndarray) -> list[np.ndarray]:
    """Each of the user's measures of one task."""
    timed = ({"epoch": epochs} if "epoch" in inspect.signature(each.function).parameters else {} for each in parts)
    return [per_network(each, len(outputs), outputs, targets, **own) for each, own in zip(parts, timed)]


def per_network(part: Code, count: int, *arguments: Any, **options: Any) -> np.ndarray:
    """What a user's function returns, after checking that it is a number for each of `count` networks."""
    with blaming(part.function):
        values = np.asarray(part.function(*arguments, **options), float)
        if values.shape != (count,):
            raise InputError(
                f"{part} must return one number for each of {count} networks, not the shape {values.shape}"
            )
    return values


def sides(env: Environment, context: int, wanted: np.ndarray) -> np.ndarray:
    """(pattern, output): 1 where an output must be high to be right, -1 where it must be low, and 0 if not judged.

    In a group of classes only the right unit is judged, against its rivals. A group that is not cued is not judged.
    """
    signs = np.where(env.binary, 2 * wanted - 1, 0).astype(np.float32)
    active = {env.group_of[task] for task in env.contexts[context]}
    for name, columns in env.groups.items():
        if name in env.classes or name not in active:
            signs[:, columns] = wanted[:, columns] * (name in active)
    return signs


def accuracy(env: Environment, score: Score, outputs: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The share of right answers, from (network, pattern, output) and the `sides`, both for the score's columns."""
    if not (answers := np.count_nonzero(signs)):
        return np.full(len(outputs), np.nan)
    xp, signs = arrays.library(outputs), arrays.beside(signs, outputs)
    thresholds = xp.full_like(outputs, 0.5)
    for group in (env.groups[name] for name in env.classes):
        if score.columns.start <= group.start < score.columns.stop:
            own = slice(group.start - score.columns.start, group.stop - score.columns.start)
            thresholds[..., own] = xp.amax(xp.where(signs[:, own] > 0, -np.inf, outputs[..., own]), 2)[..., None]
    return arrays.on_host((signs * (outputs - thresholds) > 0).sum((1, 2))) / answers


def of_errors(errors: np.ndarray) -> list[np.ndarray]:
    """From errors (network, pattern, output) to all the measures but accuracy."""
    xp, size = arrays.library(errors), abs(errors).reshape(len(errors), -1)
    found = 0.5 * xp.square(size).sum(-1), size.mean(-1), xp.amax(size, -1), (size > MISTAKEN).sum(-1)
    return [arrays.on_host(each) for each in found]
