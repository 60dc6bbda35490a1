"""The engines. Each says why it cannot run a description, which batch together, what they cost, and trains them."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from curricula import Environment, InputError, checks
from simnet.engines import costs, numba, torch
from simnet.learning.cohort import Cohort, Outcome
from simnet.model.networks import Networks
from simnet.model.ports import Ports
from simnet.runtime import devices, threads

Progress = Callable[[int], None] | None
_LARGE_BATCH, _LARGE_NETWORK = 32, 200_000
"""From these sizes together, a GPU beats the Numba engine. On a CPU that engine is the faster at any size."""
_LARGE_STEP = 200_000
"""From so many weights times patterns in a batch, PyTorch is faster on a GPU than on a CPU."""


class Engine(Protocol):
    """What the modules `numba` and `torch` each provide."""

    def refusal(self, cohort: Cohort, device: str | None) -> str | None: ...

    def batch_key(self, env: Environment, cohort: Cohort) -> Hashable: ...

    def seconds_per_network(self, env: Environment, cohort: Cohort) -> float: ...

    def draw_key(self, env: Environment, cohort: Cohort) -> Hashable: ...

    def draws_at_once(self, env: Environment, cohort: Cohort, device: str, share: int) -> int: ...

    def train(
        self,
        env: Environment,
        cohorts: Sequence[Cohort],
        workers: int,
        device: str,
        progress: Progress,
        draws: Sequence[Environment] = (),
    ) -> Outcome: ...


ENGINES: dict[str, Engine] = {"numba": numba, "torch": torch}


def choose(cohort: Cohort, engine: str | None, device: str | None) -> str:
    """The engine for a cohort on a device, after checking that it can run all that is asked."""
    devices.check(device)
    if engine is None:
        # One pattern at a time is hundreds of times slower in PyTorch, so a mere option does not send it there.
        asked = (cohort, device) if cohort.rule.batch > 1 else (replace(cohort, record_every=None), None)
        engine = "torch" if numba.refusal(*asked) else "numba"
    if cause := ENGINES[checks.one_of("engine", engine, ENGINES)].refusal(cohort, device):
        raise InputError(cause)
    return engine


def gains_from_gpu(env: Environment, cohort: Cohort, engine: str | None) -> bool:
    """Whether its steps are large enough to take a GPU unasked."""
    chosen, batch, size = choose(cohort, engine, None), cohort.rule.batch, cohort.model(env).size
    if chosen == "torch":
        return batch * size >= _LARGE_STEP
    return engine is None and batch >= _LARGE_BATCH and size >= _LARGE_NETWORK


def place(env: Environment, cohort: Cohort, engine: str | None, device: str | None) -> tuple[str, str]:
    """The engine and the device on this machine, of which either may be named."""
    choose(cohort, engine, device)
    device = devices.resolve(device) if device or gains_from_gpu(env, cohort, engine) else devices.CPU
    return choose(cohort, engine, device), device


def batch_key(env: Environment, cohort: Cohort, engine: str) -> Hashable:
    """Cohorts for which this is equal can go into one call of `train`."""
    model = cohort.full.model(env)
    return (
        engine,
        model,
        cohort.rule.targets,
        cohort.measures,
        cohort.keep_trials,
        ENGINES[engine].batch_key(env, cohort),
    )


def train(
    env: Environment,
    cohorts: Sequence[Cohort],
    engine: str = "numba",
    workers: int | None = None,
    device: str = devices.CPU,
    progress: Progress = None,
) -> Outcome:
    """Train cohorts of one `batch_key` in one batch. Their networks come back in order."""
    workers = threads.resolve_workers(workers)
    if env.source:
        return _in_own_environments(env, cohorts, engine, workers, device, progress)
    if cohorts[0].measures:
        return _with_own_measures(env, cohorts, engine, workers, device, progress)
    return _without_diverged(ENGINES[engine].train(env, cohorts, workers, device, progress))


def _without_diverged(outcome: Outcome) -> Outcome:
    if outcome.diverged.any():  # the phase in which a network diverged has no meaningful numbers
        outcome.weights[outcome.diverged] = np.nan
        lost = outcome.diverged[outcome.network] & (outcome.phase == outcome.phase[outcome.last][outcome.network])
        outcome.values[lost] = outcome.snapshots[lost[outcome.kept]] = np.nan
    return outcome


def keeping_weights(env: Environment, cohort: Cohort, engine: str) -> list[Cohort]:
    """The cohort in pieces whose weights at every record fit in memory. Stacks, and so rounding, stay the same."""
    cohort = replace(cohort, keep_weights=True, measures=())
    step = costs.networks_at_once(env, cohort) if engine == "numba" else len(cohort)
    return [cohort.between(first, first + step) for first in range(0, len(cohort), step)]


def _with_own_measures(
    env: Environment, cohorts: Sequence[Cohort], engine: str, workers: int, device: str, progress: Progress
) -> Outcome:
    parts: list[Outcome] = []
    for cohort in cohorts:
        for piece in keeping_weights(env, cohort, engine):
            parts.append(_measured(env, cohort, train(env, [piece], engine, workers, device), device))
            if progress:
                progress(sum(len(each.weights) for each in parts))
    return Outcome.join(parts)


def _measured(env: Environment, cohort: Cohort, outcome: Outcome, device: str) -> Outcome:
    """A user's measures are taken afterwards, from the weights at every record."""
    sound = np.isfinite(outcome.values[:, 0, 0])
    own = np.full((*outcome.values.shape[:2], len(cohort.measures)), np.nan, np.float32)
    networks = Networks(cohort.model(env, device), Ports.of(env), outcome.snapshots[sound])
    own[sound] = networks.measure(env, cohort.rule.targets, cohort.measures, outcome.epoch[sound])
    kept = slice(None if cohort.keep_weights else 0)
    return replace(
        outcome,
        values=np.concatenate([outcome.values, own], axis=2),
        measures=cohort.measure_names,
        kept=outcome.kept[kept],
        snapshots=outcome.snapshots[kept].copy(),
    )


