"""Figures of final measures."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colors, ticker
from matplotlib.figure import Figure

from evolve import plots
from studies import prediction, schema, statistics
from studies.report import canvas
from studies.report.sections import text
from studies.results import NotRun, Results, matching

_MOST_ROWS, _MOST_POINTS = 40, 300


def _label(spec: schema.Figure, measure: str) -> str:
    label = " ".join(filter(None, [spec.task, canvas.name(measure)]))
    return label if spec.under is None else f"share with {label} under {spec.under:g}"


def spread(results: Results, spec: schema.Figure) -> Figure:
    """Single networks as dots, the middle half as a bar, and the mean with its 95% interval."""
    measure, by = spec.measures[0], spec.lines or [name for name in results.factors if name not in spec.panels]
    parts = [
        (title, canvas.split(part, by, _MOST_ROWS))
        for title, part in canvas.split(results.values(measure, spec), spec.panels, 4)
    ]
    figure, panels = canvas.panels(len(parts), height=0.5 + 0.22 * max(len(rows) for _, rows in parts), sharex=True)
    figure.set_figwidth(canvas.WIDTH)
    rng, first = np.random.default_rng(0), [label for label, _ in parts[0][1]]
    for axes, (title, rows) in zip(panels, parts):
        values, y = [row["value"].to_numpy() for _, row in rows], np.arange(len(rows))
        dots = np.hstack(
            [
                [each[:_MOST_POINTS], at + rng.uniform(-0.3, 0.3, len(each))[:_MOST_POINTS]]
                for at, each in zip(y, values)
            ]
        )
        axes.plot(
            *dots,
            ".",
            markersize=2.5 if len(values[0]) > 40 else 6,
            markeredgewidth=0,
            alpha=0.5,
            color=canvas.look(0)["color"],
            rasterized=dots.shape[1] > 5000,
        )
        axes.hlines(
            y,
            *np.array([np.quantile(each, [0.25, 0.75]) for each in values]).T,
            color="#888888",
            linewidth=5,
            alpha=0.4,
        )
        found = pd.concat([statistics.summarise(row, []) for _, row in rows])
        axes.hlines(y, found["low"].clip(lower=dots[0].min()), found["high"], color="black", linewidth=1, zorder=3)
        axes.plot(found["mean"], y, "D", color="black", markersize=3)
        labels = [label for label, _ in rows]
        axes.set_yticks(
            y,
            [textwrap.shorten(each, 60, placeholder="…") for each in labels]
            if axes is panels[0] or labels != first
            else [""] * len(y),
        )
        axes.set(xlabel=f"final {_label(spec, measure)}", ylim=(len(rows) - 0.5, -0.5))
        canvas.entitle(axes, title)
    canvas.scale(figure, spec.log)
    return figure


def _factor(results: Results, name: str | None) -> str:
    if name not in results.factors:
        raise NotRun(f"the study has no factor {name!r}")
    return str(name)


def line(results: Results, spec: schema.Figure) -> Figure:
    """Means with 95% intervals against a factor."""
    x, legend = _factor(results, spec.x), canvas.Legend()
    levels = results.factors[x].dropna().unique()
    numeric = results.factors[x].dtype.kind in "iuf"
    figure, cells = canvas.grid(results.factors[matching(results.factors, spec.where)], spec.measures, spec.panels)
    for axes, measure, conditions in cells:
        table = results.values(measure, spec, {"condition": list(conditions.index)}).dropna(subset=x)
        for label, rows in canvas.split(table, spec.lines, canvas.MOST_LINES) if len(table) else ():
            found = statistics.summarise(rows, [x])
            found = found.assign(at=found[x] if numeric else pd.Index(levels).get_indexer(found[x])).sort_values("at")
            axes.vlines(
                found["at"],
                found["low"],
                found["high"],
                color=legend.plot(axes, label, found["at"], found["mean"]),
                linewidth=0.8,
            )
        if results.factors[x].dtype.kind in "iu":
            axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True))
        elif not numeric:
            axes.set_xticks(range(len(levels)), list(map(text, levels)), rotation=30, ha="right")
        axes.set(xlabel=canvas.name(x), ylabel=axes.get_ylabel() and _label(spec, measure))
    canvas.scale(figure, spec.log)
    return legend.draw(figure)


def _heat(axes: Any, cells: pd.DataFrame, **options: Any) -> Any:
    """Numbers are written in where they fit, so that a signed map reads in grey too."""
    mesh = axes.pcolormesh(np.ma.masked_invalid(cells.to_numpy(float)), **options)
    for axis, labels in ((axes.xaxis, cells.columns), (axes.yaxis, cells.index)):
        step = -(-len(labels) // 20) if isinstance(labels[0], str) or axis is axes.yaxis else -(-len(labels) // 9)
        axis.set_ticks(np.arange(len(labels))[::step] + 0.5, list(map(text, labels[::step])))
    if cells.shape[1] * axes.get_subplotspec().get_geometry()[1] <= 26 and len(cells) <= 14:
        for (row, column), value in np.ndenumerate(cells.to_numpy(float)):
            if np.isfinite(value):
                dark = np.dot(mesh.cmap(mesh.norm(value))[:3], [0.3, 0.6, 0.1]) < 0.5
                label = f"{value:.0f}" if abs(value) >= 9.95 else f"{value:.1f}".replace("-0.0", "0.0")
                axes.text(
                    column + 0.5,
                    row + 0.5,
                    label,
                    ha="center",
                    va="center",
                    fontsize=5.5,
                    color="white" if dark else "black",
                    in_layout=False,
                )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return mesh


def heatmap(results: Results, spec: schema.Figure) -> Figure:
    """Means over two factors. With `minus`, the difference from another selection."""
    x, y, measure = _factor(results, spec.x), _factor(results, spec.y), spec.measures[0]
    keys = [*spec.panels, x, y]
    table = statistics.summarise(results.values(measure, spec), [_factor(results, key) for key in keys]).dropna(
        subset=[x, y]
    )
    label = f"mean {_label(spec, measure)}"
    if spec.minus:
        other = statistics.summarise(results.values(measure, spec, spec.minus), keys)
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


def _levels(column: pd.Series) -> Any:
    return np.sort(column.unique()) if column.dtype.kind in "iuf" else column.unique()


def agreement(results: Results, spec: schema.Figure) -> Figure:
    parts = canvas.split(prediction.agreement(results), ["world", "scope"])
    figure, panels = canvas.panels(len(parts), across=2, height=3.9)
    for axes, (title, part) in zip(panels, parts):
        order = part["first"].unique()
        cells = part.pivot(index="first", columns="second", values="rho").loc[order[::-1], order]
        mesh = _heat(axes, cells.rename(index=canvas.name, columns=canvas.name), cmap="RdBu_r", vmin=-1, vmax=1)
        axes.tick_params(axis="x", rotation=90)
        canvas.entitle(axes, title)
    figure.colorbar(mesh, ax=panels, label="rank correlation", aspect=50)
    return figure


def predictors(results: Results, spec: schema.Figure) -> Figure:
    table, legend = prediction.prediction(results), canvas.Legend()
    order, parts = pd.Index(table["predictor"].unique()), canvas.split(table, ["world"])
    figure, panels = canvas.panels(len(parts), height=0.6 + 0.22 * len(order), sharex=True, sharey=True)
    for axes, (title, part) in zip(panels, parts):
        for shift, (scope, rows) in zip((-0.15, 0.15), part.groupby("scope", sort=False)):
            y = order.get_indexer(rows["predictor"]) + shift
            axes.hlines(
                y,
                rows["low"],
                rows["high"],
                color=legend.plot(axes, str(scope), rows["rho"], y, linestyle=""),
                linewidth=0.8,
            )
        axes.axvline(0, color="#777777", linewidth=0.6)
        axes.set_yticks(range(len(order)), list(map(canvas.name, order)))
        axes.set(xlabel="held-out rank correlation", ylim=(len(order) - 0.5, -0.5))
        canvas.entitle(axes, title)
    return legend.draw(figure)


def front(results: Results, spec: schema.Figure) -> Figure:
    table = results.table("population")
    figure, cells = canvas.grid(table[matching(table, spec.where)], ["fitness"], spec.panels or list(results.factors))
    for axes, _, part in cells:
        plots.front(axes, part)
    return figure
