"""The best of a last generation, judged on lives that played no part in selecting it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from deap import tools

import simnet
from curricula import Curriculum
from evolve.breeding import individuals
from evolve.generations import JUDGING, PICKING, Generation, Runs
from evolve.lives import express, live
from simnet.model.ports import Ports

_FINALISTS = 10
_FRONT_LIVES = 5


@dataclass(frozen=True, eq=False, repr=False)
class Champion:
    """`simnet.train(env, c.architecture, c.curriculum, rule=c.rule, weights=c.weights)` gives it new lives."""

    architecture: simnet.Architecture
    curriculum: Curriculum
    rule: simnet.Rule
    weights: list[tuple[np.ndarray, np.ndarray]] | None
    measures: dict[str, float]
    """Its mean measures over fresh lives, and its traits."""

    def __repr__(self) -> str:
        return f"Champion(sse={self.measures['sse']:.3g}, {self.architecture}, {list(self.curriculum)})"

    def row(self) -> dict[str, float | str]:
        phases = ", ".join(f"{'+'.join(phase.tasks or ['all'])} {phase.epochs}" for phase in self.curriculum)
        return {"status": "ok" if np.isfinite(self.measures["sse"]) else "diverged", **self.measures, "phases": phases}


def _retried(runs: Runs, last: Generation, at: int, chosen: np.ndarray, family: int, lives: int) -> pd.DataFrame:
    brood = express(runs.search, runs.world, [block[at, chosen] for block in last.genes])
    keys = runs.keys(family, runs.replications[at], last.number, (len(chosen), lives))
    errors, measures, _ = live(runs.search, runs.world, brood, keys, runs.workers)
    return pd.DataFrame({"fitness": errors, **measures, **brood.traits})


def champion(runs: Runs, last: Generation, at: int) -> Champion:
    trials = runs.search.trials
    world, finalists = runs.world, np.argsort(last.errors[at], kind="stable")[:_FINALISTS]  # NaN sorts last
    best = finalists[
        np.argsort(_retried(runs, last, at, finalists, PICKING, trials)["fitness"].to_numpy(), kind="stable")[:1]
    ]
    brood = express(runs.search, world, [block[at, best] for block in last.genes])
    masks = world.shape.connections(brood.wiring[0])
    model, weights = world.architecture.model(world.env, world.rule.clip), None
    if brood.weights is not None:
        weights = simnet.Networks(model, Ports.of(world.env), brood.weights, np.zeros(1, np.int64)).weights
    architecture = replace(world.architecture, masks=simnet.masked(masks).masks)
    measures = _retried(runs, last, at, best, JUDGING, trials).iloc[0].to_dict()
    return Champion(architecture, brood.curricula[0], brood.rules[0], weights, measures)


def last_generation(runs: Runs, last: Generation, at: int) -> pd.DataFrame:
    """Every individual on fresh lives. `front` marks those that none beats in both error and connections."""
    table = _retried(runs, last, at, np.arange(runs.search.population), JUDGING, min(runs.search.trials, _FRONT_LIVES))
    search = replace(runs.search, selection="nsga2", population=max(8, runs.search.population))
    population = individuals(
        search, [np.arange(len(table), dtype=float)[:, None]], *table[["fitness", "connections"]].to_numpy().T
    )
    front = [int(each[0][0]) for each in tools.sortNondominated(population, len(table), first_front_only=True)[0]]
    return table.assign(individual=table.index, front=table.index.isin(front) & table["fitness"].notna())
