"""A curriculum worked out against an environment and an architecture, in the form that both engines follow."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from curricula import Curriculum, Environment, InputError, Phase, Units, checks
from simnet.learning.rules import Rule, during, rates
from simnet.model.architecture import Architecture, Autoencoder

ABSENT, FROZEN, PLASTIC = range(3)
_BEFORE_LEARNING = Phase(None, 0)


@dataclass(frozen=True, eq=False)
class Teaching:
    """What an epoch presents. A lesson is `view * len(env) + pattern`."""

    entries: np.ndarray
    """(entry, 3): the usual lesson, the lesson if rehearsed, and the stratum of rehearsal. -1 is none."""
    strata: np.ndarray
    """(stratum, score): a stratum holds the entries that would rehearse just these scores."""
    views: tuple[int, ...]
    watched: np.ndarray
    """Which of the environment's scores are the phase's own, and count towards its criterion."""
    rehearsed: np.ndarray
    """Which scores are only rehearsed."""


@dataclass(frozen=True, eq=False)
class Stage:
    """A phase, resolved. Stage 0 has no epochs: it is the network before learning."""

    phase: Phase
    rule: Rule
    teaching: Teaching
    states: np.ndarray | None
    """ABSENT, FROZEN or PLASTIC for each parameter. `None` leaves them all plastic."""

    @cached_property
    def quotas(self) -> np.ndarray:
        """(stratum, 2): how many entries are rehearsed, and of how many.

        Each old task gets its share, rounded to the nearest count. Any share above 0 rehearses one of its patterns.
        """
        share, strata, own = self.phase.share, self.teaching.strata, self.teaching.entries[:, 2]
        if not len(strata):
            return np.zeros((0, 2), np.int64)
        sizes = np.bincount(own[own >= 0], minlength=len(strata))
        counts = (share * sizes).astype(np.int64)
        for members in strata.T[strata.any(0)]:
            while counts[members].sum() < max(int(share * sizes[members].sum() + 0.5), share > 0):
                counts[np.where(members, share * sizes - counts, -np.inf).argmax()] += 1
        return np.stack([counts, sizes], axis=1)

    @property
    def taught(self) -> np.ndarray:
        """Which scores get any teaching."""
        return (self.teaching.watched | (self.teaching.rehearsed & (self.phase.share > 0))) & (self.phase.epochs > 0)


def grown(architecture: Architecture | Autoencoder, curriculum: Curriculum) -> Architecture | Autoencoder:
    """The architecture once every phase has added its units."""
    if isinstance(architecture, Architecture):
        return architecture.widened(sum(phase.add_units for phase in curriculum))
    if any(phase.add_units or phase.freeze or phase.lesion for phase in curriculum):
        raise InputError("add_units, freeze and lesion need a dense architecture, not an autoencoder")
    return architecture


def _check_ewc(phases: list[Phase], rules: list[Rule]) -> None:
    first, *later = [getattr(rule, "ewc", 0) for phase, rule in zip(phases, rules) if phase.epochs] or [0]
    if first and not any(later) and (later or not getattr(rules[0], "ewc", 0)):
        raise InputError("ewc in the first phase alone protects nothing: set it in the phases that must not forget")


class Syllabus:
    """Resolves curricula for one environment. A view is a context together with the tasks that are taught in it."""

    def __init__(self, env: Environment) -> None:
        self.env = env
        self.views: dict[tuple[int, frozenset[str]], int] = {}
        self._teachings: dict[tuple[object, ...], Teaching] = {}

    def stages(self, architecture: Architecture | Autoencoder, curriculum: Curriculum, rule: Rule) -> list[Stage]:
        phases = [_BEFORE_LEARNING, *curriculum]
        full = grown(architecture, curriculum)
        states: list[np.ndarray | None] = [None] * len(phases)
        if isinstance(full, Architecture) and any(p.add_units or p.freeze or p.lesion for p in phases):
            states = self._states(full, phases)
        rules = [during(rule, phase) for phase in phases]
        if isinstance(full, Architecture):
            for each in set(rules):
                rates(each, len(full.hidden) + 1)
        _check_ewc(phases, rules)
        return [
            Stage(phase, rule, self.teaching(phase, rule.shuffle), each)
            for phase, rule, each in zip(phases, rules, states)
        ]

    def view(self, context: int, tasks: tuple[str, ...]) -> int:
        return self.views.setdefault((context, frozenset(tasks)), len(self.views))

    def _states(self, full: Architecture, phases: list[Phase]) -> list[np.ndarray | None]:
        waiting, size = sum(phase.add_units for phase in phases), full.hidden[-1]
        lesioned = np.zeros(full.shape(self.env).size, bool)
        result: list[np.ndarray | None] = []
        for phase in phases:
            waiting -= phase.add_units
            states = np.full(len(lesioned), PLASTIC, np.uint8)
            for part in phase.freeze:
                states[full.select(self.env, part, outgoing=False)] = FROZEN
            for part in phase.lesion:
                lesioned |= full.select(self.env, part, outgoing=True)
            unborn = full.select(self.env, Units(len(full.hidden), range(size - waiting, size)), outgoing=True)
            states[lesioned | unborn] = ABSENT
            result.append(states)
        return result

    def teaching(self, phase: Phase, shuffle: bool = True) -> Teaching:
        key = (phase.tasks, phase.rehearse, phase.arity, phase.interleave, shuffle)
        if key not in self._teachings:
            for task in (*(phase.tasks or ()), *phase.rehearse):
                checks.one_of("task", task, self.env.tasks)
            phase = replace(phase, tasks=phase.tasks or self.env.tasks)
            blocks, watched, rehearsed = self._cued(phase) if self.env.cued else self._uncued(phase)
            blocks = [block[(block >= 0).any(1)] for block in blocks]
            lessons = np.concatenate(blocks)
            if not shuffle:  # the blocks take turns, each at a pace that spreads it over the whole epoch
                lessons = lessons[np.concatenate([np.arange(len(b)) / len(b) for b in blocks]).argsort(kind="stable")]
            own, strata = self._strata(lessons[:, 1], np.array(rehearsed))
            views = tuple(np.unique(lessons[lessons >= 0] // len(self.env)).tolist())
            entries = np.column_stack([lessons, own]).astype(np.int32)
            self._teachings[key] = Teaching(entries, strata, views, np.array(watched), np.array(rehearsed))
        return self._teachings[key]

    def _strata(self, lessons: np.ndarray, rehearsed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each rehearsable lesson's stratum, and the scores that each stratum rehearses."""
        env, own, views = self.env, np.full(len(lessons), -1), list(self.views)
        view, row = np.divmod(lessons[lessons >= 0], len(env))
        if env.cued:
            contexts, codes = np.unique(np.array([context for context, _ in views])[view], return_inverse=True)
            strata = contexts[:, None] == np.arange(len(rehearsed))
        else:
            taught = np.array([[task in tasks for task in env.tasks] for _, tasks in views]) & rehearsed
            having = np.stack([env.items[task][row] for task in env.tasks], axis=1)
            strata, codes = np.unique(taught[view] & having, axis=0, return_inverse=True)
        own[lessons >= 0] = codes.ravel()
        return own, strata

    def _block(self, context: int, usual: tuple[str, ...], extra: tuple[str, ...]) -> np.ndarray:
        block = np.full((len(self.env), 2), -1)
        for column, (having, taught) in enumerate([(usual, usual), (extra, usual + extra)]):
            if having:
                rows = np.flatnonzero(np.any([self.env.items[task] for task in having], axis=0))
                block[rows, column] = self.view(context, taught) * len(self.env) + rows
        return block

    def _uncued(self, phase: Phase) -> tuple[list[np.ndarray], list[bool], list[bool]]:
        if phase.arity is not None:
            raise InputError("arity needs a cued environment: this one answers every task at once")
        tasks, old = (tuple(t for t in self.env.tasks if t in named) for named in (phase.tasks or (), phase.rehearse))
        if phase.interleave:
            blocks = [self._block(0, (task,), ()) for task in tasks] + [self._block(0, (), (task,)) for task in old]
        else:
            blocks = [self._block(0, tasks, old)]
        return blocks, [task in tasks for task in self.env.tasks], [task in old for task in self.env.tasks]

    def _cued(self, phase: Phase) -> tuple[list[np.ndarray], list[bool], list[bool]]:
        arity, own = 1 if phase.interleave else phase.arity or len(self.env.tasks), set(phase.tasks or ())
        watched = [len(tasks) <= arity and own.issuperset(tasks) for tasks in self.env.contexts]
        allowed = [len(tasks) <= arity and own.union(phase.rehearse).issuperset(tasks) for tasks in self.env.contexts]
        blocks = [
            self._block(i, tasks, ()) if watched[i] else self._block(i, (), tasks)
            for i, tasks in enumerate(self.env.contexts)
            if allowed[i]
        ]
        return blocks, watched, [a and not w for a, w in zip(allowed, watched)]
