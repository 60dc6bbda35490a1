"""Genes for how a network learns in life: its settings, its loss and its curriculum."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from curricula import Curriculum, InputError, checks
from evolve.genes.base import Brood, Gene, World, members, subsets
from evolve.operators import Genes, Operators
from simnet import Rule
from simnet.learning import defaults
from simnet.learning.losses import LOSSES

_CROWDING = 5.0
"""The index of polynomial mutation: a step is mostly within a sixth of the range."""


@dataclass(frozen=True)
class Learning(Gene):
    """Learning settings, each within a range (low, high). Only those given evolve: with none, rate and momentum.

    They are `rate`, `momentum` and `noise`. `mutation` is as in `Gene`.

    >>> evolve.Learning(rate=(0.05, 1)).ranges
    {'rate': (0.05, 1.0)}
    """

    mutation: float = 0.2
    rate: tuple[float, float] | None = None
    momentum: tuple[float, float] | None = None
    noise: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.ranges:
            checks.settle(self, rate=(0.01, 2.0), momentum=(0.0, 0.95))
        for name, ends in self.ranges.items():
            if np.shape(ends) != (2,) or not checks.number(name, ends[0]) <= checks.number(name, ends[1]):
                raise InputError(f"{name} must be a range [low, high], not {ends!r}")
            checks.number(name, ends[1], below=1 if name == "momentum" else np.inf)
            checks.settle(self, **{name: (float(ends[0]), float(ends[1]))})

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """Those of the settings that evolve."""
        return {name: ends for name in ("rate", "momentum", "noise") if (ends := getattr(self, name)) is not None}

    def random(self, world: World, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((count, len(self.ranges)))

    def mutate(self, world: World, genes: Genes, operators: Operators) -> None:
        operators.vary(genes, self.mutation, operators.mutation.mutPolynomialBounded, _CROWDING, 0.0, 1.0)

    def express(self, world: World, genes: np.ndarray, brood: Brood) -> None:
        values = {name: low + (high - low) * gene for (name, (low, high)), gene in zip(self.ranges.items(), genes.T)}
        brood.rules = [
            replace(rule, **{name: each[i] for name, each in values.items()}) for i, rule in enumerate(brood.rules)
        ]
        brood.traits |= values


@dataclass(frozen=True)
class Loss(Gene):
    """Which loss an individual learns by, `among` some. If the rule has no rate, each loss gets the one that suits it.

    >>> [str(each) for each in Loss().among]
    ['squared', 'cross-entropy']
    """

    among: Sequence[Any] = ("squared", "cross-entropy")

    def __post_init__(self) -> None:
        super().__post_init__()
        among = tuple(LOSSES[each] for each in (self.among if isinstance(self.among, list | tuple) else [self.among]))
        if len(set(among)) < max(2, len(among)):
            raise InputError("among must list two or more losses, and each once")
        checks.settle(self, among=among)

    def random(self, world: World, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(len(self.among), size=(count, 1))

    def mutate(self, world: World, genes: Genes, operators: Operators) -> None:
        operators.vary(genes, self.mutation, operators.mutation.mutUniformInt, 0, len(self.among) - 1)

    def express(self, world: World, genes: np.ndarray, brood: Brood) -> None:
        changes: list[dict[str, Any]] = [{"loss": loss} for loss in self.among]
        for change in changes if world.suits_rate and "rate" not in brood.traits else ():
            unset = replace(world.rule, rate=None, **change)
            change["rate"] = defaults.with_rates(world.env, world.architecture, world.curriculum, unset)[1].rate
        made: dict[tuple[int, int], Rule] = {}  # individuals that share a rule train as one cohort
        for i, (rule, chosen) in enumerate(zip(list(brood.rules), genes[:, 0].astype(int).tolist())):
            if (id(rule), chosen) not in made:
                made[id(rule), chosen] = replace(rule, **changes[chosen])
            brood.rules[i] = made[id(rule), chosen]
        brood.traits |= {f"loss_{loss}": (genes[:, 0] == i).astype(float) for i, loss in enumerate(self.among)}


@dataclass(frozen=True)
class Schedule(Gene):
    """The curriculum: which tasks each of `phases` phases teaches, and its share of the fixed total of epochs.

    >>> evolve.Search([evolve.Schedule(phases=2)], curriculum=[curricula.Phase(epochs=50)]).curriculum.epochs
    50
    """

    mutation: float = 0.05
    phases: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.settle(self, phases=checks.integer("phases", self.phases, 1, 1000))

    def random(self, world: World, count: int, rng: np.random.Generator) -> np.ndarray:
        tasks = rng.integers(subsets(len(world.env.tasks), "tasks"), size=(count, self.phases)) + 1
        return np.stack([tasks, rng.random(tasks.shape)], axis=2).reshape(count, -1)

    def mutate(self, world: World, genes: Genes, operators: Operators) -> None:
        (genes[::2],) = operators.mutation.mutUniformInt(genes[::2], 1, 2 ** len(world.env.tasks) - 1, self.mutation)
        (genes[1::2],) = operators.mutation.mutPolynomialBounded(genes[1::2], _CROWDING, 0.0, 1.0, self.mutation)

    def express(self, world: World, genes: np.ndarray, brood: Brood) -> None:
        tasks, total = world.env.tasks, world.curriculum.epochs
        taught, ends = members(genes[:, ::2], len(tasks)), np.cumsum(genes[:, 1::2] + 1e-9, axis=1)
        lengths = np.diff(np.rint(ends / ends[:, -1:] * total).astype(np.int64), prepend=0)
        known: dict[tuple[tuple[tuple[bool, ...], int], ...], Curriculum] = {}
        for i, (sets, epochs) in enumerate(zip(taught.tolist(), lengths.tolist())):
            runs = itertools.groupby((each for each in zip(sets, epochs) if each[1]), lambda each: tuple(each[0]))
            phases = tuple((on, sum(length for _, length in same)) for on, same in runs)
            if phases not in known:
                known[phases] = Curriculum(
                    [
                        replace(world.curriculum.phases[0], tasks=tuple(itertools.compress(tasks, on)), epochs=n)
                        for on, n in phases
                    ]
                )
            brood.curricula[i] = known[phases]
        # A task's lead is the epochs for which it is taught before any other has been.
        before = np.logical_or.accumulate(taught & (lengths > 0)[..., None], axis=1)
        alone = before & (before.sum(2, keepdims=True) == 1)
        brood.traits |= {f"lead_{task}": (alone[..., t] * lengths).sum(1) for t, task in enumerate(tasks)}
