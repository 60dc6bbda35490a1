"""Figures of a hidden layer's distance matrix, averaged over the networks that kept theirs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from simnet.diagnostics import plots
from studies.analysis.analysed import Analysed
from studies.analysis.folder import NotRun, matching
from studies.report import canvas
from studies.spec import schema


def _draw(results: Analysed, spec: schema.Figure, plot: Callable[[Any, np.ndarray, pd.DataFrame], Any]) -> Figure:
    """A panel for each condition, as its last phase ended, unless `phase` is given or is one of the `panels`."""
    if "distances" not in results.names:
        raise NotRun("the study keeps no distances: set diagnostics.distances = true")
    table, points = results.table("distances"), results.raw("points")
    if not spec.by_phase:
        table = table[table["phase"] == table.groupby("condition")["phase"].transform("max")]
    table = table[matching(table, ({} if spec.phase is None else {"phase": spec.phase}) | spec.where)]
    varied = [name for name in (*results.factors, "phase") if name not in spec.panels and table[name].nunique() > 1]
    parts = canvas.split(table, [*spec.panels, *varied], 12)
    figure, panels = canvas.panels(len(parts), across=min(len(parts), 2 if len(parts) == 4 else 3), height=2.7)
    for axes, (title, part) in zip(panels, parts):
        own = points[points["condition"] == part["condition"].iloc[0]]
        own, means = (
            own[own["replication"] == own["replication"].min()],
            part.groupby(["first", "second"])["distance"].mean(),
        )
        if (sizes := part.groupby("replication")["second"].max() + 1).nunique() > 1 or sizes.max() != len(own):
            raise NotRun("the networks' environments differ in their patterns")
        matrix = np.zeros((len(own), len(own)))
        matrix[np.triu_indices(len(own), 1)] = means
        plot(axes, matrix + matrix.T, own)
        canvas.entitle(axes, title)
    return figure


def distances(results: Analysed, spec: schema.Figure) -> Figure:
    """The matrix itself."""
    return _draw(results, spec, lambda axes, matrix, rows: plots.plot_distances(axes, matrix, rows["label"]))


def scaling(results: Analysed, spec: schema.Figure) -> Figure:
    """By multidimensional scaling."""
    return _draw(
        results, spec, lambda axes, matrix, rows: plots.plot_scaling(axes, matrix, rows["label"], rows["task"])
    )


def dendrogram(results: Analysed, spec: schema.Figure) -> Figure:
    """By average linkage."""
    return _draw(results, spec, lambda axes, matrix, rows: plots.plot_dendrogram(axes, matrix, rows["label"]))
