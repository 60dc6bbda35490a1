"""Run a search from Python, with a checkpoint to resume from."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from curricula import Drawn, Environment, checks
from curricula.environments.drawn import as_environment
from evolve import champions, plots
from evolve.checkpoints import Checkpoint
from evolve.generations import Generation, Runs, State
from evolve.lives import by_goal
from evolve.settings import Search
from simnet.engines.costs import check_memory
from simnet.model import wiring

_SAVE_EVERY = 2.0
"""Seconds between checkpoints."""


@dataclass(frozen=True, eq=False, repr=False)
class Evolution:
    """The course of a search, and its champions. `generations`, `final` and `population` are DataFrames.

    `evolve.run` makes one.

    >>> result = evolve.run(curricula.what_where(), evolve.Search(population=10, generations=3), replications=2)
    >>> len(result.generations), len(result.final), len(result.population)
    (6, 2, 20)
    """

    runs: Runs
    last: Generation
    generations: pd.DataFrame
    """One row per run and generation."""

    @staticmethod
    def of(runs: Runs, state: State) -> "Evolution":
        """The result of runs that have come so far."""
        return Evolution(
            runs, state.last, pd.DataFrame(state.rows).sort_values(["replication", "generation"], ignore_index=True)
        )

    @cached_property
    def champions(self) -> list[champions.Champion]:
        """One for each run."""
        return [champions.champion(self.runs, self.last, at) for at in range(len(self.runs.replications))]

    @cached_property
    def final(self) -> pd.DataFrame:
        """One row per run: its champion."""
        search = self.runs.search
        rows = [{"replication": k, **each.row()} for k, each in zip(self.runs.replications, self.champions)]
        judged = {"judged_on": search.judged_goal} if search.goals else {}
        return pd.DataFrame(rows).assign(selected_on=search.selected_on, **judged)

    @cached_property
    def population(self) -> pd.DataFrame:
        """The last generation on fresh lives, with the Pareto `front` marked."""
        parts = {k: champions.last_generation(self.runs, self.last, at) for at, k in enumerate(self.runs.replications)}
        return pd.concat(parts, names=["replication"]).reset_index(0).reset_index(drop=True)

    def plot(self) -> Any:
        """A matplotlib figure: fitness and units over generations, the first champion's wiring, and the front."""
        edges = wiring.edges(self.runs.world.env, self.champions[0].architecture)
        labels = self.runs.search.selected_on, self.runs.judged.search.selected_on
        return plots.overview(self.generations, edges, self.population, *labels)

    def __repr__(self) -> str:
        table = self.final.to_string(index=False, float_format="{:.3g}".format)
        return f"Champions after {self.last.number + 1} generations:\n{table}"

    def _repr_html_(self) -> str:
        return self.final.to_html(index=False, float_format="{:.3g}".format)


def bytes_per_run(env: Environment, search: Search) -> int:
    return search.population * search.architecture.shape(env).size * (10 * max(search.lives, search.trials) + 80)


def try_out(env: Environment, search: Search) -> None:
    """Give a few individuals a life under each goal, so that a mistake in one shows at once."""
    for own, world in by_goal(env, search).values():
        run(world.env, replace(own, population=8, generations=1, elite=0, lives=1))


def run(
    env: Environment | Drawn,
    search: Search | None = None,
    *,
    replications: int = 1,
    seed: int = 0,
    workers: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Callable[[int], None] | None = None,
) -> Evolution:
    """Evolve `replications` independent populations. Run k depends on `seed` and k alone.

    With `checkpoint`, the same call resumes where it stopped, and a larger `generations` carries on from there.
    `progress` is called with the count of generations that have lived.
    `search` says what evolves in `env`, and `workers` is the count of threads.

    >>> result = evolve.run(curricula.what_where(), evolve.Search(population=10, generations=3), replications=2)
    >>> result.final["status"].tolist()
    ['ok', 'ok']
    """
    search = Search() if search is None else search
    env = as_environment(env)
    checks.kinds("evolve.run", env=(env, Environment), search=(search, Search), progress=(progress or print, Callable))
    check_memory(checks.integer("replications", replications, 1) * bytes_per_run(env, search), "lower population")
    seed = checks.integer("seed", seed, 0, 2**128)
    if search.goals:
        try_out(env, search)
    file = Checkpoint(checkpoint, env, search, seed, replications) if checkpoint else None
    runs = Runs(env, file.search if file else search, seed, range(replications), workers)
    state, saved_at = file.state if file else None, time.monotonic()
    try:
        for state in runs.evolve(state, search.generations):  # noqa: B020
            if file:
                file.note(runs.lives)
            if file and time.monotonic() - saved_at > _SAVE_EVERY:
                file.save(state)
                saved_at = time.monotonic()
            if progress:
                progress(state.last.number + 1)
    finally:
        if file and state:
            file.save(state)
    assert state
    return Evolution.of(runs, state)
