"""What a diagnostic is given, and what it gives back."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from curricula import Environment, InputError
from simnet.learning.rules import Rule
from simnet.model.base import Activity
from simnet.model.networks import Networks
from simnet.results.run import Run

MOST_PAIRS = 45
"""Those of ten features."""


class Absent(NamedTuple):
    """Stands for a diagnostic that does not apply."""

    reason: str


Findings = dict[str, np.ndarray | Absent]
"""Arrays are (network), (network, task) or (network, hidden unit, task)."""


@dataclass(frozen=True, eq=False)
class Probe:
    """The stimuli on which all networks are examined, whatever their seed."""

    env: Environment
    draws: int

    @cached_property
    def crossed(self) -> dict[tuple[str, str], np.ndarray]:
        """Held-out draws for each pair of features that the patterns cross, or for a fixed sample of many pairs."""
        part, rng = self.env.split(True), np.random.default_rng(0)
        pairs = list(itertools.combinations(part.features, 2))
        if len(pairs) > MOST_PAIRS:
            pairs = [pairs[i] for i in rng.permutation(len(pairs))[: 10 * MOST_PAIRS]]
        drawn = ((pair, part.crossed(*pair, self.draws, rng)) for pair in pairs)
        return dict(itertools.islice(((pair, stimuli) for pair, stimuli in drawn if len(stimuli)), MOST_PAIRS))

    @cached_property
    def distinct(self) -> dict[tuple[str, str], tuple[np.ndarray, np.ndarray | None]]:
        """The stimuli to show for each pair, and where draws repeat them, each corner's row among them."""
        result: dict[tuple[str, str], tuple[np.ndarray, np.ndarray | None]] = {}
        for pair, stimuli in self.crossed.items():
            corners = stimuli.reshape(-1, self.env.n_inputs)
            few = len(self.env.split(True)) < len(corners) / 2
            distinct, rows = np.unique(corners, axis=0, return_inverse=True) if few else (corners, None)
            result[pair] = distinct, None if rows is None else rows.ravel()
        return result


@dataclass(frozen=True, eq=False)
class Case:
    """Some networks at one moment, as a diagnostic gets them.

    `env` is the environment, and `networks` are the `Networks`. `trained` and `tested` have their `hidden` layers and
    `outputs`, each as (network, context, pattern, unit). `hidden` is short for the commonest of those.
    At the end of training, `run` is these networks' `Run`, with their `history`, `trials` and `responses`.

    >>> @simnet.plugins.diagnostic
    ... def mean_activity(case):
    ...     return case.hidden.mean(axis=(1, 2))
    >>> run = simnet.train(curricula.what_where(), simnet.nonmodular(18), [curricula.Phase(epochs=9)], replications=3)
    >>> simnet.diagnose(run, ["mean_activity"]).networks["mean_activity"].shape
    (3,)
    """

    probe: Probe
    networks: Networks
    rule: Rule
    taught: np.ndarray
    """Which of the environment's scores are being taught."""
    ever_taught: np.ndarray
    layer: int = -1
    """The hidden layer that is asked about, as an index from 0."""
    ended: Run | None = None

    @property
    def run(self) -> Run:
        """These networks' own."""
        if self.ended is None:
            raise InputError("case.run is known only at the end of training, so this cannot be taken along it")
        return self.ended

    @property
    def env(self) -> Environment:
        """The networks' environment."""
        return self.probe.env

    def stimuli(self, held_out: bool) -> np.ndarray:
        """The measured patterns, on the networks' scale."""
        return self.env.split(held_out).stimuli[: self.env.measured]

    def wanted(self, context: int, held_out: bool) -> np.ndarray:
        """Their targets in a context."""
        return self.env.wanted(context, slice(self.env.measured), held_out)

    def limits(self, context: int) -> tuple[np.ndarray, ...]:
        """The bounds of no error, on the training patterns."""
        output = self.networks.model.output
        return output.limits(self.env, self.wanted(context, False), True, output.measured(self.rule.targets))

    @cached_property
    def trained(self) -> Activity:
        """Activity on the training patterns, in every context."""
        return self.networks.in_contexts(self.env, self.stimuli(False))

    @cached_property
    def tested(self) -> Activity:
        """Activity on the held-out patterns, if there are any, in every context."""
        return self.trained if self.env.test is None else self.networks.in_contexts(self.env, self.stimuli(True))

    @property
    def hidden(self) -> np.ndarray:
        """The hidden `layer` on the training patterns, as (network, pattern, unit). Contexts follow one another."""
        layer = self.trained.hidden[self.layer]
        return layer.reshape(len(layer), -1, layer.shape[-1])

    def task_sse(self, outputs: np.ndarray) -> np.ndarray:
        """(network, task), from the outputs (network, context, pattern, output) in the contexts of `alone`."""
        low, high, contexts, rows, spans = self._task_cells
        errors = outputs - np.minimum(np.maximum(outputs, low), high)
        squared = np.square(errors, out=errors)
        sums = [rows[t] @ squared[:, contexts[t], :, columns] for t, columns in enumerate(spans)]
        return 0.5 * np.stack([each.sum(1) for each in sums], axis=1)

    @cached_property
    def _task_cells(self) -> tuple[np.ndarray, np.ndarray, list[int], np.ndarray, list[slice]]:
        env, contexts = self.env, sorted(set(self.alone))
        low, high = np.stack([self.limits(context) for context in contexts], axis=1)
        rows = np.array([(env.items[task] & env.scored)[: env.measured] for task in env.tasks], np.float32)
        columns = [slice(None) if env.cued else env.columns(task) for task in env.tasks]
        return low, high, [contexts.index(each) for each in self.alone], rows, columns

    @cached_property
    def skill(self) -> np.ndarray:
        """(network, task): the share of a constant answer's SSE that a network has removed, from 0 to 1."""
        constant = self.networks.model.output.constant_sse(self.env, self.rule.targets)[
            self.alone if self.env.cued else slice(None)
        ]
        sse = self.task_sse(self.trained.outputs[:, sorted(set(self.alone))])
        return (1 - sse / np.where(constant > 0, constant, np.nan)).clip(0, 1)

    @property
    def alone(self) -> list[int]:
        """For each task, the context in which it is performed with the fewest others."""
        return list(map(self.env.context_of, self.env.tasks))
