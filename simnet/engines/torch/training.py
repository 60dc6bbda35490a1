"""Takes stacks of networks through their stages."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from curricula import Environment
from simnet.engines.torch.learner import Learner
from simnet.engines.torch.lessons import Lessons
from simnet.engines.torch.memories import Memories
from simnet.engines.torch.orders import Order, batches
from simnet.learning.cohort import DIVERGED, Cohort, Outcome, Trials
from simnet.learning.criteria import criterion, meets, standing
from simnet.learning.memory import recall
from simnet.learning.stages import Stage, View
from simnet.learning.syllabus import Syllabus
from simnet.model.networks import Networks
from simnet.model.ports import Ports
from simnet.model.stacks.base import tensor
from simnet.model.stacks.resident import Resident
from simnet.runtime import devices, lanes, threads


def train(
    env: Environment,
    sized: Sequence[tuple[Cohort, int]],
    workers: int,
    device: str,
    progress: Callable[[int], None] | None,
    draws: Sequence[Environment],
) -> Outcome:
    """Each cohort in stacks of its own size. With `draws`, there is one stack."""
    where, views, stacks = torch.device(device := devices.resolve(device)), dict[View, int](), []
    syllabi = [Syllabus(each, views) for each in draws or [env]]
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh pages at every step.
    np.empty(32_000_000, np.uint8)
    for cohort, size in sized:
        courses = [(each, cohort.stages(each)) for each in syllabi]
        for stack in (cohort.between(start, start + size) for start in range(0, len(cohort), size)):
            own = zip(itertools.cycle(courses), stack.keys, stack.starts)
            stacks.append((stack, [Order(*course, key, clock) for course, key, clock in own]))
    with lanes.using(where):
        lessons, finished = Lessons(syllabi, cohort.full.output, cohort.rule.targets, where), []

    def work(stack: tuple[Cohort, list[Order]]) -> Outcome:
        with lanes.using(where):
            outcome = _Training(Learner(stack[0].model(env, device), stack[0], lessons, where), stack[1]).run()
        finished.append(len(stack[0]))
        return outcome

    with threads.serial_libraries:
        tick = (lambda: progress(sum(finished))) if progress else None
        return Outcome.join(threads.in_parallel(work, stacks, devices.at_once(device, workers), tick))


class _Training:
    """One stack's, whose networks take every step together. The first one's stages stand for all in their timing."""

    def __init__(self, learner: Learner, orders: list[Order]) -> None:
        self.learner, self.cohort, self.orders, self.ports = (
            learner,
            learner.cohort,
            orders,
            Ports.of(learner.lessons.env),
        )
        self.times: list[tuple[int, int]] = []
        self.epochs, self.values, self.snapshots = list[np.ndarray](), list[np.ndarray](), list[np.ndarray]()

    def _networks(self) -> Networks:
        return Networks(self.learner.model, self.ports, self.learner.weights())

    def _measure(self) -> np.ndarray:
        networks, targets = self._networks(), self.cohort.rule.targets
        if self.learner.device.type != "cpu":
            networks = Resident.of(networks, self.learner.device)
        with np.errstate(all="ignore"):
            if not self.learner.lessons.block:
                return networks.measure(self.learner.lessons.env, targets)
            return np.concatenate(
                [networks[i].measure(each.syllabus.env, targets) for i, each in enumerate(self.orders)]
            )

    def _record(self, phase: int, within: float | None = None, measures: np.ndarray | None = None) -> None:
        """As an epoch ends, or at a time `within` one."""
        self.times.append((phase, self.learner.presented))
        self.epochs.append(np.array([each.epochs if within is None else within for each in self.orders]))
        self.values.append(self._measure() if measures is None else measures)
        self.snapshots.extend([self.learner.weights()] if self.cohort.keep_weights else [])

    def run(self) -> Outcome:
        learner, stages = self.learner, self.orders[0].stages
        last = np.full(len(self.cohort), len(stages))
        """The phase in which each network diverged."""
        for index, stage in enumerate(stages):
            for order in self.orders:
                order.enter(index)
            learner.memories = self._memories() if stage.rehearses else None
            learner.enter(stage, first=not index)
            before = learner.presented
            with learner.stepper() as step:
                self._learn(index, stage, step)
            last = np.where((np.abs(learner.weights()) < DIVERGED).all(1), last, np.minimum(last, index))
            if self.orders[0].epochs == self.cohort.last_epoch:
                break
            if stage.consolidates and learner.presented > before:
                with np.errstate(all="ignore"):
                    learner.consolidate(self.orders)
        phases, presentations = map(np.array, zip(*self.times))
        network, at = np.nonzero(phases <= last[:, None])
        kept = (
            np.stack(self.snapshots)[at, network] if self.snapshots else np.zeros((0, learner.model.size), np.float32)
        )
        times = (phases[at].astype(np.int32), np.stack(self.epochs)[at, network], presentations[at])
        values = np.stack(self.values)[at, network]
        outcome = Outcome(learner.weights(), last < len(stages), network, *times, values, np.arange(len(kept)), kept)
        return replace(outcome, trials=self._trials(outcome)) if self.cohort.keep_trials else outcome

    def _memories(self) -> Memories:
        networks = self._networks()
        recalls = [
            recall(networks[i], o.syllabus, o.stage, o.key, int(o.clock + o.epochs)) for i, o in enumerate(self.orders)
        ]
        return Memories(recalls, self.learner.device)

    def _learn(self, index: int, stage: Stage, step: Callable[..., None]) -> None:
        learner, cohort, phase, first = self.learner, self.cohort, stage.phase, self.orders[0]
        end, left, measures = min(first.epochs + phase.epochs, cohort.last_epoch), stage.most_trials, None
        while first.epochs < end and left:
            epoch, known = first.epochs, self.values[-1] if measures is None else measures
            if cohort.ignores_epochs(stage):
                lessons = np.array([order.whole_stage() for order in self.orders])
            else:
                lessons = np.array([order.epoch(own)[:left] for order, own in zip(self.orders, known)])
            steps, before = list(self._steps(stage, lessons)), learner.presented
            marks = _marks(epoch, len(steps), cohort.record_every)
            for i, batch in enumerate(steps, 1):
                threads.check_stop()
                step(**batch)
                learner.presented += (size := batch["lessons"][0].numel())
                if cohort.record_trials and learner.presented % cohort.record_trials < size:
                    marks.setdefault(i, epoch + (learner.presented - before) / lessons.shape[1])
                if i in marks and i < len(steps):
                    self._record(index, marks[i])
            left -= lessons.shape[1]
            if phase.has_criterion or phase.adaptive:
                measures = self._measure()
                if phase.has_criterion and meets(*standing(measures, stage.teaching.watched), *criterion(phase))[0]:
                    break
            if first.epochs < end and left and marks.get(len(steps)) == first.epochs:
                self._record(index, measures=measures)
        self._record(index, measures=measures)

    def _steps(self, stage: Stage, lessons: np.ndarray) -> Iterator[dict[str, Tensor]]:
        """The arguments of each step through some lessons (network, trial)."""
        learner, device = self.learner, self.learner.device
        placed = lessons + learner.lessons.block * np.arange(len(lessons))[:, None]
        parts: dict[str, Sequence[Tensor]] = {"lessons": batches(learner.lessons.env, stage, tensor(placed, device))}
        if any(phase.sluggish for phase in self.cohort.curriculum):
            shown = np.array([order.present(stage.phase, own) for order, own in zip(self.orders, lessons)])
            parts |= {"shown": tensor(shown, device).split(stage.batch, 1)} if stage.phase.sluggish else {}
        if learner.memories:
            drawn = learner.memories.drawn(self.cohort.keys, (self.cohort.starts << 31) + learner.presented, lessons)
            parts["recalled"] = tensor(drawn, device).split(stage.batch, 1)
        return (dict(zip(parts, each)) for each in zip(*parts.values()))

    def _trials(self, outcome: Outcome) -> Trials:
        """Up to each network's last record."""
        count, outputs = len(self.cohort), self.learner.lessons.env.n_outputs
        steps = [(np.zeros((count, 0), np.int64), np.zeros((count, 0, outputs), np.float32)), *self.learner.trials]
        lessons, responses = (np.concatenate(each, axis=1) for each in zip(*steps))
        own = enumerate(zip(self.orders, outcome.presentations[outcome.last]))
        parts = [
            Trials.of(o.syllabus, lessons[i, :n] - i * self.learner.lessons.block, responses[i, :n])
            for i, (o, n) in own
        ]
        return Trials(*map(np.concatenate, zip(*parts)))


def _marks(epoch: int, steps: int, every: float | None) -> dict[int, float]:
    """The steps of an epoch that are nearest to the multiples of `every`, with those multiples."""
    if not every:
        return {}
    times = (round(k * every, 9) for k in range(int(epoch / every), int((epoch + 1) / every) + 2))
    return {max(1, round((time - epoch) * steps)): time for time in times if epoch < time <= epoch + 1}
