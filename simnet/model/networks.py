"""Trained networks, apart from how they were trained: ask them, save them, load them."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from curricula import Environment, InputError, checks
from curricula.coding import Scale
from curricula.environments.environment import Score
from simnet.model import measures
from simnet.model.base import Activity, Model
from simnet.model.ports import Ports
from simnet.runtime import arrays
from simnet.runtime.files import read_arrays, write_arrays
from simnet.runtime.registry import Code

FORMAT = 2
_BLOCK = 1_000_000
"""Activities that are worked out at once."""


class Weights(list[tuple[np.ndarray, np.ndarray]]):
    """Each layer's (weights, biases). It knows its `networks`, so training can go on where they stopped."""

    networks: "Networks"


@dataclass(frozen=True, eq=False, repr=False)
class Networks:
    """Networks of one shape. One that diverged has NaN for weights and for every answer.

    They come from `run.networks` or `simnet.load`. Ask them with `outputs` and `hidden`, and index them like a list.

    >>> run = simnet.train(curricula.what_where(), simnet.nonmodular(18), [curricula.Phase(epochs=9)], replications=3)
    >>> run.networks[:2].outputs(run.env.inputs, "what").shape
    (2, 81, 9)
    """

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
        return f"Networks({len(self):,} of shape {self.model}, outputs {list(self.ports.columns)})"

    def __getitem__(self, which: Any) -> "Networks":
        clocks = None if self.clocks is None else np.atleast_1d(self.clocks[which])
        return replace(self, parameters=np.atleast_2d(self.parameters[which]), clocks=clocks)

    @property
    def weights(self) -> Weights:
        """Per layer, (weights[network, from, to], biases[network, to]), for inputs in their own units.

        Late inputs, and then control units, are the last rows of `from`.
        """
        scale = self.ports.weight_scale(self.model.inputs)
        weights = Weights(self.model.layers(self.model.for_inputs(self.parameters, scale.inverse())))
        weights.networks = self
        return weights

    def activity(self, stimuli: np.ndarray, controls: np.ndarray) -> Activity:
        """Every layer's activity, for each of several rows of control units."""
        return self.model.activity(self.parameters, stimuli, controls)

    def in_contexts(self, env: Environment, stimuli: np.ndarray, contexts: Any = slice(None)) -> Activity:
        """The same, in some or all of an environment's contexts."""
        if env.permutations is None:
            return self.activity(stimuli, env.controls[contexts])
        each = [
            self.activity(env.shown(i, stimuli), env.controls[i, None]) for i in np.arange(len(env.contexts))[contexts]
        ]
        layers, join = zip(*((*a.hidden, *a[1:]) for a in each)), arrays.library(each[0].outputs).concatenate
        *hidden, drive, outputs = (join(layer, 1) for layer in layers)
        return Activity(hidden, drive, outputs)

    def answers(self, env: Environment, held_out: bool) -> list[np.ndarray]:
        """For each of the environment's scores, its outputs (network, pattern, output)."""
        scores, stimuli = env.scores(held_out), env.split(held_out).stimuli
        if env.cued:
            shown = self.in_contexts(env, stimuli[scores[0].rows]).outputs
            return [shown[:, score.context] for score in scores]
        found: list[np.ndarray] = []
        for before, score in zip([None, *scores], scores):
            if before is None or before.context != score.context or not np.array_equal(before.rows, score.rows):
                shown = self.in_contexts(env, stimuli[score.rows], [score.context]).outputs[:, 0]
            found.append(shown[..., score.columns])
        return found

    def outputs(self, inputs: Any, task: str | None = None, *, context: Sequence[str] | None = None) -> np.ndarray:
        """(network, pattern, output) in the targets' own units, for all outputs or for one task's.

        A DataFrame's columns are taken by name, if the networks were trained on named columns.
        In a cued environment `context` names the tasks that are on. It defaults to `task` alone.
        In a permuted one it is the task whose permutation the inputs are given.
        """
        columns = slice(*self.ports.columns[checks.one_of("task", task, self.ports.columns)]) if task else slice(None)
        if context is None and task in (*self.ports.cues, *self.ports.permutations):
            context = [str(task)]
        return self.ports.target_scale.values(self.activity(*self._question(inputs, context)).outputs[:, 0])[
            ..., columns
        ]

    def hidden(self, inputs: Any, layer: int = -1, *, context: Sequence[str] | None = None) -> np.ndarray:
        """(network, pattern, unit) of a hidden layer: 1 is the first, and -1 the last. A removed unit is at 0."""
        hidden = self.activity(*self._question(inputs, context)).hidden
        index = self.layer_index(layer) % len(hidden)
        if not (model := self.model.dense):
            return hidden[index][:, 0]
        into, out = model.shape.split(self.parameters)[index : index + 2]
        present = np.asarray(into.any(1) | out[:, : into.shape[2]].any(2))
        return hidden[index][:, 0] * present[:, None]

    def gates(self, inputs: Any, *, context: Sequence[str] | None = None) -> np.ndarray:
        """(network, pattern, expert): each one's share of the answer, in a mixture of `simnet.Experts`."""
        return self.model.gates(self.parameters, *self._question(inputs, context))[:, 0]

    def layer_index(self, layer: int) -> int:
        """From a hidden layer counted from 1, or -1 for the last, to its index in an `Activity`."""
        if layer == -1:
            return layer
        blank = np.zeros((1, self.model.inputs), np.float32), np.zeros((1, len(self.ports.cues)), np.float32)
        return checks.one_of("hidden layer", layer, [*range(1, len(self[:1].activity(*blank).hidden) + 1), -1]) - 1

    def _question(self, inputs: Any, context: Sequence[str] | None) -> tuple[np.ndarray, np.ndarray]:
        """As stimuli, and one row of control units."""
        stimuli = self.ports.stimuli(inputs, self.model.inputs)
        if (tasks := self.ports.cues or list(self.ports.permutations)) and context is None:
            how = "are cued" if self.ports.cues else "see permuted inputs"
            raise InputError(f"these networks {how}: give context, a list of tasks from {tasks}")
        if self.ports.permutations:
            task = "+".join(checks.names("context", context or ()))
            stimuli = stimuli[
                :, self.ports.permutations[checks.one_of("task as context", task, self.ports.permutations)]
            ]
            context = context if self.ports.cues else ()
        on = [checks.one_of("cue", task, self.ports.cues) for task in checks.names("context", context or ())]
        return stimuli, np.array([[cue in on for cue in self.ports.cues]], np.float32)

    def at_once(self, patterns: int) -> int:
        """How many can hold their activity on so many patterns."""
        return max(1, _BLOCK // (patterns * self.model.units))

    def working(self) -> contextlib.AbstractContextManager[None]:
        """The context in which to work on their activity."""
        return contextlib.nullcontext()

    def blocks(self, patterns: int) -> Iterator["Networks"]:
        """Groups small enough to hold their activity on so many patterns."""
        step = self.at_once(patterns)
        return (self[start : start + step] for start in range(0, len(self), step))

    def measure(self, env: Environment, targets: str, own: Sequence[Code] = (), epochs: Any = 0) -> np.ndarray:
        """(network, score, measure): the standard measures as the engines record them, or else the user's `own`.

        Those may ask for each network's epoch.
        """
        env, splits = env.rescaled(self.ports.input_scale(env.n_inputs), self.ports.target_scale), []
        for held_out in env.splits:
            scores = env.scores(held_out)
            scorers = [
                self._scorer(env, each, env.wanted(each.context, each.rows, held_out), targets, own) for each in scores
            ]
            values, waiting = [], np.broadcast_to(epochs, len(self))
            for block in self.blocks(max(len(each.rows) for each in scores) * len(env.contexts)):
                now, waiting = np.split(waiting, [len(block)])
                values.append([scorer(each, now) for each, scorer in zip(block.answers(env, held_out), scorers)])
            splits.append(np.concatenate(values, axis=2, dtype=np.float32))
        return np.concatenate(splits).transpose(2, 0, 1)

    def _scorer(
        self, env: Environment, score: Score, wanted: np.ndarray, targets: str, own: Sequence[Code]
    ) -> Callable[[np.ndarray, np.ndarray], list[np.ndarray]]:
        """From a score's outputs (network, pattern, output) and the epochs to its measures."""
        output, columns = self.model.output, score.columns
        if own:
            scale = Scale(*(each[columns] for each in env.target_scale))
            return lambda a, epochs: measures.users(own, scale.values(a), scale.values(wanted[:, columns]), epochs)
        low, high = (each[:, columns] for each in output.limits(env, wanted, True, output.measured(targets)))
        signs = measures.sides(env, score.context, wanted)[:, columns]

        def standard(a: np.ndarray, _: np.ndarray) -> list[np.ndarray]:
            errors = a.clip(arrays.beside(low, a), arrays.beside(high, a)) - a
            return [*measures.of_errors(errors), measures.accuracy(env, score, a, signs)]

        return standard

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` file of plain arrays, which `simnet.load` reads."""
        header = {"format": FORMAT, "kind": type(self.model).__name__, "body": self.model.header()}
        own = {name: getattr(self, name) for name in ("parameters", "clocks", "lesioned")}
        known = {name: array for name, array in own.items() if array is not None}
        write_arrays(path, header | {"ports": asdict(self.ports)}, **known)


def load(path: str | os.PathLike[str]) -> Networks:
    """Networks that `run.save` wrote to `path`. Those of a user's module need that module to be registered.

    >>> run = simnet.train(curricula.what_where(), simnet.nonmodular(18), [curricula.Phase(epochs=9)], replications=3)
    >>> run.save("networks.npz")
    >>> len(simnet.load("networks.npz"))
    3
    """
    header, stored = read_arrays(path, "saved networks", FORMAT)
    if header.get("kind") not in Model.KINDS:
        raise InputError(f"{path} does not hold saved networks")
    return Networks(Model.KINDS[header["kind"]].from_header(header["body"]), Ports(**header["ports"]), **stored)
