"""Experience replay, from a buffer of fixed size."""

import numpy as np

from simnet.learning.memory import Memory, Past, Patterns
from simnet.learning.remedy import regulariser


def buffer(past: Past) -> Patterns:
    """The strength is its count of places, which all the environment's classes share evenly, taught yet or not.

    A task without classes counts as one. Places go to patterns that were taught, in one order for all phases.
    """
    env, rng, cells = past.env, np.random.default_rng(past.seed), []
    for task in env.tasks:
        rows = rng.permutation(np.flatnonzero(env.items[task]))
        classes = env.targets[task][rows].argmax(1) * (env.group_of[task] in env.classes)
        seen = past.seen(task)[rows]
        cells += [(task, rows[(classes == each) & seen]) for each in np.unique(classes)]
    places = np.diff(np.ceil(np.linspace(0, int(past.strength), len(cells) + 1)).astype(int))
    kept = {old: [rows[:count] for (task, rows), count in zip(cells, places) if task == old] for old in past.tasks}
    return past.examples({task: np.concatenate(parts) for task, parts in kept.items()})


@regulariser(name="replay")
class Replay:
    """Each step adds a batch from the buffer."""

    def rehearse(self, past: Past) -> Memory:
        """Every task so far has an equal share of the loss."""
        return Memory(buffer(past), past.share, 1 - past.share)
