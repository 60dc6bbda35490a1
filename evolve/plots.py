"""Plots of a search, each onto given matplotlib axes."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from simnet.model import wiring
from simnet.runtime.styles import line_style


def course(axes: Any, generations: pd.DataFrame, prefixes: Sequence[str], label: str, legend: bool = True) -> None:
    """Columns that start with one of `prefixes`: the mean of the runs, in a band from the lowest to the highest."""
    columns = [name for name in generations.dropna(axis=1, how="all") if name.startswith(tuple(prefixes))]
    lines = []
    for i, name in enumerate(columns):
        runs = generations.groupby("generation")[name].agg(["mean", "min", "max"])
        lines += axes.plot(runs["mean"], **line_style(i, marker=""))
        axes.fill_between(runs.index, runs["min"], runs["max"], color=line_style(i)["color"], alpha=0.15, linewidth=0)
    axes.set_ylabel(label, parse_math=False)
    axes.set(xlabel="generation", xlim=(0, max(1, generations["generation"].max())))
    if not lines:
        axes.text(0.5, 0.5, "does not evolve", ha="center", transform=axes.transAxes)
    if legend and len(lines) > 1:
        names = [re.sub(r"^(units|lead|loss)_|_(sse|fitness)$", "", name) for name in columns]
        for text in axes.legend(lines, names, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5)).get_texts():
            text.set_parse_math(False)


def front(axes: Any, population: pd.DataFrame, fitness: str) -> None:
    """Each run's last generation, with its Pareto front joined up."""
    for i, (_, run) in enumerate(population.groupby("replication")):
        best = run[run["front"]].sort_values("connections")
        axes.plot(run["connections"], run["fitness"], markersize=2, alpha=0.3, **line_style(i, linestyle=""))
        axes.plot(
            best["connections"], best["fitness"], drawstyle="steps-post", markersize=3, linewidth=0.8, **line_style(i)
        )
    axes.set_xlabel("connections")
    axes.set_ylabel(f"{fitness}, on fresh lives", parse_math=False)


def with_fitness(generations: pd.DataFrame) -> pd.DataFrame:
    """With `best_fitness` and `mean_fitness`, which are not stored where they are the SSE."""
    sse = generations[["best_sse", "mean_sse"]].set_axis(["best_fitness", "mean_fitness"], axis=1)
    return generations.assign(**sse.where(generations.reindex(columns=sse.columns).isna(), generations))


def overview(
    generations: pd.DataFrame, edges: pd.DataFrame, population: pd.DataFrame, selected_on: str, judged_on: str
) -> Any:
    """Four panels. The last two arguments name the fitness along the generations, and that of the front."""
    import matplotlib

    from simnet.runtime.figures import STYLE, Figure

    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(7, 5), layout="constrained")
        errors, units, wires, pareto = figure.subplots(2, 2).ravel()
        course(errors, with_fitness(generations), ["best_fitness", "mean_fitness"], selected_on)
        course(units, generations, ["units_"], "hidden units")
        wiring.draw(wires, edges)
        front(pareto, population, judged_on)
    return figure
