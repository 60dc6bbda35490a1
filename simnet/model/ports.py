"""What networks' input, control and output units stand for, and on which scales."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from curricula import Environment, InputError, checks
from curricula.coding import Scale
from curricula.environments.environment import column_names
from curricula.files.sheets import bare, fold, written


@dataclass(frozen=True, eq=False)
class Ports:
    """Plain lists, as a file of networks holds them. An empty one is unknown, or changes nothing."""

    cues: list[str]
    columns: dict[str, list[int]]
    """Each task's and response group's first and end output."""
    offset: list[float]
    span: list[float]
    input_offset: list[float] = field(default_factory=list)
    input_span: list[float] = field(default_factory=list)
    input_names: list[str] = field(default_factory=list)
    labels: dict[str, list[str]] = field(default_factory=dict)
    permutations: dict[str, list[int]] = field(default_factory=dict)
    """For each task, the order in which it shows the inputs once they are scaled."""

    @staticmethod
    def of(env: Environment) -> "Ports":
        """The ports of networks that learn in this environment."""
        columns = {**env.groups, **{task: env.columns(task) for task in env.tasks}}
        return Ports(
            list(env.tasks) if env.controls.shape[1] else [],
            {name: [each.start, each.stop] for name, each in columns.items()},
            env.target_scale.offset.tolist(),
            env.target_scale.span.tolist(),
            env.input_scale.offset.tolist(),
            env.input_scale.span.tolist(),
            list(env.input_names),
            {} if env.source else {name: list(each) for name, each in env.labels.items()},  # draws may differ in them
            {} if env.permutations is None else dict(zip(env.tasks, env.permutations.tolist())),
        )

    @property
    def target_scale(self) -> Scale:
        """From the outputs' activities to the targets' own units."""
        return Scale(*np.array([self.offset, self.span], np.float32))

    def input_scale(self, inputs: int) -> Scale:
        """From the inputs' own units to their activities."""
        known = np.array([self.input_offset, self.input_span], np.float32)
        return Scale(*known) if known.size else Scale.none(inputs)

    def weight_scale(self, inputs: int) -> Scale:
        """The same, if weights can be put in the inputs' own units. They cannot where a unit shows several inputs."""
        return Scale.none(inputs) if self.permutations else self.input_scale(inputs)

    def stimuli(self, inputs: Any, count: int) -> np.ndarray:
        """The activities of `count` input units, from one pattern or a table. Named columns are taken by name."""
        table = inputs.to_frame().T if isinstance(inputs, pd.Series) else inputs
        if self.input_names and (given := column_names(table)) and list(given) != self.input_names:
            table = _by_name(table, self.input_names)
        values = checks.matrix("inputs", [table] if np.ndim(table) == 1 else table)
        if values.shape[1] != count:
            raise InputError(f"inputs has {values.shape[1]} columns, but these networks take {count}")
        return self.input_scale(count).activities(values)

    def adopt(self, env: Environment, squashed: bool) -> Environment:
        """The environment on these networks' scales, after checking that their units mean the same in it.

        `squashed` outputs can reach only targets between 0 and 1 on that scale.
        """
        theirs = Ports.of(env)
        ours_now: list[tuple[str, Any, Any]] = [
            ("cues", self.cues, theirs.cues),
            ("inputs", self.input_names, theirs.input_names),
        ]
        ours_now += [(f"outputs of {name!r}", self.columns.get(name), each) for name, each in theirs.columns.items()]
        ours_now += [(f"labels of {name!r}", self.labels.get(name), each) for name, each in theirs.labels.items()]
        for what, ours, now in ours_now:
            if ours and now and list(map(fold, ours)) != list(map(fold, now)):
                raise InputError(f"weights were trained with the {what} at {ours}, but this environment has {now}")
        env = env.rescaled(self.input_scale(env.n_inputs), self.target_scale)
        for score in env.scores() if squashed else ():
            wanted = env.wanted(score.context, score.rows)[:, score.columns]
            if wanted.min() < 0 or wanted.max() > 1 or (env.binary & env.target_scale.changed).any():
                raise InputError(f"weights were trained on another range of targets, and cannot reach {score.name!r}")
        return env


def _by_name(table: pd.DataFrame, units: list[str]) -> np.ndarray:
    """A unit takes the column of its name. One named `colour=red` is on where the column `colour` has that label."""
    columns = {bare(name): table[name] for name in table} | dict(table.items())
    labels: dict[str, list[str]] = {}
    for unit in (unit for unit in units if unit not in columns):
        name, _, label = unit.partition("=")
        if name not in columns:
            raise InputError(f"inputs has no column {name!r}, which these networks were trained on")
        labels.setdefault(name, []).append(label)
    for name, known in labels.items():
        cells = columns[name].map(lambda cell, known=known: written(cell) if written(cell) in known else fold(cell))
        for cell in cells.unique():
            checks.one_of(f"label in column {name!r} of inputs", cell, known)
        columns |= {f"{name}={label}": cells == label for label in known}
    return np.stack([columns[unit] for unit in units], axis=1)
