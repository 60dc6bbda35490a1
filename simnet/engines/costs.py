"""The room that training takes, for planning work and for refusing what cannot fit."""

import psutil

from curricula import Environment, InputError
from simnet.learning.cohort import Cohort

_RECORD_BYTES = 2**28


def _scores(env: Environment) -> int:
    return (len(env.contexts) if env.cued else len(env.tasks)) * len(env.splits)


def bytes_per_network(env: Environment, cohort: Cohort) -> int:
    """Its weights and records in memory, with the copies that tables make."""
    size, trials = cohort.model(env).size, sum(cohort.most_trials(env)) if cohort.keep_trials else 0
    return (
        8 * size
        + trials * (40 + 12 * env.n_outputs)
        + cohort.most_records(env) * (58 + 120 * _scores(env) + 8 * size * cohort.keep_weights)
    )


def networks_at_once(env: Environment, cohort: Cohort) -> int:
    """Those whose records one call may hold."""
    return max(1, _RECORD_BYTES // bytes_per_network(env, cohort))


def bytes_per_draw(env: Environment) -> int:
    """A drawn environment's targets and lessons."""
    patterns = sum(len(env.split(held_out)) for held_out in env.splits)
    return 4 * patterns * (len(env.contexts) + 2) * (48 + 4 * env.n_outputs)


def stored_bytes_per_network(env: Environment, cohort: Cohort) -> int:
    """Its records and rows on the disk."""
    return 500 * _scores(env) + cohort.most_records(env) * (24 + 44 * _scores(env))


def check_memory(needed: float, advice: str) -> None:
    """Refuse at once what would not fit."""
    if needed > 2**26 and needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"this needs about {needed / 2**30:,.1f} GB of memory, and {free / 2**30:,.1f} is free: {advice}"
        )
