"""A stack's update: from its formula, or by PyTorch's fused Adam where that makes the same one."""

import torch
from torch import Tensor

from simnet.formulas import Formula
from simnet.learning.rules import Rule
from simnet.learning.update import Update
from simnet.model.stacks.base import TORCH


class ByFormula:
    """Any update. `plastic` has a mask for each tensor, or `None` where all of it learns.

    All that a step changes is changed in place and on the device, so that a graph can replay it.
    """

    def __init__(self, update: Update, parameters: list[Tensor]) -> None:
        self.update, self.parameters, self.steps = update, parameters, parameters[0].new_zeros((), dtype=torch.int64)
        self.state = [{name: torch.zeros_like(each) for name in update.state} for each in parameters]

    def enter(self, rule: Rule, rates: list[float], plastic: list[Tensor | None]) -> None:
        """Take a phase's settings, with a rate for each tensor."""
        self.settings = {name: TORCH["number"](self.update.setting(rule, name)) for name in self.update.settings}
        self.rates, self.plastic = list(map(TORCH["number"], rates)), plastic
        self.steps *= not rule.restart
        for state, mask in zip(self.state, plastic):
            for name in self.update.optimiser_state:
                state[name] = state[name] * (not rule.restart) * (1 if mask is None else mask)

    def _evaluate(self, formula: Formula, i: int, given: dict[str, Tensor]) -> None:
        own = {"value": self.parameters[i], "rate": self.rates[i], "step": self.steps.float()}
        own["layer"] = TORCH["number"](1 + i // 2)
        results = formula.evaluate(TORCH, {**self.settings, **self.state[i], **own, **given})
        places = self.state[i] | {"value": self.parameters[i]}
        old = set(map(id, places.values()))  # one result may be another's place, which is about to change
        for name, each in {name: each.clone() if id(each) in old else each for name, each in results.items()}.items():
            (places[name].copy_ if each.ndim else places[name].fill_)(each)

    @torch.no_grad()
    def step(self, local: list[dict[str, Tensor]]) -> None:
        """`local` has each tensor's `pre` and `post`, if the formula reads them."""
        self.steps += 1
        for i, (parameter, mask) in enumerate(zip(self.parameters, self.plastic)):
            if parameter.grad is not None:
                given = {"gradient": parameter.grad, **(local[i] if local else {})}
                if mask is None:
                    self._evaluate(self.update.step, i, given)
                else:
                    self._evaluate(self.update.masked(self.update.step), i, given | {"plastic": mask})

    @torch.no_grad()
    def hebbian_step(self, local: list[dict[str, Tensor]]) -> None:
        """After `step`, with each tensor's `drive` as well."""
        for i, mask in enumerate(self.plastic):
            formula = self.update.hebbian if mask is None else self.update.masked(self.update.hebbian)
            self._evaluate(formula, i, local[i] | ({} if mask is None else {"plastic": mask}))

    @torch.no_grad()
    def hook(self, formula: Formula, fisher: list[Tensor] | None = None) -> None:
        """Set the remedies' state."""
        for i in range(len(self.parameters)):
            self._evaluate(formula, i, {"fisher": fisher[i]} if fisher else {})


class FusedAdam:
    """Adam with or without L2, in one pass over each tensor."""

    def __init__(self, update: Update, parameters: list[Tensor]) -> None:
        self.update, self.parameters = update, parameters
        groups = [{"params": [each]} for each in parameters]
        self.adam = torch.optim.Adam(groups, fused=True, capturable=not parameters[0].is_cpu)

    def enter(self, rule: Rule, rates: list[float], plastic: list[Tensor | None]) -> None:
        """As `ByFormula.enter`."""
        if rule.restart:
            self.adam.state.clear()
        beta2, epsilon = (self.update.setting(rule, name) for name in ("beta2", "epsilon"))
        common = self.adam.param_groups[0] | {"weight_decay": rule.l2, "betas": (rule.momentum, beta2), "eps": epsilon}
        by_rate = {rate: [each for each, own in zip(self.parameters, rates) if own == rate] for rate in rates}
        self.adam.param_groups = [common | {"params": own, "lr": rate} for rate, own in by_rate.items()]
        self.frozen = [(each, mask, each.clone()) for each, mask in zip(self.parameters, plastic) if mask is not None]

    @torch.no_grad()
    def step(self, local: list[dict[str, Tensor]]) -> None:
        """As `ByFormula.step`."""
        self.adam.step()
        for parameter, plastic, values in self.frozen:
            if state := self.adam.state.get(parameter):
                parameter.copy_(torch.where(plastic, parameter, values))
                state["exp_avg"].mul_(plastic)
                state["exp_avg_sq"].mul_(plastic)

    def hook(self, formula: Formula, fisher: list[Tensor] | None = None) -> None:
        """It has no remedy with a state."""

    def hebbian_step(self, local: list[dict[str, Tensor]]) -> None:
        """It has no remedy with one."""


def optimiser(update: Update, parameters: list[Tensor]) -> ByFormula | FusedAdam:
    """The fastest that makes this update."""
    fused = update.optimiser.specialisation == "adam" and all(each == "l2" for each in update.remedies)
    return (FusedAdam if fused else ByFormula)(update, parameters)
