"""The fixed weights that a remedy gives the control units."""

import contextlib

import numpy as np

from curricula import InputError, checks
from simnet.formulas import NUMPY
from simnet.learning.remedy import Cued
from simnet.learning.rules import Rule
from simnet.model.dense import Dense
from simnet.runtime import streams
from simnet.runtime.registry import blaming


def with_cue_weights(
    model: Dense, weights: np.ndarray, keys: np.ndarray, rule: Rule, reach_outputs: bool
) -> np.ndarray:
    """A copy of weights (network, parameter). Unless the cues `reach_outputs`, their weights to those are 0."""
    remedy, weights = rule.cueing, weights.copy()
    assert remedy and remedy.cue_weights
    hook, strength = remedy.cue_weights, rule.setting(remedy.name, 0)
    *hidden, top = model.shape.cue_rows(weights)
    top *= reach_outputs
    for network, key in enumerate(keys):
        rng = np.random.default_rng([int(key), streams.CUES])
        for rows in hidden:
            layer = Cued(rows.shape[1], rows.shape[2], lambda x: model.activation.formula(NUMPY, x=x), strength, rng)
            with contextlib.nullcontext() if hook.built_in else blaming(hook.function):
                given = checks.matrix("cue weights", hook.function(layer, **remedy.arguments(hook, rule.setting)))
                if given.shape != rows.shape[1:]:
                    raise InputError(f"cue weights must have the shape {rows.shape[1:]}, not {given.shape}")
            rows[network] = given
    return weights
