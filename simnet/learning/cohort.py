"""What an engine takes, and what it gives back."""

import functools
import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from curricula import Curriculum, Environment, InputError
from simnet.learning.rules import Rule
from simnet.learning.syllabus import Stage, Syllabus
from simnet.learning.update import Update
from simnet.model.base import BaseArchitecture, Model
from simnet.model.measures import MEASURES
from simnet.runtime.registry import Code

ENGINE_VERSION = 3
"""Raise this when the same settings and seed come to give other numbers: stored work is keyed by it."""

DIVERGED = 1e6
"""A network has diverged if, when a phase ends, a weight is NaN or this large."""
_update = functools.lru_cache(maxsize=256)(Update)
"""So that its formulas are put together once."""


@dataclass(frozen=True, eq=False)
class Cohort:
    """Networks that share a description. Each has a key for its randomness, and may have its own start and wiring."""

    architecture: BaseArchitecture
    curriculum: Curriculum
    rule: Rule
    keys: np.ndarray
    record_every: float | None = None
    keep_weights: bool = False
    weights: np.ndarray | None = None
    wiring: np.ndarray | None = None
    clocks: np.ndarray | None = None
    """For networks that have learned before, the epoch from which each one's random draws go on."""
    measures: tuple[Code, ...] = ()
    """The user's own, to take at every record."""
    last_epoch: float = math.inf
    last_phase: float = math.inf
    """Networks stop as soon as they have completed either of these."""

    def __len__(self) -> int:
        return len(self.keys)

    def between(self, start: int, stop: int) -> "Cohort":
        own = {name: getattr(self, name) for name in ("keys", "weights", "wiring", "clocks")}
        return replace(self, **{name: rows[start:stop] for name, rows in own.items() if rows is not None})

    @property
    def measure_names(self) -> tuple[str, ...]:
        """The standard measures, and then the user's own."""
        return (*MEASURES, *map(str, self.measures))

    @property
    def starts(self) -> np.ndarray:
        """`clocks`, which are 0 for new networks."""
        return np.zeros(len(self), np.int64) if self.clocks is None else self.clocks

    @cached_property
    def full(self) -> BaseArchitecture:
        """The architecture once every phase has added its units."""
        return self.architecture.grown(self.curriculum.phases)

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """The different rules that its phases have."""
        own = {phase.learning: phase for phase in self.curriculum}
        return tuple(dict.fromkeys(self.rule.during(phase) for phase in own.values()))

    @cached_property
    def update(self) -> Update:
        """The optimiser, with every remedy that is on in any phase."""
        update = _update(self.rule.method, tuple(dict.fromkeys(each for rule in self.rules for each in rule.remedies)))
        if update.is_local and self.rule.batch > 1:
            raise InputError("a formula that reads w.pre or w.post needs batch = 1")
        return update

    def stages(self, syllabus: Syllabus) -> list[Stage]:
        """Those that its networks may reach."""
        stages = syllabus.stages(self.architecture, self.curriculum, self.rule)
        return stages[: int(min(self.last_phase, len(stages))) + 1]

    def model(self, env: Environment, device: str | None = None) -> Model:
        """What its networks' parameters mean."""
        return self.full.model(env, self.rule.clip, device)

    def initial_weights(self, model: Model) -> np.ndarray:
        """(network, parameter), before any are removed."""
        return model.initial(self.keys, self.rule.initialiser) if self.weights is None else self.weights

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
    measures: tuple[str, ...] = MEASURES
    """The names along the last axis of `values`."""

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
            self.measures,
        )

    @staticmethod
    def join(parts: list["Outcome"]) -> "Outcome":
        networks = np.cumsum([0] + [len(part.weights) for part in parts])
        records = np.cumsum([0] + [len(part.network) for part in parts])
        moved = [replace(p, network=p.network + n, kept=p.kept + r) for p, n, r in zip(parts, networks, records)]
        names = [each.name for each in fields(Outcome) if each.name != "measures"]
        joined: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in moved]) for name in names}
        return replace(parts[0], **joined)
