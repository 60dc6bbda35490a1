"""Kinds of output unit: their activation, and how targets are coded for them."""

from dataclasses import dataclass, replace

import numpy as np

from curricula import Environment, InputError
from curricula.coding import OFF, ON
from simnet.model.activations import ACTIVATIONS, Activation
from simnet.runtime.registry import Part, Registry

TARGETS = ("margin", "exact", "plain", "strict")
"""A logistic output's 0/1 target is passed at OFF or ON, is met exactly there, is taught as it stands, or is also
measured so."""


@dataclass(frozen=True, eq=False, repr=False)
class Output(Part):
    """What turns the last layer's net input into answers."""

    activation: Activation
    """For a `grouped` output, it gives only the bounds and the slope at a single unit."""
    grouped: bool = False
    """Whether each response group is a softmax."""
    squashed: bool = False
    """Whether targets are brought within the units' reach."""
    steepness: float = 1.0
    """How much smaller than a logistic output's its default rate must be."""

    def check(self, env: Environment) -> None:
        """Raise if these units cannot answer the environment's tasks."""
        for task in env.tasks if self.grouped else ():
            rows = env.targets[task][env.items[task]]
            if rows.shape[1] < 2 or rows.min() < 0 or not np.allclose(rows.sum(1), 1, atol=1e-4):
                advice = "give its classes as labels, or use logistic outputs"
                raise InputError(
                    f"a softmax needs two or more targets that sum to 1, unlike those of {task!r}: {advice}"
                )

    def limits(
        self, env: Environment, wanted: np.ndarray, taught: np.ndarray | bool, targets: str
    ) -> tuple[np.ndarray, ...]:
        """The range in which an output has no error, so that `E = clip(a, low, high) - a` covers every case."""
        low = high = wanted
        if self.recodes(env, targets):
            low = high = np.where(env.binary, OFF + (ON - OFF) * wanted, wanted)
            if targets == "margin":
                low = np.where(env.binary & (wanted == 0), -np.inf, low)
                high = np.where(env.binary & (wanted == 1), np.inf, high)
        if self.grouped and env.cued:  # a softmax cannot be silent, so an unused group is not taught
            groups = (wanted[:, columns] for columns in env.groups.values())
            used = np.hstack([np.broadcast_to(each.max(1, keepdims=True) > 0, each.shape) for each in groups])
            taught = np.logical_and(taught, used)
        if taught is True:
            return low, high
        return np.where(taught, low, -np.inf).astype(np.float32), np.where(taught, high, np.inf).astype(np.float32)

    def recodes(self, env: Environment, targets: str) -> bool:
        """Whether any target is moved to OFF or ON."""
        return self.squashed and targets in ("margin", "exact") and bool(env.binary.any())

    def measured(self, targets: str) -> str:
        """The coding by which errors are measured. A logistic unit never reaches 0 or 1, so it gets the margin."""
        return "plain" if not self.squashed else "margin" if targets == "plain" else targets

    def constant_sse(self, env: Environment, targets: str) -> np.ndarray:
        """Each score's SSE under the best answer that ignores the input."""
        coded = np.array(
            [self.recodes(env, self.measured(targets)) and env.binary[score.columns].all() for score in env.scores()]
        )
        return env.target_variation * np.where(coded, (ON - OFF) ** 2, 1) / 2

    def softened(self, activity: np.ndarray, temperature: float, groups: tuple[int, ...]) -> np.ndarray:
        """The activity that the net input would give if it were divided by a `temperature`."""
        if not self.activation.bounds:
            return activity / np.float32(temperature)
        powers = activity ** np.float32(1 / temperature)
        if not self.grouped:
            return powers / (powers + (1 - activity) ** np.float32(1 / temperature))
        return powers / np.add.reduceat(powers, groups[:-1], axis=-1).repeat(np.diff(groups), axis=-1)

    def variance(self, activity: np.ndarray) -> np.ndarray:
        """The Fisher information of a unit's net input: that of a Bernoulli variable, or of a unit Gaussian."""
        return activity * (1 - activity) if self.activation.bounds else np.ones_like(activity)


OUTPUTS = Registry[Output]("output")
OUTPUTS.add(Output("logistic", True, ACTIVATIONS["logistic"], squashed=True))
OUTPUTS.add(Output("linear", True, ACTIVATIONS["linear"], steepness=16.0))
OUTPUTS.add(Output("softmax", True, replace(ACTIVATIONS["logistic"], native=None), grouped=True, steepness=2.0))
