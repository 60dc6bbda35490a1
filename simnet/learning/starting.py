"""Starting from given weights: what earlier networks bring with them, and what a new run must share with them."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from curricula import Environment, InputError
from simnet.learning.cohort import Cohort
from simnet.model.base import Model
from simnet.model.networks import Networks, Weights
from simnet.model.ports import Ports


def start_from(weights: Any, env: Environment, cohort: Cohort, device: str | None) -> tuple[Environment, Networks]:
    """Networks with these weights, and the environment on their scales.

    `weights` is a run, its networks or its `weights`, which know their past, or else plain arrays, which do not.
    """
    source, model = getattr(weights, "networks", weights), cohort.model(env, device)
    given = _flatten(model, weights if isinstance(weights, Weights) else getattr(weights, "weights", weights))
    if not isinstance(source, Networks):
        return env, _with_clocks(
            Networks(model, Ports.of(env), model.for_inputs(given, Ports.of(env).weight_scale(env.n_inputs)))
        )
    for setting in ("activation", "output", "clip"):
        if (theirs := getattr(source.model, setting, None)) != getattr(model, setting, None):
            raise InputError(f"weights come from networks with {setting} = {theirs!r}: give this run the same")
    if cohort.full.dense and np.nan_to_num(source.parameters[:, ~cohort.full.dense.wiring(env)]).any():
        advice = "give this run the same architecture, or pass list(weights) to cut them on purpose"
        raise InputError(f"weights use connections that this architecture lacks: {advice}")
    env = source.ports.adopt(env, model.output.squashed)
    if not np.array_equal(given, _flatten(model, source.weights), equal_nan=True):  # the arrays were edited
        kept = source.clocks if len(given) == len(source) else None
        source = replace(
            source, parameters=model.for_inputs(given, source.ports.weight_scale(env.n_inputs)), clocks=kept
        )
    return env, _with_clocks(replace(source, model=model))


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
    shape, wiring = (len(cohort), start.model.size), None
    if start.lesioned is not None and cohort.full.dense:
        wiring = np.broadcast_to(cohort.full.dense.wiring(env) & ~start.lesioned, shape)
    clocks = np.broadcast_to(start.clocks, len(cohort))
    cohort = replace(cohort, weights=np.broadcast_to(start.parameters, shape), wiring=wiring, clocks=clocks)
    check_start(env, cohort)
    return cohort


def check_start(env: Environment, cohort: Cohort) -> None:
    """Raise if a cohort's phases do not suit the weights that it starts from."""
    assert cohort.weights is not None
    if cohort.weights.shape[1] != cohort.model(env).size:
        raise InputError("a run that started from given weights cannot add units that those lack")
    first, *later = [cohort.rule.during(phase).remedies for phase in cohort.curriculum if phase.epochs] or [()]
    idle = [each for each in first if each.looks_back or (each.end_of_phase and not later)]
    for remedy in idle if cohort.starts.any() else ():
        advice = f"use run.extend, or set {remedy} in this call's later phases only"
        raise InputError(f"{remedy} cannot protect what weights learned before this call: {advice}")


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
                hint = " (counting the units that phases add)" if model.dense else ""
                raise InputError(
                    f"weights[{i}] has shape {array.shape}, but the architecture needs {place.shape}{hint}"
                )
            place[:] = array
    return flat
