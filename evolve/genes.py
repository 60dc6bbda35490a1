"""The kinds of gene. Each makes, mutates and expresses its own stretch of a genome."""

import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np

from curricula import Curriculum, Environment, InputError, checks
from evolve.operators import Genes, Operators
from simnet import Architecture, Rule
from simnet.model.architecture import feeds, output_groups
from simnet.model.shape import Shape

_CROWDING = 5.0
"""The index of polynomial mutation: a step is mostly within a sixth of the range."""
_MAX_CHOICES = 50


@dataclass(frozen=True, eq=False)
class World:
    """What genes modify."""

    env: Environment
    architecture: Architecture
    curriculum: Curriculum
    rule: Rule
    shape: Shape
    wiring: np.ndarray

    def by_unit(self, biases: bool) -> np.ndarray:
        """The existing parameters, with each hidden unit's together so that crossover tends to keep it whole."""
        owner, sizes = np.empty(self.shape.size, np.int64), self.shape.sizes
        layers, starts = self.shape.split(owner), np.cumsum([0, *sizes[1:]])
        for matrix, start in zip(layers, starts):
            matrix[:] = start + np.arange(matrix.shape[1])
        layers[-1][: sizes[-2]] = starts[-3] + np.arange(sizes[-2])[:, None]
        for matrix, below in zip(layers, sizes):
            matrix[below:] = matrix[below:] if biases else -1
        order = np.argsort(owner, kind="stable")
        return order[self.wiring[order] & (owner[order] >= 0)]


@dataclass
class Brood:
    """Many individuals, expressed."""

    wiring: np.ndarray
    curricula: list[Curriculum]
    rules: list[Rule]
    weights: np.ndarray | None = None
    traits: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Gene(ABC):
    """A kind of gene: one stretch of a genome, and what it does to an individual."""

    mutation: float = 0.02
    """The chance, at each birth, that each of this kind's genes changes."""

    def __post_init__(self) -> None:
        checks.settle(self, mutation=checks.number("mutation", self.mutation, 0, 1))

    @abstractmethod
    def random(self, world: World, count: int, rng: np.random.Generator) -> np.ndarray:
        """(individual, gene) for the first generation."""

    @abstractmethod
    def mutate(self, world: World, genes: Genes, operators: Operators) -> None: ...

    @abstractmethod
    def express(self, world: World, genes: np.ndarray, brood: Brood) -> None: ...


def _subsets(count: int, what: str) -> int:
    """A gene from 1 to this is a set that is not empty, one bit for each member."""
    if count > _MAX_CHOICES:
        raise InputError(f"a gene can choose among at most {_MAX_CHOICES} {what}, not {count}")
    return 2**count - 1


def _members(genes: np.ndarray, count: int) -> np.ndarray:
    return (genes.astype(np.int64)[..., None] >> np.arange(count) & 1).astype(bool)


@dataclass(frozen=True)
class Allocation(Gene):
    """Which tasks' outputs each unit of the last hidden layer feeds."""

    def random(self, world: World, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(_subsets(len(world.env.groups), "tasks"), size=(count, world.shape.sizes[-2])) + 1

    def mutate(self, world: World, genes: Genes, operators: Operators) -> None:
        operators.vary(genes, self.mutation, operators.mutation.mutUniformInt, 1, 2 ** len(world.env.groups) - 1)

    def express(self, world: World, genes: np.ndarray, brood: Brood) -> None:
        top = world.shape.split(brood.wiring)[-1]
        top[:, : genes.shape[1]] &= feeds(_members(genes, len(world.env.groups)), output_groups(world.env))


@dataclass(frozen=True)
class Wiring(Gene):
    """Whether each single connection exists. `density` is the share that do at first."""

    mutation: float = 0.002
    density: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.settle(self, density=checks.number("density", self.density, 0, 1))

    def random(self, world: World, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((count, len(world.by_unit(biases=False)))) < self.density

    def mutate(self, world: World, genes: Genes, operators: Operators) -> None:
        operators.vary(genes, self.mutation, operators.mutation.mutFlipBit)

    def express(self, world: World, genes: np.ndarray, brood: Brood) -> None:
        brood.wiring[:, world.by_unit(biases=False)] &= genes > 0


@dataclass(frozen=True)
class Weights(Gene):
    """Inherited weights, which mutate by Gaussian steps. There is no learning in life unless `learn` is set."""

    step: float = 0.5
    learn: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.settle(self, step=checks.number("step", self.step), learn=checks.flag("learn", self.learn))

    def random(self, world: World, count: int, rng: np.random.Generator) -> np.ndarray:
        if world.rule.init:
            drawn = world.architecture.model(world.env).initial(
                rng.integers(2**64, size=count, dtype=np.uint64), world.rule.init
            )
            return drawn[:, world.by_unit(biases=True)]
        return rng.uniform(-world.rule.spread, world.rule.spread, (count, int(world.wiring.sum())))

    def mutate(self, world: World, genes: Genes, operators: Operators) -> None:
        operators.vary(genes, self.mutation, operators.mutation.mutGaussian, 0.0, self.step)

    def express(self, world: World, genes: np.ndarray, brood: Brood) -> None:
        brood.weights = np.zeros(brood.wiring.shape, np.float32)
        brood.weights[:, world.by_unit(biases=True)] = genes
        world.architecture.model(world.env).with_fixed_biases(brood.weights)


@dataclass(frozen=True)
class Learning(Gene):
    """Learning settings, each within a range (low, high). Only those given evolve: with none, rate and momentum."""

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
        return {name: ends for name in ("rate", "momentum", "noise") if (ends := getattr(self, name)) is not None}

    def random(self, world: World, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((count, len(self.ranges)))

    def mutate(self, world: World, genes: Genes, operators: Operators) -> None:
        operators.vary(genes, self.mutation, operators.mutation.mutPolynomialBounded, _CROWDING, 0.0, 1.0)

    def express(self, world: World, genes: np.ndarray, brood: Brood) -> None:
        values = {name: low + (high - low) * gene for (name, (low, high)), gene in zip(self.ranges.items(), genes.T)}
        brood.rules = [
            replace(world.rule, **{name: each[i] for name, each in values.items()}) for i in range(len(genes))
        ]
        brood.traits |= values


@dataclass(frozen=True)
class Schedule(Gene):
    """The curriculum: which tasks each of `phases` phases teaches, and its share of the fixed total of epochs."""

    mutation: float = 0.05
    phases: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.settle(self, phases=checks.integer("phases", self.phases, 1, 1000))

    def random(self, world: World, count: int, rng: np.random.Generator) -> np.ndarray:
        tasks = rng.integers(_subsets(len(world.env.tasks), "tasks"), size=(count, self.phases)) + 1
        return np.stack([tasks, rng.random(tasks.shape)], axis=2).reshape(count, -1)

    def mutate(self, world: World, genes: Genes, operators: Operators) -> None:
        (genes[::2],) = operators.mutation.mutUniformInt(genes[::2], 1, 2 ** len(world.env.tasks) - 1, self.mutation)
        (genes[1::2],) = operators.mutation.mutPolynomialBounded(genes[1::2], _CROWDING, 0.0, 1.0, self.mutation)

    def express(self, world: World, genes: np.ndarray, brood: Brood) -> None:
        tasks, total = world.env.tasks, world.curriculum.epochs
        taught, ends = _members(genes[:, ::2], len(tasks)), np.cumsum(genes[:, 1::2] + 1e-9, axis=1)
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
