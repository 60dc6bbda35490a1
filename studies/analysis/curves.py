"""Mean learning curves, summed up as the records stream past."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from curricula import Environment
from simnet.learning.cohort import Cohort

ALL = ""
"""The task of a curve that is over all tasks."""


def grid(env: Environment, cohort: Cohort, points: int, axis: str) -> np.ndarray:
    """The recorded times, thinned to about `points`, and the ends of phases that run to their caps."""
    ends = np.cumsum([0, *cohort.most_epochs(env)])
    epochs = _thinned(ends, cohort.record_every, points)
    if axis == "epoch" and not cohort.record_trials:
        return epochs
    trials = np.cumsum([0, *cohort.most_trials(env)])
    phases = [
        (epochs[(epochs > a) & (epochs < b)] - a, start, length)
        for a, b, start, length in zip(ends, ends[1:], trials, cohort.epoch_lengths(env))
    ]
    regular = np.concatenate([start + within * length for within, start, length in phases]).round()
    counts = np.unique(np.r_[_thinned(trials, cohort.record_trials, points), regular[regular < trials[-1]]])
    return counts if axis == "presentations" else np.unique(np.r_[epochs, np.interp(counts, trials, ends).round(9)])


def _thinned(ends: np.ndarray, every: float | None, points: int) -> np.ndarray:
    count = int(ends[-1] / every + 1e-9) if every else 0
    regular = np.unique(np.r_[np.linspace(0, count, points), np.geomspace(1, max(count, 1), points // 4)].round())
    return np.unique(
        np.r_[(regular[regular <= count] * (every or 0)).round(9), ends[:: max(1, len(ends) // points)], ends[-1]]
    )


@dataclass
class _Sums:
    epochs: np.ndarray
    labels: tuple[tuple[str, str], ...]
    moments: np.ndarray
    """(count, sum, sum of squares), by epoch and label."""
    extremes: np.ndarray
    """(least, most), likewise."""
    last: float = 0


class Curves:
    """Along one `axis`: "epoch" or "presentations"."""

    def __init__(self, conditions: int, axis: str) -> None:
        self.points, self.axis = 400 if conditions <= 100 else 24, axis
        self._sums: dict[tuple[int, tuple[tuple[str, str], ...]], _Sums] = {}

    def add(
        self,
        condition: int,
        env: Environment,
        cohort: Cohort,
        network: np.ndarray,
        epoch: np.ndarray,
        values: np.ndarray,
        labels: tuple[tuple[str, str], ...],
    ) -> None:
        """Records of whole networks, with one column of values for each (task, measure).

        A network that has finished keeps its last value, so that a mean is always over the same networks.
        """
        if (condition, labels) not in self._sums:
            epochs = grid(env, cohort, self.points, self.axis)
            shape = (len(epochs), len(labels))
            self._sums[condition, labels] = _Sums(
                epochs, labels, np.zeros((3, *shape)), np.full((2, *shape), np.nan, "f4")
            )
        sums = self._sums[condition, labels]
        span, rank = max(sums.epochs[-1], epoch.max()) + 1, np.cumsum(np.diff(network, prepend=network[0]) > 0)
        rows = np.searchsorted(rank * span + epoch, np.arange(rank[-1] + 1)[:, None] * span + sums.epochs + 1e-6) - 1
        taken = values[rows]
        for extreme, pick in zip(sums.extremes, (np.fmin, np.fmax)):
            pick(extreme, pick.reduce(taken), out=extreme)
        known = np.isfinite(taken)
        taken = np.where(known, taken, 0.0)
        sums.moments += known.sum(0), taken.sum(0, dtype=float), np.einsum("nek,nek->ek", taken, taken, dtype=float)
        sums.last = max(sums.last, epoch.max())

    def table(self) -> pd.DataFrame:
        """The axis, and `condition, task, measure, n, mean, sd, min, max`."""
        labels: dict[tuple[str, str], int] = {}
        parts = [np.zeros((8, 0))]
        for (condition, _), sums in self._sums.items():
            used = np.searchsorted(sums.epochs, sums.last) + 1
            codes = [labels.setdefault(label, len(labels)) for label in sums.labels]
            columns: Any = (
                condition,
                sums.epochs[:used, None],
                codes,
                *sums.moments[:, :used],
                *sums.extremes[:, :used],
            )
            parts.append(np.reshape(np.broadcast_arrays(*columns), (8, -1)))
        index, epoch, code, n, total, squares, least, most = np.hstack(parts)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean, sd = total / n, np.sqrt((squares - total**2 / n).clip(min=0) / (n - 1))
        names = pd.DataFrame(list(labels), columns=["task", "measure"]).astype("category").iloc[code.astype(int)]
        table = names.reset_index(drop=True).assign(
            condition=index.astype(int), **{self.axis: epoch}, n=n, mean=mean, sd=sd
        )
        return table.assign(min=least, max=most)[table["n"] > 0]
