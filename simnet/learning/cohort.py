"""What an engine takes, and what it gives back."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from curricula import Curriculum
from simnet.learning.rules import Rule
from simnet.learning.syllabus import grown
from simnet.model.architecture import Architecture, Autoencoder

ENGINE_VERSION = 3
"""Raise this when the same settings and seed come to give other numbers: stored work is keyed by it."""

DIVERGED = 1e6
"""A network has diverged if, when a phase ends, a weight is NaN or this large."""


@dataclass(frozen=True, eq=False)
class Cohort:
    """Networks that share a description. Each has a key for its randomness, and may have its own start and wiring."""

    architecture: Architecture | Autoencoder
    curriculum: Curriculum
    rule: Rule
    keys: np.ndarray
    record_every: float | None = None
    keep_weights: bool = False
    weights: np.ndarray | None = None
    wiring: np.ndarray | None = None
    clocks: np.ndarray | None = None
    """For networks that have learned before, the epoch from which each one's random draws go on."""

    def __len__(self) -> int:
        return len(self.keys)

    def between(self, start: int, stop: int) -> "Cohort":
        own = {name: getattr(self, name) for name in ("keys", "weights", "wiring", "clocks")}
        return replace(self, **{name: rows[start:stop] for name, rows in own.items() if rows is not None})

    @property
    def starts(self) -> np.ndarray:
        """`clocks`, which are 0 for new networks."""
        return np.zeros(len(self), np.int64) if self.clocks is None else self.clocks

    @cached_property
    def full(self) -> Architecture | Autoencoder:
        return grown(self.architecture, self.curriculum)

    @cached_property
    def max_records(self) -> int:
        regular = math.ceil(self.curriculum.epochs / self.record_every) if self.record_every else 0
        return 1 + len(self.curriculum) + regular


@dataclass(frozen=True, eq=False)
class Outcome:
    """Trained networks and their records, which are sorted by network and then by time."""

    weights: np.ndarray
    """(network, parameter), NaN where it diverged."""
    diverged: np.ndarray
    network: np.ndarray
    phase: np.ndarray
    epoch: np.ndarray
    presentations: np.ndarray
    values: np.ndarray
    """(record, score, measure). Held-out scores, if any, follow the training scores."""
    kept: np.ndarray
    """The records at which weights were kept."""
    snapshots: np.ndarray

    @cached_property
    def last(self) -> np.ndarray:
        """Each network's last record."""
        return np.flatnonzero(np.diff(self.network, append=-1))

    @cached_property
    def ends(self) -> np.ndarray:
        """The records that end a phase, phase 0 included."""
        return np.flatnonzero(np.diff(self.network, append=-1) | np.diff(self.phase, append=-1))

    def between(self, start: int, stop: int) -> "Outcome":
        """Some consecutive networks, numbered from 0."""
        first, end = np.searchsorted(self.network, [start, stop])
        records, kept = slice(first, end), slice(*np.searchsorted(self.kept, [first, end]))
        return Outcome(
            self.weights[start:stop],
            self.diverged[start:stop],
            self.network[records] - start,
            self.phase[records],
            self.epoch[records],
            self.presentations[records],
            self.values[records],
            self.kept[kept] - first,
            self.snapshots[kept],
        )

    @staticmethod
    def join(parts: list["Outcome"]) -> "Outcome":
        networks = np.cumsum([0] + [len(part.weights) for part in parts])
        records = np.cumsum([0] + [len(part.network) for part in parts])
        moved = [replace(p, network=p.network + n, kept=p.kept + r) for p, n, r in zip(parts, networks, records)]
        return Outcome(*(np.concatenate([getattr(part, each.name) for part in moved]) for each in fields(Outcome)))
