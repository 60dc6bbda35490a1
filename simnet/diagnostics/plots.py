"""Figures of one distance matrix, on Matplotlib axes. `labels` has a name for each pattern."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from curricula import InputError
from simnet.diagnostics.geometry import scaling
from simnet.runtime.styles import line_style

_MOST_LABELS = 30


def _checked(matrix: Any, labels: Sequence[Any] | None) -> tuple[np.ndarray, list[str]]:
    matrix = np.asarray(matrix, float)
    labels = list(map(str, range(len(matrix)) if labels is None else labels))
    if matrix.shape != (len(labels),) * 2 or not np.isfinite(matrix).all():
        raise InputError(
            f"a figure needs one finite square matrix and a label a row, not {matrix.shape} and {len(labels)}"
        )
    return matrix, labels


def plot_distances(axes: Any, matrix: Any, labels: Sequence[Any] | None = None) -> Any:
    """The matrix as an image, with its scale.

    It draws the distances in `matrix` on Matplotlib `axes`, with `labels` for the patterns.

    >>> from matplotlib.figure import Figure
    >>> axes = plot_distances(Figure().subplots(), [[0, 1, 4], [1, 0, 3], [4, 3, 0]], ["cat", "dog", "oak"])
    """
    matrix, labels = _checked(matrix, labels)
    image, step = axes.imshow(matrix, vmin=0, interpolation="nearest"), -(-len(labels) // _MOST_LABELS)
    axes.set_xticks(range(0, len(labels), step), labels[::step], rotation=90, size="x-small", parse_math=False)
    axes.set_yticks(range(0, len(labels), step), labels[::step], size="x-small", parse_math=False)
    axes.tick_params(length=0)
    axes.figure.colorbar(image, ax=axes, label="distance", shrink=0.7)
    return axes


def plot_scaling(
    axes: Any, matrix: Any, labels: Sequence[Any] | None = None, groups: Sequence[Any] | None = None
) -> Any:
    """The patterns in the plane that best keeps their distances. Each of the `groups` has a marker of its own.

    It draws the distances in `matrix` on Matplotlib `axes`, with `labels` for the patterns.

    >>> from matplotlib.figure import Figure
    >>> axes = plot_scaling(Figure().subplots(), [[0, 1, 4], [1, 0, 3], [4, 3, 0]], ["cat", "dog", "oak"])
    """
    matrix, labels = _checked(matrix, labels)
    points, members = scaling(matrix), np.array(list(map(str, [""] * len(labels) if groups is None else groups)))
    for i, group in enumerate(dict.fromkeys(members)):
        axes.plot(*points[members == group].T, label=group, **line_style(i, linestyle=""))
    for label, point in zip(labels if len(labels) <= _MOST_LABELS else (), points):
        axes.annotate(label, point, (2, 2), textcoords="offset points", size="x-small", parse_math=False)
    if 1 < len(set(members)) <= 8:
        for text in axes.legend(fontsize="x-small").texts:
            text.set_parse_math(False)
    axes.set(xlabel="dimension 1", ylabel="dimension 2")
    axes.set_aspect("equal", "datalim")
    return axes


def plot_dendrogram(axes: Any, matrix: Any, labels: Sequence[Any] | None = None) -> Any:
    """The patterns' clusters, by average linkage.

    It draws the distances in `matrix` on Matplotlib `axes`, with `labels` for the patterns.

    >>> from matplotlib.figure import Figure
    >>> axes = plot_dendrogram(Figure().subplots(), [[0, 1, 4], [1, 0, 3], [4, 3, 0]], ["cat", "dog", "oak"])
    """
    from scipy.cluster import hierarchy
    from scipy.spatial import distance

    matrix, labels = _checked(matrix, labels)
    tree = hierarchy.linkage(distance.squareform(matrix, checks=False), "average", optimal_ordering=True)
    order = hierarchy.dendrogram(tree, ax=axes, no_labels=True, link_color_func=lambda _: "black")["leaves"]
    if len(labels) <= 3 * _MOST_LABELS:
        names = [labels[i] for i in order]
        axes.set_xticks(5 + 10 * np.arange(len(order)), names, rotation=90, size="x-small", parse_math=False)
    axes.set_ylabel("distance")
    return axes
