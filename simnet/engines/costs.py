"""Rough costs of training, for planning work and for refusing what cannot fit."""

import psutil

from curricula import Environment, InputError
from simnet.engines.numba.packing import arrangement
from simnet.learning.cohort import Cohort
from simnet.learning.rules import Adam
from simnet.model.models import Dense, model_of


def _scores(env: Environment) -> int:
    return (len(env.contexts) if env.cued else len(env.tasks)) * len(env.splits)


def bytes_per_network(env: Environment, cohort: Cohort) -> int:
    """Its weights and records in memory, with the copies that tables make."""
    size = model_of(env, cohort.full, 0.0, None).size
    return 8 * size + cohort.max_records * (50 + 100 * _scores(env) + 8 * size * cohort.keep_weights)


def stored_bytes_per_network(env: Environment, cohort: Cohort) -> int:
    return 500 * _scores(env) + cohort.max_records * (16 + 36 * _scores(env))


def seconds_per_network(env: Environment, cohort: Cohort, engine: str) -> float:
    """On one core of a current processor, if every phase runs to its cap."""
    epochs, lessons = cohort.curriculum.epochs, len(env) * len(env.contexts)
    if engine == "numba":
        checked = sum(phase.epochs for phase in cohort.curriculum if phase.until_sse is not None)
        passes = epochs + 0.4 * max(cohort.max_records, checked)
        return 2e-5 + passes * lessons * arrangement(env, cohort).cycles / 3e9
    if not isinstance(cohort.rule, Adam):
        return epochs * lessons * 4e-5
    model = model_of(env, cohort.full, 0.0, None)
    per_sample = 3e-6 + 1.1e-10 * model.size if isinstance(model, Dense) else 2e-8 * model.units
    return per_sample * (epochs * len(env) + 0.3 * cohort.max_records * len(env.inputs[: env.measured]) * _scores(env))


def check_memory(needed: float, advice: str) -> None:
    if needed > 2**26 and needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"this needs about {needed / 2**30:,.1f} GB of memory, and {free / 2**30:,.1f} is free: {advice}"
        )
