"""The one way to train: check the description, choose an engine, run it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from curricula import Curriculum, Environment, InputError, Phase, checks
from simnet import numba_engine, streams, threads
from simnet.architecture import Architecture, Autoencoder
from simnet.bodies import Body, Dense, body_of, require_torch
from simnet.cohort import Cohort, Outcome
from simnet.costs import bytes_per_network, check_memory
from simnet.networks import Networks
from simnet.numba_engine.packing import arrangement
from simnet.rules import Adam, Backprop, Rule, during, remedies
from simnet.run import Run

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
    `weights` starts from an earlier `run.weights`, or from loaded networks.
    `keep_weights` keeps the weights at every record, which spares `diagnose(run, along=True)` a replay.
    `engine` is "numba" or "torch", and by default the one that suits the rule. `device` is "cpu" or "cuda".
    `progress` is called now and then with the count of networks that have finished.
    """
    for name, value, kind in (
        ("env", env, Environment),
        ("architecture", architecture, Architecture | Autoencoder),
        ("rule", rule, Rule),
        ("progress", progress or print, Callable),
    ):
        if not isinstance(value, kind):  # type: ignore[arg-type]
            raise InputError(f"{name} cannot be a {type(value).__name__}: see help(simnet.train)")
    curriculum = curriculum if isinstance(curriculum, Curriculum) else Curriculum(curriculum)
    if record_every is not None:
        checks.number("record_every", record_every, 1e-4)
    cohort = Cohort(architecture, curriculum, rule, np.zeros(0, np.uint64), record_every, keep_weights)
    engine = choose_engine(cohort, engine, device)
    start = None if weights is None else _flatten(body_of(env, cohort.full, rule.clip, device), weights)
    count = checks.whole(
        "replications", (1 if start is None else len(start)) if replications is None else replications, 1
    )
    if start is not None and len(start) not in (1, count):
        raise InputError(f"weights holds {len(start)} networks, but replications is {count}")
    check_memory(count * bytes_per_network(env, cohort), "lower replications, or raise record_every")
    keys = streams.keys(seed, np.arange(count) + checks.whole("first", first))
    start = None if start is None else np.broadcast_to(start, (count, start.shape[1]))
    cohort = replace(cohort, keys=keys, weights=start)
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


def company(env: Environment, cohort: Cohort, engine: str) -> Hashable:
    """Cohorts for which this is equal can go into one call of `train_cohorts`."""
    body = body_of(env, cohort.full, 0.0, None)
    return engine, body, cohort.rule.targets, arrangement(env, cohort) if engine == "numba" else None


def train_cohorts(
    env: Environment,
    cohorts: Sequence[Cohort],
    engine: str = "numba",
    workers: int | None = None,
    device: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> Outcome:
    """Train cohorts of one `company` in one batch. Their networks come back in order."""
    workers = threads.resolve_workers(workers)
    if engine == "numba":
        outcome = numba_engine.train(env, cohorts, workers, progress)
    else:
        from simnet import torch_engine

        outcome = torch_engine.train(env, cohorts, workers, device, progress)
    if outcome.diverged.any():  # the phase in which a network diverged has no meaningful numbers
        outcome.weights[outcome.diverged] = np.nan
        lost = outcome.diverged[outcome.network] & (outcome.phase == outcome.phase[outcome.last][outcome.network])
        outcome.values[lost] = outcome.snapshots[lost[outcome.kept]] = np.nan
    return outcome


def _flatten(body: Body, weights: Any) -> np.ndarray:
    given = weights.weights if isinstance(weights, Networks | Run) else list(weights)
    try:
        flat = np.empty((len(given[0][0]), body.size), np.float32)
        pairs = [(np.asarray(w), np.asarray(b)) for w, b in given]
    except (TypeError, ValueError, IndexError):
        raise InputError("weights must be a list of (weights, biases), one pair per layer") from None
    if len(pairs) != len(body.layers(flat)):
        raise InputError(f"weights has {len(pairs)} layers, but the architecture has {len(body.layers(flat))}")
    for i, (pair, places) in enumerate(zip(pairs, body.layers(flat))):
        for array, place in zip(pair, places):
            if array.shape != place.shape:
                hint = " (counting the units that phases add)" if isinstance(body, Dense) else ""
                raise InputError(
                    f"weights[{i}] has shape {array.shape}, but the architecture needs {place.shape}{hint}"
                )
            place[:] = array
    return flat
