"""Heat maps."""

import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colors, ticker
from matplotlib.figure import Figure

from studies.analysis import prediction, statistics
from studies.analysis.analysed import Analysed
from studies.analysis.folder import NotRun, matching
from studies.report import canvas, looks
from studies.spec import schema


def _cell(value: float, room: bool) -> str:
    """Three significant digits where there is room, and otherwise two, without the 0 before the point.

    A number with an exponent has one digit fewer.
    """
    digits = 3 if room else 2
    label = statistics.number(value + 0.0, digits) if abs(value) >= 1e-3 else f"{value:.{digits - 2}e}"
    label = label.replace("e-0", "e-") if value else "0"
    return label if room else re.sub(r"^(-?)0\.", r"\1.", label)


def _heat(axes: Any, cells: pd.DataFrame, **options: Any) -> Any:
    """Numbers are written in where they fit, so that a signed map reads in grey too."""
    options["cmap"] = looks.current().style.colour_map or options["cmap"]
    mesh = axes.pcolormesh(np.ma.masked_invalid(cells.to_numpy(float)), **options)
    for axis, labels in ((axes.xaxis, cells.columns), (axes.yaxis, cells.index)):
        step = -(-len(labels) // 20) if isinstance(labels[0], str) or axis is axes.yaxis else -(-len(labels) // 9)
        axis.set_ticks(np.arange(len(labels))[::step] + 0.5, list(map(canvas.level, labels[::step])))
    across = cells.shape[1] * axes.get_subplotspec().get_geometry()[1]
    if across <= 26 and len(cells) <= 14:
        room = across <= 14
        for (row, column), value in np.ndenumerate(cells.to_numpy(float)):
            if np.isfinite(value):
                dark = np.dot(mesh.cmap(mesh.norm(value))[:3], [0.3, 0.6, 0.1]) < 0.5
                label = _cell(value, room)
                axes.text(
                    column + 0.5,
                    row + 0.5,
                    label,
                    ha="center",
                    va="center",
                    fontsize=7 if room else 5.5,
                    color="white" if dark else "black",
                    in_layout=False,
                )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return mesh


def heatmap(results: Analysed, spec: schema.Figure) -> Figure:
    """Means over two factors. With `minus`, the difference from another selection."""
    x, y, measure = canvas.factor(results, spec.x), canvas.factor(results, spec.y), spec.measures[0]
    keys = [canvas.factor(results, key) for key in (*spec.panels, x, y)]
    table = statistics.summarise(results.values(measure, spec), keys, measure).dropna(subset=[x, y])
    label = canvas.quantity(spec, measure, "mean ")
    if spec.minus:
        other = statistics.summarise(results.values(measure, spec, spec.minus), keys, measure)
        table = table.assign(mean=table["mean"].to_numpy() - table[keys].merge(other, how="left")["mean"].to_numpy())
        minuend = ", ".join(str(spec.where.get(key, "all")) for key in spec.minus)
        label = f"{label}: {minuend} − {', '.join(map(str, spec.minus.values()))}"
    parts = canvas.split(table.dropna(subset="mean"), spec.panels)
    top = max(table["mean"].abs().max(), 1e-9)
    low = -top if spec.minus else table["mean"].min()
    norm = (
        colors.SymLogNorm(top / 100, vmin=low, vmax=top)
        if spec.log
        else colors.Normalize(low, table["mean"].max() if not spec.minus else top)
    )
    figure, panels = canvas.panels(len(parts), height=3.2 if len(parts) == 1 else 2, sharex=True, sharey=True)
    for axes, (title, part) in zip(panels, parts):
        cells = part.pivot(index=y, columns=x, values="mean").reindex(
            index=_levels(table[y]), columns=_levels(table[x])
        )
        mesh = _heat(axes, cells, norm=norm, cmap="RdBu" if spec.minus else "viridis")
        place = axes.get_subplotspec()
        axes.set(xlabel=canvas.name(x) * place.is_last_row(), ylabel=canvas.name(y) * place.is_first_col())
        canvas.entitle(axes, title)
    figure.colorbar(mesh, ax=panels, label=label, format=ticker.StrMethodFormatter("{x:g}"), aspect=30)
    return figure


def accuracies(results: Analysed, spec: schema.Figure) -> Figure:
    """Each task's accuracy after each phase, in percent, below a row for chance."""
    run = results.factors.assign(condition=results.factors.index).loc[results.values("sse")["condition"].unique()]
    run = run[matching(run, spec.where)]
    parts = canvas.split(
        run,
        [*spec.panels, *(name for name in results.factors if name not in spec.panels and run[name].nunique() > 1)],
        12,
    )
    figure, panels = canvas.panels(len(parts), across=min(len(parts), 3))
    for axes, (title, part) in zip(panels, parts):
        table = 100 * results.accuracies(condition=int(part["condition"].iloc[0])).rename(index=str)
        if table.isna().all(axis=None):
            raise NotRun("no task has classes or 0/1 targets")
        mesh, place = _heat(axes, table[::-1], vmin=0, vmax=100, cmap="viridis"), axes.get_subplotspec()
        axes.axhline(len(table) - 1, color="white", linewidth=2)
        axes.axvline(table.shape[1] - 1, color="white", linewidth=2)
        axes.tick_params(axis="x", rotation=45)
        axes.set_ylabel("after phase" * place.is_first_col())
        canvas.entitle(axes, title)
    figure.colorbar(mesh, ax=panels, label=f"{canvas.name(str(table.columns.name))}, %", aspect=30)
    return figure


def _levels(column: pd.Series) -> Any:
    return np.sort(column.unique()) if column.dtype.kind in "iuf" else column.unique()


def agreement(results: Analysed, spec: schema.Figure) -> Figure:
    parts = canvas.split(prediction.agreement(results), ["world", "scope"])
    figure, panels = canvas.panels(len(parts), across=2, height=3.9)
    for axes, (title, part) in zip(panels, parts):
        order = part["first"].unique()
        cells = part.pivot(index="first", columns="second", values="rho").loc[order[::-1], order].round(2)
        mesh = _heat(axes, cells.rename(index=canvas.name, columns=canvas.name), cmap="RdBu_r", vmin=-1, vmax=1)
        axes.tick_params(axis="x", rotation=90)
        canvas.entitle(axes, title)
    figure.colorbar(mesh, ax=panels, label="rank correlation", aspect=50)
    return figure
