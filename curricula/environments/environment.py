"""Stimuli, their features, and the response groups that tasks map them to."""

import copy
import fnmatch
import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from curricula import checks, coding
from curricula.checks import InputError
from curricula.coding import Scale
from curricula.orders import trials_of

if TYPE_CHECKING:
    from curricula.environments.drawn import Drawn


class Score(NamedTuple):
    """What one row of a results table is measured on."""

    name: str
    context: int
    rows: np.ndarray
    columns: slice


class Environment:
    """Patterns and the tasks to learn on them. Every task is answered at once.

    `targets` maps a task to its rows of numbers, or to labels (text or a Categorical), which become one-hot.
    `items` maps a task to the rows that it has (a boolean mask); without an entry it has them all.
    `outputs` maps a task to a response group. Tasks with different items may share one.
    `test` holds held-out patterns for the same tasks.
    `measured` keeps measures and diagnostics to the first so many patterns, here and in `test`.
    `scored`, a boolean mask, leaves the other patterns out of the measures, although they are taught.
    `attributes` maps a name to a value for each pattern, which networks never see: its `name`, a frequency, a class.
    `orders` maps a name to a list of trials, for a phase's `order`.

    `inputs` and `targets` keep their own units. Networks see `stimuli`, and learn what is `wanted`: see `scaled`.

    >>> env = curricula.Environment([[0, 0], [0, 1], [1, 0], [1, 1]], {"or": [0, 1, 1, 1], "xor": [0, 1, 1, 0]})
    >>> env.tasks, env.n_outputs
    (('or', 'xor'), 2)
    """

    cued = False
    input_names: tuple[str, ...] = ()
    """What each input unit stands for, if the patterns came from a table."""
    source: "Drawn | None" = None
    """If each network draws its own environment, what from. This one is then a fixed draw, which sets the scales."""
    permutations: np.ndarray | None = None
    """(context, input): the order in which each context shows the inputs, if they differ in that."""

    def __init__(
        self,
        inputs: Any,
        targets: Mapping[str, Any],
        *,
        items: Mapping[str, Any] | None = None,
        outputs: Mapping[str, str] | None = None,
        test: "Environment | None" = None,
        measured: int | None = None,
        scored: Any = None,
        attributes: Mapping[str, Any] | None = None,
        orders: Mapping[str, Any] | None = None,
    ) -> None:
        self.inputs, self.input_names = checks.matrix("inputs", inputs), column_names(inputs)
        self.input_shape = np.shape(inputs)[1:] or (1,)
        """One pattern's, as it was given."""
        self.targets = self._encode("targets", targets)
        self.features = self.targets
        self.tasks = tuple(self.targets)
        for task in (*(items or {}), *(outputs or {})):
            checks.one_of("task", task, self.tasks)
        self.items = {task: self._rows_of(f"items[{task!r}]", (items or {}).get(task)) for task in self.tasks}
        self.group_of = {task: (outputs or {}).get(task, task) for task in self.tasks}
        self.groups = self._lay_out_groups()
        self.contexts: tuple[tuple[str, ...], ...] = (self.tasks,)
        self.controls = np.zeros((1, 0), np.float32)
        # `answers[pattern, routes[context, r]]` is the r-th stretch of the target, and route -1 is silence.
        self.routes = np.zeros((1, 1), np.int64)
        self.answers = self._merge_targets()[:, None]
        self._annotate(scored, attributes, orders)
        self._finish(test, measured)

    def _encode(self, field: str, columns: Mapping[str, Any]) -> dict[str, np.ndarray]:
        if not isinstance(columns, Mapping) or not columns:
            raise InputError(f"{field} must map at least one name to its values")
        self.labels: dict[str, tuple[str, ...]] = {}
        encoded = {}
        for name in checks.names(field, list(columns)):
            values, place = columns[name], f"{field}[{name!r}]"
            if (words := _labels(place, values)) is not None:
                labels, codes = np.unique(words, return_inverse=True)
                self.labels[name] = tuple(map(str, labels.tolist()))
                values = coding.one_hot(place, codes, self.labels[name])
            elif column_names(values):
                self.labels[name] = column_names(values)
            encoded[name] = checks.matrix(place, values, len(self))
        return encoded

    def _rows_of(self, field: str, rows: Any) -> np.ndarray:
        if rows is None:
            return np.ones(len(self), bool)
        if (mask := np.array(rows)).dtype != bool or mask.shape != (len(self),) or not mask.any():
            raise InputError(f"{field} must be {len(self)} true/false values, at least one of them true")
        return mask

    def _annotate(self, scored: Any, attributes: Mapping[str, Any] | None, orders: Mapping[str, Any] | None) -> None:
        checks.kinds("curricula.Environment", attributes=(attributes, Mapping | None), orders=(orders, Mapping | None))
        self.scored = self._rows_of("scored", scored)
        self.attributes = {name: np.array(values) for name, values in (attributes or {}).items()}
        for name in (name for name, values in self.attributes.items() if values.shape[:1] != (len(self),)):
            raise InputError(f"attributes[{name!r}] must have a value for each of the {len(self)} patterns")
        self.orders = {name: trials_of(f"orders[{name!r}]", each) for name, each in (orders or {}).items()}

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
        self.test, self.splits = test, (False,) if test is None else (False, True)
        """The values of `held_out` that have patterns of their own."""
        self.measured = None if measured is None else checks.integer("measured", measured, 1)
        if test is not None:
            for what in ("n_inputs", "tasks", "groups", "contexts"):
                if getattr(test, what, None) != getattr(self, what):
                    raise InputError(f"test must be an environment with the same {what}: {getattr(self, what)}")
            if test.input_names and self.input_names and test.input_names != self.input_names:
                raise InputError(f"test must have the same input columns, in the same order: {self.input_names}")
            for name, labels in test.labels.items():
                if labels != self.labels.get(name, labels):
                    raise InputError(f"test must use the same labels for {name!r}: {self.labels[name]}")
        self.binary, target_scale = self._code_targets(False, True)
        self._take_scales(Scale.none(self.n_inputs), target_scale)
        for held_out in (each for each in self.splits if measured or not self.split(each).scored.all()):
            for score in self.scores(held_out):
                if not len(score.rows):
                    cause = f"measured={measured}" if self.split(held_out).scored.all() else "scored"
                    raise InputError(f"{cause} leaves task {score.name!r} without a pattern")

    def _code_targets(self, scale: bool | None, squashed: bool) -> tuple[np.ndarray, Scale]:
        """Which outputs are 0/1, and every output's scale."""
        binary, result = np.zeros(self.n_outputs, bool), Scale.none(self.n_outputs)
        for group, columns in self.groups.items():
            tasks = [task for task in self.tasks if self.group_of[task] == group]
            stacked = np.concatenate([self.targets[task][self.items[task]] for task in tasks])
            binary[columns] = on_or_off = ((stacked == 0) | (stacked == 1)).all()
            if not on_or_off:
                result.offset[columns], result.span[columns] = coding.target_scale(stacked, scale, squashed)
        return binary, result

    def _take_scales(self, inputs: Scale, targets: Scale) -> None:
        """Held-out patterns are scaled as the training patterns are."""
        self.input_scale, self.target_scale = inputs, targets
        self.stimuli = inputs.activities(self.inputs)
        self.test = self.test and self.test.rescaled(inputs, targets)
        self._scaled: dict[tuple[bool | None, ...], Environment] = {}
        for name in ("digest", "inputs_on", "input_power", "target_variation", "with_cues"):
            self.__dict__.pop(name, None)

    def scaled(self, scale: bool | None, centred: bool = True, squashed: bool = True) -> "Environment":
        """The same patterns, on the scales that this setting of a rule's `scale` gives them.

        Only `centred` inputs lose their means. `squashed` targets are brought within a logistic unit's reach.
        """
        if (key := (scale, centred, squashed)) not in self._scaled:
            inputs = coding.input_scale(self.inputs, scale, centred)
            self._scaled[key] = self.rescaled(inputs, self._code_targets(scale, squashed)[1])
        return self._scaled[key]

    def rescaled(self, inputs: Scale, targets: Scale) -> "Environment":
        """The same patterns on other scales, such as those on which some networks have already learned."""
        if all(map(np.array_equal, (*inputs, *targets), (*self.input_scale, *self.target_scale))):
            return self
        other = copy.copy(self)
        other._take_scales(inputs, targets)
        return other

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in self.__dict__.items() if name != "with_cues"} | {"_scaled": {}}

    def __len__(self) -> int:
        return len(self.inputs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} patterns, {self.n_inputs} inputs, tasks {list(self.tasks)})"

    @property
    def n_inputs(self) -> int:
        """The count of input units, without any control units."""
        return self.inputs.shape[1]

    @property
    def n_outputs(self) -> int:
        """The count of output units."""
        return max(columns.stop for columns in self.groups.values())

    def columns(self, task: str) -> slice:
        """The output units on which a task is answered."""
        return self.groups[self.group_of[task]]

    def split(self, held_out: bool) -> "Environment":
        """The held-out patterns if they are asked for and there are any; otherwise the training patterns."""
        return self.test if held_out and self.test is not None else self

    def wanted(self, context: int, rows: Any = slice(None), held_out: bool = False) -> np.ndarray:
        """Targets (pattern, output) on the scale of the output units."""
        routes = self.routes[context]
        answers = self.split(held_out).answers[rows][:, routes]
        answers[:, routes < 0] = 0
        return self.target_scale.activities(answers.reshape(len(answers), self.n_outputs))

    def taught(self, tasks: Collection[str], held_out: bool = False) -> np.ndarray:
        """Which (pattern, output) cells get a teaching signal when these tasks are taught."""
        part = self.split(held_out)
        cells = np.zeros((len(part), self.n_outputs), bool)
        for task in tasks:
            cells[part.items[task], self.columns(task)] = True
        return cells

    def scores(self, held_out: bool = False) -> list[Score]:
        """One per task."""
        return [
            Score(task, self.context_of(task), self.rows(task, held_out), self.columns(task)) for task in self.tasks
        ]

    def context_of(self, task: str) -> int:
        """That in which a task is performed with the fewest others."""
        return self.contexts.index((task,)) if len(self.contexts) > 1 else 0

    def shown(self, context: int, stimuli: np.ndarray) -> np.ndarray:
        """Some stimuli (pattern, input), as a context shows them."""
        return stimuli if self.permutations is None else stimuli.take(self.permutations[context], axis=1)

    def chance(self, task: str) -> float:
        """The accuracy of a random answer. Real targets have none."""
        columns = self.columns(task)
        if self.group_of[task] in self.classes:
            return 1 / (columns.stop - columns.start)
        return 0.5 if self.binary[columns].all() else np.nan

    @cached_property
    def with_cues(self) -> "Environment":
        """The same tasks, each performed apart from the others, with a control unit that says which it is."""
        if self.controls.shape[1]:
            return self
        other = copy.copy(self)
        other._set_apart()
        other.controls = np.eye(len(self.tasks), dtype=np.float32)
        other.__dict__.pop("content_digest", None)
        other._take_scales(self.input_scale, self.target_scale)
        return other

    def _set_apart(self) -> None:
        """Give each task a context of its own, in which only its outputs are taught."""
        self.contexts, self.routes = tuple((task,) for task in self.tasks), np.zeros((len(self.tasks), 1), np.int64)
        self.controls = np.zeros((len(self.tasks), 0), np.float32)

    def rows(self, task: str, held_out: bool = False) -> np.ndarray:
        """The patterns on which a task is measured."""
        part = self.split(held_out)
        return np.flatnonzero((part.items[task] & part.scored)[: self.measured])

    def per_pattern(self, field: str, values: str | Sequence[float]) -> np.ndarray:
        """A number of at least 0 for each pattern, from a list or from the name of an attribute."""
        if isinstance(values, str):
            field, values = f"{field} {values!r}", self.attributes[checks.one_of("attribute", values, self.attributes)]  # type: ignore[assignment]
        array = np.asarray(values)
        if (
            array.shape != (len(self),)
            or array.dtype.kind not in "biuf"
            or not 0 <= array.min() <= array.max() < np.inf
        ):
            raise InputError(f"{field} must be {len(self)} numbers of at least 0, one for each pattern")
        return array.astype(float)

    def input_units(self, field: str, wanted: Sequence[str | int]) -> tuple[int, ...]:
        """Input units by index, or by the name or the `*` pattern of their column."""
        columns = [name.partition("=")[0].partition("[")[0].casefold() for name in self.input_names]
        found: set[int] = set()
        for each in wanted:
            if not isinstance(each, str):
                found.add(checks.integer(field, each, 0, self.n_inputs - 1))
            elif self.permutations is not None:
                raise InputError(f"{field} needs indices, not names: each task shows {each!r} on another input unit")
            elif own := {i for i, name in enumerate(columns) if fnmatch.fnmatchcase(name, each.casefold())}:
                found |= own
            else:
                raise checks.unknown(f"input in {field}", each, dict.fromkeys(columns))
        return tuple(sorted(found))

    def drawn(self, key: int) -> "Environment":
        """That of the network with this key, on the same scales. Without a `source`, it is this one."""
        return self.source.draw_like(self, int(key)) if self.source else self

    def crossed(self, first: str, second: str, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Stimuli (draw, 2, 2, input) that cross two values of each feature, with other features held still.

        Fewer come back, perhaps none, where the patterns lack the combinations.
        """
        order = [first, second, *(name for name in self.features if name not in (first, second))]
        rows = np.flatnonzero(self.complete)
        codes = np.stack([self.codes[name][rows] for name in order], axis=1)
        cells: dict[tuple[int, int, bytes], list[int]] = {}
        rest = [each.tobytes() for each in codes[:, 2:]]
        values = codes[:, :2].tolist()
        for row, (a, b), others in zip(rows.tolist(), values, rest):
            cells.setdefault((a, b, others), []).append(row)
        found: list[list[int]] = []
        attempts = rng.integers(len(rows), size=(20 * draws, 2)) if len(rows) else np.zeros((0, 2), int)
        sharing = Counter(rest)
        able = np.array([sharing[each] >= 4 for each in rest], bool)  # most attempts fail here, where features are many
        for one, other in attempts[able[attempts[:, 0]]].tolist():
            (a, b), (c, d) = values[one], values[other]
            corners = [cells.get((i, j, rest[one]), []) for i in (a, c) for j in (b, d)]
            if a != c and b != d and all(corners):
                found.append([corner[int(u * len(corner))] for corner, u in zip(corners, rng.random(4))])
            if len(found) == draws:
                break
        return self.stimuli[np.array(found, np.int64).reshape(-1, 2, 2)]

    @cached_property
    def inputs_on(self) -> tuple[float, int]:
        """The mean and the largest count of a pattern's inputs that are not zero."""
        counts = np.count_nonzero(self.stimuli, axis=1)
        return float(counts.mean()), int(counts.max())

    @cached_property
    def input_power(self) -> float:
        """The mean of a stimulus's squared length."""
        return float(np.einsum("pi,pi->p", self.stimuli, self.stimuli).mean(dtype=float))

    @cached_property
    def target_variation(self) -> np.ndarray:
        """For each score, the sum of its targets' squared distances from their means."""
        wanted = (self.wanted(each.context, each.rows)[:, each.columns].astype(float) for each in self.scores())
        return np.array([np.square(each - each.sum(0) / len(each)).sum() for each in wanted])

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The response groups in which every task's answer is one of several classes."""
        others = set()
        for task, group in self.group_of.items():
            columns = self.groups[group]
            rows = self.targets[task][self.items[task]] if self.binary[columns].all() else np.zeros((1, 1))
            if rows.shape[1] < 2 or (rows.sum(1) != 1).any():
                others.add(group)
        return tuple(group for group in self.groups if group not in others)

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
        """A hash of the content and its scales, whatever file it came from."""
        scales = b"".join(each.tobytes() for each in (*self.input_scale, *self.target_scale))
        return hashlib.sha256(self.content_digest.encode() + scales).hexdigest()

    @cached_property
    def content_digest(self) -> str:
        """A hash of the patterns and tasks alone."""
        test = self.test and self.test.content_digest
        layout = (self.inputs.shape, self.groups, self.group_of, self.contexts)
        digest = hashlib.sha256(repr((type(self).__name__, *layout, self.measured, test)).encode())
        answers = [] if np.may_share_memory(self.inputs, self.answers) else [self.answers]
        for array in (self.inputs, *answers, *self.items.values()):
            digest.update(np.ascontiguousarray(array).data)
        if len(self.contexts) > 1 and not self.cued:
            digest.update(self.controls.tobytes() + np.array(self.permutations).astype(float).tobytes())
        if self.source or self.attributes or self.orders or not self.scored.all():
            attributes = {name: each.tolist() for name, each in self.attributes.items()}
            digest.update(repr((self.source, attributes, self.orders, self.scored.tobytes())).encode())
        return digest.hexdigest()


def column_names(table: Any) -> tuple[str, ...]:
    """A DataFrame's column names, if they are text."""
    names = tuple(getattr(table, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else ()


def _labels(place: str, values: Any) -> np.ndarray | None:
    """A task's labels, or `None` if it holds numbers."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "bf":
        return None
    try:
        array = np.asarray(values)
    except ValueError:
        return None
    if array.ndim not in (1, 2) or not array.size or array.size != len(array):
        return None
    if str(getattr(values, "dtype", "")) == "category":
        strays = np.flatnonzero(values.isna()).tolist()
    elif array.dtype.kind in "OUT" and any(isinstance(each, str) for each in array.flat):
        strays = [row for row, each in enumerate(np.array(values, object).flat) if not isinstance(each, str)]
    elif array.dtype.kind in "iu" and coding.may_be_codes(array):
        advice = "give classes as text, with .astype(str), or quantities as floats, with .astype(float)"
        raise InputError(f"{place} holds {array.min()} to {array.max()}, which may be classes or quantities: {advice}")
    else:
        return None
    if strays:
        raise InputError(f"{place} has labels, but {array.flat[strays[0]]} at row {strays[0]}")
    return array.ravel()
