"""What all stacks share. A stack is several networks as one computation: each tensor's first axis is the network."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from simnet.formulas import Backend
from simnet.formulas.evaluation import ARITHMETIC
from simnet.model.activations import Activation
from simnet.model.base import Activity, Model
from simnet.runtime import devices, lanes

CACHED = 2_400_000
"""On a CPU, a batch goes through in slices whose widest layer has about this many floats, to stay in cache."""


def _is_constant(value: Tensor) -> bool:
    """Constants stay on the host, and become a kernel's arguments."""
    return value.is_cpu and not value.ndim and not value.requires_grad


def _extreme(function: Callable[..., Tensor], bound: str) -> Callable[[Tensor, Tensor], Tensor]:
    """Against a constant, `clamp` is faster."""
    return lambda a, b: a.clamp(**{bound: b.item()}) if _is_constant(b) else function(a, b)


def _above(a: Tensor, b: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    """`torch.where` would copy its constants to the device, which a CUDA graph cannot do."""
    if _is_constant(a) and _is_constant(b):
        return then if a > b else otherwise
    condition = a > b
    then, otherwise = (
        condition.new_full((), x.item(), dtype=x.dtype) if _is_constant(x) else x for x in (then, otherwise)
    )
    return torch.where(condition, then, otherwise)


TORCH: Backend = {
    **ARITHMETIC,
    **{name: getattr(torch, name) for name in ("exp", "expm1", "log", "sqrt", "tanh", "sin", "cos")},
    "number": lambda value: torch.tensor(value, dtype=torch.float32, device="cpu"),
    "maximum": _extreme(torch.maximum, "min"),
    "minimum": _extreme(torch.minimum, "max"),
    "logistic": torch.sigmoid,
    "above": _above,
}


def tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy on the device."""
    return torch.tensor(np.array(array, order="C", copy=None), device=device)


def activate(units: Activation, net: Tensor, clip: float = 0.0) -> Tensor:
    """Autograd gets the activation's own slope, which under a `clip` is that of the clipped activity."""
    if units.native and not (clip and units.bounds):
        return getattr(F, units.native)(net)
    fixed = net.detach()
    activity = units.formula(TORCH, x=fixed)
    activity = units.clipped(TORCH, activity, clip) if clip else activity
    return activity + (net - fixed) * units.slope(TORCH, x=fixed, activity=activity) if net.requires_grad else activity


Tensors = tuple[list[Tensor], Tensor, Tensor]
"""The parts of an `Activity`."""


class Pass(NamedTuple):
    """Each tensor is (network, context, sample, unit), but where a stack's `arrange` says otherwise."""

    nets: list[Tensor]
    """Net inputs, of which the outputs' is the last. Only a dense stack gives the others, and the next two."""
    inputs: list[Tensor]
    """What feeds each parameter."""
    hidden: list[Tensor]


class Stack(ABC):
    """A model in PyTorch."""

    model: Model
    widest: int
    """The floats of one sample's widest layer."""
    splits_batches = True
    """Whether samples are independent, so that a batch may go through in slices."""

    @abstractmethod
    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        """Views of flat parameters, one for each of the stack's tensors."""

    @abstractmethod
    def forward(self, parameters: list[Tensor], x: Tensor, control: Tensor, noise: list[Tensor] | None = None) -> Pass:
        """From x (network, context, sample, input) and control (network, context, unit). x may have one context."""

    @abstractmethod
    def activity(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray, device: torch.device) -> Tensors:
        """As `Model.activity`, but of tensors."""

    def fetched(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray, device: str | None) -> Activity:
        """The same in NumPy. Without a device, it takes a GPU if there is one."""
        with lanes.using(where := torch.device(devices.resolve(device))):
            hidden, drive, outputs = self.activity(flat, stimuli, controls, where)
            return Activity([each.cpu().numpy() for each in hidden], drive.cpu().numpy(), outputs.cpu().numpy())

    def start(self, flat: np.ndarray, keys: np.ndarray, fresh: bool) -> list[np.ndarray]:
        """The tensors with which these networks begin to learn."""
        return self.split(flat)

    def like(self, flat: np.ndarray) -> list[np.ndarray]:
        """A value for each parameter, in the shapes that `start` gives."""
        return self.split(flat)

    def flatten(self, tensors: list[np.ndarray]) -> np.ndarray:
        """The inverse of `start`."""
        flat = np.empty((len(tensors[0]), self.model.size), np.float32)
        for place, values in zip(self.split(flat), tensors):
            place[...] = values
        return flat

    def learned(self) -> np.ndarray | bool:
        """Which parameters a rule may change."""
        return True

    def arrange(self, targets: Tensor) -> Tensor:
        """From (network, context, sample, output) to the order of `forward`'s outputs."""
        return targets

    def answer(self, done: Pass, outputs: Tensor) -> Tensor:
        """What the networks respond, in the order of `arrange`."""
        return outputs

    def send_back(self, done: Pass, delta: Tensor, outputs: Tensor, targets: Tensor, weight: Tensor | float) -> None:
        """Add to the gradients, from the loss's slope at the outputs' net input. Each pattern's `weight` is in it."""
        done.nets[-1].backward(delta)

    def outputs(self, net: Tensor, clip: float = 0.0) -> Tensor:
        """The outputs' activity, from their net input."""
        units, fixed = self.model.output.activation, net.detach()
        if not self.model.groups:
            return activate(units, fixed, clip)
        shares = torch.cat([each.softmax(-1) for each in fixed.tensor_split(self.model.groups[1:-1], -1)], -1)
        return units.clipped(TORCH, shares, clip) if clip else shares
