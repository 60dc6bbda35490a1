"""The benchmarks of continual learning: one labelled table, split by class or permuted.

They follow van de Ven and colleagues (2022). Their tasks are `task1`, `task2` and so on, and all share
the table's own inputs.
"""

import functools
import os
from typing import Any

import numpy as np

from curricula import checks
from curricula.checks import InputError
from curricula.coding import Scale
from curricula.environments.environment import Environment
from curricula.environments.mnist import labelled_mnist

SCENARIOS = ("task", "domain", "class")
"""Each task has outputs of its own, or all share one task's worth, or all share an output for every class."""
SCORED = 1000
"""The most *training* patterns on which a task is measured. All held-out patterns are."""


def _classes(labelled: Environment) -> np.ndarray:
    """Each pattern's, as one-hot rows."""
    checks.kinds("curricula.split", labelled=(labelled, Environment))
    if labelled.cued or len(labelled.tasks) != 1 or not labelled.classes or not labelled.complete.all():
        raise InputError("split and permuted need a table with one task, in which every pattern has a class label")
    return labelled.targets[labelled.tasks[0]]


def _names(count: int) -> list[str]:
    return [f"task{i + 1}" for i in range(count)]


def _some(rows: Any) -> np.ndarray:
    """A mask of at most `SCORED` of them, evenly spread."""
    return rows & (np.diff(np.cumsum(rows) * min(SCORED, rows.sum()) // max(1, rows.sum()), prepend=0) > 0)


def split(
    labelled: Environment, tasks: int | None = None, scenario: str = "task", rng: np.random.Generator | None = None
) -> Environment:
    """Each task has some of the classes: two by default, and all have as many. `scenario` is one of `SCENARIOS`.

    With `rng` the classes are dealt out at random, so `Drawn(split, labelled=...)` pairs them afresh for each network.

    >>> split(Environment(np.eye(4), {"letter": list("abcd")}), scenario="class")
    Environment(4 patterns, 4 inputs, tasks ['task1', 'task2'])
    """
    classes, scenario = _classes(labelled).shape[1], checks.one_of("scenario", scenario, SCENARIOS)
    count = max(2, classes // 2) if tasks is None else checks.integer("tasks", tasks, 1)
    if classes % count or (classes == count and scenario != "class"):
        raise InputError(f"{classes} classes do not make {count} tasks of equal size that have classes to tell apart")
    dealt = (rng.permutation(classes) if rng else np.arange(classes)).reshape(count, -1)
    labels = np.array(labelled.labels.get(labelled.tasks[0], range(classes))).astype(str)

    def build(part: Environment, test: Environment | None, held_out: bool) -> Environment:
        rows, own = part.targets[part.tasks[0]], dict(zip(_names(count), dealt))
        items = {task: rows[:, each].any(1) for task, each in own.items()}
        for task in (task for task, mask in items.items() if not mask.any()):
            raise InputError(
                f"no {'held-out' if held_out else 'training'} pattern has any of {labels[own[task]].tolist()}"
            )
        few = np.any([_some(mask & part.scored) for mask in items.values()], axis=0) if test else part.scored
        env = Environment(
            part.inputs.reshape(-1, *part.input_shape),
            {task: rows if scenario == "class" else rows[:, each] for task, each in own.items()},
            items=items,
            outputs=None if scenario == "task" else dict.fromkeys(own, "class"),
            test=test,
            measured=part.measured,
            scored=few,
            attributes=part.attributes,
            orders=part.orders,
        )
        env.input_names = part.input_names
        env.labels = {
            task: tuple(labels[slice(None) if scenario == "class" else each].tolist()) for task, each in own.items()
        }
        return env

    return build(labelled, labelled.test and build(labelled.test, None, True), False)


class Permuted(Environment):
    """Every task has all the patterns, and shows their inputs in an order of its own, drawn from `seed`.

    In the "class" scenario, each task's classes count as new ones. `scenario` is one of `SCENARIOS`.
    `labelled` is an environment with one task of classes, and `tasks` is the count to make of it.

    >>> Permuted(Environment(np.eye(4), {"letter": list("abcd")}), tasks=2)
    Permuted(4 patterns, 4 inputs, tasks ['task1', 'task2'])
    """

    def __init__(self, labelled: Environment, tasks: int = 10, scenario: str = "domain", seed: int = 0) -> None:
        rows, scenario = _classes(labelled), checks.one_of("scenario", scenario, SCENARIOS)
        self.tasks, classes = tuple(_names(checks.integer("tasks", tasks, 1, 1000))), rows.shape[1]
        self.inputs, self.input_shape, self.answers = labelled.inputs, labelled.input_shape, rows[:, None]
        self._starts = classes * np.arange(tasks) * (scenario != "domain")
        margin = self._starts[-1] * (scenario == "class")  # each task's targets are a window on one padded table
        padded, width = np.pad(rows, ((0, 0), (margin, margin))), classes + margin
        windows = [padded[:, margin - min(start, margin) :][:, :width] for start in self._starts]
        self.targets = self.features = dict(zip(self.tasks, windows))
        self.items, self.input_names = dict.fromkeys(self.tasks, labelled.complete), labelled.input_names
        self.labels = {task: each for each in labelled.labels.values() for task in self.tasks if scenario != "class"}
        self.group_of = {task: task if scenario == "task" else "class" for task in self.tasks}
        self.groups = self._lay_out_groups()
        self._set_apart()
        rng = np.random.default_rng(checks.integer("seed", seed))
        self.permutations = np.array([rng.permutation(self.n_inputs) for _ in self.tasks], np.int32)
        test = labelled.test and Permuted(labelled.test, tasks, scenario, seed)
        self._annotate(_some(labelled.scored) if test else labelled.scored, labelled.attributes, labelled.orders)
        self._finish(test, labelled.measured)

    def _code_targets(self, scale: bool | None, squashed: bool) -> tuple[np.ndarray, Scale]:
        return np.ones(self.n_outputs, bool), Scale.none(self.n_outputs)

    def wanted(self, context: int, rows: Any = slice(None), held_out: bool = False) -> np.ndarray:
        """The classes, on the outputs that this context's task has."""
        classes, start = self.split(held_out).answers[rows, 0], self._starts[context]
        return np.pad(classes, ((0, 0), (start, self.n_outputs - start - classes.shape[1])))


def split_mnist(
    rng: np.random.Generator, scenario: str = "task", tasks: int = 5, folder: str | None = None
) -> Environment:
    """MNIST, or a look-alike in `folder`, with its classes dealt out to the tasks at random.

    `rng`, `scenario` and `tasks` are as in `split`. With `Drawn`, each replication has its own deal.

    >>> curricula.Drawn(curricula.split_mnist, scenario="class").environment.n_outputs
    10
    """
    return split(_mnist(folder or os.environ.get("SIMNET_MNIST_DIR")), tasks, scenario, rng)


def permuted_mnist(scenario: str = "domain", tasks: int = 10, seed: int = 0, folder: str | None = None) -> Environment:
    """MNIST, or a look-alike in `folder`, with a border of two pixels, and permuted for each task.

    `scenario`, `tasks` and `seed` are as in `Permuted`.

    >>> len(curricula.permuted_mnist(tasks=3).tasks)
    3
    """
    return Permuted(labelled_mnist(folder, border=2), tasks, scenario, seed)


_mnist = functools.lru_cache(maxsize=1)(labelled_mnist)
"""So that all draws share one copy."""
