"""A user's own `torch.nn.Module`, as an architecture."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from curricula import Environment, InputError, checks
from simnet.model.base import Activity, BaseArchitecture, Model, boundaries, require_torch
from simnet.model.dense import as_tuples
from simnet.model.initialisers import Initialiser
from simnet.model.outputs import OUTPUTS, Output
from simnet.runtime.registry import Code, Registry

MODULES = Registry[Code]("module")


def module(function: Callable[..., Any] | None = None) -> Any:
    """Register a `torch.nn.Module` class, or a function that makes one, for `module = "NAME"` in a study file.

    See `simnet.Module` for what it is given, and what it must return.

    >>> @module
    ... def one_layer(inputs, outputs):
    ...     return torch.nn.Linear(inputs, outputs)
    """
    return MODULES.decorator(Code.of, function, {})


@dataclass(frozen=True, init=False)
class Module(BaseArchitecture):
    """An architecture that is your own `torch.nn.Module`. `make(inputs, outputs, **options)` builds one network.

    It is called on a batch of patterns and returns the outputs' net input, to which `output` is applied. Patterns keep
    their shape, so `inputs` is the size of their last axis: 3 for sequences of (step, 3). Any control units join that
    axis. What enters its last `Linear` layer counts as its hidden layer, unless it returns `(net, *hidden)`.
    It draws its own initial weights, from each replication's seed, unless the rule's `init` is `Uniform` or `Normal`.

    >>> import torch
    >>> net = simnet.Module(lambda inputs, outputs: torch.nn.Linear(inputs, outputs))
    >>> simnet.train(curricula.what_where(), net, [curricula.Phase(epochs=2)], rule=simnet.Adam()).outputs().shape
    (1, 81, 18)
    """

    make: Code
    output: Output
    options: tuple[tuple[str, Any], ...]

    def __init__(self, make: Callable[..., Any] | str, output: str = "logistic", **options: Any) -> None:
        if hasattr(make, "state_dict") and not isinstance(make, type):
            raise InputError("each replication needs a module of its own: give its class, or a function that makes one")
        checks.kinds("simnet.Module", make=(make, str | Callable))
        part = MODULES[make] if isinstance(make, str | Code) else Code.of(make)
        checks.settle(self, make=part, output=OUTPUTS[output], options=tuple(as_tuples(options).items()))

    def model(self, env: Environment, clip: float = 0.0, device: str | None = None) -> "UsersModel":
        counts = env.controls.shape[1], env.n_outputs
        return UsersModel(
            self.make, self.options, env.input_shape, *counts, self.output, boundaries(env, self.output), device
        )


@dataclass(frozen=True)
class UsersModel(Model):
    """Its parameters are the module's, and then its buffers, such as a batch norm's running means."""

    make: Code
    options: tuple[tuple[str, Any], ...]
    input_shape: tuple[int, ...]
    controls: int
    outputs: int
    output: Output
    groups: tuple[int, ...]
    device: str | None = None

    def __str__(self) -> str:
        return self.make.name

    @cached_property
    def _survey(self) -> tuple[Mapping[str, tuple[int, ...]], int]:
        """Each tensor's shape, and the count of units."""
        return self.stack().survey()

    @property
    def inputs(self) -> int:
        return math.prod(self.input_shape)

    @property
    def units(self) -> int:
        return self._survey[1]

    @property
    def size(self) -> int:
        return sum(map(math.prod, self._survey[0].values()))

    def tensors(self, flat: np.ndarray) -> list[np.ndarray]:
        """A view of each of the module's tensors."""
        shapes = self._survey[0].values()
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=-1)
        return [part.reshape((*flat.shape[:-1], *shape)) for part, shape in zip(parts, shapes)]

    def layers(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each tensor as PyTorch lays it out, with the next as its biases if that is named so."""
        layers: list[tuple[np.ndarray, np.ndarray]] = []
        for name, tensor in zip(self._survey[0], self.tensors(flat)):
            if name.endswith("bias") and layers and not layers[-1][1].size:
                layers[-1] = (layers[-1][0], tensor)
            else:
                layers.append((tensor, flat[..., :0]))
        return layers

    def initial(self, keys: np.ndarray, init: Initialiser) -> np.ndarray:
        return self.stack().initial(keys, init.draw(keys, self.layers, np.ones(self.size)) if init.imposed else None)

    def activity(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray) -> Activity:
        return self.stack().fetched(flat, stimuli, controls, self.device)

    def stack(self) -> Any:
        require_torch()
        from simnet.model.stacks.module import ModuleStack

        return ModuleStack(self)

    def header(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("options", "input_shape", "controls", "outputs", "groups")}
        return {"make": self.make.name, "output": self.output.name, **plain}

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> "UsersModel":
        if header["make"] not in MODULES.parts:
            raise InputError(f"these networks need the module {header['make']!r}: register it with @plugins.module")
        return cls(**as_tuples(header) | {"make": MODULES[header["make"]], "output": OUTPUTS[header["output"]]})
