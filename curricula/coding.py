"""How values become the activities of units: one unit for each label, and a scale for each quantity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from curricula.checks import InputError

OFF, ON = 0.1, 0.9
"""The training values of Rueckl, Cave and Kosslyn (1989), which a logistic unit can reach."""

MAX_ONE_HOT = 20_000_000
"""The most patterns × labels in one task, or in the inputs."""
_FEW_CODES = 30
_FEWEST_PIXELS = 48
_NARROW = {False: 0.0, None: 0.1, True: 0.5}
"""For each setting of `scale`, the range under which a column is stretched."""


class Scale(NamedTuple):
    """A column's value is `offset + span * activity`."""

    offset: np.ndarray
    span: np.ndarray

    @staticmethod
    def where(changed: np.ndarray, offset: np.ndarray, span: np.ndarray) -> "Scale":
        """With these offsets and spans for the `changed` columns. The others stay as they are."""
        return Scale(np.where(changed, offset, 0).astype(np.float32), np.where(changed, span, 1).astype(np.float32))

    @staticmethod
    def none(columns: int) -> "Scale":
        """The scale that changes nothing."""
        return Scale(np.zeros(columns, np.float32), np.ones(columns, np.float32))

    def __bool__(self) -> bool:
        """Whether it changes anything."""
        return bool(np.count_nonzero(self.offset) or np.count_nonzero(self.span - 1))

    @property
    def changed(self) -> np.ndarray:
        """Which columns it does anything to."""
        return (self.offset != 0) | (self.span != 1)

    def inverse(self) -> "Scale":
        """The scale that undoes this one, in double precision."""
        return Scale(-self.offset / self.span.astype(float), 1 / self.span.astype(float))

    def activities(self, values: np.ndarray) -> np.ndarray:
        """From a table in its own units to the networks' scale."""
        return (values - self.offset) / self.span if self else values

    def values(self, activities: np.ndarray) -> np.ndarray:
        """From the networks' scale back to the table's own units."""
        return activities * self.span + self.offset


def input_scale(inputs: np.ndarray, scale: bool | None, centred: bool) -> Scale:
    """A mean of 0 and a standard deviation of 1: for no column, for all, or with `None` for those far from size 1.

    Columns of 0s and 1s stay as they are. So do images: many columns between 0 and 1, whose values are mostly 0.
    Columns that are not `centred` keep their zero, and get a root mean square of 1.
    """
    if scale is False:
        return Scale.none(inputs.shape[1])
    low, high, zeros = inputs.min(0), inputs.max(0), (inputs == 0).mean(0)
    graded = ((inputs != 0) & (inputs != 1)).any(0)
    if not graded.any() or (
        graded.sum() >= _FEWEST_PIXELS
        and low[graded].min() >= 0
        and 0.5 <= high[graded].max() <= 1
        and zeros[graded].mean() >= 0.5
    ):
        return Scale.none(inputs.shape[1])
    mean, deviation = inputs.mean(0, dtype=float), inputs.std(0, dtype=float)
    far = (np.hypot(mean, deviation) > 3) | ((high > low) & (high - low < _NARROW[None]))
    if not centred:
        return Scale.where(graded & (far | bool(scale)), 0 * mean, np.hypot(mean, deviation))
    return Scale.where(graded & (far | bool(scale)), mean, np.where(high > low, deviation, np.abs(mean)))


def target_scale(targets: np.ndarray, scale: bool | None, squashed: bool) -> Scale:
    """For `squashed` outputs, maps a column's range onto OFF to ON, if it is narrow or if any is beyond their reach.

    Other outputs take their targets as they stand, unless `scale` is true and they are far from size 1.
    """
    if not squashed:
        return input_scale(targets, None if scale else False, centred=False)
    low, high = targets.min(0), targets.max(0)
    beyond, narrow = low.min() < 0 or high.max() > 1, (high > low) & (high - low < _NARROW[scale])
    span = (np.where(high > low, high - low, 1) / (ON - OFF)).astype(np.float32)
    return Scale.where(beyond | narrow, low - OFF * span, span)


def may_be_codes(values: np.ndarray) -> bool:
    """Whether a column of numbers could stand for classes: whole, and either few or close to consecutive.

    Two values are learned alike as classes and as quantities, so they raise no question.
    """
    distinct = np.unique(values)
    dense = distinct[0] in (0, 1) and 2 * len(distinct) > distinct[-1]
    return len(distinct) > 2 and not (distinct % 1).any() and bool(len(distinct) <= _FEW_CODES or dense)


def one_hot(field: str, codes: np.ndarray, labels: Sequence[str], beside: int = 0) -> np.ndarray:
    """(pattern, label) from each pattern's place among the labels. `beside` other units count towards the limit."""
    if len(codes) * (len(labels) + beside) > MAX_ONE_HOT:
        size = f"{len(labels) + beside:,} units for each of {len(codes):,} patterns"
        raise InputError(f"{field} has too many labels: they make {size}, and the limit is {MAX_ONE_HOT:,} in all")
    return codes[:, None] == np.arange(len(labels))
