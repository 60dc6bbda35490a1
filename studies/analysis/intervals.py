"""95% intervals that hold up on skewed errors: for a mean, and for a mean difference between pairs of networks.

Most networks solve a task and a few stay stuck, so a small sample often lacks its worst cases, and Student's interval
falls short. Here each end allows for one network more than were seen, far out on its own side. The end is then a
quantile of the Bayesian bootstrap, by way of the beta distribution with its mean and variance. For a share, that is
exactly Clopper and Pearson's interval.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import special

ALPHA = 0.05
MOST_EXACT = 15
"""Up to so many pairs, a difference is judged on all the ways to flip their signs."""


class Range(NamedTuple):
    """The values that a measure can take."""

    least: float = -np.inf
    most: float = np.inf
    step: float = 0.0
    """1 for a count: even where all networks agree, the next could differ by that much."""


SHARE = Range(0, 1, 1)
_RANGES = {
    Range(0, 1): "aae mae accuracy concentration r2 ct1 ct2 sd selectivity specialisation momentum variance average",
    Range(0): "sse conflict total mie vh loss mean epochs presentations rate noise lead dimensionality",
    Range(0, step=1): "mistaken peak capacity predicted units connections",
    Range(-1, 1): "cosine rsa",
    Range(most=1): "savings modularity",
    SHARE: "at",
}
"""By the first word of a measure's name."""


def range_of(measure: str, under: float | None = None) -> Range:
    """The range of a measure, or of whether it is `under` a limit."""
    if measure.endswith(("forgetting", "_transfer")) and under is None:
        return Range()
    word = measure.removeprefix("early_").removeprefix("test_").partition("_")[0]
    known = (each for each, words in _RANGES.items() if word in words.split())
    return SHARE if under is not None else next(known, Range())


class Sample(NamedTuple):
    """What an interval needs to know of each of some samples."""

    n: Any
    mean: Any
    sd: Any
    min: Any
    max: Any

    def negated(self) -> "Sample":
        """The sample of the values' negatives."""
        return Sample(self.n, -self.mean, self.sd, -self.max, -self.min)


def _student(n: np.ndarray) -> np.ndarray:
    return special.stdtrit(n - 1, 1 - ALPHA / 2)


def _upper_law(sample: Sample, most: float, step: float) -> tuple[np.ndarray, ...]:
    """The two shapes and the width of the beta distribution, which starts at the sample's lowest value."""
    n, mean, sd, low, high = sample
    lean = np.nan_to_num((high - mean) / (mean - low) - 1).clip(0, 1)  # a long tail on this side may be longer still
    unseen = np.maximum(high, np.minimum(mean + np.maximum((1.25 + 1.25 * lean) * _student(n) * sd, step), most))
    width = unseen - low
    centre = ((n * mean + unseen) / (n + 1) - low) / width
    variance = ((n - 1) * sd**2 + n / (n + 1) * (unseen - mean) ** 2) / ((n + 1) * (n + 2)) / width**2
    weight = centre * (1 - centre) / variance - 1
    return centre * weight, (1 - centre) * weight, width


def _upper(sample: Sample, most: float, step: float) -> np.ndarray:
    a, b, width = _upper_law(sample, most, step)
    end = np.where(width == 0, sample.mean, sample.min + width * special.betaincinv(a, b, 1 - ALPHA / 2))
    return np.where(sample.n > 1, np.fmax(end, sample.mean), np.nan)


def interval(sample: Sample, within: Range) -> tuple[np.ndarray, np.ndarray]:
    """The low and high ends for each sample's mean. One network gives NaN."""
    sample = Sample(*(np.asarray(each, float) for each in sample))
    with np.errstate(all="ignore"):
        return 0.0 - _upper(sample.negated(), -within.least, within.step), _upper(sample, within.most, within.step)


class Difference(NamedTuple):
    """A mean difference. `p` is under 0.05 just when the interval leaves out 0, and both are NaN without two pairs."""

    n: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray


def difference(differences: np.ndarray, step: float = 0.0) -> Difference:
    """For each row of (comparison, pair), in which NaN is a missing pair. `step` is that of the measure's range."""
    counts, ordered = np.isfinite(differences).sum(1), np.sort(differences, axis=1)  # NaN sorts last
    found = np.full((5, len(differences)), np.nan)
    for n in np.unique(counts[counts > 0]).tolist():
        for rows in np.array_split(all_rows := np.flatnonzero(counts == n), 1 + len(all_rows) // 256):
            pairs = ordered[rows, :n]
            found[0, rows] = pairs.mean(1)
            if n > 1:
                found[1:, rows] = pairs.std(1, ddof=1), *(_exact(pairs) if n <= MOST_EXACT else _many(pairs, step))
    return Difference(counts, *found)


@functools.cache
def _subsets(n: int) -> np.ndarray:
    """(pair, subset): the weights that give the mean of each subset that is not empty."""
    members = np.arange(1, 2**n) >> np.arange(n)[:, None] & 1
    return members / members.sum(0)


def _exact(pairs: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fisher's test that flips signs, and Hartigan's interval, which inverts it. Five pairs or fewer decide nothing."""
    flips, means = 2 ** pairs.shape[1], pairs @ _subsets(pairs.shape[1])
    slack = 1e-12 * np.abs(pairs).max(1, keepdims=True)
    p = 2 * (1 + np.minimum((means <= slack).sum(1), (means >= -slack).sum(1))) / flips
    if not (rank := int(ALPHA / 2 * flips)):
        return np.full(len(p), -np.inf), np.full(len(p), np.inf), p.clip(max=1)
    means = np.partition(np.where(np.abs(means) <= slack, 0, means), [rank - 1, -rank], axis=1)
    return means[:, rank - 1], means[:, -rank], p.clip(max=1)


def _many(pairs: np.ndarray, step: float) -> tuple[np.ndarray, ...]:
    """The interval for a mean, or Student's where that is wider, and the p that goes with them."""
    n = pairs.shape[1]
    sample = Sample(n, pairs.mean(1), pairs.std(1, ddof=1), pairs[:, 0], pairs[:, -1])
    (low, high), error = interval(sample, Range(step=step)), sample.sd / np.sqrt(n)
    negative = Sample(*np.where(sample.mean > 0, np.broadcast_arrays(*sample.negated()), np.broadcast_arrays(*sample)))
    with np.errstate(all="ignore"):
        a, b, width = _upper_law(negative, np.inf, step)
        tail = np.fmax(
            special.betaincc(a, b, (-negative.min / width).clip(0, 1)), special.stdtr(n - 1, negative.mean / error)
        )
    p = np.where(sample.mean == 0, 1, np.fmax(2 * tail, 2.0 ** (1 - n)).clip(max=1))
    return np.minimum(low, sample.mean - _student(n) * error), np.maximum(high, sample.mean + _student(n) * error), p
