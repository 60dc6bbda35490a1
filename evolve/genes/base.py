"""What every kind of gene provides, and what it works on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from curricula import Curriculum, Environment, InputError, checks
from evolve.operators import Genes, Operators
from simnet import Architecture, Rule
from simnet.model.shape import Shape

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
    suits_rate: bool
    """Whether the rate was left to suit the network."""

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
    """A kind of gene: one stretch of a genome, and what it does to an individual.

    `mutation` is the chance, at each birth, that each of its genes changes. A kind of your own has the three methods.

    >>> isinstance(evolve.Allocation(), evolve.Gene)
    True
    """

    mutation: float = 0.02
    """The chance, at each birth, that each of this kind's genes changes."""

    def __post_init__(self) -> None:
        checks.settle(self, mutation=checks.number("mutation", self.mutation, 0, 1))

    @abstractmethod
    def random(self, world: World, count: int, rng: np.random.Generator) -> np.ndarray:
        """(individual, gene) for the first generation."""

    @abstractmethod
    def mutate(self, world: World, genes: Genes, operators: Operators) -> None:
        """Change one individual's genes in place."""

    @abstractmethod
    def express(self, world: World, genes: np.ndarray, brood: Brood) -> None:
        """Change a brood as its genes (individual, gene) say."""


def subsets(count: int, what: str) -> int:
    """A gene from 1 to this is a set that is not empty, one bit for each member."""
    if count > _MAX_CHOICES:
        raise InputError(f"a gene can choose among at most {_MAX_CHOICES} {what}, not {count}")
    return 2**count - 1


def members(genes: np.ndarray, count: int) -> np.ndarray:
    """Such sets as booleans, along a new last axis."""
    return (genes.astype(np.int64)[..., None] >> np.arange(count) & 1).astype(bool)
