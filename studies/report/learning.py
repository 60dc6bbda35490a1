"""Figures of learning over time."""

import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from curricula.coding import ON
from evolve import plots
from studies.analysis import intervals, statistics
from studies.analysis.analysed import Analysed
from studies.analysis.curves import ALL
from studies.analysis.folder import NotRun, matching
from studies.report import canvas, looks
from studies.spec import schema


def curves(results: Analysed, spec: schema.Figure) -> Figure:
    """Means with 95% intervals. Dotted lines mark where phases end, on average."""
    in_trials = spec.axis == "trials" or (spec.axis is None and "trial_curves" in results.names)
    if in_trials and "trial_curves" not in results.names:
        raise NotRun("these curves were summed by epoch: running the study again adds them by trial")
    table, axis = (results.raw("trial_curves"), "presentations") if in_trials else (results.raw("curves"), "epoch")
    by_task, measures = "task" in (*spec.lines, *spec.panels), [*spec.measures, *spec.over]
    chosen = np.flatnonzero(matching(results.factors, spec.where))
    if missing := set(measures) - set(table["measure"].unique()):
        raise NotRun(f"{min(missing)!r} was not measured along training")
    if "min" not in table:  # format 1 kept no extremes
        table = table.assign(min=table["mean"] - 2 * table["sd"], max=table["mean"] + 2 * table["sd"])
        table["min"] = np.maximum(table["min"], [intervals.range_of(each).least for each in table["measure"]])
    per_task = set(table["measure"][table["task"] != ALL].unique())
    wanted = np.where(
        table["measure"].isin(per_task) & by_task, table["task"] != ALL, table["task"] == (spec.task or ALL)
    )
    table = table[wanted & table["condition"].isin(chosen) & table["measure"].isin(measures)]
    table = table.sort_values("condition", kind="stable").join(results.factors, on="condition")
    table["task"] = table["task"].astype(str).replace(ALL, "all tasks")
    # A factor that is neither fixed nor a panel gets lines, so that no curve mixes conditions.
    lines = [
        *spec.lines,
        *(n for n in results.factors if n not in (*spec.lines, *spec.panels) and table[n].nunique() > 1),
    ]
    if table.empty:
        raise NotRun("no network fits")
    followed = table.groupby("condition")["n"].max()
    if (followed < results.values("sse")["condition"].value_counts()[followed.index]).any():
        warnings.warn(f"Curves are of the recorded networks only: at most {followed.max():,.0f}.", canvas.Thinned, 2)
    lengths = results.raw("phases").groupby(["condition", "phase"])["presentations" if in_trials else "epochs"].mean()
    ends, together = lengths.groupby("condition").cumsum(), "measure" in spec.lines
    figure, cells = canvas.grid(table, spec.measures[:1] if together else spec.measures, spec.panels)
    legend = canvas.Legend()
    for axes, measure, part in cells:
        for _, line in part[part["measure"].isin(spec.over)].groupby(["condition", "task", "measure"], observed=True):
            axes.plot(line[axis], line["mean"], color="black", linestyle="--", linewidth=0.6, zorder=3)
        part, marks = part[part["measure"].isin(spec.measures if together else [measure])], set()
        for label, line in canvas.split(part, lines, canvas.MOST_LINES) if len(part) else ():
            colour = legend.plot(axes, label or "all tasks", line[axis], line["mean"], marker="")
            axes.fill_between(
                line[axis], *statistics.interval_of(line, line["measure"].iloc[0]), color=colour, alpha=0.2, linewidth=0
            )
            marks |= set(ends[line["condition"].iloc[0]].iloc[:-1][:20])
        for mark in marks:
            axes.axvline(mark, color="#777777", linestyle=":", linewidth=0.6)
        axes.set_xlabel(canvas.name("trials" if in_trials else "epoch") * axes.get_subplotspec().is_last_row())
        axes.set_ylabel(
            axes.get_ylabel() and canvas.quantity(spec, spec.measures[0].partition("_")[0] if together else measure)
        )
    canvas.scale(figure, spec.log)
    return legend.draw(figure)


def examples(results: Analysed, spec: schema.Figure) -> Figure:
    """Two single networks, picked by rule: the one with the lowest final SSE, and the median one."""
    ranked = results.values("sse", spec).sort_values("value", kind="stable")
    if ranked.empty or "tasks" not in results.names:
        raise NotRun("no network fits")
    (figure, panels), legend = canvas.panels(2, sharey=True), canvas.Legend()
    for axes, word, at in zip(panels, ("best", "median"), (0, len(ranked) // 2)):
        condition, replication = (int(ranked[name].iloc[at]) for name in ("condition", "replication"))
        history = results.history_of(condition=condition, replication=replication).groupby(["epoch", "phase"])
        for measure in spec.measures:
            how = {"sse": "sum", "mistaken": "sum", "mae": "max"}.get(measure.removeprefix("test_"), "mean")
            if measure not in history.obj:
                raise NotRun(f"{measure!r} is not in the history")
            course = history[measure].agg(how)
            legend.plot(
                axes, canvas.name(measure), course.index.get_level_values("epoch"), course.to_numpy(), marker=""
            )
        axes.set(title=f"{word}: replication {replication}", xlabel="epoch")
    panels[0].set_ylabel(", ".join(map(canvas.name, spec.measures)))
    canvas.scale(figure, spec.log)
    return legend.draw(figure)


def error_signal(results: Analysed, spec: schema.Figure) -> Figure:
    """What an output that should be on learns from, under each reading of the targets and each loss."""
    (figure, (axes,)), legend, a = canvas.panels(1), canvas.Legend(), np.linspace(0, 1, 201)
    margin, slope = np.maximum(0, ON - a), a * (1 - a)
    signals = {
        "margin": margin * slope,
        "exact": (ON - a) * slope,
        "target 1": (1 - a) * slope,
        "cross-entropy": margin,
    }
    for label, signal in signals.items():
        legend.plot(axes, label, a, signal, marker="")
    axes.set(xlabel="activation", ylabel="error signal", xlim=(0, 1), ylim=(-0.02, 0.2))
    return legend.draw(figure)


def generations(results: Analysed, spec: schema.Figure) -> Figure:
    """Here a measure is the start of some columns' names, and `sse` or `fitness` stands for the best and the mean."""
    table = plots.with_fitness(results.table("generations"))
    figure, cells = canvas.grid(table[matching(table, spec.where)], spec.measures, spec.panels or list(results.factors))
    named = {"units": "hidden units", "lead": "epochs taught first", "loss_": "share with each loss"}
    for axes, measure, part in (panels := list(cells)):
        prefixes = [f"best_{measure}", f"mean_{measure}"] if f"best_{measure}" in part else [measure]
        label = axes.get_ylabel() and named.get(measure, axes.get_ylabel())
        if measure == "fitness":
            label = looks.current().label(measure, selected_on(results, part))
        last = axes is [each for each, shown, _ in panels if shown == measure][-1]
        plots.course(axes, part.drop(columns=list(results.factors)), prefixes, label, legend=last)
    for axes in figure.axes:
        axes.set_ylim(bottom=-0.03 * axes.get_ylim()[1])  # or a line at 0 would hide behind the axis
    return figure


def selected_on(results: Analysed, rows: pd.DataFrame) -> str:
    """The fitness of the rows' conditions in words, if they have just one."""
    own = results.networks[results.networks["condition"].isin(rows["condition"])]
    return own["selected_on"].iloc[0] if "selected_on" in own and own["selected_on"].nunique() == 1 else "fitness"
