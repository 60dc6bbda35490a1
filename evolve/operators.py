"""DEAP's selection and variation, on a generator of their own."""

import importlib.util
import math
import random
from collections.abc import Callable, MutableSequence
from types import ModuleType
from typing import Any

import numpy as np
from deap import base


class Fitness(base.Fitness):
    """Error and connection cost, both to be made small."""

    weights = (-1.0, -1.0)


class Error(base.Fitness):
    weights = (-1.0,)


Genes = MutableSequence[float]


class Individual(list[Genes]):
    """One `array.array` for each kind of gene. Its slices are copies, as DEAP's crossover needs; NumPy's are not."""

    fitness: base.Fitness


class Operators:
    """DEAP's operators draw from the global `random`. These are private copies of its modules that draw from `rng`.

    So a search leaves the caller's generator alone, and searches on other threads cannot disturb it.
    """

    def __init__(self) -> None:
        self.rng = random.Random()
        self.selection, self.emo, self.mutation, self.crossover = map(
            self._copy, ("selection", "emo", "mutation", "crossover")
        )

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Modules cannot be pickled, and the generator is seeded before each use."""
        return Operators, ()

    def _copy(self, name: str) -> ModuleType:
        spec = importlib.util.find_spec(f"deap.tools.{name}")
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        module.__dict__["random"] = self.rng
        return module

    def _hits(self, count: int, chance: float) -> list[int]:
        """Each of so many places with this chance. Drawing the gaps between hits spares a draw per place."""
        hits, at, rate = [], -1, -math.log1p(-chance) if chance < 1 else math.inf
        while chance and (at := at + 1 + int(min(self.rng.expovariate(rate), count))) < count:
            hits.append(at)
        return hits

    def vary(self, genes: Genes, chance: float, operator: Callable[..., Any], *options: float) -> None:
        """A DEAP mutation on each gene with this chance."""
        if hits := self._hits(len(genes), chance):
            for at, value in zip(hits, operator([genes[at] for at in hits], *options, indpb=1.0)[0]):
                genes[at] = value

    def flip_evenly(self, genes: Genes, chance: float) -> None:
        """Flip that share of the genes on average. Each flip is as likely to turn a 0 on as a 1 off."""
        bits = np.asarray(genes)
        for _ in self._hits(len(bits), chance):
            if len(places := np.flatnonzero(bits == (old := self.rng.getrandbits(1)))):
                bits[places[self.rng.randrange(len(places))]] = 1 - old

    def seed(self, seed: int, replication: int, generation: int) -> None:
        """Each generation of each run has its own stream, so a checkpoint needs no generator's state."""
        self.rng.seed(f"{seed}/{replication}/{generation}")
