"""The description of an evolutionary search."""

import bisect
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import simnet
from curricula import Curriculum, Environment, InputError, Phase, checks, simultaneous
from curricula.environments.drawn import as_environment
from evolve.genes.base import Gene
from evolve.genes.learning import Learning, Loss, Schedule
from evolve.genes.networks import Allocation, Weights
from simnet.plugins import FITNESSES
from simnet.runtime.registry import Code

SELECTIONS = ("truncation", "tournament", "nsga2", "random")


@dataclass(frozen=True)
class Goal:
    """What holds for so many `generations`, in place of the search's own settings and environment.

    `env` must have the same inputs and tasks as the search's. `curriculum`, `rule`, `fitness` and `cost` are as in
    `Search`.

    >>> goals = {"what": Goal(5, fitness="sse_what"), "where": Goal(5, fitness="sse_where")}
    >>> [Search(goals=goals).goal_at(generation) for generation in (4, 5, 10)]
    ['what', 'where', 'what']
    """

    generations: int = 20
    _: KW_ONLY
    env: Environment | None = None
    curriculum: Curriculum | None = None
    rule: simnet.Rule | None = None
    fitness: str | Callable[[Any], Any] | None = None
    cost: float | None = None

    def __post_init__(self) -> None:
        checks.settle(self, generations=checks.integer("generations", self.generations, 1))
        checks.settle(self, env=None if self.env is None else as_environment(self.env))
        checks.kinds("evolve.Goal", env=(self.env, Environment | None))
        if not isinstance(self.curriculum, Curriculum | None):
            checks.settle(self, curriculum=Curriculum(self.curriculum))


@dataclass(frozen=True)
class Search:
    """`genes` vary what `architecture`, `curriculum` and `rule` lay down.

    `selection` is "truncation" (the best `survivors` share have all the offspring), "tournament" (of `tournament`
    individuals), "nsga2" (error against connections) or "random" (a control).
    `elite` of the best pass on unchanged. Like everyone else they live again, so a lucky score does not last.
    `crossover` is the chance that a pair of offspring exchange the tails of their genes.
    `fitness` is the error to make small: a measure's or a plug-in's name, or a function from a table of lives to a
    number for each. An accuracy stands for 1 less that accuracy. `cost` is added to it for each connection, and it is
    averaged over `lives`. A champion is picked on `trials` fresh lives, and judged on as many more.
    `goals` maps names to `Goal`s, which take turns in that order. Champions are `judged_on` one: by default the first.
    A `population` lives for so many `generations`.

    >>> Search([Allocation()], population=50, cost=0.02).selected_on
    'SSE + 0.02 × connections'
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
    cost: float = 0.0
    goals: Any = ()
    judged_on: str | None = None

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
            cost=checks.number("cost", self.cost),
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
        if any(isinstance(each, Learning | Loss | Schedule) for each in genes) and not (
            self.learns and curriculum.epochs
        ):
            raise InputError("genes for learning or the curriculum need epochs of life, and Weights(learn=True)")
        for name in (name for gene in genes if isinstance(gene, Learning) for name in gene.ranges):
            if all(name in dict(phase.learning) for phase in curriculum):
                raise InputError(f"{name} cannot evolve, because every phase sets its own")
        if any(isinstance(each, Schedule) for each in genes) and not _plain(curriculum):
            raise InputError("a Schedule gene rewrites the phases, so they may set only one arity and interleave")
        if any(isinstance(each, Loss) for each in genes) and any(phase.learning for phase in curriculum):
            raise InputError("the loss cannot evolve where phases have learning settings of their own")
        self._check_goals()

    def _check_goals(self) -> None:
        if not isinstance(self.goals, Mapping | tuple) or not _named_goals(self.goals):
            raise InputError('goals must map names to goals, as in {"a": evolve.Goal(20, fitness="sse_a")}')
        goals = dict(self.goals)
        checks.settle(self, goals=tuple(goals.items()))
        if self.judged_on is not None:
            checks.one_of("goal in judged_on", self.judged_on, goals)
        for name in goals:
            try:
                self.under(name)
            except InputError as error:
                raise InputError(f"goal {name}: {error}") from None

    @property
    def learns(self) -> bool:
        """Whether individuals learn in life."""
        return all(each.learn for each in self.genes if isinstance(each, Weights))

    @property
    def goal_names(self) -> list[str]:
        """In order. A search without goals has one, whose name is empty."""
        return [name for name, _ in self.goals] or [""]

    @property
    def judged_goal(self) -> str:
        """The name of the goal under which champions are judged."""
        return self.judged_on or self.goal_names[0]

    def goal_at(self, generation: int) -> str:
        """The name of the goal that holds in a generation, counting from 0."""
        ends = list(itertools.accumulate(goal.generations for _, goal in self.goals)) or [1]
        return self.goal_names[bisect.bisect(ends, generation % ends[-1])]

    def under(self, name: str) -> "Search":
        """The search whose settings are those of one goal throughout."""
        if not self.goals:
            return self
        own = {key: getattr(dict(self.goals)[name], key) for key in ("curriculum", "rule", "fitness", "cost")}
        return replace(self, goals=(), judged_on=None, **{key: each for key, each in own.items() if each is not None})

    @property
    def selected_on(self) -> str:
        """The fitness in words."""
        if self.goals:
            return " or ".join(dict.fromkeys(self.under(name).selected_on for name in self.goal_names))
        if isinstance(self.fitness, str | Code):
            name = "SSE" if self.fitness == "sse" else "1 − " * self.inverts + str(self.fitness)
        else:
            name = getattr(self.fitness, "__name__", "<lambda>").replace("<lambda>", "own fitness")
        return name + f" + {self.cost:g} × connections" * bool(self.cost)

    @property
    def inverts(self) -> bool:
        """Whether the fitness names an accuracy."""
        return isinstance(self.fitness, str) and self.fitness.removeprefix("test_").partition("_")[0] == "accuracy"


def _named_goals(goals: Any) -> bool:
    pairs = goals.items() if isinstance(goals, Mapping) else goals
    return all(isinstance(each, tuple) and isinstance(each[0], str) and isinstance(each[-1], Goal) for each in pairs)


def _plain(curriculum: Curriculum) -> bool:
    """Whether its phases differ in their tasks and epochs alone, and set nothing else but arity and interleave."""
    if any(phase.rehearse or phase.mixture for phase in curriculum):
        return False
    kinds = {replace(phase, tasks=None, epochs=0, share=1, resample=False) for phase in curriculum}
    return len(kinds) == 1 and kinds == {Phase(None, 0, arity=each.arity, interleave=each.interleave) for each in kinds}
