"""The Fisher information of a phase's lessons, by matrix products."""

import numpy as np

from simnet.learning.syllabus import Syllabus
from simnet.model.dense import Dense
from simnet.model.messages import Messages
from simnet.runtime import threads

_BLOCK = 512


def information(model: Dense, weights: np.ndarray, syllabus: Syllabus, lessons: np.ndarray) -> np.ndarray:
    """For each of one network's parameters, its mean over the lessons."""
    env, total, (views, rows) = syllabus.env, np.zeros_like(weights), np.divmod(lessons, len(syllabus.env))
    for (context, tasks, _), number in syllabus.views.items():
        if not len(shown := rows[views == number]):
            continue
        low, high = model.output.limits(env, env.wanted(context, shown), env.taught(tasks)[shown], "plain")
        for block in (slice(start, start + _BLOCK) for start in range(0, len(shown), _BLOCK)):
            threads.check_stop()
            messages = Messages(
                model, weights[None], env.shown(context, env.stimuli[shown[block]]), env.controls[context]
            )
            total += messages.fisher(low[block] == high[block])[0]
    return total / len(lessons)
