"""An environment on a device, and the batches of an epoch."""

import warnings

import numpy as np
import torch
from torch import Tensor

from curricula import Environment, Phase
from simnet.learning import schedules
from simnet.learning.cohort import Cohort
from simnet.learning.syllabus import Stage, Syllabus
from simnet.model.outputs import Output
from simnet.model.stacks.base import Stack, tensor
from simnet.runtime import streams


class Lessons:
    """Looks up lessons, which come as (network, context, sample) with one context along each row of samples."""

    def __init__(self, syllabus: Syllabus, output: Output, targets: str, device: torch.device) -> None:
        env = self.env = syllabus.env
        self.syllabus, self.views = syllabus, list(syllabus.views)
        contexts = [view.context for view in self.views]
        with warnings.catch_warnings(action="ignore"):  # the arrays are read-only, and nothing here writes to them
            self.inputs = torch.from_numpy(env.stimuli).to(device)
            self.answers = torch.from_numpy(env.answers if env.cued else env.wanted(0)[:, None]).to(device)
        self.controls, self.routes = tensor(env.controls[contexts], device), tensor(env.routes[contexts], device)
        self.taught = self.limits = self.loss_weights = None
        if any(view.loss_weights is not None for view in self.views):
            self.loss_weights = tensor(np.concatenate([view.weights(env) for view in self.views], dtype="f4"), device)
        if output.grouped or output.recodes(env, targets):
            limits = [output.limits(env, env.wanted(at), env.taught(tasks), targets) for at, tasks, _ in self.views]
            self.limits = [tensor(np.concatenate(each), device) for each in zip(*limits)]
        elif not env.cued:
            self.taught = tensor(np.concatenate([env.taught(tasks) for _, tasks, _ in self.views]), device)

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


class Orders:
    """A stack's trials, epoch by epoch, as the Numba engine draws them."""

    def __init__(self, cohort: Cohort, syllabus: Syllabus) -> None:
        self.cohort, self.syllabus, self.tasks = cohort, syllabus, np.zeros(len(cohort), np.int64)
        self.cues: np.ndarray | None = None
        """Each network's inputs and then control units, on its last trial."""

    def epoch(self, stage: Stage, epoch: int, start: int, measures: np.ndarray) -> np.ndarray:
        """Its lessons, as (network, lesson), in a stage that began at the epoch `start`."""
        entries, offsets, odds = stage.teaching.entries, stage.teaching.offsets, stage.teaching.odds
        order = np.empty((len(self.cohort), 2 * len(entries) + len(odds.tasks) + stage.batch), np.int32)
        count, sample = len(entries), epoch if stage.phase.resample else start
        for n, (key, clock, row) in enumerate(zip(self.cohort.keys, self.cohort.starts, order)):
            if len(odds.tasks):
                task = self.tasks[n] if epoch > start else -1
                if stage.phase.adaptive:
                    task = schedules.worst(odds, measures[n], *stage.adapts_to)
                    count = odds.tasks[task, 1] - odds.tasks[task, 0]
                self.tasks[n] = schedules.fill_drawn(
                    key, clock + epoch, entries, odds, task, count, stage.shuffles, row
                )
                continue
            count = streams.fill_epoch(
                key, clock + epoch, clock + sample, entries, stage.quotas.copy(), stage.shuffles, row
            )
            count = streams.share_out(row, count, stage.batch, offsets) if len(offsets) else count
        return order[:, :count]

    def present(self, phase: Phase, lessons: np.ndarray) -> np.ndarray | None:
        """In a sluggish phase, these lessons' inputs and control units, as (network, trial, unit)."""
        env, contexts = self.syllabus.env, np.array([view.context for view in self.syllabus.views])
        views, rows = np.divmod(lessons if phase.sluggish else lessons[:, -1:], len(env))
        shown = np.concatenate([env.stimuli[rows], env.controls[contexts[views]]], axis=2)
        lagging = [*self.syllabus.cues(phase), *range(env.n_inputs, shown.shape[2])]
        for trial in shown.swapaxes(0, 1):
            if self.cues is not None:
                trial[:, lagging] = schedules.lag(trial[:, lagging], self.cues[:, lagging], np.float32(phase.sluggish))
            self.cues = trial
        return shown if phase.sluggish else None


def batches(env: Environment, stage: Stage, order: Tensor) -> list[Tensor]:
    """Each as (network, context, sample)."""
    even, split = len(stage.teaching.offsets), order.split(stage.batch, dim=1)
    if not env.cued:
        return [each[:, None] for each in split]
    return [
        each.reshape(len(order), even if even and not each.shape[1] % even else each.shape[1], -1) for each in split
    ]
