"""Stacks of networks in PyTorch, on a CPU or a GPU."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from curricula import Environment
from simnet.engines.torch.learner import Learner
from simnet.engines.torch.lessons import Lessons, batches
from simnet.learning.cohort import DIVERGED, Cohort, Outcome
from simnet.learning.rules import Adam
from simnet.learning.syllabus import Stage, Syllabus
from simnet.model.models import Convolutional, Model, model_of
from simnet.model.networks import Networks
from simnet.model.ports import Ports
from simnet.model.stacks.dense import resolve_device, tensor
from simnet.runtime import threads


def train(
    env: Environment,
    cohorts: Sequence[Cohort],
    workers: int,
    device: str | None,
    progress: Callable[[int], None] | None,
) -> Outcome:
    where, syllabus, rule = resolve_device(device), Syllabus(env), cohorts[0].rule
    model = model_of(env, cohorts[0].full, 0.0, where.type)
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh pages at every step.
    np.empty(32_000_000, np.uint8)
    stacks = []
    for cohort in cohorts:
        stages = syllabus.stages(cohort.architecture, cohort.curriculum, cohort.rule)
        size = stack_size(model, cohort, where)
        stacks += [(cohort.between(start, start + size), stages) for start in range(0, len(cohort), size)]
    material, finished = Lessons(syllabus, None if isinstance(rule, Adam) else rule.targets, where), []

    def work(stack: tuple[Cohort, list[Stage]]) -> Outcome:
        outcome = _train_stack(env, Learner(model, stack[0], material, where), stack[1])
        finished.append(len(stack[0]))
        return outcome

    with threads.serial_libraries:
        tick = (lambda: progress(sum(finished))) if progress else None
        return Outcome.join(threads.in_parallel(work, stacks, workers if where.type == "cpu" else 1, tick))


def stack_size(model: Model, cohort: Cohort, device: torch.device) -> int:
    if any(phase.until_sse is not None or phase.share < 1 for phase in cohort.curriculum):
        return 1  # these networks keep their own time
    floats = 5 * model.size + 12 * model.units * (cohort.rule.batch if isinstance(cohort.rule, Adam) else 1)
    if device.type == "cuda":
        return max(1, torch.cuda.get_device_properties(device).total_memory // (16 * floats))
    return 1 if isinstance(model, Convolutional) else max(1, min(10, 6_000_000 // floats))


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
        times.append((phase, epoch, presented))
        values.append(measure() if measures is None else measures)
        snapshots.extend([learner.weights()] if cohort.keep_weights else [])

    epoch = presented = 0
    for index, stage in enumerate(stages):
        learner.enter(stage)
        step, start, phase, measures = learner.stepper(stage), epoch, stage.phase, None
        for done in range(1, phase.epochs + 1):
            lessons = tensor(batches(env, stage, cohort, epoch, epoch if phase.resample else start), learner.device)
            marks = _marks(epoch, len(lessons), every)
            for i, batch in enumerate(lessons, 1):
                threads.check_stop()
                step(batch)
                presented += batch[0].numel()
                if i in marks and i < len(lessons):
                    record(index, marks[i])
            epoch += 1
            if phase.until_sse is not None:
                measures = measure()
                if not measures[0, np.flatnonzero(stage.teaching.watched), 0].sum(dtype=float) > phase.until_sse:
                    break
            if done < phase.epochs and marks.get(len(lessons)) == epoch:
                record(index, epoch, measures)
        record(index, epoch, measures)
        last = np.where((np.abs(learner.weights()) < DIVERGED).all(1), last, np.minimum(last, index))
    phases, epochs, presentations = map(np.array, zip(*times))
    network, at = np.nonzero(phases <= last[:, None])
    kept = np.stack(snapshots)[at, network] if snapshots else np.zeros((0, learner.model.size), np.float32)
    records = (network, phases[at].astype(np.int32), epochs[at], presentations[at], np.stack(values)[at, network])
    return Outcome(learner.weights(), last < len(stages), *records, np.arange(len(kept)), kept)


def _marks(epoch: int, steps: int, every: float | None) -> dict[int, float]:
    """The steps of an epoch that are nearest to the multiples of `every`, with those multiples."""
    if not every:
        return {}
    times = (round(k * every, 9) for k in range(int(epoch / every), int((epoch + 1) / every) + 2))
    return {max(1, round((time - epoch) * steps)): time for time in times if epoch < time <= epoch + 1}
