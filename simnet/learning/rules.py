"""Learning rules: one description, made of parts, and its presets."""

import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

from curricula import InputError, Phase, checks
from simnet.learning.losses import LOSSES
from simnet.learning.optimisers import OPTIMISERS
from simnet.learning.remedy import REMEDIES, Remedy
from simnet.learning.weight import OF_EACH_WEIGHT
from simnet.model.initialisers import FanIn, Initialiser, Spread
from simnet.model.outputs import TARGETS

_FOR_THE_WHOLE_RUN = ("method", "batch", "drop_last", "contexts", "targets", "init", "spread", "scale", "clip")


@dataclass(frozen=True, repr=False)
class Rule:
    """How networks learn. Make one with `Backprop`, `Adam` or `rule`, each of which takes all these settings:

    `rate` is a number, or one for each layer of weights. Left out, it is chosen to suit the network and the patterns.
    `momentum` is also Adam's β₁. `shuffle` gives each network its own random order in each epoch.
    `batch` is the patterns to an update, and an epoch's last batch may be short, unless `drop_last` leaves it out.
    `contexts`, in a cued environment, is "each" to show every stimulus in every context, or "split" to show it once
    and split each batch evenly among the contexts. With "all", each batch shows its stimuli in all the contexts.
    `restart` clears the optimiser's state in each phase, and holds the weights that no taught task can reach.
    `loss` is "squared", "cross-entropy", "smooth-l1", or a plug-in's.
    `targets`, for a logistic output's 0/1 target, is "margin" for no error past 0.1 or 0.9, "exact" to pull it back to
    them, or "plain" to teach 0 and 1, or "strict" to measure against those too.
    `init` is `Uniform`, `Normal` or "fan-in". Without it, weights start uniform within ±`spread`.
    `scale` says whether inputs are standardised and narrow targets stretched. Left out, they are if the rate is left
    out too, and otherwise only columns whose size is far from 1.
    `clip` holds each bounded unit's activity that share of its range away from either end.
    `noise` is the standard deviation of uniform noise on every unit's net input while it learns.
    `pcgrad` is the part of each conflicting gradient that is projected away: 1 is PCGrad.
    `l2`, `ewc`, `si`, `lwf`, `replay`, `agem`, `pseudorehearsal`, `gating`, `hebbian` and the name of any other
    regulariser give its strength. A part's own settings go by their names too.

    >>> simnet.Backprop(0.4).changed(ewc=0.1, batch=9)
    rule('backprop', rate=0.4, batch=9, ewc=0.1)
    """

    rate: float | Sequence[float] | None = None
    momentum: float = 0.9
    shuffle: bool = True
    _: KW_ONLY
    method: Any = "backprop"
    batch: int = 1
    drop_last: bool = False
    contexts: str = "each"
    restart: bool = False
    loss: Any = "squared"
    targets: str = "margin"
    init: Any = None
    spread: float = 0.3
    scale: bool | None = None
    clip: float = 0.0
    noise: float = 0.0
    pcgrad: float = 0.0
    l2: float = 0.0
    ewc: float = 0.0
    others: tuple[tuple[Any, float], ...] = ()
    """Other remedies with their strengths, and the parts' own settings."""

    def __post_init__(self) -> None:
        listed = isinstance(self.rate, list | tuple)
        rates = [checks.number("rate", each) for each in (self.rate if listed else [self.rate]) if each is not None]  # type: ignore[union-attr]
        if self.init is not None and self.spread != 0.3:
            raise InputError("spread has no meaning beside init")
        if not isinstance(self.init, Initialiser | None):
            checks.one_of("init", self.init, ["fan-in"])
            checks.settle(self, init=FanIn())
        checks.settle(
            self,
            rate=tuple(rates) if listed else next(iter(rates), None),
            momentum=checks.number("momentum", self.momentum, below=1),
            method=OPTIMISERS[self.method],
            batch=checks.integer("batch", self.batch, 1),
            contexts=checks.one_of("contexts", self.contexts, ("each", "split", "all")),
            loss=LOSSES[self.loss],
            targets=checks.one_of("targets", self.targets, TARGETS),
            scale=None if self.scale is None else checks.flag("scale", self.scale),
            clip=checks.number("clip", self.clip, below=0.5),
            pcgrad=checks.number("pcgrad", self.pcgrad, 0, 1),
            **{name: checks.flag(name, getattr(self, name)) for name in ("shuffle", "restart", "drop_last")},
            **{name: checks.number(name, getattr(self, name)) for name in ("spread", "noise", "l2", "ewc")},
        )

    def __repr__(self) -> str:
        usual = rule(self.method)
        changed = [name for name in _SETTINGS if getattr(self, name) != getattr(usual, name)]
        shown = [*((name, getattr(self, name)) for name in changed), *self.others]
        return f"rule({', '.join([repr(self.method), *(f'{name}={value!r}' for name, value in shown)])})"

    def changed(self, **settings: Any) -> "Rule":
        """With other values for some settings."""
        others = dict(self.others)
        parts = [self.method, *(REMEDIES.parts.get(name, name) for name in (*others, *settings))]
        known = [
            *_SETTINGS,
            *REMEDIES.parts,
            *others,
            *(name for each in parts for name, _ in getattr(each, "settings", ())),
        ]
        for name in [name for name in settings if checks.one_of("key", name, known) not in _SETTINGS]:
            remedy = name in REMEDIES.parts
            others[REMEDIES[name] if remedy else name] = checks.number(name, settings.pop(name), 0 if remedy else -1e30)
        return replace(self, others=tuple(sorted(others.items(), key=str)), **settings)

    @functools.cached_property
    def remedies(self) -> tuple[Remedy, ...]:
        """Those that are parts, and are on."""
        named = [(REMEDIES["l2"], self.l2), (REMEDIES["ewc"], self.ewc), *self.others]
        return tuple(each for each, strength in named if isinstance(each, Remedy) and strength)

    @property
    def rehearsal(self) -> Remedy | None:
        """The remedy that rehearses, if one is on."""
        return next((each for each in self.remedies if each.rehearse), None)

    @property
    def cueing(self) -> Remedy | None:
        """The remedy that sets weights from cues, if one is on."""
        return next((each for each in self.remedies if each.cue_weights), None)

    def setting(self, name: str, default: float) -> float:
        """One of its numbers by name."""
        return getattr(self, name) if name in _SETTINGS else dict(self.others).get(name, default)

    @property
    def initialiser(self) -> Initialiser:
        """`init`, or what `spread` stands for."""
        return self.init or Spread(self.spread)

    def rates(self, layers: int) -> tuple[float, ...]:
        """The rate of each layer of weights, once the rule has one."""
        assert self.rate is not None
        listed = tuple(self.rate) if isinstance(self.rate, Sequence) else (self.rate,) * layers
        if len(listed) != layers:
            raise InputError(f"rate lists {len(listed)} layers, but the architecture has {layers} layers of weights")
        return listed

    def during(self, phase: Phase) -> "Rule":
        """With a phase's own settings."""
        for name, _ in phase.learning:  # type: ignore[str-unpack]
            if name in _FOR_THE_WHOLE_RUN or getattr(REMEDIES.parts.get(name), "cue_weights", None):
                raise InputError(f"{name} holds for the whole run, so a phase cannot set it")
        return self.changed(**dict(phase.learning)) if phase.learning else self


