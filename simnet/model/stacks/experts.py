"""A stack of mixtures of experts."""

import itertools
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from simnet.model.stacks.base import Pass, Stack, Tensors

if TYPE_CHECKING:
    from simnet.model.experts import Mixture


class MixtureStack(Stack):
    """Its outputs are (network, context, sample, expert, output), and the gate's net input comes before them."""

    model: "Mixture"

    def __init__(self, model: "Mixture") -> None:
        self.model, self.experts = model, [each.stack() for each in model.experts]
        self.widest = sum(each.widest for each in self.experts)

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        own, gate = self.model.split(flat)
        return [*(part for expert, each in zip(self.experts, own) for part in expert.split(each)), gate]

    def forward(self, parameters: list[Tensor], x: Tensor, control: Tensor, noise: list[Tensor] | None = None) -> Pass:
        rest, nets = iter(parameters), []
        for expert in self.experts:
            own = list(itertools.islice(rest, 2 * len(expert.model.shape.blocks)))
            nets.append(expert.forward(own, x, control).nets[-1])
        return Pass([self.model.gate_input(next(rest), x, control), torch.stack(nets, -2)], [], [])

    def arrange(self, targets: Tensor) -> Tensor:
        return targets.unsqueeze(-2)

    def answer(self, done: Pass, outputs: Tensor) -> Tensor:
        return (outputs * done.nets[0].detach().softmax(-1)[..., None]).sum(-2, keepdim=True)

    def send_back(self, done: Pass, delta: Tensor, outputs: Tensor, targets: Tensor, weight: Tensor | float) -> None:
        gate, competition = done.nets[0].detach(), self.model.competition
        shares = (gate - competition / 2 * (targets - outputs).square().sum(-1)).softmax(-1)
        to_gate = ((shares - gate.softmax(-1))[..., None] * weight)[..., 0] / competition
        torch.autograd.backward(done.nets, [to_gate, delta * shares[..., None]])

    def activity(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray, device: torch.device) -> Tensors:
        own = zip(self.experts, self.model.split(flat)[0])
        parts = [expert.activity(each, stimuli, controls, device) for expert, each in own]
        return self.model.mixed(parts, self.model.gates(flat, stimuli, controls))  # type: ignore[return-value]
