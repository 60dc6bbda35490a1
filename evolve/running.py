"""Run a search from Python, with a checkpoint to resume from."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from curricula import Environment, InputError, checks
from evolve import champions, plots
from evolve.generations import Generation, Runs
from evolve.settings import Search
from simnet import files
from simnet.costs import check_memory
from simnet.tables import Columns

FORMAT = 1
_SAVE_EVERY = 2.0
"""Seconds between checkpoints."""


@dataclass(frozen=True, eq=False, repr=False)
class Evolution:
    runs: Runs
    last: Generation
    generations: pd.DataFrame
    """One row per run and generation."""

    @cached_property
    def champions(self) -> list[champions.Champion]:
        return [champions.champion(self.runs, self.last, at) for at in range(len(self.runs.replications))]

    @cached_property
    def final(self) -> pd.DataFrame:
        """One row per run: its champion."""
        return pd.DataFrame(
            [{"replication": k, **each.row()} for k, each in zip(self.runs.replications, self.champions)]
        )

    @cached_property
    def population(self) -> pd.DataFrame:
        """The last generation on fresh lives, with the Pareto `front` marked."""
        parts = {k: champions.last_generation(self.runs, self.last, at) for at, k in enumerate(self.runs.replications)}
        return pd.concat(parts, names=["replication"]).reset_index(0).reset_index(drop=True)

    def plot(self) -> Any:
        """A matplotlib figure: error and units over generations, the first champion's wiring, and the front."""
        return plots.overview(self.runs.world.env, self.generations, self.champions[0].architecture, self.population)

    def __repr__(self) -> str:
        table = self.final.to_string(index=False, float_format="{:.3g}".format)
        return f"Champions after {self.last.number + 1} generations:\n{table}"

    def _repr_html_(self) -> str:
        return self.final.to_html(index=False, float_format="{:.3g}".format)


def bytes_per_run(env: Environment, search: Search) -> int:
    return search.population * search.architecture.shape(env).size * (10 * max(search.lives, search.trials) + 80)


def run(
    env: Environment,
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
    """
    search = search or Search()
    check_memory(checks.whole("replications", replications, 1) * bytes_per_run(env, search), "lower population")
    runs, history = Runs(env, search, checks.whole("seed", seed, 0, 2**128), range(replications), workers), []
    # Not the engine's version: genes and scores mean the same under any.
    identity = files.fingerprint(FORMAT, env, replace(search, generations=1), int(seed), int(replications))
    last: Generation | None = None
    if checkpoint and os.path.exists(checkpoint):
        last, rows = _load(checkpoint, identity, search)
        history.append(rows)
    saved, saved_at = last, time.monotonic()
    try:
        while last is None or last.number + 1 < search.generations:
            following, rows = runs.advance(last)
            last, history = following, [*history, rows]
            if checkpoint and time.monotonic() - saved_at > _SAVE_EVERY:
                _save(checkpoint, identity, last, history)
                saved, saved_at = last, time.monotonic()
            if progress:
                progress(last.number + 1)
    finally:
        if checkpoint and last is not None and last is not saved:
            _save(checkpoint, identity, last, history)
    table = pd.DataFrame(joined(history)).sort_values(["replication", "generation"], ignore_index=True)
    return Evolution(runs, last, table)


def joined(history: list[Columns]) -> Columns:
    return {name: np.concatenate([rows[name] for rows in history]) for name in history[0]}


def _save(path: str | os.PathLike[str], identity: str, last: Generation, history: list[Columns]) -> None:
    rows = joined(history)
    header = {"format": FORMAT, "identity": identity, "generation": last.number, "columns": list(rows)}
    files.write_arrays(path, header, **last.arrays(), **{f"column{i}": each for i, each in enumerate(rows.values())})


def _load(path: str | os.PathLike[str], identity: str, search: Search) -> tuple[Generation, Columns]:
    header, arrays = files.read_arrays(path, "a checkpoint", FORMAT)
    if header.get("identity") != identity:
        raise InputError(f"{path} is not a checkpoint of this search, seed and data: give another path")
    if header["generation"] >= search.generations:
        raise InputError(f"{path} already holds {header['generation'] + 1} generations: raise generations")
    rows = {name: arrays[f"column{i}"] for i, name in enumerate(header["columns"])}
    return Generation.from_arrays(header["generation"], arrays), rows
