"""What a diagnostic is given, and what it gives back."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from curricula import Environment
from simnet.bodies import Activity
from simnet.measures import bounds
from simnet.networks import Networks
from simnet.rules import Rule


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
        """Held-out draws for each pair of features that the patterns cross."""
        part, rng = self.env.part(True), np.random.default_rng(0)
        pairs = {pair: part.crossed(*pair, self.draws, rng) for pair in itertools.combinations(part.features, 2)}
        return {pair: stimuli for pair, stimuli in pairs.items() if len(stimuli)}

    @cached_property
    def distinct(self) -> dict[tuple[str, str], tuple[np.ndarray, np.ndarray | None]]:
        """The stimuli to show for each pair, and where draws repeat them, each corner's row among them."""
        result: dict[tuple[str, str], tuple[np.ndarray, np.ndarray | None]] = {}
        for pair, stimuli in self.crossed.items():
            corners = stimuli.reshape(-1, self.env.n_inputs)
            few = len(self.env.part(True)) < len(corners) / 2
            distinct, rows = np.unique(corners, axis=0, return_inverse=True) if few else (corners, None)
            result[pair] = distinct, None if rows is None else rows.ravel()
        return result


@dataclass(frozen=True, eq=False)
class Case:
    """Some networks at one moment."""

    probe: Probe
    networks: Networks
    rule: Rule
    taught: np.ndarray
    """Which of the environment's scores are being taught."""
    ever_taught: np.ndarray

    @property
    def env(self) -> Environment:
        return self.probe.env

    def stimuli(self, held_out: bool) -> np.ndarray:
        return self.env.part(held_out).inputs[: self.env.measured]

    def wanted(self, context: int, held_out: bool) -> np.ndarray:
        return self.env.wanted(context, slice(self.env.measured), held_out)

    def limits(self, context: int) -> tuple[np.ndarray, ...]:
        """The bounds of no error, on the training patterns."""
        return bounds(self.env, self.wanted(context, False), True, self.rule.targets)

    @cached_property
    def trained(self) -> Activity:
        """Activity on the training patterns, in every context."""
        return self.networks.activity(self.stimuli(False), self.env.controls)

    @cached_property
    def tested(self) -> Activity:
        """Activity on the held-out patterns, if there are any, in every context."""
        return self.trained if self.env.test is None else self.networks.activity(self.stimuli(True), self.env.controls)

    @property
    def alone(self) -> list[int]:
        """For each task, the context in which it is performed with the fewest others."""
        return [self.env.contexts.index((task,)) if self.env.cued else 0 for task in self.env.tasks]
