"""A user's own parts, as a plug-in file would hold them."""

import numpy as np

import curricula
from simnet import plugins


@plugins.activation
def softsign(x, ops):
    return x / (1 + ops.abs(x))


@plugins.loss
def log_cosh(output, target, ops):
    return ops.log(ops.exp(output - target) + ops.exp(target - output))


@plugins.rule(state=["power"])
def rmsprop(w, ops, decay=0.9):
    w.power = decay * w.power + (1 - decay) * w.gradient**2
    return -w.rate * w.gradient / (ops.sqrt(w.power) + 1e-3)


@plugins.rule
def oja(w, ops, eta=0.01):
    return -w.rate * w.gradient + eta * w.post * (w.pre - w.post * w.value)


@plugins.regulariser(name="tether")
class Tether:
    state = ("origin",)

    def start(self, w, ops):
        w.origin = w.value

    def penalty(self, w, ops):
        return (w.value - w.origin) ** 2 / 2


@plugins.environment
def parity(bits: int = 3):
    patterns = np.arange(2**bits)[:, None] >> np.arange(bits) & 1
    return curricula.Environment(patterns, {"odd": patterns.sum(1) % 2, "first": patterns[:, 0]})


@plugins.measure
def bias(outputs, targets):
    return (outputs - targets).mean(axis=(1, 2))


@plugins.diagnostic
def liveliness(case):
    return case.hidden.mean(axis=(1, 2))


@plugins.fitness
def thrifty(lives):
    return lives["connections"]


@plugins.module
def recurrent(inputs, outputs, hidden=6):
    import torch

    class Recurrent(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.cell, self.readout = torch.nn.GRU(inputs, hidden, batch_first=True), torch.nn.Linear(hidden, outputs)

        def forward(self, x):
            return self.readout(self.cell(x.view(len(x), -1, inputs))[0][:, -1])

    return Recurrent()