_SETTINGS = tuple(each.name for each in fields(Rule) if each.name not in ("others", "method"))
REMEDIES.reserved |= {*_SETTINGS, *OF_EACH_WEIGHT, "method", "step", "change"}


def rule(method: Any = "backprop", **settings: Any) -> Rule:
    """The rule with this optimiser: "backprop", "adam", or a plug-in's. `Rule` lists the settings.

    >>> rule("adam", rate=0.001, l2=1e-4)
    rule('adam', rate=0.001, l2=0.0001)
    """
    preset = dict(OPTIMISERS[method].preset) | ({"init": None} if "spread" in settings else {})
    return Rule(method=method).changed(**preset | settings)


def Backprop(
    rate: float | Sequence[float] | None = None, momentum: float = 0.9, shuffle: bool = True, **settings: Any
) -> Rule:
    """Gradient descent: `velocity = momentum·velocity − rate·gradient`. `Rule` lists the settings.

    By default it is the What/Where paper's rule: an update after each pattern, on the squared error past a margin.

    >>> Backprop(rate=0.01, momentum=0, batch=8)
    rule('backprop', rate=0.01, momentum=0.0, batch=8)
    """
    return rule("backprop", rate=rate, momentum=momentum, shuffle=shuffle, **settings)


def Adam(
    rate: float | Sequence[float] = 0.01, l2: float = 0.0, batch: int = 96, shuffle: bool = True, **settings: Any
) -> Rule:
    """Adam, with `beta2` and `epsilon` beside the settings that `Rule` lists.

    By default it is the multitask paper's rule: `loss="smooth-l1", targets="plain", init="fan-in", restart=True,
    contexts="split"`. The default rate is one at which that paper's networks learn in a single such epoch.

    >>> Adam(rate=0.001, loss="cross-entropy", batch=128)
    rule('adam', rate=0.001, batch=128, loss='cross-entropy')
    """
    return rule("adam", rate=rate, l2=l2, batch=batch, shuffle=shuffle, **settings)
