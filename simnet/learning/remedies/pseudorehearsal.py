"""Pseudorehearsal (Robins 1995)."""

import numpy as np

from simnet.learning.memory import Memory, Past
from simnet.learning.remedy import regulariser


@regulariser(name="pseudorehearsal")
class Pseudorehearsal:
    """So many random inputs as the strength are taught the answers that they got as the phase started."""

    def rehearse(self, past: Past) -> Memory:
        """An input of two values takes either by chance. Any other is uniform over its range."""
        seen = past.env.stimuli
        low, high, draws = seen.min(0), seen.max(0), past.rng.random((max(1, int(past.strength)), seen.shape[1]))
        two_valued = ((seen == low) | (seen == high)).all(0)
        inputs = low + (high - low) * np.where(two_valued, draws.round(), draws)
        for i, task in enumerate(past.tasks):  # the old tasks take turns, where they show inputs in their own ways
            inputs[i :: len(past.tasks)] = past.env.shown(past.env.context_of(task), inputs[i :: len(past.tasks)])
        return Memory(past.answers(inputs), past.share / past.groups, 1 - past.share)
