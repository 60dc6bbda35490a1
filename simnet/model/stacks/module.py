"""A user's module, as a stack of one network."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from curricula import InputError
from simnet.model.stacks.base import Pass, Stack, Tensors, tensor
from simnet.runtime import lanes
from simnet.runtime.registry import blaming

if TYPE_CHECKING:
    from simnet.model.module import UsersModel

_CPU = torch.device("cpu")


@contextlib.contextmanager
def _seeded(seed: int, device: torch.device = _CPU) -> Iterator[None]:
    """Modules draw from PyTorch's global generators, one at a time. The caller's are left as they were."""
    cards = [device.index] if device.type == "cuda" else []
    with lanes.exclusive, torch.random.fork_rng(cards):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[index] for index in cards)):
            generator.manual_seed(seed % 2**63)
        yield


class ModuleStack(Stack):
    """Each has a module of its own, since calling one with other parameters is not safe across threads."""

    model: "UsersModel"
    widest, splits_batches = 1, False

    def __init__(self, model: "UsersModel") -> None:
        self.model, self.seed, self._device = model, 0, _CPU
        self.module = self._build(0)
        self.names = list(self._tensors(self.module))
        self._entered: list[Tensor] = []
        for layer in (each for each in self.module.modules() if isinstance(each, nn.Linear)):
            layer.register_forward_pre_hook(lambda _, inputs: self._entered.append(inputs[0]))

    def _build(self, seed: int) -> nn.Module:
        model = self.model
        with _seeded(seed), blaming(model.make.function):
            module = model.make.function(model.input_shape[-1] + model.controls, model.outputs, **dict(model.options))
            if not isinstance(module, nn.Module) or not list(module.parameters()):
                raise InputError(f"{model.make} must return a torch.nn.Module that has parameters")
        return module.float()

    @staticmethod
    def _tensors(module: nn.Module) -> dict[str, Tensor]:
        buffers = {name: each for name, each in module.named_buffers() if each.is_floating_point()}
        return dict(module.named_parameters()) | buffers

    def _trial(self) -> list[Tensor]:
        tensors = [each.detach().cpu().clone() for each in self._tensors(self.module).values()]
        return self._call(
            tensors, torch.zeros(2, self.model.inputs).float(), torch.zeros(2, self.model.controls).float()
        )

    def survey(self) -> tuple[dict[str, tuple[int, ...]], int]:
        """Each tensor's shape, and the count of units, from a trial that also shows whether the module runs."""
        with _seeded(0):
            units = sum(each.shape[1] for each in self._trial())
        return {name: tuple(each.shape) for name, each in self._tensors(self.module).items()}, units

    @cached_property
    def _draws(self) -> bool:
        """Whether it draws random numbers as it learns, as dropout does."""
        with _seeded(0):
            before = torch.get_rng_state()
            self._trial()
            return not torch.equal(before, torch.get_rng_state())

    def initial(self, keys: np.ndarray, imposed: np.ndarray | None) -> np.ndarray:
        """(network, parameter) as the module draws them, or as `imposed` for those that learn."""
        modules = (self._tensors(self._build(int(key))).values() for key in keys)
        own = np.array([np.concatenate([each.detach().numpy().ravel() for each in tensors]) for tensors in modules])
        return own if imposed is None else np.where(self.learned(), imposed, own)

    def learned(self) -> np.ndarray:
        tensors = self._tensors(self.module).values()
        return np.repeat([each.requires_grad for each in tensors], [each.numel() for each in tensors])

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        return self.model.tensors(flat)

    def start(self, flat: np.ndarray, keys: np.ndarray, fresh: bool) -> list[np.ndarray]:
        self.seed = int(keys[0])
        return self.split(flat)

    def _call(self, tensors: list[Tensor], x: Tensor, control: Tensor) -> list[Tensor]:
        """From (pattern, unit) to each hidden layer and then the outputs' net input, each as (pattern, unit)."""
        shape, self._entered = self.model.input_shape, []
        if x.device != self._device:  # its masks and indices are not among the tensors
            self.module, self._device = self.module.to(x.device), x.device
        beside = control.view(len(x), *[1] * (len(shape) - 1), control.shape[1]).expand(-1, *shape[:-1], -1)
        patterns = torch.cat([x.view(-1, *shape), beside], dim=-1)
        ready_made = type(self.module).__module__.startswith("torch.")
        with blaming(self.model.make.function if ready_made else type(self.module).forward):
            result: Any = torch.func.functional_call(self.module, dict(zip(self.names, tensors)), (patterns,))
            net, *hidden = result if isinstance(result, tuple) else (result, (self._entered or [patterns])[-1])
            if not isinstance(net, Tensor) or net.shape != (len(x), self.model.outputs):
                given = tuple(net.shape) if isinstance(net, Tensor) else type(net).__name__
                raise InputError(f"{self.model.make} must return the shape {len(x), self.model.outputs}, not {given}")
            return [*(each.reshape(len(x), -1) for each in hidden), net]

    def forward(self, parameters: list[Tensor], x: Tensor, control: Tensor, noise: list[Tensor] | None = None) -> Pass:
        self.seed, x = self.seed + 1, x.expand(-1, control.shape[1], -1, -1)
        controls = control[0, :, None].expand(-1, x.shape[2], -1).flatten(0, 1)
        with _seeded(self.seed, x.device) if self._draws else contextlib.nullcontext():
            net = self._call([each[0] for each in parameters], x[0].flatten(0, 1), controls)[-1]
        return Pass([net.view(*x.shape[:3], -1)], [], [])

    @torch.no_grad()
    def activity(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray, device: torch.device) -> Tensors:
        """In the module's `eval` mode. The drive is the outputs' whole net input."""
        x = tensor(np.tile(stimuli, (len(controls), 1)), device)
        control = tensor(controls.repeat(len(stimuli), axis=0), device)
        self.module.eval()
        with _seeded(0, device) if self._draws else contextlib.nullcontext():
            found = [self._call([tensor(each, device) for each in self.split(row)], x, control) for row in flat]
        *hidden, net = (torch.stack(each).view(len(flat), len(controls), len(stimuli), -1) for each in zip(*found))
        return hidden, net, self.outputs(net)
