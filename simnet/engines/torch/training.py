"""Takes stacks of networks through their stages."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from curricula import Environment
from simnet.engines.torch.learner import Learner
from simnet.engines.torch.lessons import Lessons, Orders, batches
from simnet.learning.cohort import DIVERGED, Cohort, Outcome, Trials
from simnet.learning.criteria import criterion, meets, standing
from simnet.learning.syllabus import Stage, Syllabus
from simnet.model.networks import Networks
from simnet.model.ports import Ports
from simnet.model.stacks.base import resolve_device, tensor
from simnet.runtime import threads


def train(
    env: Environment,
    sized: Sequence[tuple[Cohort, int]],
    workers: int,
    device: str | None,
    progress: Callable[[int], None] | None,
) -> Outcome:
    """Each cohort in stacks of its own size."""
    where, syllabus = resolve_device(device), Syllabus(env)
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh pages at every step.
    np.empty(32_000_000, np.uint8)
    stacks = []
    for cohort, size in sized:
        stages = cohort.stages(syllabus)
        stacks += [(cohort.between(start, start + size), stages) for start in range(0, len(cohort), size)]
    lessons, finished = Lessons(syllabus, cohort.full.output, cohort.rule.targets, where), []

    def work(stack: tuple[Cohort, list[Stage]]) -> Outcome:
        outcome = _train_stack(env, Learner(stack[0].model(env, where.type), stack[0], lessons, where), stack[1])
        finished.append(len(stack[0]))
        return outcome

    with threads.serial_libraries:
        tick = (lambda: progress(sum(finished))) if progress else None
        return Outcome.join(threads.in_parallel(work, stacks, workers if where.type == "cpu" else 1, tick))


def _train_stack(env: Environment, learner: Learner, stages: list[Stage]) -> Outcome:
    cohort, ports, every = learner.cohort, Ports.of(env), learner.cohort.record_every
    times: list[tuple[int, float, int]] = []
    values, snapshots = list[np.ndarray](), list[np.ndarray]()
    last = np.full(len(cohort), len(stages))
    """The phase in which each network diverged."""

    def measure() -> np.ndarray:
        with np.errstate(all="ignore"):
            return Networks(learner.model, ports, learner.weights()).measure(env, cohort.rule.targets)

    def record(phase: int, epoch: float, measures: np.ndarray | None = None) -> None:
        times.append((phase, epoch, learner.presented))
        values.append(measure() if measures is None else measures)
        snapshots.extend([learner.weights()] if cohort.keep_weights else [])

    epoch, orders = 0, Orders(cohort, learner.lessons.syllabus)
    for index, stage in enumerate(stages):
        learner.enter(stage, first=not index)
        step, start, phase, measures = learner.stepper(stage), epoch, stage.phase, None
        end, left = int(min(start + phase.epochs, cohort.last_epoch)), stage.most_trials
        while epoch < end and left:
            order = orders.epoch(stage, epoch, start, values[-1] if measures is None else measures)
            taken, before = order[:, :left], learner.presented
            lessons, shown = (
                batches(env, stage, tensor(taken.astype(np.int64), learner.device)),
                orders.present(phase, taken),
            )
            marks = _marks(epoch, len(lessons), every)
            for i, batch in enumerate(lessons, 1):
                threads.check_stop()
                done, size = learner.presented - before, batch[0].numel()
                step(batch, *([] if shown is None else [tensor(shown[:, done : done + size], learner.device)]))
                learner.presented += size
                if cohort.record_trials and learner.presented % cohort.record_trials < size:
                    marks.setdefault(i, epoch + (done + size) / taken.shape[1])
                if i in marks and i < len(lessons):
                    record(index, marks[i])
            epoch, left = epoch + 1, left - taken.shape[1]
            if phase.has_criterion or phase.adaptive:
                measures = measure()
                if phase.has_criterion and meets(*standing(measures, stage.teaching.watched), *criterion(phase))[0]:
                    break
            if epoch < end and left and marks.get(len(lessons)) == epoch:
                record(index, epoch, measures)
        record(index, epoch, measures)
        last = np.where((np.abs(learner.weights()) < DIVERGED).all(1), last, np.minimum(last, index))
        if epoch == cohort.last_epoch:
            break
        if stage.consolidates and epoch > start:
            with np.errstate(all="ignore"):
                learner.consolidate(order)
    phases, epochs, presentations = map(np.array, zip(*times))
    network, at = np.nonzero(phases <= last[:, None])
    kept = np.stack(snapshots)[at, network] if snapshots else np.zeros((0, learner.model.size), np.float32)
    records = (network, phases[at].astype(np.int32), epochs[at], presentations[at], np.stack(values)[at, network])
    outcome = Outcome(learner.weights(), last < len(stages), *records, np.arange(len(kept)), kept)
    return replace(outcome, trials=_trials(learner, outcome)) if cohort.keep_trials else outcome


def _trials(learner: Learner, outcome: Outcome) -> Trials:
    """Up to each network's last record."""
    count, outputs = len(learner.cohort), learner.lessons.env.n_outputs
    steps = [(np.zeros((count, 0), np.int64), np.zeros((count, 0, outputs), np.float32)), *learner.trials]
    lessons, responses = (np.concatenate(each, axis=1) for each in zip(*steps))
    lived = np.arange(lessons.shape[1]) < outcome.presentations[outcome.last, None]
    return Trials.of(learner.lessons.syllabus, lessons[lived], responses[lived])


def _marks(epoch: int, steps: int, every: float | None) -> dict[int, float]:
    """The steps of an epoch that are nearest to the multiples of `every`, with those multiples."""
    if not every:
        return {}
    times = (round(k * every, 9) for k in range(int(epoch / every), int((epoch + 1) / every) + 2))
    return {max(1, round((time - epoch) * steps)): time for time in times if epoch < time <= epoch + 1}
