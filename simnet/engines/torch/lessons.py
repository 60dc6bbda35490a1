"""An environment on a device, or a draw of it for each network of a stack."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from curricula import Routing
from simnet.learning.syllabus import Syllabus
from simnet.model.outputs import Output
from simnet.model.stacks.base import Stack, tensor


class Lessons:
    """Looks up lessons, which come as (network, context, sample) with one context along each row of samples.

    Each draw has a `block` of lessons, after those of the draws before it.
    """

    def __init__(self, syllabi: Sequence[Syllabus], output: Output, targets: str, device: torch.device) -> None:
        env, draws = syllabi[0].env, [each.env for each in syllabi]
        self.env, self.block = env, len(syllabi[0].views) * len(env) * (len(draws) > 1)
        views = [(draw, view) for draw in draws for view in syllabi[0].views]
        contexts = [view.context for _, view in views]
        self.shares_inputs = all(np.may_share_memory(env.stimuli, each.stimuli) for each in draws)
        self.taught = self.limits = self.loss_weights = self.permutations = None
        with warnings.catch_warnings(action="ignore"):  # the arrays are read-only, and nothing here writes to them
            inputs = env.stimuli if self.shares_inputs else np.concatenate([each.stimuli for each in draws])
            self.inputs = torch.from_numpy(inputs).to(device)
            if self.shares_inputs and isinstance(env, Routing):
                self.answers = self.inputs.view(env.answers.shape)
            else:
                self.answers = torch.from_numpy(env.answers if env.cued else env.wanted(0)[:, None]).to(device)
        self.controls, self.routes = tensor(env.controls[contexts], device), tensor(env.routes[contexts], device)
        if env.permutations is not None:
            self.permutations = tensor(env.permutations[contexts].astype(np.int64), device)
        if any(view.loss_weights is not None for _, view in views):
            self.loss_weights = tensor(np.concatenate([view.weights(draw) for draw, view in views], dtype="f4"), device)
        if output.grouped or output.recodes(env, targets) or len(draws) > 1 or env.permutations is not None:
            limits = (
                output.limits(env, draw.wanted(view.context), draw.taught(view.tasks), targets) for draw, view in views
            )
            self.limits = [tensor(np.concatenate(each), device) for each in zip(*limits)]
        elif not env.cued:
            self.taught = tensor(np.concatenate([env.taught(view.tasks) for _, view in views]), device)

    def stimuli(self, lessons: Tensor, repeats: bool, shown: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Their inputs and their control units. `shown` (network, trial, unit) has both, to take in place of theirs.

        Where each context `repeats` the same patterns, the inputs have one context that stands for all.
        """
        views, lessons = lessons[:, :, 0] // len(self.env), lessons[:, :1] if repeats else lessons
        rows = lessons % len(self.env)
        rows = rows if self.shares_inputs else rows + lessons // self.block * len(self.env)
        x, control = self.inputs.index_select(0, rows.flatten()).unflatten(0, rows.shape), self.controls[views]
        if shown is not None:
            x, control = shown[..., : x.shape[3]].reshape(x.shape).contiguous(), shown[:, :: x.shape[2], x.shape[3] :]
        return x if self.permutations is None else x.gather(
            3, self.permutations[views][:, :, None].expand_as(x)
        ), control

    def targets(self, lessons: Tensor, outputs: Tensor, stack: Stack) -> Tensor:
        """An output that has no error is its own target. Plain ones are looked up by route, since images are large."""
        if self.limits:
            low, high = (stack.arrange(limit[lessons]) for limit in self.limits)
            return outputs.clamp(low, high)
        rows, routes = lessons % len(self.env), self.routes[lessons // len(self.env)]
        chosen = rows[..., None] * self.answers.shape[1] + routes.clamp(min=0)
        wanted = self.answers.flatten(0, 1).index_select(0, chosen.flatten()).mul_((routes >= 0).view(-1, 1))
        wanted = stack.arrange(wanted.view(*lessons.shape, -1))
        return wanted if self.taught is None else torch.where(stack.arrange(self.taught[lessons]), wanted, outputs)
