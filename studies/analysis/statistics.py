"""Summaries, tests and resampling. Tables of networks have their measure in the column `value`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from studies.analysis import intervals

RESAMPLES = 10_000
_ALL_PAIRS = 6
"""A factor with more levels than this has only its neighbouring levels compared."""


def summarise(table: pd.DataFrame, by: Sequence[str], measure: str, under: float | None = None) -> pd.DataFrame:
    """Means with their 95% intervals, for values of this measure, or of whether it is `under` a limit."""
    groups = table.groupby(list(by) or np.zeros(len(table)), sort=False, dropna=False)["value"]
    found = groups.agg(n="count", mean="mean", sd="std", min="min", max="max", median="median")
    found["low"], found["high"] = interval_of(found, measure, under)
    return found[["n", "mean", "low", "high", "sd", "median"]].reset_index(drop=not by)


def interval_of(samples: pd.DataFrame, measure: str, under: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """From the columns `n, mean, sd, min, max`."""
    sample = intervals.Sample(*(samples[name] for name in intervals.Sample._fields))
    return intervals.interval(sample, intervals.range_of(measure, under))


def resample(values: np.ndarray, size: int, seed: int = 0) -> np.ndarray:
    """Many samples of the paper's size, drawn from our networks with replacement."""
    return np.random.default_rng(seed).choice(values, (RESAMPLES, size))


class Anova(NamedTuple):
    f: np.ndarray
    df: int
    p: np.ndarray
    eta_squared: np.ndarray
    d: np.ndarray


def anova(one: np.ndarray, other: np.ndarray) -> Anova:
    """One-way, between two groups on the last axis. Two groups with no variance at all do not differ."""
    n, m = one.shape[-1], other.shape[-1]
    difference, within = one.mean(-1) - other.mean(-1), n * one.var(-1) + m * other.var(-1)
    between, df = difference**2 * n * m / (n + m), n + m - 2
    with np.errstate(invalid="ignore", divide="ignore"):
        f, share, d = (
            np.where(between > 0, each, 0.0)
            for each in (between / within * df, between / (between + within), difference / np.sqrt(within / df))
        )
    return Anova(f, df, special.fdtrc(1, df, f), share, d)


def holm(p: np.ndarray) -> np.ndarray:
    """p values adjusted so that the chance of any false finding among them is at most alpha. NaN is not a test."""
    order, adjusted = np.argsort(p)[: np.isfinite(p).sum()], np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def paired(one: pd.DataFrame, other: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Two selections' values in the replications that both have. Several in one replication are averaged."""
    means = [each.groupby("replication")["value"].mean() for each in (one, other)]
    first, second = means[0].align(means[1], join="inner")
    return first.to_numpy(), second.to_numpy()


def paired_comparisons(table: pd.DataFrame, factors: pd.DataFrame) -> pd.DataFrame:
    """Conditions that differ in one factor, paired by replication."""
    pairs = []
    for factor in factors:
        others = [factors[name] for name in factors if name != factor] or np.zeros(len(factors))
        for rows in factors.groupby(others, sort=False, dropna=False).indices.values():
            reach = len(rows) if len(rows) <= _ALL_PAIRS else 1
            pairs += [(factor, a, b) for i, a in enumerate(rows) for b in rows[i + 1 : i + 1 + reach]]
    columns = ["factor", "first", "second", "n", "difference", "low", "high", "d", "p", "p_holm"]
    if not pairs or table.empty:
        return pd.DataFrame(columns=columns)
    wide = table.pivot(index="condition", columns="replication", values="value").reindex(factors.index).to_numpy()
    names, first, second = map(list, zip(*pairs))
    found, labels = intervals.difference(wide[first] - wide[second]), np.array(describe(factors))
    effect = found.mean / np.where(found.sd > 0, found.sd, np.nan)
    numbers = (found.n, found.mean, found.low, found.high, effect, found.p, holm(found.p))
    return pd.DataFrame(dict(zip(columns, (names, labels[first], labels[second], *numbers))))


def number(value: float, digits: int = 3) -> str:
    """For reading: large numbers have no exponent."""
    return f"{value:,.0f}" if abs(value) >= 10**digits - 0.5 else f"{value:.{digits}g}"


def level(name: str, value: object) -> str:
    """A factor's value in words. A number needs its factor's name."""
    return value if isinstance(value, str) else f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"


def subject(where: dict[str, object]) -> str:
    """A selection in words."""
    return ", ".join(level(name, value) for name, value in where.items())


def describe(factors: pd.DataFrame) -> list[str]:
    rows = factors.to_dict("index").values()
    return [", ".join(level(name, value) for name, value in row.items() if pd.notna(value)) or "all" for row in rows]
