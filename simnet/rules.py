"""Learning rules."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

from curricula import Phase, checks


@dataclass(frozen=True)
class Backprop:
    """One update per pattern, with momentum. The default rate and momentum are fitted to the What/Where paper.

    `targets="margin"` gives a 0/1 output no error once it has passed 0.1 or 0.9; `"exact"` pulls it back to them.
    `loss="cross-entropy"` drops the logistic's slope from the output delta.
    `clip` holds every activation within `clip` and `1 - clip`.
    `noise` is the standard deviation of uniform noise on every unit's net input while it learns.
    `ewc` is the strength of elastic weight consolidation on all earlier phases.
    `pcgrad` is the part of each conflicting gradient that is projected away: 1 is PCGrad.
    `spread` is the half-width of the uniform initial weights.
    """

    rate: float = 0.4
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

    per_phase: ClassVar = ("rate", "momentum", "shuffle", "loss", "noise", "ewc", "pcgrad")

    def __post_init__(self) -> None:
        checks.settle(
            self,
            rate=checks.number("rate", self.rate),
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
    evenly among the contexts. The default rate is fitted to the multitask paper.
    """

    rate: float = 0.01
    l2: float = 0.0
    batch: int = 96
    shuffle: bool = True

    per_phase: ClassVar = ("rate", "l2", "shuffle")
    targets: ClassVar = "margin"
    loss: ClassVar = "smooth-l1"
    clip: ClassVar = 0.0

    def __post_init__(self) -> None:
        checks.settle(
            self,
            rate=checks.number("rate", self.rate),
            l2=checks.number("l2", self.l2),
            batch=checks.whole("batch", self.batch, 1),
            shuffle=checks.flag("shuffle", self.shuffle),
        )


Rule = Backprop | Adam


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
