"""A run's learning curves."""

from typing import Any

import matplotlib
import pandas as pd

from simnet.runtime.figures import STYLE, Figure
from simnet.runtime.styles import in_words, line_style


def curves(history: pd.DataFrame, measure: str, in_trials: bool, axes: Any = None) -> Any:
    """Each task's mean, in a band over the middle half of the networks. Returns the figure of the `axes`."""
    time = "presentations" if in_trials else "epoch"
    with matplotlib.rc_context(STYLE if axes is None else {"text.parse_math": False}):
        axes = Figure(figsize=(4.2, 2.8), layout="constrained").subplots() if axes is None else axes
        tasks, lines = history.drop_duplicates(["replication", "task", time]).groupby("task", observed=True), []
        for i, (_, rows) in enumerate(tasks):
            # A network that has met its criterion keeps its last value, lest the mean be of the slow ones alone.
            values = rows.fillna({measure: float("inf")}).pivot(index=time, columns="replication", values=measure)
            values = values.ffill().replace(float("inf"), float("nan"))
            lines += axes.plot(values.mean(axis=1), **line_style(i, marker=""))
            low, high = values.quantile([0.25, 0.75], axis=1).to_numpy()
            axes.fill_between(values.index, low, high, color=line_style(i)["color"], alpha=0.2, linewidth=0)
        for end in history.groupby(["phase", "replication"])[time].max().groupby("phase").mean().iloc[1:-1][:20]:
            axes.axvline(end, color="#777777", linestyle=":", linewidth=0.6)
        axes.set(xlabel="trials" if in_trials else "epoch", ylabel=in_words(measure))
        axes.legend(lines, list(map(str, tasks.groups)))
    return axes.figure
