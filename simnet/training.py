"""The one way to train: check the description, choose an engine, run it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from curricula import Curriculum, Environment, InputError, Phase, checks
from simnet.engines import numba as numba_engine
from simnet.engines.costs import bytes_per_network, check_memory
from simnet.engines.numba.packing import arrangement
from simnet.learning import defaults, starting
from simnet.learning.cohort import Cohort, Outcome
from simnet.learning.rules import Adam, Backprop, Rule, during, remedies
from simnet.model.architecture import Architecture, Autoencoder
from simnet.model.models import model_of, require_torch
from simnet.model.networks import Networks
from simnet.results.run import Run
from simnet.runtime import streams, threads

_DEFAULT_RULE = Backprop()


def train(
    env: Environment,
    architecture: Architecture | Autoencoder,
    curriculum: Curriculum | Sequence[Phase],
    *,
    rule: Rule = _DEFAULT_RULE,
    replications: int | None = None,
    seed: int = 0,
    first: int = 0,
    workers: int | None = None,
    record_every: float | None = 1,
    weights: Networks | Sequence[tuple[np.ndarray, np.ndarray]] | None = None,
    keep_weights: bool = False,
    engine: str | None = None,
    device: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> Run:
    """Train `replications` networks: one by default, or as many as `weights` holds.

    Replication k depends on `seed` and k alone, and `first` is the k to start from.
    `record_every` is in epochs, and `None` records the ends of phases only. The PyTorch engine takes fractions.
    `weights` goes on from an earlier `run.weights` or from loaded networks, with their scales and lesions.
    `keep_weights` keeps the weights at every record, which spares `diagnose(run, along=True)` a replay.
    `engine` is "numba" or "torch", and by default the one that suits the rule. `device` is "cpu" or "cuda".
    `progress` is called now and then with the count of networks that have finished.
    """
    checks.kinds(
        "simnet.train",
        env=(env, Environment),
        architecture=(architecture, Architecture | Autoencoder),
        rule=(rule, Rule),
        progress=(progress or print, Callable),
    )
    curriculum = curriculum if isinstance(curriculum, Curriculum) else Curriculum(curriculum)
    record_every = None if record_every is None else checks.number("record_every", record_every, 1e-4)
    cohort = Cohort(architecture, curriculum, rule, np.zeros(0, np.uint64), record_every, keep_weights)
    engine, env, start = choose_engine(cohort, engine, device), defaults.scaled(env, rule), None
    if weights is not None:
        env, start = starting.start_from(weights, env, model_of(env, cohort.full, rule.clip, device))
    count = checks.integer("replications", (len(start) if start else 1) if replications is None else replications, 1)
    check_memory(count * bytes_per_network(env, cohort), "lower replications, or raise record_every")
    curriculum, rule = defaults.with_rates(env, architecture, curriculum, rule)
    keys = streams.keys(seed, np.arange(count) + checks.integer("first", first))
    cohort = replace(cohort, curriculum=curriculum, rule=rule, keys=keys)
    cohort = starting.going_on(env, cohort, start) if start else cohort
    return Run(env, cohort, train_cohorts(env, [cohort], engine, workers, device, progress), engine, device, first)


def suits_numba(architecture: Architecture | Autoencoder, rule: Rule) -> bool:
    logistic = isinstance(architecture, Architecture) and architecture.activation == "logistic"
    return logistic and isinstance(rule, Backprop)


def choose_engine(cohort: Cohort, engine: str | None, device: str | None) -> str:
    """The engine for a cohort, after checking that it can run all that is asked."""
    rule, architecture = cohort.rule, cohort.architecture
    checks.one_of("device", device or "cpu", ("cpu", "cuda"))
    natural = "numba" if suits_numba(architecture, rule) else "torch"
    if checks.one_of("engine", engine or natural, ("numba", "torch")) == "numba":
        if natural != "numba":
            raise InputError("the Numba engine runs Backprop on logistic units: use engine 'torch'")
        if device == "cuda":
            raise InputError("the Numba engine runs on the CPU: leave out device, or use engine 'torch'")
        if cohort.record_every and cohort.record_every % 1:
            raise InputError(f"record_every must be whole epochs on the Numba engine, not {cohort.record_every}")
        return "numba"
    require_torch()
    for phase in cohort.curriculum:
        if used := remedies(during(rule, phase)):
            raise InputError(f"{used[0]} runs on the Numba engine only, with logistic units")
    if isinstance(architecture, Autoencoder) and not isinstance(rule, Adam):
        raise InputError("an autoencoder needs the rule Adam")
    return "torch"


def batch_key(env: Environment, cohort: Cohort, engine: str) -> Hashable:
    """Cohorts for which this is equal can go into one call of `train_cohorts`."""
    model = model_of(env, cohort.full, 0.0, None)
    return engine, model, cohort.rule.targets, arrangement(env, cohort) if engine == "numba" else None


def train_cohorts(
    env: Environment,
    cohorts: Sequence[Cohort],
    engine: str = "numba",
    workers: int | None = None,
    device: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> Outcome:
    """Train cohorts of one `batch_key` in one batch. Their networks come back in order."""
    workers = threads.resolve_workers(workers)
    if engine == "numba":
        outcome = numba_engine.train(env, cohorts, workers, progress)
    else:
        from simnet.engines import torch as torch_engine

        outcome = torch_engine.train(env, cohorts, workers, device, progress)
    if outcome.diverged.any():  # the phase in which a network diverged has no meaningful numbers
        outcome.weights[outcome.diverged] = np.nan
        lost = outcome.diverged[outcome.network] & (outcome.phase == outcome.phase[outcome.last][outcome.network])
        outcome.values[lost] = outcome.snapshots[lost[outcome.kept]] = np.nan
    return outcome
