"""Trained networks, apart from how they were trained: ask them, save them, load them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from curricula import Environment, InputError, checks
from simnet.bodies import Activity, Body, Convolutional, Dense
from simnet.files import read_arrays, write_arrays
from simnet.measures import bounds, summarise

FORMAT = 1
_BLOCK = 1_000_000
"""Activities that are worked out at once."""


@dataclass(frozen=True, eq=False)
class Ports:
    """What the control and output units stand for."""

    cues: list[str]
    columns: dict[str, list[int]]
    """Each task's and response group's first and end output."""
    offset: list[float]
    span: list[float]

    @staticmethod
    def of(env: Environment) -> "Ports":
        columns = {**env.groups, **{task: env.columns(task) for task in env.tasks}}
        spans = {name: [each.start, each.stop] for name, each in columns.items()}
        return Ports(list(env.tasks) if env.cued else [], spans, env.offset.tolist(), env.span.tolist())


@dataclass(frozen=True, eq=False, repr=False)
class Networks:
    """Networks of one shape. One that diverged has NaN for weights and for every answer."""

    body: Body
    ports: Ports
    parameters: np.ndarray
    """(network, parameter)."""

    def __len__(self) -> int:
        return len(self.parameters)

    def __repr__(self) -> str:
        shape = "-".join(map(str, self.body.sizes)) if isinstance(self.body, Dense) else "convolutional"
        return f"Networks({len(self):,} of shape {shape}, outputs {list(self.ports.columns)})"

    def __getitem__(self, which: Any) -> "Networks":
        return replace(self, parameters=np.atleast_2d(self.parameters[which]))

    @property
    def weights(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Per layer, (weights[network, from, to], biases[network, to]). Control units are the last rows of `from`."""
        return self.body.layers(self.parameters)

    def activity(self, stimuli: np.ndarray, controls: np.ndarray) -> Activity:
        """Every layer's activity, for each of several rows of control units."""
        return self.body.activity(self.parameters, stimuli, controls)

    def outputs(self, inputs: Any, task: str | None = None, *, context: Sequence[str] | None = None) -> np.ndarray:
        """(network, pattern, output) in the targets' own units, for all outputs or for one task's.

        In a cued environment `context` names the tasks that are on. It defaults to `task` alone.
        """
        columns = slice(*self.ports.columns[checks.one_of("task", task, self.ports.columns)]) if task else slice(None)
        if context is None and task in self.ports.cues:
            context = [str(task)]
        outputs = self._ask(inputs, context).outputs[:, 0]
        return (outputs * np.array(self.ports.span, "f4") + np.array(self.ports.offset, "f4"))[..., columns]

    def hidden(self, inputs: Any, layer: int = -1, *, context: Sequence[str] | None = None) -> np.ndarray:
        """(network, pattern, unit) of a hidden layer: 1 is the first, and -1 the last. A removed unit is at 0."""
        hidden = self._ask(inputs, context).hidden
        checks.one_of("hidden layer", layer, [*range(1, len(hidden) + 1), -1])
        index = layer - 1 if layer > 0 else len(hidden) - 1
        if not isinstance(self.body, Dense):
            return hidden[index][:, 0]
        into, out = self.body.shape.split(self.parameters)[index : index + 2]
        present = np.asarray(into.any(1) | out[:, : into.shape[2]].any(2))
        return hidden[index][:, 0] * present[:, None]

    def _ask(self, inputs: Any, context: Sequence[str] | None) -> Activity:
        stimuli, body = checks.matrix("inputs", [inputs] if np.ndim(inputs) == 1 else inputs), self.body
        wanted = body.sizes[0] if isinstance(body, Dense) else body.images * body.side**2
        if stimuli.shape[1] != wanted:
            raise InputError(f"inputs has {stimuli.shape[1]} columns, but these networks take {wanted}")
        if self.ports.cues and context is None:
            raise InputError(f"these networks are cued: give context, a list of tasks from {self.ports.cues}")
        on = [checks.one_of("cue", task, self.ports.cues) for task in checks.names("context", context or ())]
        return self.activity(stimuli, np.array([[cue in on for cue in self.ports.cues]], np.float32))

    def blocks(self, patterns: int) -> Iterator["Networks"]:
        """Groups small enough to hold their activity on so many patterns."""
        step = max(1, _BLOCK // (patterns * self.body.units))
        return (self[start : start + step] for start in range(0, len(self), step))

    def measure(self, env: Environment, reading: str) -> np.ndarray:
        """(network, score, measure), as the engines record them."""
        parts = []
        for held_out in env.parts:
            stimuli, scores = env.part(held_out).inputs[: env.measured], env.scores(held_out)
            limits = [bounds(env, env.wanted(s.context, s.rows, held_out), True, reading) for s in scores]
            values = []
            for block in self.blocks(len(stimuli) * len(env.contexts)):
                outputs, row = block.activity(stimuli, env.controls).outputs, []
                for score, (low, high) in zip(scores, limits):
                    answers = outputs[:, score.context, score.rows, score.columns]
                    row.append(summarise(answers.clip(low[:, score.columns], high[:, score.columns]) - answers))
                values.append(np.stack(row, axis=1))
            parts.append(np.concatenate(values))
        return np.concatenate(parts, axis=1).astype(np.float32)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` file of plain arrays, which `simnet.load` reads."""
        body = {key: value for key, value in asdict(self.body).items() if key != "device"}
        header = {"format": FORMAT, "kind": type(self.body).__name__, "body": body, "ports": asdict(self.ports)}
        write_arrays(path, header, parameters=self.parameters)


def load(path: str | os.PathLike[str]) -> Networks:
    """Networks that `run.save` wrote."""
    header, arrays = read_arrays(path, "saved networks", FORMAT)
    if header.get("kind") == "Dense":
        body: Body = Dense(**{**header["body"], "sizes": tuple(header["body"]["sizes"])})
    elif header.get("kind") == "Convolutional":
        body = Convolutional(**header["body"])
    else:
        raise InputError(f"{path} does not hold saved networks")
    return Networks(body, Ports(**header["ports"]), arrays["parameters"])
