"""What a rule leaves open, chosen to suit the patterns and the network: the scales, and the rate of each layer."""

import math
from dataclasses import replace

from curricula import Curriculum, Environment, InputError, Phase
from simnet.learning.rules import Rule
from simnet.model.architecture import Architecture
from simnet.model.base import BaseArchitecture

PAPERS_RATE, PAPERS_WIDTH = 0.4, 18
"""Fitted to the What/Where paper. Its network keeps this rate in both layers, and no layer gets more."""
_PAPERS_PATTERNS = 81


def scaled(env: Environment, architecture: BaseArchitecture, rule: Rule) -> Environment:
    """The patterns as these networks see them. A remedy may need each task to be cued."""
    scale = True if rule.scale is None and rule.rate is None else rule.scale
    env = env.scaled(scale, architecture.centres_inputs, architecture.output.squashed)
    return env.with_cues if rule.cueing else env


def with_rates(
    env: Environment, architecture: BaseArchitecture, curriculum: Curriculum, rule: Rule
) -> tuple[Curriculum, Rule]:
    """With a rate in every phase, for an environment that is `scaled` already. A rate that is given stays."""
    if rule.rate is not None:
        return curriculum, rule
    if not (full := architecture.grown(curriculum.phases).dense):
        raise InputError("a rate is chosen for dense architectures only: give one, or use Adam")
    settled = replace(rule, rate=_rates(env, full, rule), scale=rule.scale is not False)

    def own(phase: Phase) -> Phase:
        changed = rule.during(phase)
        if changed.rate is not None or (rate := _rates(env, full, changed)) == settled.rate:
            return phase
        return replace(phase, learning=dict(phase.learning) | {"rate": rate})

    return Curriculum([own(phase) if phase.learning else phase for phase in curriculum]), settled


def _rates(env: Environment, architecture: Architecture, rule: Rule) -> float | tuple[float, ...]:
    """A step moves a unit's net input by the rate times the squared length of what feeds it, so each layer's rate
    falls as that length grows. Many patterns make many noisy steps an epoch, which call for smaller ones."""
    calm = min(
        1.0, max(0.2, (_PAPERS_PATTERNS * rule.batch / (len(env) * (len(env.contexts) if env.cued else 1))) ** 2)
    )
    first = min(PAPERS_RATE * math.sqrt(calm), 3 / (1 + env.input_power))
    later = [PAPERS_RATE * calm * min(1, PAPERS_WIDTH / width) for width in architecture.hidden]
    steepness = architecture.activation.steepness * architecture.output.steepness * (4 if rule.loss.matched else 1)
    factor = min(1, 0.1 / (1 - rule.momentum)) * (env.n_outputs if rule.loss.averaged else 1) / steepness
    chosen = tuple(float(f"{rate * factor:.2g}") for rate in (first, *later))
    return chosen if len(set(chosen)) > 1 else chosen[0]
