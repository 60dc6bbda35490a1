"""The geometry of representations, as functions of activity from any model or recording.

Activity has the shape (..., pattern, unit). Leading axes, such as networks, are kept in the result.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from curricula import InputError, checks
from simnet.diagnostics.activity import floats, ratio

METRICS = ("euclidean", "sqeuclidean", "correlation", "cosine", "cityblock")
_NEGLIGIBLE = 1e-6
"""A direction with less than this share of the largest singular value holds only float32's rounding."""


def _centred(field: str, activity: Any) -> np.ndarray:
    activity = floats(field, activity, 2).astype(float)
    return activity - activity.mean(-2, keepdims=True)


def distances(activity: Any, metric: str = "euclidean") -> np.ndarray:
    """(..., pattern, pattern): the representational distance matrix, by one of `METRICS` from SciPy.

    >>> distances([[0, 0], [3, 4]]).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    from scipy.spatial import distance

    activity, metric = floats("activity", activity, 2), checks.one_of("metric", metric, METRICS)
    each = [distance.squareform(distance.pdist(one, metric)) for one in activity.reshape(-1, *activity.shape[-2:])]
    return np.reshape(each, (*activity.shape[:-1], activity.shape[-2]))


def model_matrix(values: Any) -> np.ndarray:
    """The distances that a value for each pattern predicts: Euclidean for numbers, and 0 or 1 for labels.

    >>> model_matrix(["cat", "dog", "cat"])[0].tolist()
    [0.0, 1.0, 0.0]
    """
    rows = np.asarray(values).reshape(len(values), -1)
    return distances(rows) if rows.dtype.kind in "biuf" else (rows[:, None] != rows).any(2).astype(float)


def model_fit(matrix: Any, models: Mapping[str, Any], method: str = "spearman") -> dict[str, np.ndarray]:
    """How well each model's matrix fits distances (..., pattern, pattern), over the pairs above the diagonal.

    `method` is the "spearman" or "pearson" correlation, or "regression" for the standardised weights of all the models
    at once. Where distances do not vary, the fit is NaN.

    >>> float(model_fit(distances([[0], [1], [5]]), {"size": model_matrix([1, 2, 4])})["size"].round(6))
    1.0
    """
    from scipy.stats import rankdata

    matrix, method = floats("matrix", matrix, 2), checks.one_of("method", method, ("spearman", "pearson", "regression"))
    checks.kinds("simnet.diagnostics.model_fit", models=(models, Mapping))
    side = matrix.shape[-1]
    for name, each in {"matrix": matrix[(0,) * (matrix.ndim - 2)], **models}.items():
        if np.shape(each) != (side, side) or side < 3:
            raise InputError(
                f"{name!r} has the shape {np.shape(each)}, but all must be square, alike, and 3 or more wide"
            )

    def standardised(square: Any) -> np.ndarray:
        pairs = np.asarray(square, float)[(..., *np.triu_indices(side, 1))]
        pairs = rankdata(pairs, axis=-1) if method == "spearman" else pairs
        return ratio(
            pairs - pairs.mean(-1, keepdims=True), pairs.std(-1, keepdims=True) * (np.ptp(pairs, -1, keepdims=True) > 0)
        )

    data, design = standardised(matrix), standardised([*models.values()])
    if method == "regression" and np.linalg.matrix_rank(np.nan_to_num(design)) < len(models):
        raise InputError("for a regression, each model must vary, and none may be a sum of the others")
    fits = data @ np.linalg.pinv(design) if method == "regression" else data @ design.T / data.shape[-1]
    return dict(zip(models, np.moveaxis(fits, -1, 0)))


def cka(one: Any, other: Any) -> np.ndarray:
    """Linear centred kernel alignment (Kornblith and colleagues 2019) of two activities on the same patterns.

    >>> float(cka([[0, 1], [1, 0], [2, 2]], [[3, 0], [0, 3], [6, 6]]).round(6))
    1.0
    """
    x, y = _centred("one", one), _centred("other", other)
    if x.shape[-2] != y.shape[-2]:
        raise InputError(f"CKA needs the same patterns on both sides, not {x.shape[-2]} and {y.shape[-2]}")
    return ratio(_alignment(x, y), np.sqrt(_alignment(x, x) * _alignment(y, y)))


def _alignment(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The squared norm of xᵀy, by way of the smaller products."""
    if x.shape[-2] ** 2 < x.shape[-1] * y.shape[-1]:
        return (x @ x.mT * (y @ y.mT)).sum((-2, -1))
    return np.square(x.mT @ y).sum((-2, -1))


