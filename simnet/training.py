"""The one way to train: check the description, choose an engine, run it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from curricula import Curriculum, Drawn, Environment, Phase, checks
from curricula.environments.drawn import as_environment
from simnet import engines
from simnet.engines.costs import bytes_per_network, check_memory
from simnet.learning import defaults, starting
from simnet.learning.cohort import Cohort
from simnet.learning.rules import Backprop, Rule
from simnet.model.base import BaseArchitecture
from simnet.model.measures import own_measures
from simnet.model.networks import Networks
from simnet.results.run import Run
from simnet.runtime import streams

_DEFAULT_RULE = Backprop()


def train(
    env: Environment | Drawn,
    architecture: BaseArchitecture,
    curriculum: Curriculum | Sequence[Phase],
    *,
    rule: Rule = _DEFAULT_RULE,
    replications: int | None = None,
    seed: int = 0,
    first: int = 0,
    workers: int | None = None,
    record_every: float | None = 1,
    record_trials: int | None = None,
    weights: Networks | Sequence[tuple[np.ndarray, np.ndarray]] | None = None,
    keep_weights: bool = False,
    measures: Sequence[Any] = (),
    engine: str | None = None,
    device: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> Run:
    """Train `replications` networks: one by default, or as many as `weights` holds.

    Replication k depends on `seed` and k alone, and `first` is the k to start from.
    `env` may be a `curricula.Drawn`, or a function of `rng`, to give each replication its own.
    `record_every` is in epochs, and `None` records the ends of phases only. The PyTorch engine takes fractions.
    `record_trials` also records after every so many trials, or as the batch ends in which that count falls.
    `weights` goes on from an earlier `run.weights` or from loaded networks, with their scales and lesions.
    `keep_weights` keeps the weights at every record, which spares `diagnose(run, along=True)` a replay.
    `measures` names plug-ins to take at every record, beside the standard ones.
    `engine` is "numba" or "torch", and `device` is "cpu", "cuda" or "cuda:N". Both are chosen to suit the work.
    `progress` is called now and then with the count of networks that have finished.
    Each has the `architecture`, and is taught the `curriculum` by the `rule`, which defaults to `Backprop()`.
    `workers` is the count of threads, by default one for each core.

    >>> plan = curricula.sequential(["what", "where"], epochs=[100, 200])
    >>> run = simnet.train(curricula.what_where(), simnet.nonmodular(18), plan, replications=20)
    >>> bool(run.final["sse"].median() < 0.1)
    True
    """
    env = as_environment(env)
    checks.kinds(
        "simnet.train",
        env=(env, Environment),
        architecture=(architecture, BaseArchitecture),
        rule=(rule, Rule),
        progress=(progress or print, Callable),
    )
    curriculum = curriculum if isinstance(curriculum, Curriculum) else Curriculum(curriculum)
    record_every = None if record_every is None else checks.number("record_every", record_every, 1e-4)
    record_trials = None if record_trials is None else checks.integer("record_trials", record_trials, 1)
    cohort = Cohort(
        architecture, curriculum, rule, np.zeros(0, np.uint64), record_every, keep_weights, record_trials=record_trials
    )
    env, start = defaults.scaled(env, architecture, rule), None
    engine, device = engines.place(env, cohort, engine, device)
    if weights is not None:
        env, start = starting.start_from(weights, env, cohort, device)
    count = checks.integer("replications", (len(start) if start else 1) if replications is None else replications, 1)
    phases, settled = defaults.with_rates(env, architecture, curriculum, rule)
    cohort = replace(cohort, curriculum=phases, rule=settled)
    check_memory(count * bytes_per_network(env, cohort), "lower replications, or raise record_every")
    keys = streams.keys(seed, np.arange(count) + checks.integer("first", first))
    cohort = replace(cohort, keys=keys, measures=own_measures(measures))
    cohort = starting.going_on(env, cohort, start) if start else cohort
    outcome = engines.train(env, [cohort], engine, workers, device, progress)
    return Run(env, cohort, outcome, engine, device, first, workers, (curriculum, rule))
