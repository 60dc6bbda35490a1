"""A search's state in a file, which only the same search may resume."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from curricula import Environment, InputError
from evolve.generations import Generation, State, joined
from evolve.genes.networks import Wiring
from evolve.lives import fitness
from evolve.settings import Search
from simnet.learning.defaults import PAPERS_RATE
from simnet.results.tables import Columns
from simnet.runtime import files

FORMAT = 2


class Checkpoint:
    """`state` is what the file holds, if it exists, and `search` is the search to go on with.

    A function's name does not say what it computes. So the file keeps some lives, and the fitness that they got.
    """

    def __init__(self, path: str | os.PathLike[str], env: Environment, search: Search, *replicates: int) -> None:
        """`replicates` are the seed and the count of runs."""
        self.path, self.search = path, search
        self.state: State | None = None
        self._begun = FORMAT
        """The format in which the search began."""
        self._lives: list[Columns] = []
        header, arrays = files.read_arrays(path, "a checkpoint", FORMAT) if os.path.exists(path) else ({}, {})
        if header.get("begun", header.get("format")) == 1:  # then the defaults were these
            rate = PAPERS_RATE if search.rule.rate is None else search.rule.rate
            self._begun, self.search = 1, _with(search, balanced=False, rate=rate, scale=False)
            search = _with(search, balanced=True, rate=None if rate == PAPERS_RATE else rate, scale=None)
        # Not the engine's version: genes and scores mean the same under any.
        described = (self._begun, env.content_digest, replace(search, generations=1), *replicates)
        self._identity = files.fingerprint(*described, aliases={"Rule": "Backprop"})
        if header:
            self._load(header, arrays)

    def _load(self, header: dict[str, Any], arrays: Columns) -> None:
        if header.get("identity") != self._identity:
            raise InputError(f"{self.path} is not a checkpoint of this search, seed and data: give another path")
        if header["generation"] >= self.search.generations:
            raise InputError(f"{self.path} already holds {header['generation'] + 1} generations: raise generations")
        if lives := {name: arrays[f"life{i}"] for i, name in enumerate(header.get("lives", ()))}:
            if not np.allclose(self._scores(lives), arrays["fitness"], rtol=1e-9, atol=0, equal_nan=True):
                cause = "was made with a fitness that scores the same lives otherwise"
                raise InputError(f"{self.path} {cause}: give another path")
            self._lives = [{name: each[: len(each) // 2] for name, each in lives.items()}]
        rows = {name: arrays[f"column{i}"] for i, name in enumerate(header["columns"])}
        self.state = State(Generation.from_arrays(header["generation"], arrays), [rows])

    def _scores(self, lives: Columns) -> np.ndarray:
        return np.array([fitness(self.search.under(name), lives) for name in self.search.goal_names])

    def note(self, lives: Columns) -> None:
        """A generation's lives. The first generation is the most varied, so its own are kept beside the latest."""
        self._lives = [(self._lives or [lives])[0], lives]

    def save(self, state: State) -> None:
        """Write the file, unless it holds this state already."""
        if state is self.state:
            return
        own = any(callable(self.search.under(name).fitness) for name in self.search.goal_names)
        rows, lives = state.rows, joined(self._lives) if own and self._lives else {}
        arrays = state.last.arrays() | {f"column{i}": each for i, each in enumerate(rows.values())}
        if lives:
            arrays |= {f"life{i}": each for i, each in enumerate(lives.values())}
            arrays["fitness"] = self._scores(lives)
        header = {"format": FORMAT, "begun": self._begun, "identity": self._identity, "generation": state.last.number}
        files.write_arrays(self.path, header | {"columns": list(rows), "lives": list(lives)}, **arrays)
        self.state = state


def _with(search: Search, balanced: bool, **learning: Any) -> Search:
    genes = [replace(each, balanced=balanced) if isinstance(each, Wiring) else each for each in search.genes]
    return replace(search, genes=genes, rule=replace(search.rule, **learning))
