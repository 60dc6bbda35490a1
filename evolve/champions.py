"""The best of a last generation, judged on lives that played no part in selecting it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import simnet
from curricula import Curriculum
from evolve.communities import newman_q
from evolve.generations import JUDGING, LIFE, PICKING, Generation, Runs
from evolve.lives import express, live
from simnet.model.ports import Ports

_FINALISTS = 10
_FRONT_LIVES = 5
_MOST_FOR_Q = 20_000
"""Connections, beyond which it would take many seconds."""


@dataclass(frozen=True, eq=False, repr=False)
class Champion:
    """`simnet.train(env, c.architecture, c.curriculum, rule=c.rule, weights=c.weights)` gives it new lives.

    It is the best of a run's last generation. `measures` has its means over fresh lives, and its traits.

    >>> result = evolve.run(curricula.what_where(), evolve.Search(population=10, generations=3), replications=2)
    >>> result.champions[0].architecture.hidden
    (18,)
    """

    architecture: simnet.Architecture
    curriculum: Curriculum
    rule: simnet.Rule
    weights: list[tuple[np.ndarray, np.ndarray]] | None
    measures: dict[str, float]
    """Its mean measures over fresh lives, and its traits."""

    def __repr__(self) -> str:
        return f"Champion(sse={self.measures['sse']:.3g}, {self.architecture}, {list(self.curriculum)})"

    def row(self) -> dict[str, float | str]:
        """Its row of `Evolution.final`."""
        phases = ", ".join(f"{'+'.join(phase.tasks or ['all'])} {phase.epochs}" for phase in self.curriculum)
        return {"status": "ok" if np.isfinite(self.measures["sse"]) else "diverged", **self.measures, "phases": phases}


def _retried(runs: Runs, last: Generation, at: int, chosen: np.ndarray, family: int, lives: int) -> pd.DataFrame:
    brood = express(*runs.judged, [block[at, chosen] for block in last.genes])
    keys = runs.keys(family, runs.replications[at], last.number, (len(chosen), lives))
    errors, measures, _ = live(*runs.judged, brood, keys, runs.workers)
    return pd.DataFrame({"fitness": errors, **measures, **brood.traits})


def champion(runs: Runs, last: Generation, at: int) -> Champion:
    """That of one run. A generation that lived under another goal first lives again, under the one that is judged."""
    (search, world), errors, trials = runs.judged, last.errors[at], runs.search.trials
    if runs.goals[runs.search.goal_at(last.number)] is not runs.judged:
        errors = _retried(runs, last, at, np.arange(search.population), LIFE, search.lives)["fitness"].to_numpy()
    finalists = np.argsort(errors, kind="stable")[:_FINALISTS]  # NaN sorts last
    best = finalists[
        np.argsort(_retried(runs, last, at, finalists, PICKING, trials)["fitness"].to_numpy(), kind="stable")[:1]
    ]
    brood = express(search, world, [block[at, best] for block in last.genes])
    masks = world.shape.connections(brood.wiring[0])
    model, weights = world.architecture.model(world.env, world.rule.clip), None
    if brood.weights is not None:
        weights = simnet.Networks(model, Ports.of(world.env), brood.weights, np.zeros(1, np.int64)).weights
    architecture = replace(world.architecture, masks=simnet.masked(masks).masks)
    measures = _retried(runs, last, at, best, JUDGING, trials).iloc[0].to_dict()
    measures["newman_q"] = newman_q(world.env, architecture) if measures["connections"] <= _MOST_FOR_Q else np.nan
    return Champion(architecture, brood.curricula[0], brood.rules[0], weights, measures)


def last_generation(runs: Runs, last: Generation, at: int) -> pd.DataFrame:
    """Every individual on fresh lives. `front` marks those that none beats in both error and connections."""
    table = _retried(runs, last, at, np.arange(runs.search.population), JUDGING, min(runs.search.trials, _FRONT_LIVES))
    least = table.groupby("connections")["fitness"].min().dropna()
    unbeaten = least[least < least.cummin().shift(fill_value=np.inf)]
    return table.assign(individual=table.index, front=table["fitness"] == table["connections"].map(unbeaten))
