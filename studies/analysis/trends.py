"""Claims about the course of a measure along a factor, judged on each replication's own values at all its levels."""

import numpy as np
import pandas as pd

from studies.analysis import intervals
from studies.analysis.folder import NotRun
from studies.analysis.intervals import ALPHA
from studies.analysis.statistics import level, number


def by_level(values: pd.DataFrame, factor: str, fewest: int) -> pd.DataFrame:
    """(replication, level). Numbers are in rising order, and named levels in the study's."""
    wide = values.pivot_table("value", "replication", factor, sort=values[factor].dtype.kind in "iuf").dropna()
    if wide.shape[1] < fewest or len(wide) < 2:
        raise NotRun(f"a trend needs {fewest} levels of {factor}, and 2 replications that have them all")
    return wide


def _means(wide: pd.DataFrame) -> str:
    return ", ".join(map(number, wide.mean())) if wide.shape[1] <= 12 else f"{wide.shape[1]} levels"


def slope(wide: pd.DataFrame, sign: int) -> tuple[bool | None, str]:
    """Whether the least-squares slope over the levels, taken as evenly spaced, has this sign."""
    places = np.arange(wide.shape[1]) - (wide.shape[1] - 1) / 2
    slopes = (wide.to_numpy() - wide.to_numpy()[:, :1]) @ places / (places @ places)
    _, mean, _, low, high, p = (each.item() for each in intervals.difference(slopes[None]))
    holds = bool(mean * sign > 0) if p < ALPHA else False if low == high == 0 else None
    return holds, f"{_means(wide)}: a slope of {number(mean)} a level (p = {p:.2g})"


def peak(wide: pd.DataFrame, sign: int) -> tuple[bool | None, str]:
    """Whether some inner level is beyond both ends, on the side of `sign`. Its p is corrected for their count."""
    values = sign * wide.to_numpy().T
    ends = [intervals.difference(values[1:-1] - end) for end in values[[0, -1]]]
    p = (np.max([np.where(each.mean > 0, each.p, 1) for each in ends], axis=0) * (len(values) - 2)).clip(max=1)
    best = int(np.lexsort((-values[1:-1].mean(1), p >= ALPHA))[0])
    holds = True if p[best] < ALPHA else False if np.any([each.high <= 0 for each in ends], axis=0).all() else None
    place = level(str(wide.columns.name), wide.columns[best + 1])
    return holds, f"{_means(wide)}: {place} against both ends, p = {p[best]:.2g}"
