"""The trees task of Flesch and colleagues, and its loss."""

from typing import Any

import numpy as np

import curricula
from simnet import plugins


@plugins.environment
def blobs(cue: float = 2.0, centred: bool = False) -> curricula.Environment:
    """25 blobs under the cue of task a, the same under that of b, and then as they are shown in a's block."""
    grid = np.indices((5, 5)).reshape(2, -1).T
    images = np.exp(-np.square((0.2 + 0.15 * grid)[:, None] - 0.25 * grid).sum(2) / 0.16)
    in_a = np.arange(75) // 25 != 1
    inputs = np.column_stack([np.tile(images / images.max(1, keepdims=True), (3, 1)), cue * in_a, cue * ~in_a])
    if centred:
        inputs -= inputs[:50].mean(0)
        inputs[50:, -1] = 0
    place, tested = np.tile(grid - 2, (3, 1)), np.arange(75) < 50
    reward = np.where(in_a, place[:, 0], place[:, 1])
    models = {"grid": place, "factorised": np.column_stack([reward * in_a, reward * ~in_a, 2 * in_a])}
    return curricula.Environment(
        inputs,
        dict.fromkeys("ab", reward > 0),
        items={"a": in_a, "b": ~in_a},
        outputs=dict.fromkeys("ab", "accept"),
        measured=50,
        scored=reward != 0,
        attributes={"stakes": np.abs(reward), "usual": tested, "alone": ~tested, **models},
    )


@plugins.loss
def missed_reward(output: Any, target: Any, ops: plugins.Ops) -> Any:
    """With the stakes as loss weights, this is −reward × output, and a constant."""
    return ops.abs(target - output)
