"""An environment on a device, and the batches of an epoch."""

import warnings

import numpy as np
import torch
from torch import Tensor

from curricula import Environment
from simnet.learning.cohort import Cohort
from simnet.learning.syllabus import Stage, Syllabus
from simnet.model.outputs import Output
from simnet.model.stacks.base import Stack, tensor
from simnet.runtime import streams


class Lessons:
    """Looks up lessons, which come as (network, context, sample) with one context along each row of samples."""

    def __init__(self, syllabus: Syllabus, output: Output, targets: str, device: torch.device) -> None:
        env = self.env = syllabus.env
        self.views = list(syllabus.views)
        contexts = [context for context, _ in self.views]
        with warnings.catch_warnings(action="ignore"):  # the arrays are read-only, and nothing here writes to them
            self.inputs = torch.from_numpy(env.stimuli).to(device)
            self.answers = torch.from_numpy(env.answers if env.cued else env.wanted(0)[:, None]).to(device)
        self.controls, self.routes = tensor(env.controls[contexts], device), tensor(env.routes[contexts], device)
        self.taught = self.limits = None
        if output.grouped or (output.squashed and targets != "plain" and env.binary.any()):
            limits = [output.limits(env, env.wanted(at), env.taught(tasks), targets) for at, tasks in self.views]
            self.limits = [tensor(np.concatenate(each), device) for each in zip(*limits)]
        elif not env.cued:
            self.taught = tensor(np.concatenate([env.taught(tasks) for _, tasks in self.views]), device)

    def stimuli(self, lessons: Tensor) -> tuple[Tensor, Tensor]:
        """Their inputs and their control units."""
        rows, views = lessons % len(self.env), lessons[:, :, 0] // len(self.env)
        return self.inputs.index_select(0, rows.flatten()).unflatten(0, rows.shape), self.controls[views]

    def targets(self, lessons: Tensor, outputs: Tensor, stack: Stack) -> Tensor:
        """An output that has no error is its own target. Plain ones are looked up by route, since images are large."""
        if self.limits:
            low, high = (stack.arrange(limit[lessons]) for limit in self.limits)
            return outputs.clamp(low, high)
        rows, routes = lessons % len(self.env), self.routes[lessons // len(self.env)]
        chosen = rows[..., None] * self.answers.shape[1] + routes.clamp(min=0)
        wanted = self.answers.flatten(0, 1).index_select(0, chosen.flatten()).mul_((routes >= 0).view(-1, 1))
        wanted = stack.arrange(wanted.view(*lessons.shape, -1))
        return wanted if self.taught is None else torch.where(self.taught[lessons], wanted, outputs)


def epoch_order(stage: Stage, cohort: Cohort, epoch: int, sample: int) -> np.ndarray:
    """An epoch's lessons, as (network, lesson)."""
    entries, offsets = stage.teaching.entries, stage.teaching.offsets
    order = np.empty((len(cohort), len(entries) + stage.batch), np.int32)
    for key, clock, row in zip(cohort.keys, cohort.starts, order):
        quotas = stage.quotas.copy()
        count = streams.fill_epoch(key, clock + epoch, clock + sample, entries, quotas, stage.rule.shuffle, row)
        count = streams.share_out(row, count, stage.batch, offsets) if len(offsets) else count
    return order[:, :count]


def batches(env: Environment, stage: Stage, order: Tensor) -> list[Tensor]:
    """Each as (network, context, sample)."""
    contexts = len(stage.teaching.offsets) or (-1 if env.cued else 1)
    return [each.reshape(len(order), contexts, 1 if contexts < 0 else -1) for each in order.split(stage.batch, dim=1)]
