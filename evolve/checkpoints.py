"""A search's state in a file, which only the same search may resume."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from curricula import InputError
from evolve.generations import Generation, Runs
from evolve.lives import fitness
from simnet.learning.defaults import PAPERS_RATE
from simnet.results.tables import Columns
from simnet.runtime import files

FORMAT = 2


def joined(history: list[Columns]) -> Columns:
    """Tables with the same columns, one below another."""
    return {name: np.concatenate([rows[name] for rows in history]) for name in history[0]}


class Checkpoint:
    """A function's name does not say what it computes. So the file keeps some lives, and the fitness that they got."""

    def __init__(self, path: str | os.PathLike[str], runs: Runs) -> None:
        self.path, self.runs = path, runs
        self._first_lives: Columns = {}

    def _identity(self, version: int) -> str:
        """Without the engine's version: genes and scores mean the same under any."""
        runs, env = self.runs, self.runs.world.env
        search = replace(runs.search, generations=1)
        if version == 1:  # it left out a rate of 0.4, which was the default, and knew nothing of scaling
            rate = None if search.rule.rate == PAPERS_RATE else search.rule.rate
            search = replace(search, rule=replace(search.rule, rate=rate, scale=None))
        return files.fingerprint(version, env.content_digest, search, runs.seed, len(runs.replications))

    def note_lives(self) -> None:
        """Call this after each generation. The first is the most varied, so its lives are kept beside the latest."""
        self._first_lives = self._first_lives or self.runs.lives

    def save(self, last: Generation, rows: Columns) -> None:
        """Write a generation, and the statistics up to it."""
        header = {"format": FORMAT, "identity": self._identity(FORMAT), "generation": last.number}
        arrays = last.arrays() | {f"column{i}": each for i, each in enumerate(rows.values())}
        lives = (
            joined([self._first_lives or self.runs.lives, self.runs.lives])
            if callable(self.runs.search.fitness)
            else {}
        )
        if lives:
            arrays |= {f"life{i}": each for i, each in enumerate(lives.values())}
            arrays["fitness"] = fitness(self.runs.search, lives)
        files.write_arrays(self.path, header | {"columns": list(rows), "lives": list(lives)}, **arrays)

    def load(self) -> tuple[Generation, Columns]:
        """The stored generation, and the statistics up to it."""
        header, arrays = files.read_arrays(self.path, "a checkpoint", FORMAT)
        if header.get("identity") != self._identity(header["format"]):
            raise InputError(f"{self.path} is not a checkpoint of this search, seed and data: give another path")
        if header["generation"] >= self.runs.search.generations:
            raise InputError(f"{self.path} already holds {header['generation'] + 1} generations: raise generations")
        self._check_fitness(header, arrays)
        rows = {name: arrays[f"column{i}"] for i, name in enumerate(header["columns"])}
        return Generation.from_arrays(header["generation"], arrays), rows

    def _check_fitness(self, header: dict[str, Any], arrays: Columns) -> None:
        if not (lives := {name: arrays[f"life{i}"] for i, name in enumerate(header.get("lives", ()))}):
            return
        if not np.allclose(fitness(self.runs.search, lives), arrays["fitness"], rtol=1e-9, atol=0, equal_nan=True):
            raise InputError(
                f"{self.path} was made with a fitness that scores the same lives otherwise: give another path"
            )
        self._first_lives = {name: each[: len(each) // 2] for name, each in lives.items()}
