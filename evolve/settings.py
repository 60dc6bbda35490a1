"""The description of an evolutionary search."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import simnet
from curricula import Curriculum, InputError, Phase, checks, simultaneous
from evolve.genes import Allocation, Gene, Learning, Schedule, Weights
from simnet.plugins import FITNESSES

SELECTIONS = ("truncation", "tournament", "nsga2", "random")


@dataclass(frozen=True)
class Search:
    """`genes` vary what `architecture`, `curriculum` and `rule` lay down.

    `selection` is "truncation" (the best `survivors` share have all the offspring), "tournament" (of `tournament`
    individuals), "nsga2" (error against connections) or "random" (a control).
    `elite` of the best pass on unchanged. Like everyone else they live again, so a lucky score does not last.
    `crossover` is the chance that a pair of offspring exchange the tails of their genes.
    `fitness` is the error to make small: a measure's or a plug-in's name, or a function from a table of lives to a
    number for each. An accuracy stands for 1 less that accuracy. It is averaged over `lives`. A champion is
    picked on `trials` fresh lives, and judged on as many more.
    """

    genes: Sequence[Gene] = (Allocation(),)
    _: KW_ONLY
    architecture: simnet.Architecture = field(default=simnet.nonmodular(18))
    curriculum: Curriculum = field(default=simultaneous(epochs=100))
    rule: simnet.Rule = field(default=simnet.Backprop())
    population: int = 100
    generations: int = 100
    selection: str = "truncation"
    survivors: float = 0.2
    tournament: int = 3
    elite: int = 0
    crossover: float = 0.0
    fitness: str | Callable[[Any], Any] = "sse"
    lives: int = 1
    trials: int = 20

    def __post_init__(self) -> None:
        genes = (self.genes,) if isinstance(self.genes, Gene) else tuple(self.genes)
        if not genes or not all(isinstance(each, Gene) for each in genes) or len(set(map(type, genes))) < len(genes):
            raise InputError("genes must list at least one kind of gene, and each kind once")
        curriculum = self.curriculum if isinstance(self.curriculum, Curriculum) else Curriculum(self.curriculum)
        checks.kinds("evolve.Search", fitness=(self.fitness, str | Callable), rule=(self.rule, simnet.Rule))
        checks.one_of("selection", self.selection, SELECTIONS)
        checks.settle(
            self,
            genes=genes,
            fitness=FITNESSES.parts.get(self.fitness, self.fitness) if isinstance(self.fitness, str) else self.fitness,
            curriculum=curriculum,
            population=checks.integer("population", self.population, 8 if self.selection == "nsga2" else 2),
            survivors=checks.number("survivors", self.survivors, 1e-9, 1),
            crossover=checks.number("crossover", self.crossover, 0, 1),
            elite=checks.integer("elite", self.elite, 0, self.population - 1),
            **{
                name: checks.integer(name, getattr(self, name), 1)
                for name in ("generations", "tournament", "lives", "trials")
            },
        )
        if not getattr(self.architecture, "dense", None) or self.architecture.control_biases:
            raise InputError("evolution runs on the Numba engine: use a dense architecture, without control_biases")
        if any(phase.add_units for phase in curriculum):
            raise InputError("add_units cannot be used in evolution: give the architecture its full size")
        if any(isinstance(each, Learning | Schedule) for each in genes) and not (self.learns and curriculum.epochs):
            raise InputError("genes for learning or the curriculum need epochs of life, and Weights(learn=True)")
        for name in (name for gene in genes if isinstance(gene, Learning) for name in gene.ranges):
            if all(name in dict(phase.learning) for phase in curriculum):
                raise InputError(f"{name} cannot evolve, because every phase sets its own")
        if any(isinstance(each, Schedule) for each in genes) and not _plain(curriculum):
            raise InputError("a Schedule gene rewrites the phases, so they may set only one arity and interleave")

    @property
    def learns(self) -> bool:
        return all(each.learn for each in self.genes if isinstance(each, Weights))


def _plain(curriculum: Curriculum) -> bool:
    """Whether its phases differ in their tasks and epochs alone, and set nothing else but arity and interleave."""
    if any(phase.rehearse or phase.mixture for phase in curriculum):
        return False
    kinds = {replace(phase, tasks=None, epochs=0, share=1, resample=False) for phase in curriculum}
    return len(kinds) == 1 and kinds == {Phase(None, 0, arity=each.arity, interleave=each.interleave) for each in kinds}
