"""Learning rules."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

from curricula import InputError, Phase, checks


def _rate(rate: object) -> float | tuple[float, ...] | None:
    if isinstance(rate, list | tuple):
        return tuple(checks.number("rate", each) for each in rate)
    return None if rate is None else checks.number("rate", rate)


def _scale(scale: object) -> bool | None:
    return None if scale is None else checks.flag("scale", scale)


@dataclass(frozen=True)
class Backprop:
    """One update per pattern, with momentum.

    `rate` is a number, or one for each layer of weights. Left out, it is chosen to suit the network and the patterns.
    `scale` says whether inputs are standardised and narrow targets stretched. Left out, they are if the rate is left
    out too, and otherwise only columns whose size is far from 1.
    `targets="margin"` gives a 0/1 output no error once it has passed 0.1 or 0.9; `"exact"` pulls it back to them.
    `loss="cross-entropy"` drops the logistic's slope from the output delta.
    `clip` holds every activation within `clip` and `1 - clip`.
    `noise` is the standard deviation of uniform noise on every unit's net input while it learns.
    `ewc` is the strength of elastic weight consolidation on all earlier phases.
    `pcgrad` is the part of each conflicting gradient that is projected away: 1 is PCGrad.
    `spread` is the half-width of the uniform initial weights.
    """

    rate: float | Sequence[float] | None = None
    momentum: float = 0.9
    shuffle: bool = True
    _: KW_ONLY
    targets: str = "margin"
    loss: str = "squared"
    clip: float = 0.0
    noise: float = 0.0
    ewc: float = 0.0
    pcgrad: float = 0.0
    spread: float = 0.3
    scale: bool | None = None

    per_phase: ClassVar = ("rate", "momentum", "shuffle", "loss", "noise", "ewc", "pcgrad")

    def __post_init__(self) -> None:
        checks.settle(
            self,
            rate=_rate(self.rate),
            scale=_scale(self.scale),
            momentum=checks.number("momentum", self.momentum, below=1),
            shuffle=checks.flag("shuffle", self.shuffle),
            targets=checks.one_of("reading of targets", self.targets, ("margin", "exact")),
            loss=checks.one_of("loss", self.loss, ("squared", "cross-entropy")),
            clip=checks.number("clip", self.clip, below=0.5),
            noise=checks.number("noise", self.noise),
            ewc=checks.number("ewc", self.ewc),
            pcgrad=checks.number("pcgrad", self.pcgrad, 0, 1),
            spread=checks.number("spread", self.spread),
        )


@dataclass(frozen=True)
class Adam:
    """Mini-batch Adam on the mean smooth L1 loss, with PyTorch's initial weights. It needs the PyTorch engine.

    `l2` is Adam's `weight_decay`. In a cued environment an epoch shows each stimulus once, and each batch is split
    evenly among the contexts. The default rate is fitted to the multitask paper. `scale` is as in `Backprop`.
    """

    rate: float = 0.01
    l2: float = 0.0
    batch: int = 96
    shuffle: bool = True
    _: KW_ONLY
    scale: bool | None = None

    per_phase: ClassVar = ("rate", "l2", "shuffle")
    targets: ClassVar = "margin"
    loss: ClassVar = "smooth-l1"
    clip: ClassVar = 0.0

    def __post_init__(self) -> None:
        checks.settle(
            self,
            rate=checks.number("rate", self.rate),
            scale=_scale(self.scale),
            l2=checks.number("l2", self.l2),
            batch=checks.integer("batch", self.batch, 1),
            shuffle=checks.flag("shuffle", self.shuffle),
        )


Rule = Backprop | Adam


def rates(rule: Rule, layers: int) -> tuple[float, ...]:
    """The rate of each layer of weights, once the rule has one."""
    assert rule.rate is not None
    listed = tuple(rule.rate) if isinstance(rule.rate, Sequence) else (rule.rate,) * layers
    if len(listed) != layers:
        raise InputError(f"rate lists {len(listed)} layers, but the architecture has {layers} layers of weights")
    return listed


def remedies(rule: Rule) -> tuple[str, ...]:
    """Those that are on."""
    strengths = tuple(name for name in ("clip", "noise", "ewc", "pcgrad") if getattr(rule, name, 0))
    return (*strengths, rule.loss) if rule.loss == "cross-entropy" else strengths


def during(rule: Rule, phase: Phase) -> Rule:
    """The rule with a phase's own settings."""
    overrides = dict(phase.learning)
    for name in overrides:
        checks.one_of("per-phase learning setting", name, rule.per_phase)
    return replace(rule, **overrides) if overrides else rule
