"""Starting from given weights: what earlier networks bring with them, and what a new run must share with them."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from curricula import Environment, InputError
from simnet.learning.cohort import Cohort
from simnet.learning.rules import during
from simnet.model.architecture import Architecture
from simnet.model.models import Dense, Model
from simnet.model.networks import Networks, Weights
from simnet.model.ports import Ports


def start_from(weights: Any, env: Environment, model: Model) -> tuple[Environment, Networks]:
    """Networks with these weights, and the environment on their scales.

    `weights` is a run, its networks or its `weights`, which know their past, or else plain arrays, which do not.
    """
    source = getattr(weights, "networks", weights)
    given = _flatten(model, weights if isinstance(weights, Weights) else getattr(weights, "weights", weights))
    if not isinstance(source, Networks):
        return env, _with_clocks(Networks(model, Ports.of(env), model.for_inputs(given, env.input_scale)))
    for setting in ("activation", "clip"):
        if (theirs := getattr(source.model, setting, None)) != getattr(model, setting, None):
            raise InputError(f"weights come from networks with {setting} = {theirs!r}: give this run the same")
    env = source.ports.adopt(env)
    if not np.array_equal(given, _flatten(model, source.weights), equal_nan=True):  # the arrays were edited
        kept = source.clocks if len(given) == len(source) else None
        source = replace(source, parameters=model.for_inputs(given, env.input_scale), clocks=kept)
    return env, _with_clocks(source)


def _with_clocks(networks: Networks) -> Networks:
    """Networks of unknown age take a clock from their weights, so that a loop of calls never repeats one shuffle."""
    if networks.clocks is not None:
        return networks
    return replace(networks, clocks=np.array([zlib.crc32(row) for row in networks.parameters], np.int64))


def going_on(env: Environment, cohort: Cohort, start: Networks) -> Cohort:
    """The cohort, with one network of `start` for all, or one each."""
    assert start.clocks is not None
    if len(start) not in (1, len(cohort)):
        raise InputError(f"weights holds {len(start)} networks, but replications is {len(cohort)}")
    strengths = [getattr(during(cohort.rule, phase), "ewc", 0) for phase in cohort.curriculum if phase.epochs]
    if start.clocks.any() and strengths and strengths[0]:
        advice = "train the old and the new phases in one call, or set ewc in this call's later phases only"
        raise InputError(f"ewc cannot protect what weights learned before this call: {advice}")
    shape, wiring = (len(cohort), start.model.size), None
    if start.lesioned is not None and isinstance(cohort.full, Architecture):
        wiring = np.broadcast_to(cohort.full.wiring(env) & ~start.lesioned, shape)
    clocks = np.broadcast_to(start.clocks, len(cohort))
    return replace(cohort, weights=np.broadcast_to(start.parameters, shape), wiring=wiring, clocks=clocks)


def _flatten(model: Model, weights: Any) -> np.ndarray:
    try:
        given = list(weights)
        flat = np.empty((len(given[0][0]), model.size), np.float32)
        pairs = [(np.asarray(w), np.asarray(b)) for w, b in given]
    except (TypeError, ValueError, IndexError):
        raise InputError("weights must be a list of (weights, biases), one pair per layer") from None
    if len(pairs) != len(model.layers(flat)):
        raise InputError(f"weights has {len(pairs)} layers, but the architecture has {len(model.layers(flat))}")
    for i, (pair, places) in enumerate(zip(pairs, model.layers(flat))):
        for array, place in zip(pair, places):
            if array.shape != place.shape:
                hint = " (counting the units that phases add)" if isinstance(model, Dense) else ""
                raise InputError(
                    f"weights[{i}] has shape {array.shape}, but the architecture needs {place.shape}{hint}"
                )
            place[:] = array
    return flat
