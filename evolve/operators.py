"""DEAP's selection and variation, on a generator of their own."""

import importlib.util
import random
from types import ModuleType

from deap import base


class Fitness(base.Fitness):
    """Error and connection cost, both to be made small."""

    weights = (-1.0, -1.0)


class Error(base.Fitness):
    weights = (-1.0,)


class Individual(list[list[float]]):
    """One list of numbers for each kind of gene."""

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

    def _copy(self, name: str) -> ModuleType:
        spec = importlib.util.find_spec(f"deap.tools.{name}")
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        module.__dict__["random"] = self.rng
        return module

    def seed(self, seed: int, replication: int, generation: int) -> None:
        """Each generation of each run has its own stream, so a checkpoint needs no generator's state."""
        self.rng.seed(f"{seed}/{replication}/{generation}")
