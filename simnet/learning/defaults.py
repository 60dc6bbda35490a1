"""What a rule leaves open, chosen to suit the patterns and the network: the scales, and the rate of each layer."""

import math
from dataclasses import replace

from curricula import Curriculum, Environment, Phase
from simnet.learning.rules import Backprop, Rule, during
from simnet.learning.syllabus import grown
from simnet.model.architecture import Architecture, Autoencoder

PAPERS_RATE, PAPERS_WIDTH = 0.4, 18
"""Fitted to the What/Where paper. Its network keeps this rate in both layers, and no layer gets more."""
_PAPERS_PATTERNS = 81


def scaled(env: Environment, rule: Rule) -> Environment:
    """The patterns as this rule's networks see them."""
    return env.scaled(True if rule.scale is None and rule.rate is None else rule.scale)


def with_rates(
    env: Environment, architecture: Architecture | Autoencoder, curriculum: Curriculum, rule: Rule
) -> tuple[Curriculum, Rule]:
    """With a rate in every phase, for an environment that is `scaled` already. A rate that is given stays."""
    if rule.rate is not None or not isinstance(full := grown(architecture, curriculum), Architecture):
        return curriculum, rule
    assert isinstance(rule, Backprop)
    settled = replace(rule, rate=_rates(env, full, rule), scale=rule.scale is not False)

    def own(phase: Phase) -> Phase:
        changed = during(rule, phase)
        assert isinstance(changed, Backprop)
        if changed.rate is not None or (rate := _rates(env, full, changed)) == settled.rate:
            return phase
        return replace(phase, learning=dict(phase.learning) | {"rate": rate})

    return Curriculum([own(phase) if phase.learning else phase for phase in curriculum]), settled


def _rates(env: Environment, architecture: Architecture, rule: Backprop) -> float | tuple[float, ...]:
    """A step moves a unit's net input by the rate times the squared length of what feeds it, so each layer's rate
    falls as that length grows. Many patterns make many noisy steps an epoch, which call for smaller ones."""
    calm = min(1.0, max(0.2, (_PAPERS_PATTERNS / (len(env) * len(env.contexts))) ** 2))
    first = min(PAPERS_RATE * math.sqrt(calm), 3 / (1 + env.input_power))
    later = [PAPERS_RATE * calm * min(1, PAPERS_WIDTH / width) for width in architecture.hidden]
    steepness = (4 if rule.loss == "cross-entropy" else 1) * (1 if architecture.activation == "logistic" else 8)
    factor = min(1, 0.1 / (1 - rule.momentum)) / steepness
    chosen = tuple(float(f"{rate * factor:.2g}") for rate in (first, *later))
    return chosen if len(set(chosen)) > 1 else chosen[0]
