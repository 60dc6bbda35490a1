"""Trained networks, apart from how they were trained: ask them, save them, load them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from curricula import Environment, InputError, checks
from simnet.model.measures import bounds, summarise
from simnet.model.models import Activity, Convolutional, Dense, Model
from simnet.model.ports import Ports
from simnet.runtime.files import read_arrays, write_arrays

FORMAT = 2
_BLOCK = 1_000_000
"""Activities that are worked out at once."""


class Weights(list[tuple[np.ndarray, np.ndarray]]):
    """Each layer's (weights, biases). It knows its `networks`, so training can go on where they stopped."""

    networks: "Networks"


@dataclass(frozen=True, eq=False, repr=False)
class Networks:
    """Networks of one shape. One that diverged has NaN for weights and for every answer."""

    model: Model
    ports: Ports
    parameters: np.ndarray
    """(network, parameter), for inputs on the scale of `ports`."""
    clocks: np.ndarray | None = None
    """The epoch from which each network's random draws would go on, if that is known."""
    lesioned: np.ndarray | None = None
    """Which parameters have been removed for good."""

    def __len__(self) -> int:
        return len(self.parameters)

    def __repr__(self) -> str:
        shape = "-".join(map(str, self.model.sizes)) if isinstance(self.model, Dense) else "convolutional"
        return f"Networks({len(self):,} of shape {shape}, outputs {list(self.ports.columns)})"

    def __getitem__(self, which: Any) -> "Networks":
        clocks = None if self.clocks is None else np.atleast_1d(self.clocks[which])
        return replace(self, parameters=np.atleast_2d(self.parameters[which]), clocks=clocks)

    @property
    def weights(self) -> Weights:
        """Per layer, (weights[network, from, to], biases[network, to]), for inputs in their own units.

        Control units are the last rows of `from`.
        """
        scale = self.ports.input_scale(self.model.inputs)
        weights = Weights(self.model.layers(self.model.for_inputs(self.parameters, scale.inverse())))
        weights.networks = self
        return weights

    def activity(self, stimuli: np.ndarray, controls: np.ndarray) -> Activity:
        """Every layer's activity, for each of several rows of control units."""
        return self.model.activity(self.parameters, stimuli, controls)

    def outputs(self, inputs: Any, task: str | None = None, *, context: Sequence[str] | None = None) -> np.ndarray:
        """(network, pattern, output) in the targets' own units, for all outputs or for one task's.

        A DataFrame's columns are taken by name, if the networks were trained on named columns.
        In a cued environment `context` names the tasks that are on. It defaults to `task` alone.
        """
        columns = slice(*self.ports.columns[checks.one_of("task", task, self.ports.columns)]) if task else slice(None)
        if context is None and task in self.ports.cues:
            context = [str(task)]
        return self.ports.target_scale.values(self._ask(inputs, context).outputs[:, 0])[..., columns]

    def hidden(self, inputs: Any, layer: int = -1, *, context: Sequence[str] | None = None) -> np.ndarray:
        """(network, pattern, unit) of a hidden layer: 1 is the first, and -1 the last. A removed unit is at 0."""
        hidden = self._ask(inputs, context).hidden
        checks.one_of("hidden layer", layer, [*range(1, len(hidden) + 1), -1])
        index = layer - 1 if layer > 0 else len(hidden) - 1
        if not isinstance(self.model, Dense):
            return hidden[index][:, 0]
        into, out = self.model.shape.split(self.parameters)[index : index + 2]
        present = np.asarray(into.any(1) | out[:, : into.shape[2]].any(2))
        return hidden[index][:, 0] * present[:, None]

    def _ask(self, inputs: Any, context: Sequence[str] | None) -> Activity:
        stimuli = self.ports.stimuli(inputs, self.model.inputs)
        if self.ports.cues and context is None:
            raise InputError(f"these networks are cued: give context, a list of tasks from {self.ports.cues}")
        on = [checks.one_of("cue", task, self.ports.cues) for task in checks.names("context", context or ())]
        return self.activity(stimuli, np.array([[cue in on for cue in self.ports.cues]], np.float32))

    def blocks(self, patterns: int) -> Iterator["Networks"]:
        """Groups small enough to hold their activity on so many patterns."""
        step = max(1, _BLOCK // (patterns * self.model.units))
        return (self[start : start + step] for start in range(0, len(self), step))

    def measure(self, env: Environment, reading: str) -> np.ndarray:
        """(network, score, measure), as the engines record them."""
        env, parts = env.rescaled(self.ports.input_scale(env.n_inputs), self.ports.target_scale), []
        for held_out in env.splits:
            stimuli, scores = env.split(held_out).stimuli[: env.measured], env.scores(held_out)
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
        model = {key: value for key, value in asdict(self.model).items() if key != "device"}
        header = {"format": FORMAT, "kind": type(self.model).__name__, "body": model, "ports": asdict(self.ports)}
        arrays = {name: getattr(self, name) for name in ("parameters", "clocks", "lesioned")}
        write_arrays(path, header, **{name: array for name, array in arrays.items() if array is not None})


def load(path: str | os.PathLike[str]) -> Networks:
    """Networks that `run.save` wrote."""
    header, arrays = read_arrays(path, "saved networks", FORMAT)
    if header.get("kind") == "Dense":
        model: Model = Dense(**{**header["body"], "sizes": tuple(header["body"]["sizes"])})
    elif header.get("kind") == "Convolutional":
        model = Convolutional(**header["body"])
    else:
        raise InputError(f"{path} does not hold saved networks")
    return Networks(model, Ports(**header["ports"]), **arrays)