def _in_own_environments(
    env: Environment, cohorts: Sequence[Cohort], engine: str, workers: int, device: str, progress: Progress
) -> Outcome:
    """Each thread draws a few networks' environments, and trains them while the others draw."""
    count, finished = sum(map(len, cohorts)), []
    workers = devices.at_once(device, workers)
    size = max(1, min(ENGINES[engine].draws_at_once(env, _keeping(c), device, -(-count // workers)) for c in cohorts))

    def work(cohort: Cohort) -> list[Outcome]:
        parts, first = [], 0
        for _, alike in itertools.groupby(
            map(env.drawn, cohort.keys), lambda draw: ENGINES[engine].draw_key(draw, cohort)
        ):
            draws = list(alike)
            piece, first = _keeping(cohort.between(first, first + len(draws))), first + len(draws)
            outcome = _without_diverged(ENGINES[engine].train(env, [piece], 1, device, None, draws))
            if cohort.measures:
                each = (_measured(draw, cohort, outcome.between(i, i + 1), device) for i, draw in enumerate(draws))
                outcome = Outcome.join(list(each))
            parts.append(
                replace(
                    outcome,
                    constant_sse=np.array(
                        [cohort.full.output.constant_sse(draw, cohort.rule.targets) for draw in draws]
                    ),
                )
            )
            finished.append(len(draws))
        return parts

    pieces = [cohort.between(first, first + size) for cohort in cohorts for first in range(0, len(cohort), size)]
    with threads.serial_libraries:
        parts = threads.in_parallel(work, pieces, workers, (lambda: progress(sum(finished))) if progress else None)
    return Outcome.join(list(itertools.chain(*parts)))


def _keeping(cohort: Cohort) -> Cohort:
    """With the weights that a user's measures will need."""
    return replace(cohort, keep_weights=True, measures=()) if cohort.measures else cohort
