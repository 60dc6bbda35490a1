"""Environments in which control units say which tasks to perform (Henselman-Petrusek and colleagues)."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from curricula import checks
from curricula.checks import InputError
from curricula.coding import Scale
from curricula.environments.environment import Environment, Score, column_names

MAX_CONTEXTS = 5_000


class CuedEnvironment(Environment):
    """Any feature can be routed to any response group, as the task `"feature>response"`.

    A context is a feasible multitask: tasks that share neither a feature nor a response group (the paper's
    equation 2). Groups that no active task uses are taught silence (equation 3). `tasks` keeps only some routes, and
    `max_arity` only contexts of so many tasks. The other options are those of `Environment`.
    `inputs` has a row for each stimulus, `features` maps names to their targets, and `responses` names the groups.

    >>> curricula.CuedEnvironment(np.eye(2), {"word": np.eye(2), "ink": np.eye(2)[::-1]}, ["say"]).tasks
    ('word>say', 'ink>say')
    """

    cued = True

    def __init__(
        self,
        inputs: Any,
        features: Mapping[str, Any],
        responses: Sequence[str] = ("left", "right"),
        *,
        tasks: Sequence[str] | None = None,
        max_arity: int | None = None,
        test: "CuedEnvironment | None" = None,
        measured: int | None = None,
        scored: Any = None,
        attributes: Mapping[str, Any] | None = None,
        orders: Mapping[str, Any] | None = None,
    ) -> None:
        self.inputs, self.input_names = checks.matrix("inputs", inputs), column_names(inputs)
        self.input_shape = np.shape(inputs)[1:] or (1,)
        self.features = self._encode("features", features)
        for name, values in self.features.items():
            if values.min() < 0 or values.max() > 1:
                raise InputError(f"feature {name!r} must lie between 0 and 1, since 0 is a group's silence")
        responses = checks.names("responses", responses)
        routes = {f"{feature}>{group}": (feature, group) for feature in self.features for group in responses}
        self.tasks = tuple(routes) if tasks is None else checks.names("tasks", tasks)
        if not self.tasks:
            raise InputError("a cued environment needs at least one response group and one task")
        self.feature_of = {task: routes[checks.one_of("task", task, routes)][0] for task in self.tasks}
        self.group_of = {task: routes[task][1] for task in self.tasks}
        self.targets = {task: self.features[feature] for task, feature in self.feature_of.items()}
        self.items = dict.fromkeys(self.tasks, np.ones(len(self), bool))
        self.answers = self._stack_features()
        width = self.answers.shape[2]
        self.groups = {group: slice(i * width, (i + 1) * width) for i, group in enumerate(responses)}
        self.contexts = self._feasible(
            len(responses) if max_arity is None else checks.integer("max_arity", max_arity, 1)
        )
        self.controls = np.array([[task in context for task in self.tasks] for context in self.contexts], np.float32)
        self.routes = np.full((len(self.contexts), len(responses)), -1)
        for row, context in zip(self.routes, self.contexts):
            for task in context:
                row[responses.index(self.group_of[task])] = list(self.features).index(self.feature_of[task])
        self._annotate(scored, attributes, orders)
        self._finish(test, measured)

    def _stack_features(self) -> np.ndarray:
        width = max(values.shape[1] for values in self.features.values())
        answers = np.zeros((len(self), len(self.features), width), np.float32)
        for i, values in enumerate(self.features.values()):
            answers[:, i, : values.shape[1]] = values
        return answers

    def _feasible(self, max_arity: int) -> tuple[tuple[str, ...], ...]:
        contexts: list[tuple[str, ...]] = [(task,) for task in self.tasks]
        for context in contexts:  # grows while it is walked, so contexts come out in order of arity
            if len(context) < max_arity:
                features, groups = {self.feature_of[t] for t in context}, {self.group_of[t] for t in context}
                later = self.tasks[self.tasks.index(context[-1]) + 1 :]
                contexts += [
                    (*context, t)
                    for t in later
                    if self.feature_of[t] not in features and self.group_of[t] not in groups
                ]
            if len(contexts) > MAX_CONTEXTS:
                raise InputError(f"these tasks make more than {MAX_CONTEXTS:,} contexts: lower max_arity")
        return tuple(contexts)

    def _code_targets(self, scale: bool | None, squashed: bool) -> tuple[np.ndarray, Scale]:
        binary = all(((rows == 0) | (rows == 1)).all() for rows in np.array_split(self.answers, 64))
        return np.full(self.n_outputs, binary), Scale.none(self.n_outputs)

    def taught(self, tasks: Collection[str], held_out: bool = False) -> np.ndarray:
        return np.broadcast_to(True, (len(self.split(held_out)), self.n_outputs))

    def scores(self, held_out: bool = False) -> list[Score]:
        """One per context, over all outputs, so that a failure to keep silent counts."""
        rows = self.rows(self.tasks[0], held_out)
        return [Score("+".join(tasks), i, rows, slice(0, self.n_outputs)) for i, tasks in enumerate(self.contexts)]


class Routing(CuedEnvironment):
    """The stimulus is several images side by side, and each task copies one of them to a response group.

    `inputs` holds the images of one stimulus in a row, in the order of `images`, which names them. Pixels lie between
    0 and 1, and are never scaled.
    `responses` and the other options are those of `CuedEnvironment`.

    >>> curricula.Routing(np.eye(8), ["first", "second"]).n_outputs
    8
    """

    def __init__(
        self, inputs: Any, images: Sequence[str], responses: Sequence[str] = ("left", "right"), **options: Any
    ) -> None:
        super().__init__(inputs, dict.fromkeys(checks.names("images", images)), responses, **options)

    def scaled(self, scale: bool | None, centred: bool = True, squashed: bool = True) -> Environment:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Without the views of `inputs`, each of which a pickle would copy."""
        return super().__getstate__() | {"features": dict.fromkeys(self.features), "targets": None, "answers": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.features = self._encode("features", self.features)
        self.targets = {task: self.features[feature] for task, feature in self.feature_of.items()}
        self.answers = self._stack_features()

    def _encode(self, field: str, columns: Mapping[str, Any]) -> dict[str, np.ndarray]:
        if not columns or self.n_inputs % len(columns):
            raise InputError(f"{self.n_inputs} inputs do not divide into {len(columns)} images")
        self.labels = {}
        return dict(zip(columns, np.split(self.inputs, len(columns), axis=1)))

    def _stack_features(self) -> np.ndarray:
        return self.inputs.reshape(len(self), len(self.features), -1)

    def crossed(self, first: str, second: str, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Any image can stand beside any other, so the four stimuli are put together."""
        i, j = (list(self.features).index(name) for name in (first, second))
        one = rng.integers(len(self), size=draws)
        other = (one + rng.integers(1, max(len(self), 2), size=draws)) % len(self)
        stimuli = np.tile(self.answers[one][:, None, None], (1, 2, 2, 1, 1))
        stimuli[:, 1, :, i] = self.answers[other, i][:, None]
        stimuli[:, :, 1, j] = self.answers[other, j][:, None]
        return stimuli.reshape(draws, 2, 2, -1)