def dimensionality(activity: Any) -> np.ndarray:
    """The participation ratio, (Σλ)² / Σλ², of the covariance's eigenvalues.

    >>> float(dimensionality([[1, 0], [-1, 0], [0, 1], [0, -1]]))
    2.0
    """
    x = _centred("activity", activity)
    return ratio(np.square(x).sum((-2, -1)) ** 2, _alignment(x, x))


def principal_angles(one: Any, other: Any, components: int = 2) -> np.ndarray:
    """(..., component), in degrees from the smallest: between two activities' first principal components.

    A side that spans fewer dimensions gives fewer angles, and the rest are NaN.

    >>> principal_angles([[1, 0], [-1, 0]], [[1, 1], [-1, -1]], components=1).round(6).tolist()
    [45.0]
    """
    x, y, components = _centred("one", one), _centred("other", other), checks.integer("components", components, 1)
    if x.shape[:-2] != y.shape[:-2] or x.shape[-1] != y.shape[-1]:
        raise InputError(f"both activities must be of the same units, but their shapes are {x.shape} and {y.shape}")

    def span(activity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Orthonormal rows, and how many of them there are. The others are 0."""
        known = np.isfinite(activity).all((-2, -1), keepdims=True)
        _, strengths, directions = np.linalg.svd(np.where(known, activity, 0), full_matrices=False)
        spanned = strengths[..., :components, None] > _NEGLIGIBLE * strengths[..., :1, None]
        return directions[..., :components, :] * spanned, spanned.sum(-2)

    (a, a_count), (b, b_count), angles = span(x), span(y), np.full((*x.shape[:-2], components), np.nan)
    cosines = np.linalg.svd(a @ b.mT, compute_uv=False)
    angles[..., : cosines.shape[-1]] = np.degrees(np.arccos(cosines.clip(max=1)))
    return np.where(np.arange(components) < np.minimum(a_count, b_count), angles, np.nan)


def task_variance(tasks: Sequence[Any]) -> np.ndarray:
    """(..., unit, task): each unit's variance over each task's conditions (Yang and colleagues 2019).

    >>> task_variance([[[0, 1], [2, 1]], [[0, 0], [0, 4]]]).tolist()
    [[1.0, 0.0], [0.0, 4.0]]
    """
    variances = [floats("a task's activity", each, 2).var(-2, dtype=float) for each in tasks]
    if len({each.shape for each in variances}) != 1:
        raise InputError("tasks must list activities of the same units")
    return np.stack(variances, axis=-1)


def fractional_task_variance(one: Any, other: Any) -> np.ndarray:
    """(..., unit): 1 for a unit that varies in the first task alone, -1 in the other, and NaN in neither.

    >>> fractional_task_variance([[0, 1], [2, 1]], [[0, 0], [0, 4]]).tolist()
    [1.0, -1.0]
    """
    first, second = np.moveaxis(task_variance([one, other]), -1, 0)
    return ratio(first - second, first + second)


def scaling(matrix: Any, dimensions: int = 2) -> np.ndarray:
    """(pattern, dimension): classical multidimensional scaling of one distance matrix.

    >>> (scaling([[0, 2], [2, 0]], 1).round(6) ** 2).tolist()
    [[1.0], [1.0]]
    """
    from scipy.linalg import eigh

    products = -0.5 * _centred("matrix", _centred("matrix", np.square(floats("matrix", matrix, 2))).T)
    strengths, directions = (each[..., ::-1][..., :dimensions] for each in eigh(products))
    return directions * np.sqrt(strengths.clip(min=0))
