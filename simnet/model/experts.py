"""Mixtures of experts (Jacobs, Jordan and Barto, 1991): modules that belong to no task, and compete for patterns."""

import itertools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from curricula import Environment, InputError, checks
from simnet.model.activations import ACTIVATIONS
from simnet.model.architecture import MAX_PARAMETERS
from simnet.model.base import Activity, BaseArchitecture, Model, boundaries, require_torch
from simnet.model.dense import Dense
from simnet.model.initialisers import Initialiser
from simnet.model.outputs import OUTPUTS
from simnet.model.shape import Shape
from simnet.runtime import arrays


@dataclass(frozen=True)
class Experts(BaseArchitecture):
    """Networks that each give all the outputs, and a softmax gate that weighs their answers. It trains in PyTorch.

    `experts` lists each one's hidden units, where 0 joins its inputs straight to its outputs. `activation` and `output`
    are as in `Architecture`. The `gate` reads the "cue", the "input" or "both": by default the cue, if there is one.
    It starts with equal shares.

    With the squared error, the loss is `−log Σ gate·exp(−competition·½ΣE²) / competition`. So each expert learns in
    proportion to how well it did on a pattern, and the gate learns those shares. Other losses are shared out alike.

    >>> Experts([36, 18, 0], gate="cue").experts
    (36, 18, 0)
    """

    experts: Sequence[int]
    _: KW_ONLY
    gate: str | None = None
    competition: float = 4.0
    activation: Any = "logistic"
    output: Any = "logistic"

    def __post_init__(self) -> None:
        if np.ndim(self.experts) != 1 or not len(self.experts):
            raise InputError(f"experts must list each one's hidden units, as in [36, 18, 0], not {self.experts!r}")
        checks.settle(
            self,
            experts=tuple(checks.integer("an expert's hidden units", each) for each in self.experts),
            gate=None if self.gate is None else checks.one_of("gate", self.gate, ("cue", "input", "both")),
            competition=checks.number("competition", self.competition, 1e-6),
            activation=ACTIVATIONS[self.activation],
            output=OUTPUTS[self.output],
        )

    def model(self, env: Environment, clip: float = 0.0, device: str | None = None) -> "Mixture":
        controls, groups = env.controls.shape[1], boundaries(env, self.output)
        if self.gate in ("cue", "both") and not controls:
            raise InputError('this environment has no cues for the gate to read: use gate = "input"')
        shapes = (Shape((env.n_inputs, *([size] if size else []), env.n_outputs), controls) for size in self.experts)
        experts = tuple(Dense(shape, self.activation, self.output, groups) for shape in shapes)
        model = Mixture(experts, self.gate or ("cue" if controls else "input"), self.competition)
        if model.size > MAX_PARAMETERS:
            raise InputError(f"these experts have {model.size:,} weights; the limit is {MAX_PARAMETERS:,}")
        return model


@dataclass(frozen=True)
class Mixture(Model):
    """Its parameters are each expert's, and then the gate's.

    Its one hidden layer is the experts' side by side, where an expert without any stands in with its outputs.
    """

    experts: tuple[Dense, ...]
    gate: str
    competition: float

    most_stacked = 32

    def __post_init__(self) -> None:
        checks.settle(self, output=self.experts[0].output, groups=self.experts[0].groups)

    def __str__(self) -> str:
        return " | ".join(map(str, self.experts))

    @property
    def inputs(self) -> int:
        return self.experts[0].inputs

    @property
    def units(self) -> int:
        return sum(each.units for each in self.experts)

    @cached_property
    def gate_rows(self) -> tuple[int, int, int]:
        """The gate's rows of weights from the inputs, from the control units, and for a bias.

        One that reads only the cue has no bias, which would hand every later task to the first one's expert.
        """
        inputs, cues = self.gate != "cue", self.gate != "input"
        return self.inputs * inputs, self.experts[0].shape.controls * cues, int(inputs)

    @property
    def size(self) -> int:
        return sum(each.size for each in self.experts) + sum(self.gate_rows) * len(self.experts)

    def split(self, flat: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Views of each expert's flat parameters, and of the gate's (from, expert)."""
        *own, gate = np.split(flat, list(itertools.accumulate(each.size for each in self.experts)), axis=-1)
        return own, gate.reshape(*flat.shape[:-1], -1, len(self.experts))

    def layers(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each expert's in turn, and last the gate's."""
        (own, gate), edge = self.split(flat), sum(self.gate_rows[:2])
        layers = [layer for expert, each in zip(self.experts, own) for layer in expert.layers(each)]
        return [*layers, (gate[..., :edge, :], gate[..., edge:, :].reshape(*flat.shape[:-1], -1))]

    def initial(self, keys: np.ndarray, init: Initialiser) -> np.ndarray:
        fan_in = np.ones(self.size)
        for expert, own in zip(self.experts, self.split(fan_in)[0]):
            own[:] = expert.fan_in()
        flat = init.draw(keys, lambda each: self.layers(each)[:-1], fan_in)
        self.split(flat)[1][:] = 0
        return flat

    def gate_input(self, gate: Any, stimuli: Any, controls: Any) -> Any:
        """The gate's net input (network, context, stimulus, expert), from arrays or tensors.

        `stimuli` are (network, context, stimulus, input) and `controls` are (network, context, unit), or broadcast so.
        """
        inputs, cues, _ = self.gate_rows
        offset = controls[..., :cues] @ gate[:, inputs : inputs + cues] + gate[:, inputs + cues :].sum(1)[:, None]
        return stimuli[..., :inputs] @ gate[:, None, :inputs] + offset[:, :, None]

    def gates(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """Each expert's share, as (network, context, stimulus, expert)."""
        net = self.gate_input(self.split(flat)[1], stimuli, controls)
        powers = np.exp(net - net.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def activity(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray) -> Activity:
        parts = [expert.activity(own, stimuli, controls) for expert, own in zip(self.experts, self.split(flat)[0])]
        return self.mixed(parts, self.gates(flat, stimuli, controls))

    @staticmethod
    def mixed(parts: Sequence[Any], gates: np.ndarray) -> Activity:
        """From each expert's activity, in arrays or in tensors."""
        hidden, drives, outputs = zip(*parts)
        shares = arrays.beside(gates, outputs[0])
        drive, mixed = (sum(each * shares[..., i, None] for i, each in enumerate(own)) for own in (drives, outputs))
        units = [(layers or [own])[-1] for layers, own in zip(hidden, outputs)]
        return Activity([arrays.library(mixed).concatenate(units, -1)], drive, mixed)  # type: ignore[arg-type]

    def stack(self) -> Any:
        require_torch()
        from simnet.model.stacks.experts import MixtureStack

        return MixtureStack(self)

    def header(self) -> dict[str, Any]:
        return {"experts": [each.header() for each in self.experts], "gate": self.gate, "competition": self.competition}

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> "Mixture":
        return cls(tuple(map(Dense.from_header, header["experts"])), header["gate"], header["competition"])
