"""An environment on a device, and the batches of an epoch."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from curricula import Environment, InputError
from simnet.learning.cohort import Cohort
from simnet.learning.rules import Adam
from simnet.learning.syllabus import Stage, Syllabus
from simnet.model.measures import bounds
from simnet.model.stacks.dense import tensor
from simnet.runtime import streams


class Lessons:
    """Looks up lessons, which come as (network, context, sample) with one context along each row of samples."""

    def __init__(self, syllabus: Syllabus, reading: str | None, device: torch.device) -> None:
        """`reading` is that of Backprop's targets, or `None` for Adam, which learns the targets as they stand."""
        env = self.env = syllabus.env
        contexts = [context for context, _ in syllabus.views]
        with warnings.catch_warnings():  # the arrays are read-only, and nothing here writes to them
            warnings.simplefilter("ignore")
            self.inputs = torch.from_numpy(env.stimuli).to(device)
            self.answers = torch.from_numpy(env.answers if env.cued else env.wanted(0)[:, None]).to(device)
        self.controls, self.routes = tensor(env.controls[contexts], device), tensor(env.routes[contexts], device)
        self.taught = self.limits = None
        if reading:
            limits = [bounds(env, env.wanted(context), env.taught(tasks), reading) for context, tasks in syllabus.views]
            self.limits = [tensor(np.concatenate(each), device) for each in zip(*limits)]
        elif not env.cued:
            self.taught = tensor(np.concatenate([env.taught(tasks) for _, tasks in syllabus.views]), device)

    def stimuli(self, lessons: Tensor) -> tuple[Tensor, Tensor]:
        rows, views = lessons % len(self.env), lessons[:, :, 0] // len(self.env)
        return self.inputs.index_select(0, rows.flatten()).unflatten(0, rows.shape), self.controls[views]

    def loss(self, lessons: Tensor, outputs: Tensor, arrange: Callable[[Tensor], Tensor]) -> Tensor:
        """Summed over networks, patterns and outputs."""
        if self.limits:
            low, high = (limit[lessons] for limit in self.limits)
            return 0.5 * (outputs.detach().clamp(low, high) - outputs).square().sum()
        rows, routes = lessons % len(self.env), self.routes[lessons // len(self.env)]
        chosen = rows[..., None] * self.answers.shape[1] + routes.clamp(min=0)
        wanted = self.answers.flatten(0, 1).index_select(0, chosen.flatten()).mul_((routes >= 0).view(-1, 1))
        wanted = arrange(wanted.view(*lessons.shape, -1))
        if self.taught is not None:
            wanted = torch.where(self.taught[lessons], wanted, outputs.detach())
        return F.smooth_l1_loss(outputs, wanted, reduction="sum")


def batches(env: Environment, stage: Stage, cohort: Cohort, epoch: int, sample: int) -> np.ndarray:
    """An epoch's lessons as (step, network, context, sample). The epoch's first ones fill up its last batch."""
    rule, entries, offsets = stage.rule, stage.teaching.entries, np.zeros(1, np.int64)
    if isinstance(rule, Adam) and env.cued:
        if stage.phase.share < 1:
            raise InputError("in a cued environment, Adam splits batches evenly among contexts, so share must be 1")
        offsets = np.array(stage.teaching.views) * len(env)
        entries = np.full((max(len(env), len(offsets)), 3), -1, np.int32)
        entries[:, 0] = np.arange(len(entries)) % len(env)
    order = np.empty((len(cohort), len(entries)), np.int32)
    for key, clock, row in zip(cohort.keys, cohort.starts, order):
        count = streams.fill_epoch(key, clock + epoch, clock + sample, entries, stage.quotas.copy(), rule.shuffle, row)
    samples = max(1, min(rule.batch if isinstance(rule, Adam) else 1, count) // len(offsets))
    filled = np.arange(count + -count % (samples * len(offsets))) % count
    lessons = order[:, filled].reshape(len(cohort), -1, len(offsets), samples)
    return lessons.swapaxes(0, 1) + offsets[:, None]
