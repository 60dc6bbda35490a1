"""What an engine takes, and what it gives back."""

import functools
import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from curricula import Curriculum, Environment, InputError
from simnet.learning import cues
from simnet.learning.remedy import Remedy
from simnet.learning.rules import Rule
from simnet.learning.stages import Stage
from simnet.learning.syllabus import Syllabus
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
    record_trials: int | None = None
    keep_trials: bool = False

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
        update = _update(
            self.rule.method,
            tuple(dict.fromkeys(each for rule in self.rules for each in rule.remedies if each.acts_on_weights)),
        )
        if update.is_local and (self.rule.batch > 1 or self.rehearsal):
            raise InputError("a formula that reads w.pre or w.post, or a Hebbian step, needs batch = 1 and no memory")
        return update

    @cached_property
    def rehearsal(self) -> Remedy | None:
        """The remedy that rehearses in any of its phases."""
        return next((rule.rehearsal for rule in self.rules if rule.rehearsal), None)

    def stages(self, syllabus: Syllabus) -> list[Stage]:
        """Those that its networks may reach."""
        stages = syllabus.stages(self.architecture, self.curriculum, self.rule)
        if self.update.is_local and any(stage.batch > 1 and stage.phase.epochs for stage in stages):
            raise InputError('a formula that reads w.pre or w.post, or a Hebbian step, needs contexts = "each"')
        return stages[: int(min(self.last_phase, len(stages))) + 1]

    def model(self, env: Environment, device: str | None = None) -> Model:
        """What its networks' parameters mean."""
        return self.full.model(env, self.rule.clip, device)

    def initial_weights(self, env: Environment) -> np.ndarray:
        """(network, parameter), before any are removed."""
        model = self.model(env)
        weights = model.initial(self.keys, self.rule.initialiser) if self.weights is None else self.weights
        if self.rule.cueing and self.clocks is None and model.dense:
            weights = cues.with_cue_weights(model.dense, weights, self.keys, self.rule, reach_outputs=env.cued)
        return weights

    def most_epochs(self, env: Environment) -> list[int]:
        """Those that each phase can take."""
        if all(phase.trials is None for phase in self.curriculum):
            return [phase.epochs for phase in self.curriculum]
        return [stage.most_epochs for stage in self._all_stages(env)]

    def most_trials(self, env: Environment) -> list[int]:
        """Those that each phase can take."""
        return [stage.most_trials for stage in self._all_stages(env)]

    def epoch_lengths(self, env: Environment) -> list[int]:
        """The most trials in an epoch of each phase."""
        return [stage.lengths[1] for stage in self._all_stages(env)]

    @property
    def counts_trials(self) -> bool:
        """Whether its phases or its records are set in trials."""
        return bool(self.record_trials) or any(phase.trials is not None for phase in self.curriculum)

    def ignores_epochs(self, stage: Stage) -> bool:
        """Whether a stage is a count of full batches, with nothing to record or decide as its epochs end."""
        phase = stage.phase
        watched = self.record_every or self.record_trials or phase.has_criterion or phase.adaptive
        whole = (stage.rule.drop_last or stage.batch == 1) and phase.share == 1 and self.last_epoch == math.inf
        return not watched and whole and stage.most_trials == phase.trials

    def rough_trials(self, env: Environment) -> int:
        """About as many as all its phases take, for estimates of time."""
        epoch = len(env) * (len(env.contexts) if env.cued and self.rule.contexts != "split" else 1)
        return sum(phase.epochs * epoch if phase.trials is None else phase.trials for phase in self.curriculum)

    def _all_stages(self, env: Environment) -> list[Stage]:
        return _stages(env, self.architecture, self.curriculum, self.rule)[1:]

    def most_records(self, env: Environment) -> int:
        """Those that a network can have."""
        return self.records_in(sum(self.most_epochs(env)), sum(self.most_trials(env)) if self.record_trials else 0)

    def records_in(self, epochs: int, trials: int) -> int:
        """The most that a life of so many epochs and trials can have."""
        regular = math.ceil(epochs / self.record_every) if self.record_every else 0
        return 1 + len(self.curriculum) + regular + (trials // self.record_trials if self.record_trials else 0)


@functools.lru_cache(maxsize=2)
def _stages(env: Environment, architecture: BaseArchitecture, curriculum: Curriculum, rule: Rule) -> list[Stage]:
    return Syllabus(env).stages(architecture, curriculum, rule)


class Trials(NamedTuple):
    """Every trial of some networks, sorted by network and then by time."""

    items: np.ndarray
    taught: np.ndarray
    """(trial, score)."""
    responses: np.ndarray
    """(trial, output), before the update that the trial leads to."""

    @staticmethod
    def of(syllabus: Syllabus, lessons: np.ndarray, responses: np.ndarray) -> "Trials":
        """From the lessons that were shown."""
        every = syllabus.taught(np.arange(len(syllabus.views) * len(syllabus.env)))
        return Trials(lessons % len(syllabus.env), every.take(lessons, axis=0), responses)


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
    trials: Trials | None = None
    constant_sse: np.ndarray | None = None
    """(network, score): that of a constant answer, for networks that drew their own environments."""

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
        first, end = np.searchsorted(self.network, [start, stop := min(stop, len(self.weights))])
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
            self.trials and Trials(*(each[self._firsts[start] : self._firsts[stop]] for each in self.trials)),
            None if self.constant_sse is None else self.constant_sse[start:stop],
        )

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.r_[0, self.presentations[self.last].cumsum()]

    @staticmethod
    def join(parts: list["Outcome"]) -> "Outcome":
        networks = np.cumsum([0] + [len(part.weights) for part in parts])
        records = np.cumsum([0] + [len(part.network) for part in parts])
        moved = [replace(p, network=p.network + n, kept=p.kept + r) for p, n, r in zip(parts, networks, records)]
        names = [each.name for each in fields(Outcome) if isinstance(getattr(parts[0], each.name), np.ndarray)]
        joined: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in moved]) for name in names}
        if parts[0].trials:
            joined["trials"] = Trials(*map(np.concatenate, zip(*(part.trials or () for part in parts))))
        return replace(parts[0], **joined)
