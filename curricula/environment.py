"""Stimuli, their features, and the response groups that tasks map them to."""

import hashlib
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from curricula import checks
from curricula.checks import InputError

OFF, ON = 0.1, 0.9
"""The training values of Rueckl, Cave and Kosslyn (1989), which a logistic unit can reach."""


class Score(NamedTuple):
    """What one row of a results table is measured on."""

    name: str
    context: int
    rows: np.ndarray
    columns: slice


class Environment:
    """Patterns and the tasks to learn on them. Every task is answered at once.

    `targets` maps a task to its rows of numbers, or to a list of labels, which becomes one-hot.
    `items` maps a task to the rows that it has (a boolean mask); without an entry it has them all.
    `outputs` maps a task to a response group. Tasks with different items may share one.
    `test` holds held-out patterns for the same tasks.
    `measured` keeps measures and diagnostics to the first so many patterns, here and in `test`.
    """

    cued = False
    input_names: tuple[str, ...] = ()
    """What each input unit stands for, if the patterns came from a table."""

    def __init__(
        self,
        inputs: Any,
        targets: Mapping[str, Any],
        *,
        items: Mapping[str, Any] | None = None,
        outputs: Mapping[str, str] | None = None,
        test: "Environment | None" = None,
        measured: int | None = None,
    ) -> None:
        self.inputs = checks.matrix("inputs", inputs)
        self.targets = self._encode("targets", targets)
        self.features = self.targets
        self.tasks = tuple(self.targets)
        for task in (*(items or {}), *(outputs or {})):
            checks.one_of("task", task, self.tasks)
        self.items = {task: self._rows_of(task, (items or {}).get(task)) for task in self.tasks}
        self.group_of = {task: (outputs or {}).get(task, task) for task in self.tasks}
        self.groups = self._lay_out_groups()
        self.contexts: tuple[tuple[str, ...], ...] = (self.tasks,)
        self.controls = np.zeros((1, 0), np.float32)
        # `answers[pattern, routes[context, r]]` is the r-th stretch of the target, and route -1 is silence.
        self.routes = np.zeros((1, 1), np.int64)
        self.answers = self._merge_targets()[:, None]
        self._finish(test, measured)

    def _encode(self, field: str, columns: Mapping[str, Any]) -> dict[str, np.ndarray]:
        if not isinstance(columns, Mapping) or not columns:
            raise InputError(f"{field} must map at least one name to its values")
        self.labels: dict[str, tuple[str, ...]] = {}
        encoded = {}
        for name in checks.names(field, columns):
            values = columns[name]
            if _holds_labels(values):
                if strays := [i for i, each in enumerate(values) if not isinstance(each, str)]:
                    raise InputError(
                        f"{field}[{name!r}] has labels, but {list(values)[strays[0]]!r} at row {strays[0]}"
                    )
                found, codes = np.unique(np.asarray(values, dtype=str), return_inverse=True)
                self.labels[name], values = tuple(found.tolist()), np.eye(len(found))[codes]
            encoded[name] = checks.matrix(f"{field}[{name!r}]", values, len(self))
        return encoded

    def _rows_of(self, task: str, rows: Any) -> np.ndarray:
        mask = np.ones(len(self), bool) if rows is None else np.array(rows)
        if mask.dtype != bool or mask.shape != (len(self),) or not mask.any():
            raise InputError(f"items[{task!r}] must be {len(self)} true/false values, at least one of them true")
        return mask

    def _lay_out_groups(self) -> dict[str, slice]:
        groups: dict[str, slice] = {}
        for task, group in self.group_of.items():
            start, width = max((each.stop for each in groups.values()), default=0), self.targets[task].shape[1]
            columns = groups.setdefault(group, slice(start, start + width))
            if columns.stop - columns.start != width:
                raise InputError(f"task {task!r} has {width} outputs, unlike the other tasks on the group {group!r}")
        return groups

    def _merge_targets(self) -> np.ndarray:
        merged = np.zeros((len(self), self.n_outputs), np.float32)
        taken = np.zeros(merged.shape, bool)
        for task, rows in self.items.items():
            columns = self.columns(task)
            if taken[rows, columns].any():
                raise InputError(f"task {task!r} shares both outputs and patterns with another: give each its items")
            merged[rows, columns], taken[rows, columns] = self.targets[task][rows], True
        return merged

    def _finish(self, test: "Environment | None", measured: int | None) -> None:
        self.test, self.parts = test, (False,) if test is None else (False, True)
        """The values of `held_out` that have patterns of their own."""
        self.measured = None if measured is None else checks.whole("measured", measured, 1)
        if test is not None:
            for what in ("n_inputs", "tasks", "groups", "contexts"):
                if getattr(test, what, None) != getattr(self, what):
                    raise InputError(f"test must be an environment with the same {what}: {getattr(self, what)}")
            for name, labels in test.labels.items():
                if labels != self.labels.get(name, labels):
                    raise InputError(f"test must use the same labels for {name!r}: {self.labels[name]}")
        self.binary, self.offset, self.span = self._output_scales()
        for held_out in self.parts:
            for score in self.scores(held_out):
                if not len(score.rows):
                    raise InputError(f"measured={measured} leaves task {score.name!r} without a pattern")

    def _output_scales(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        binary, offset, span = (np.zeros(self.n_outputs, kind) for kind in (bool, np.float32, np.float32))
        for group, columns in self.groups.items():
            values = [self.targets[task][self.items[task]] for task in self.tasks if self.group_of[task] == group]
            stacked = np.concatenate(values)
            low, high = stacked.min(0), stacked.max(0)
            binary[columns], span[columns] = ((stacked == 0) | (stacked == 1)).all(), 1
            if low.min() < 0 or high.max() > 1:  # out of a logistic unit's reach, so map the range onto OFF..ON
                span[columns] = np.where(high > low, high - low, 1) / (ON - OFF)
                offset[columns] = low - OFF * span[columns]
        return binary, offset, span

    def __len__(self) -> int:
        return len(self.inputs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} patterns, {self.n_inputs} inputs, tasks {list(self.tasks)})"

    @property
    def n_inputs(self) -> int:
        return self.inputs.shape[1]

    @property
    def n_outputs(self) -> int:
        return max(columns.stop for columns in self.groups.values())

    def columns(self, task: str) -> slice:
        """The output units on which a task is answered."""
        return self.groups[self.group_of[task]]

    def part(self, held_out: bool) -> "Environment":
        """The held-out patterns if they are asked for and there are any; otherwise the training patterns."""
        return self.test if held_out and self.test is not None else self

    def wanted(self, context: int, rows: Any = slice(None), held_out: bool = False) -> np.ndarray:
        """Targets (pattern, output) on the scale of the output units."""
        routes = self.routes[context]
        answers = self.part(held_out).answers[rows][:, routes]
        answers[:, routes < 0] = 0
        return (answers.reshape(len(answers), -1) - self.offset) / self.span

    def taught(self, tasks: Collection[str], held_out: bool = False) -> np.ndarray:
        """Which (pattern, output) cells get a teaching signal when these tasks are taught."""
        part = self.part(held_out)
        cells = np.zeros((len(part), self.n_outputs), bool)
        for task in tasks:
            cells[part.items[task], self.columns(task)] = True
        return cells

    def scores(self, held_out: bool = False) -> list[Score]:
        items = self.part(held_out).items
        return [Score(task, 0, np.flatnonzero(items[task][: self.measured]), self.columns(task)) for task in self.tasks]

    def crossed(self, first: str, second: str, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Stimuli (draw, 2, 2, input) that cross two values of each feature, with other features held still.

        Fewer come back, perhaps none, where the patterns lack the combinations.
        """
        order = [first, second, *(name for name in self.features if name not in (first, second))]
        rows = np.flatnonzero(self.complete)
        codes = np.stack([self.codes[name][rows] for name in order], axis=1)
        cells: dict[tuple[int, ...], list[int]] = {}
        for row, code in zip(rows.tolist(), codes.tolist()):
            cells.setdefault(tuple(code), []).append(row)
        found: list[list[int]] = []
        attempts = rng.integers(len(rows), size=(20 * draws, 2)) if len(rows) else np.zeros((0, 2), int)
        for one, other in attempts:
            (a, b, *rest), (c, d, *_) = codes[one].tolist(), codes[other].tolist()
            corners = [cells.get((i, j, *rest), []) for i in (a, c) for j in (b, d)]
            if a != c and b != d and all(corners):
                found.append([corner[int(u * len(corner))] for corner, u in zip(corners, rng.random(4))])
            if len(found) == draws:
                break
        return self.inputs[np.array(found, np.int64).reshape(-1, 2, 2)]

    @cached_property
    def inputs_on(self) -> tuple[float, int]:
        """The mean and the largest count of a pattern's inputs that are not zero."""
        counts = np.count_nonzero(self.inputs, axis=1)
        return float(counts.mean()), int(counts.max())

    @cached_property
    def complete(self) -> np.ndarray:
        """The patterns that every task has."""
        return np.logical_and.reduce(list(self.items.values()))

    @cached_property
    def codes(self) -> dict[str, np.ndarray]:
        """Each feature's value per pattern, as a whole number."""
        return {name: np.unique(rows, axis=0, return_inverse=True)[1].ravel() for name, rows in self.features.items()}

    @cached_property
    def digest(self) -> str:
        """A hash of the content, whatever file it came from."""
        test = self.test and self.test.digest
        header = (
            type(self).__name__,
            self.inputs.shape,
            self.groups,
            self.group_of,
            self.contexts,
            self.measured,
            test,
        )
        digest = hashlib.sha256(repr(header).encode())
        answers = [] if np.may_share_memory(self.inputs, self.answers) else [self.answers]
        for array in (self.inputs, *answers, *self.items.values()):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def _holds_labels(values: Any) -> bool:
    try:
        array = np.asarray(values)
    except ValueError:
        return False
    return array.ndim == 1 and array.dtype.kind in "OUT" and any(isinstance(each, str) for each in array.tolist())
