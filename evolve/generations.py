"""Replicate runs, advanced together one generation at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from curricula import Environment
from evolve.breeding import breed, individuals
from evolve.lives import by_goal, express, live
from evolve.operators import Operators
from evolve.settings import Search
from simnet.diagnostics.activity import mean_of_known
from simnet.results.tables import Columns
from simnet.runtime import streams

LIFE, FOUNDING, PICKING, JUDGING = range(1, 5)
"""Independent families of randomness under one seed."""


@dataclass(frozen=True, eq=False)
class Generation:
    """A generation that has lived. Arrays are (run, individual, ...)."""

    number: int
    genes: list[np.ndarray]
    errors: np.ndarray
    costs: np.ndarray

    def arrays(self) -> Columns:
        return {
            "errors": self.errors,
            "costs": self.costs,
            **{f"genes{i}": block for i, block in enumerate(self.genes)},
        }

    @staticmethod
    def from_arrays(number: int, arrays: Columns) -> "Generation":
        genes = [arrays[f"genes{i}"] for i in range(sum(name.startswith("genes") for name in arrays))]
        return Generation(number, genes, arrays["errors"], arrays["costs"])


@dataclass(frozen=True, eq=False)
class State:
    """All that a search needs to go on: its latest generation, and the statistics of each so far."""

    last: Generation
    history: list[Columns]

    @property
    def rows(self) -> Columns:
        """The statistics as one table."""
        return joined(self.history)


def joined(tables: list[Columns]) -> Columns:
    """Tables with the same columns, one below another."""
    return {name: np.concatenate([rows[name] for rows in tables]) for name in tables[0]}


class Runs:
    """Independent runs of one search."""

    def __init__(self, env: Environment, search: Search, seed: int, replications: range, workers: int | None) -> None:
        self.search, self.seed, self.replications, self.workers = search, seed, replications, workers
        self.goals, self.operators = by_goal(env, search), Operators()
        self.judged = self.goals[search.judged_goal]
        """The conditions under which champions are judged."""
        self.world = self.judged.world
        self.lives: Columns = {}
        """The latest generation's table of lives."""

    def keys(self, family: int, replication: int, generation: int, shape: tuple[int, int]) -> np.ndarray:
        return streams.keys(self.seed, range(shape[0] * shape[1]), family, replication, generation).reshape(shape)

    def evolve(self, state: State | None, generations: int) -> Iterator[State]:
        """The state after each further generation, until so many have lived."""
        while state is None or state.last.number + 1 < generations:
            following, rows = self._advance(state.last if state else None)
            yield (state := State(following, [*(state.history if state else ()), rows]))

    def _advance(self, previous: Generation | None) -> tuple[Generation, Columns]:
        """The next generation, and one row of statistics for each run. Means leave out those that diverged."""
        number = 0 if previous is None else previous.number + 1
        search, world = self.goals[goal := self.search.goal_at(number)]
        runs = [self._born(previous, at, replication) for at, replication in enumerate(self.replications)]
        genes, shape = [np.stack(blocks) for blocks in zip(*runs)], (len(runs), search.population)
        brood = express(search, world, [np.concatenate(blocks) for blocks in zip(*runs)])
        keys = np.vstack(
            [self.keys(LIFE, each, number, (search.population, search.lives)) for each in self.replications]
        )
        errors, measures, self.lives = live(search, world, brood, keys, self.workers)
        rows = {"replication": np.array(self.replications), "generation": np.full(len(runs), number)}
        if self.search.goals:
            rows["goal"] = np.full(len(runs), goal)
        scored = {"sse": measures["sse"]}
        if any(each.search.fitness != "sse" or each.search.cost for each in self.goals.values()):
            scored["fitness"] = errors
        for name, values in scored.items():
            rows[f"best_{name}"] = np.fmin.reduce(values.reshape(shape), axis=1)
            rows[f"mean_{name}"] = mean_of_known(values.reshape(shape))
        rows |= {name: mean_of_known(trait.reshape(shape)) for name, trait in brood.traits.items()}
        rows["diverged"] = np.isnan(errors).reshape(shape).sum(1)
        return Generation(number, genes, errors.reshape(shape), brood.traits["connections"].reshape(shape)), rows

    def _born(self, previous: Generation | None, at: int, replication: int) -> list[np.ndarray]:
        search = self.search
        if previous is None:
            rng = np.random.default_rng(int(self.keys(FOUNDING, replication, 0, (1, 1))[0, 0]))
            return [gene.random(self.world, search.population, rng).astype(np.float64) for gene in search.genes]
        self.operators.seed(self.seed, replication, previous.number)
        population = individuals(
            search, [block[at] for block in previous.genes], previous.errors[at], previous.costs[at]
        )
        return breed(search, self.world, population, self.operators)
