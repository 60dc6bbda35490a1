"""Figures of final measures."""

import textwrap
from collections import defaultdict

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from evolve import plots
from simnet.runtime.styles import line_style
from studies.analysis import prediction, statistics
from studies.analysis.analysed import Analysed
from studies.analysis.folder import matching
from studies.report import canvas, looks
from studies.report.learning import selected_on
from studies.spec import schema

_MOST_ROWS, _MOST_POINTS = 40, 300


def spread(results: Analysed, spec: schema.Figure) -> Figure:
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
        dots = defaultdict(list)
        for at, ((label, _), each) in enumerate(zip(rows, values)):
            heights = at + rng.uniform(-0.3, 0.3, len(each))
            dots[line_style(0, **looks.current().colour(label))["color"]].append(
                np.array([each, heights])[:, :_MOST_POINTS]
            )
        size = {"markersize": 2.5 if len(values[0]) > 40 else 6, "markeredgewidth": 0}
        for colour, own in dots.items():
            points = np.hstack(own)
            axes.plot(*points, ".", alpha=0.5, color=colour, rasterized=points.shape[1] > 5000, **size)
        axes.hlines(
            y,
            *np.array([np.quantile(each, [0.25, 0.75]) for each in values]).T,
            color="#888888",
            linewidth=5,
            alpha=0.4,
        )
        found = pd.concat([statistics.summarise(row, [], measure, spec.under) for _, row in rows])
        axes.hlines(y, found["low"], found["high"], color="black", linewidth=1, zorder=3)
        axes.plot(found["mean"], y, "D", color="black", markersize=3)
        labels = [label for label, _ in rows]
        axes.set_yticks(
            y,
            [textwrap.shorten(each, 60, placeholder="…") for each in labels]
            if axes is panels[0] or labels != first
            else [""] * len(y),
        )
        axes.set(xlabel=canvas.quantity(spec, measure, "final " * (not spec.by_phase)), ylim=(len(rows) - 0.5, -0.5))
        canvas.entitle(axes, title)
    canvas.scale(figure, spec.log)
    return figure


def line(results: Analysed, spec: schema.Figure) -> Figure:
    """Means with 95% intervals against a factor."""
    x, legend = canvas.factor(results, spec.x), canvas.Legend()
    along = results.raw("network_ends")["phase"] if x == "phase" else results.factors[x]
    levels, numeric = along.dropna().unique(), along.dtype.kind in "iuf"
    where = {name: each for name, each in spec.where.items() if name != "phase"}
    figure, cells = canvas.grid(results.factors[matching(results.factors, where)], spec.measures, spec.panels)
    for axes, measure, conditions in cells:
        table = results.values(measure, spec, {"condition": list(conditions.index)}).dropna(subset=x)
        lines = canvas.split(table, spec.lines, canvas.MOST_LINES) if len(table) else []
        for i, (label, rows) in enumerate(lines):
            found = statistics.summarise(rows, [x], measure, spec.under)
            # Named levels have nothing between them, so their points stand side by side, unjoined.
            at = found[x] if numeric else pd.Index(levels).get_indexer(found[x]) + 0.6 * ((i + 0.5) / len(lines) - 0.5)
            found, style = found.assign(at=at).sort_values("at"), {} if numeric else {"linestyle": ""}
            colour = legend.plot(axes, label, found["at"], found["mean"], **style)
            axes.vlines(found["at"], found["low"], found["high"], color=colour, linewidth=0.8)
        if along.dtype.kind in "iu":
            axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True))
        elif not numeric:
            axes.set_xticks(range(len(levels)), list(map(canvas.level, levels)), rotation=30, ha="right")
        axes.set(xlabel=canvas.name(x), ylabel=axes.get_ylabel() and canvas.quantity(spec, measure))
    canvas.scale(figure, spec.log)
    return legend.draw(figure)


def predictors(results: Analysed, spec: schema.Figure) -> Figure:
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


def front(results: Analysed, spec: schema.Figure) -> Figure:
    table = results.table("population")
    figure, cells = canvas.grid(table[matching(table, spec.where)], ["fitness"], spec.panels or list(results.factors))
    for axes, _, part in cells:
        plots.front(axes, part, selected_on(results, part))
    return figure
