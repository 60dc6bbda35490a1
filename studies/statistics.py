"""Intervals, tests and resampling. Tables of networks have their measure in the column `value`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05
RESAMPLES = 10_000
_ALL_PAIRS = 6
"""A factor with more levels than this has only its neighbouring levels compared."""


def margin(sd: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Half the width of a mean's 95% t interval."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return stats.t.ppf(1 - ALPHA / 2, n - 1) * sd / np.sqrt(n)


def summarise(table: pd.DataFrame, by: Sequence[str], share: bool = False) -> pd.DataFrame:
    """Means with 95% intervals: Student's, or Wilson's for a `share`, whose values are 0 and 1."""
    groups = table.groupby(list(by) or np.zeros(len(table)), sort=False, dropna=False)["value"]
    found = groups.agg(n="count", mean="mean", sd="std", median="median")
    mean = found["mean"]
    if share:
        pull = stats.norm.isf(ALPHA / 2) ** 2 / found["n"]
        centre, half = (mean + pull / 2) / (1 + pull), np.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
        low, high = (centre - half).round(12).abs(), (centre + half).round(12)  # no rounding error beyond 0 or 1
    else:
        half = margin(found["sd"], found["n"])
        low, high = mean - half, mean + half
    found = found.assign(low=low, high=high)
    return found[["n", "mean", "low", "high", "sd", "median"]].reset_index(drop=not by)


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
    return Anova(f, df, stats.f.sf(f, 1, df), share, d)


def holm(p: np.ndarray) -> np.ndarray:
    """p values adjusted so that the chance of any false finding among them is at most alpha."""
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def signed_rank(differences: np.ndarray) -> np.ndarray:
    """Wilcoxon's p for each row, by the normal approximation. Missing pairs and zero differences are left out."""
    differences, p = np.nan_to_num(differences), np.ones(len(differences))
    if (varied := differences.any(1)).any():
        p[varied] = stats.wilcoxon(differences[varied], axis=1, method="approx", correction=True).pvalue
    return p


def paired_comparisons(table: pd.DataFrame, factors: pd.DataFrame) -> pd.DataFrame:
    """Conditions that differ in one factor, paired by replication. Errors are far from normal, so test ranks."""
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
    differences = pd.DataFrame(wide[first] - wide[second])
    n, mean, sd, p = (
        differences.count(axis=1),
        differences.mean(axis=1),
        differences.std(axis=1),
        signed_rank(differences.to_numpy()),
    )
    labels = np.array(describe(factors))
    found = (
        names,
        labels[first],
        labels[second],
        n,
        mean,
        mean - margin(sd, n),
        mean + margin(sd, n),
        mean / sd,
        p,
        holm(p),
    )
    return pd.DataFrame(dict(zip(columns, found)))


def number(value: float, digits: int = 3) -> str:
    """For reading: large numbers have no exponent."""
    return f"{value:,.0f}" if abs(value) >= 10**digits - 0.5 else f"{value:.{digits}g}"


def level(name: str, value: object) -> str:
    """A factor's value in words. A number needs its factor's name."""
    return value if isinstance(value, str) else f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"


def describe(factors: pd.DataFrame) -> list[str]:
    rows = factors.to_dict("index").values()
    return [", ".join(level(name, value) for name, value in row.items() if pd.notna(value)) or "all" for row in rows]
