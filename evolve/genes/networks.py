"""Genes for the network that is born: its modules, its connections and its weights."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from curricula import InputError, checks
from evolve.genes.base import Brood, Gene, World, members, subsets
from evolve.operators import Genes, Operators
from simnet.model.architecture import feeds, output_groups


@dataclass(frozen=True)
class Allocation(Gene):
    """Which tasks' outputs each unit of the last hidden layer feeds. `mutation` is as in `Gene`.

    >>> evolve.Search([evolve.Allocation(mutation=0.05)]).genes
    (Allocation(mutation=0.05),)
    """

    def random(self, world: World, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(subsets(len(world.env.groups), "tasks"), size=(count, world.shape.sizes[-2])) + 1

    def mutate(self, world: World, genes: Genes, operators: Operators) -> None:
        operators.vary(genes, self.mutation, operators.mutation.mutUniformInt, 1, 2 ** len(world.env.groups) - 1)

    def express(self, world: World, genes: np.ndarray, brood: Brood) -> None:
        top = world.shape.split(brood.wiring)[-1]
        top[:, : genes.shape[1]] &= feeds(members(genes, len(world.env.groups)), output_groups(world.env))


@dataclass(frozen=True)
class Wiring(Gene):
    """Whether each connection exists. `density` is the share that do at first.

    Mutation is `balanced` to add as many connections as it removes, on average. Otherwise each gene flips with the same
    chance, which drags the density towards a half faster than selection can resist.
    Only the `layers` of weights that are listed, counting from 1, have genes. With `bundles`, all of a hidden unit's
    connections to one response group share a gene.

    >>> Wiring(layers=[2], bundles=True).layers
    (2,)
    """

    mutation: float = 0.002
    density: float = 0.9
    balanced: bool = True
    layers: Sequence[int] | None = None
    bundles: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.settle(self, density=checks.number("density", self.density, 0, 1))
        checks.settle(self, **{name: checks.flag(name, getattr(self, name)) for name in ("balanced", "bundles")})
        if self.layers is not None:
            listed = np.ravel(self.layers).tolist()
            checks.settle(self, layers=tuple(checks.integer("layers", each, 1) for each in listed))

    def random(self, world: World, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((count, _loci(self, world)[1].max() + 1)) < self.density

    def mutate(self, world: World, genes: Genes, operators: Operators) -> None:
        if self.balanced:
            operators.flip_evenly(genes, self.mutation)
        else:
            operators.vary(genes, self.mutation, operators.mutation.mutFlipBit)

    def express(self, world: World, genes: np.ndarray, brood: Brood) -> None:
        connections, loci = _loci(self, world)
        brood.wiring[:, connections] &= (genes > 0)[:, loci]


@functools.lru_cache(maxsize=16)
def _loci(gene: Wiring, world: World) -> tuple[np.ndarray, np.ndarray]:
    """The connections that have a gene, and which gene each has."""
    owner = np.arange(world.shape.size)
    layers = world.shape.connections(owner)
    chosen = [checks.integer("a layer in layers", each, 1, len(layers)) for each in gene.layers or ()]
    if gene.bundles:
        layers[-1][:] = layers[-1][:, output_groups(world.env).argmax(0)[output_groups(world.env).argmax(1)]]
    for number, matrix in enumerate(layers, 1):
        if gene.layers is not None and number not in chosen:
            matrix[:] = -1
    connections = world.by_unit(biases=False)
    connections = connections[owner[connections] >= 0]
    if not len(connections):
        raise InputError("a Wiring gene needs some connections: check its layers, and the architecture's masks")
    return connections, pd.factorize(owner[connections])[0]


@dataclass(frozen=True)
class Weights(Gene):
    """Inherited weights, which mutate by Gaussian steps. There is no learning in life unless `learn` is set.

    `step` is their standard deviation, and `mutation` is as in `Gene`.

    >>> evolve.Search([evolve.Weights(step=0.2)]).learns
    False
    """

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
