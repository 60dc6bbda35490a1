"""The multitask paper's diagnostics, as functions of activity from any model or recording.

*Crossed* activity has the shape (..., draw, 2, 2, unit). A draw takes two values of each of two features and crosses
them: the first axis of size 2 runs over the first feature. Leading axes, such as networks, are kept in the result.
Activity may be a PyTorch tensor, and is then summed on its own device.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from curricula import InputError
from simnet.runtime import arrays

_CONTRASTS = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], np.float32) / 2


class Encoding(NamedTuple):
    """What `encoding` gives: the effects `beta`, and the fit `r2`.

    >>> fit = encoding([[0], [2], [1], [3]], {"shape": [0, 1, 0, 1], "place": [0, 0, 1, 1]})
    >>> fit.beta[None, "shape"].round(6).tolist()
    [[-1.0], [1.0]]
    """

    beta: dict[tuple[Any, str], np.ndarray]
    """For each (context, feature), the effect of each of its values in sorted order: (..., value, unit)."""
    r2: np.ndarray
    """The share of the variance within contexts that the fit explains."""


def floats(field: str, values: Any, axes: int) -> np.ndarray:
    """An array of numbers with at least so many axes."""
    array = np.asarray(arrays.on_host(values))
    if array.ndim < axes or array.dtype.kind not in "biuf":
        raise InputError(f"{field} must be an array of numbers with at least {axes} axes, not of shape {array.shape}")
    return array if array.dtype.kind == "f" else array.astype(float)


def _in_place(field: str, values: Any, axes: int) -> np.ndarray:
    """As `floats`, but a tensor of single precision stays one."""
    stays = (xp := arrays.library(values)) is not np and values.dtype == xp.float32 and values.ndim >= axes
    return values if stays else floats(field, values, axes)


def ratio(part: Any, whole: Any) -> np.ndarray:
    """NaN where there is nothing to take a share of."""
    return np.divide(part, np.where(whole > 0, whole, np.nan))


def mean_of_known(values: np.ndarray, axis: int = -1) -> np.ndarray:
    return ratio(np.nansum(values, axis), np.isfinite(values).sum(axis))


def squares(values: np.ndarray) -> np.ndarray:
    """Their sum over the last axis, in NumPy."""
    if arrays.library(values) is np:
        return np.einsum("...u,...u->...", values, values)
    return arrays.on_host((values * values).sum(-1))


def encoding(activity: Any, features: Mapping[str, Any], contexts: Any = None) -> Encoding:
    """Fit the paper's equation 1 by least squares: in each context, activity is a sum of one effect per feature.

    `activity` is (..., trial, unit). `features` and `contexts` give one label per trial.

    >>> fit = encoding([[0], [2], [1], [3]], {"shape": [0, 1, 0, 1], "place": [0, 0, 1, 1]})
    >>> float(fit.r2.round(6))
    1.0
    """
    activity = floats("activity", activity, 2)
    trials = activity.shape[-2]
    labels = {"contexts": np.zeros(trials, int) if contexts is None else contexts, **features}
    for name, values in labels.items():
        if len(values) != trials:
            raise InputError(f"{name} has {len(values)} labels for {trials} trials")
    codes = {name: np.unique(values, axis=0, return_inverse=True)[1].ravel() for name, values in features.items()}
    design = np.hstack([np.eye(code.max() + 1)[code] for code in codes.values()])
    edges = np.cumsum([code.max() + 1 for code in codes.values()])[:-1]
    beta: dict[tuple[Any, str], np.ndarray] = {}
    explained = total = 0
    for context in np.unique(labels["contexts"]).tolist():
        rows = np.asarray(labels["contexts"]) == context
        x, y = design[rows] - design[rows].mean(0), activity[..., rows, :]
        y = y - y.mean(-2, keepdims=True)
        effects = np.linalg.pinv(x, rtol=1e-10) @ y
        explained, total = explained + squares(x @ effects).sum(-1), total + squares(y).sum(-1)
        key = None if contexts is None else context
        beta |= {(key, name): part for name, part in zip(features, np.split(effects, edges, axis=-2))}
    return Encoding(beta, ratio(explained, total))


def effects(crossed: Any) -> np.ndarray:
    """(..., draw, 3, unit): each feature's `β = s·h / 2` with `s = ±1`, and then their interaction.

    `crossed` is activity (..., draw, 2, 2, unit), over two values of the first feature and then two of the second.

    >>> effects([[[[0], [0]], [[2], [2]]]]).ravel().tolist()
    [-2.0, 0.0, 0.0]
    """
    crossed = _in_place("crossed activity", crossed, 4)
    if crossed.shape[-3:-1] != (2, 2):
        raise InputError(f"crossed activity must have the shape (..., draw, 2, 2, unit), not {crossed.shape}")
    return arrays.beside(_CONTRASTS, crossed) @ crossed.reshape(*crossed.shape[:-3], 4, -1)


def crossed_fit(crossed: Any) -> np.ndarray:
    """The R² of equation 1 within draws: the share of variance that is not interaction.

    `crossed` is as in `effects`.

    >>> float(crossed_fit([[[[0], [1]], [[1], [0]]]]))
    0.0
    """
    power = squares(effects(crossed)).sum(-2)
    return 1 - ratio(power[..., 2], power.sum(-1))


def crosstalk(crossed: Any) -> np.ndarray:
    """CT: the share of a response group's input that the *second*, irrelevant feature explains, averaged over draws.

    `crossed` is as in `effects`.

    >>> float(crosstalk([[[[0], [1]], [[1], [2]]]]))
    0.5
    """
    power = squares(effects(crossed))
    return mean_of_known(ratio(power[..., 1], power.sum(-1)))


def interaction_magnitude(crossed: Any, crossed_elsewhere: Any) -> np.ndarray:
    """MIE: the distance between a feature's encodings in two contexts, averaged over both features and over draws.

    `crossed` and `crossed_elsewhere` are as in `effects`, one for each context.

    >>> float(interaction_magnitude([[[[0], [0]], [[2], [2]]]], np.zeros((1, 2, 2, 1))))
    1.0
    """
    here, elsewhere = (_in_place("crossed activity", each, 4) for each in (crossed, crossed_elsewhere))
    return np.sqrt(squares(effects(here - elsewhere)[..., :2, :])).mean((-2, -1))


def hidden_variance(activity: Any) -> np.ndarray:
    """V_H: the summed variance of `activity` (..., trial, unit).

    >>> float(hidden_variance([[0, 0], [2, 4]]))
    5.0
    """
    activity = _in_place("activity", activity, 2)
    return squares(activity - activity.mean(-2, keepdims=True)).mean(-1)


def signal_degradation(drive: Any, on: Any, balanced: bool = False) -> np.ndarray:
    """SD: the error rate of the best threshold on each unit's input, in either direction, averaged over units.

    `drive` is (..., trial, unit), and `on` (trial, unit) says when a unit should be on. `balanced` weighs the two
    classes equally. Units that are always or never on are left out.

    >>> float(signal_degradation([[1], [2], [3], [4]], [[False], [True], [False], [True]]))
    0.25
    """
    drive, on = floats("drive", drive, 2), np.asarray(on, bool)
    if on.shape != drive.shape[-2:]:
        raise InputError(f"on has shape {on.shape}, but drive has {drive.shape[-2:]} trials and units")
    varied = on.any(0) & ~on.all(0)
    drive, on = np.ascontiguousarray(np.swapaxes(drive, -1, -2)[..., varied, :]), on.T[varied]
    if not len(on):
        return np.full(drive.shape[:-2], np.nan)
    share = on.mean(1, keepdims=True)
    weights = (np.where(on, 0.5 / share, -0.5 / (1 - share)) if balanced else np.where(on, 1.0, -1.0)) / on.shape[1]
    order = np.argsort(drive, axis=-1)
    # The error of "on above this trial": the ons up to it, and the offs after it. The other direction has the rest.
    errors = np.cumsum(weights[np.arange(len(on))[:, None], order], axis=-1) - weights.clip(max=0).sum(1, keepdims=True)
    errors = np.minimum(errors, 1 - errors)
    errors[..., :-1][np.diff(np.sort(drive, axis=-1)) == 0] = 1  # no threshold falls between equal values
    return np.where(np.isnan(drive).any((-2, -1)), np.nan, errors.min(-1).clip(min=0).round(12).mean(-1))
