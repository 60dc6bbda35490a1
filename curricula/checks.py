"""Checks at the door. Each raises a one-line `InputError` that names the field."""

import difflib
import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np


class InputError(ValueError):
    """Something that the user supplied cannot be used. The message names the file, the field and the cause.

    >>> try:
    ...     curricula.Phase("what", epochs=-1)
    ... except curricula.InputError as error:
    ...     "epochs" in str(error)
    True
    """


def integer(field: str, value: Any, least: int = 0, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{field} must be a whole number of at least {least}, not {value!r}")
    if value > most:
        raise InputError(f"{field} must be at most {most:,}, not {value!r}")
    return int(value)


def number(field: str, value: Any, least: float = 0, most: float = math.inf, *, below: float = math.inf) -> float:
    if isinstance(value, float | int | Real) and least <= float(value) <= most and float(value) < below:
        return float(value)
    limit = f" and at most {most:g}" if most < math.inf else f" and below {below:g}" if below < math.inf else ""
    raise InputError(f"{field} must be a finite number of at least {least:g}{limit}, not {value!r}")


def flag(field: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{field} must be true or false, not {value!r}")
    return bool(value)


def kinds(function: str, /, **arguments: tuple[Any, Any]) -> None:
    """Each of a function's arguments, as (value, the type that it must have)."""
    for name, (value, kind) in arguments.items():
        if not isinstance(value, kind):
            raise InputError(f"{name} cannot be a {type(value).__name__}: see help({function})")


def unknown(kind: str, name: Any, known: Iterable[Any]) -> InputError:
    """The error for a name that is not among `known`, with the likeliest correction."""
    names = [str(each) for each in known]
    folded = {each.casefold(): each for each in names}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f"did you mean {folded[close[0]]!r}? Choose" if close else "choose"
    listed = ", ".join(names[:24]) + (", ..." if len(names) > 24 else "")
    return InputError(f"unknown {kind} {name!r}: {hint} from {listed or 'nothing'}")


def one_of(kind: str, name: Any, known: Iterable[Any]) -> Any:
    known = list(known)
    if name not in known:
        raise unknown(kind, name, known)
    return name


def names(field: str, value: Any) -> tuple[str, ...]:
    """One name or several, without repeats. A set's are sorted, since its own order changes from run to run."""
    if isinstance(value, Mapping):
        raise InputError(f"{field} must list names, not map them to values that would be ignored: {dict(value)}")
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    listed = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(each, str) and each for each in listed):
        raise InputError(f"{field} must be a name or a list of names, not {value!r}")
    if len(set(listed)) < len(listed):
        raise InputError(f"{field} names one thing twice: {list(listed)}")
    return listed


def matrix(field: str, values: Any, rows: int | None = None) -> np.ndarray:
    """Read-only float32, one row per pattern, copied unless it cannot change. Further axes are flattened."""
    owner = values.base if isinstance(values, np.ndarray) and values.base is not None else values
    frozen = isinstance(owner, np.ndarray) and owner.flags.owndata and not owner.flags.writeable
    try:
        with np.errstate(over="ignore"):
            array = np.array(values, dtype=np.float32, order="C", copy=None if frozen else True)
    except (TypeError, ValueError) as error:
        raise InputError(f"{field} must be a table of numbers: {error}") from None
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{field} is empty: it needs one row per pattern")
    array.flags.writeable = False
    array = array.reshape(len(array), -1)
    if rows is not None and len(array) != rows:
        raise InputError(f"{field} has {len(array)} rows, but inputs has {rows}")
    if not (math.isfinite(array.min()) and math.isfinite(array.max())):
        row, column = np.argwhere(~np.isfinite(array))[0]
        cause = "NaN" if np.isnan(array[row, column]) else "an infinite value"
        raise InputError(f"{field} has {cause} at row {row}, column {column} (counting from 0)")
    return array


def settle(frozen: object, **fields: Any) -> None:
    """Store normalised fields on a frozen dataclass."""
    frozen.__dict__.update(fields)
