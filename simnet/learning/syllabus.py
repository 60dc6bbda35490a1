"""A curriculum worked out against an environment and an architecture, in the form that both engines follow."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from curricula import Curriculum, Environment, InputError, Phase, checks
from simnet.learning.rules import Rule
from simnet.model.architecture import Architecture
from simnet.model.base import ABSENT, FROZEN, PLASTIC, BaseArchitecture

_BEFORE_LEARNING = Phase(None, 0)


@dataclass(frozen=True, eq=False)
class Teaching:
    """What an epoch presents. A lesson is `view * len(env) + pattern`."""

    entries: np.ndarray
    """(entry, 3): the usual lesson, the lesson if rehearsed, and the stratum of rehearsal. -1 is none."""
    strata: np.ndarray
    """(stratum, score): a stratum holds the entries that would rehearse just these scores."""
    offsets: np.ndarray
    """If contexts share out each batch, their views' first lessons. The entries are then just patterns."""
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
    consolidates: bool = False
    """Whether a later phase has a remedy that needs what this one leaves behind."""

    @property
    def batch(self) -> int:
        """The lessons in a full batch."""
        size, contexts = min(self.rule.batch, len(self.teaching.entries)), len(self.teaching.offsets) or 1
        return max(1, size // contexts) * contexts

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


def _check_remedies(phases: list[Phase], rules: list[Rule]) -> None:
    """`rules[0]` is the rule itself, which may have a remedy for curricula that do need one."""
    first, *later = [rule.remedies for phase, rule in zip(phases, rules) if phase.epochs] or [()]
    for remedy in (each for each in first if each.end_of_phase and not each.start):
        if not any(remedy in each for each in later) and (later or remedy not in rules[0].remedies):
            advice = "set it in the phases that must not forget"
            raise InputError(f"{remedy} in the first phase alone protects nothing: {advice}")


def watched(env: Environment, phase: Phase, rehearsing: bool = False) -> np.ndarray:
    """Which of the environment's scores are a phase's own, or also those that it is `rehearsing`."""
    own = {*(phase.tasks or env.tasks), *(phase.rehearse if rehearsing else ())}
    if not env.cued:
        return np.array([task in own for task in env.tasks])
    arity = 1 if phase.interleave else phase.arity or len(env.tasks)
    return np.array([len(tasks) <= arity and own.issuperset(tasks) for tasks in env.contexts])


class Syllabus:
    """Resolves curricula for one environment. A view is a context together with the tasks that are taught in it."""

    def __init__(self, env: Environment) -> None:
        self.env = env
        self.views: dict[tuple[int, frozenset[str]], int] = {}
        self._teachings: dict[tuple[object, ...], Teaching] = {}

    def stages(self, architecture: BaseArchitecture, curriculum: Curriculum, rule: Rule) -> list[Stage]:
        """Stage 0, and then one for each phase."""
        phases = [_BEFORE_LEARNING, *curriculum]
        full, rules = architecture.grown(phases), [rule.during(phase) for phase in phases]
        for each in set(rules):
            each.loss.check(full.output)
            each.rates(len(full.dense.hidden) + 1 if full.dense else 1)
        _check_remedies(phases, rules)
        last = max(
            (i for i, each in enumerate(rules) if any(remedy.end_of_phase for remedy in each.remedies)), default=0
        )
        stages: list[Stage] = []
        for phase, own, states in zip(phases, rules, full.states(self.env, phases)):
            stage = Stage(
                phase, own, self.teaching(phase, own.shuffle, own.contexts == "split"), states, len(stages) < last
            )
            self._check_criterion(phase)
            holds = own.restart and own.remedies and phase.epochs and not self.env.cued
            stages.append(replace(stage, states=self._reached(full.dense, stage)) if holds and full.dense else stage)
        return stages

    def _check_criterion(self, phase: Phase) -> None:
        for task in phase.tasks or self.env.tasks if phase.until_accuracy is not None else ():
            if not self.env.binary[self.env.columns(task)].all():
                raise InputError(f"until_accuracy needs classes or 0/1 targets, and those of {task!r} are real")

    def view(self, context: int, tasks: tuple[str, ...]) -> int:
        """Its number."""
        return self.views.setdefault((context, frozenset(tasks)), len(self.views))

    def _reached(self, architecture: Architecture, stage: Stage) -> np.ndarray:
        """The stage's states, with those weights frozen that no taught task reaches, lest a penalty wear them down."""
        env, shape = self.env, architecture.shape(self.env)
        states = np.full(shape.size, PLASTIC, np.uint8) if stage.states is None else stage.states.copy()
        present = shape.connections(architecture.wiring(env) & (states != ABSENT))
        reached = env.taught([task for task, on in zip(env.tasks, stage.taught) if on]).any(0)
        for matrix, connections in zip(shape.split(states)[::-1], present[::-1]):
            matrix[(matrix == PLASTIC) & ~reached] = FROZEN
            reached = (connections & reached).any(1)
        return states

    def teaching(self, phase: Phase, shuffle: bool = True, split: bool = False) -> Teaching:
        """What each of a phase's epochs presents. With `split`, contexts share out each batch."""
        if (split := split and self.env.cued) and phase.share < 1:
            raise InputError('with contexts = "split", batches are split evenly among contexts, so share must be 1')
        key = (phase.tasks, phase.rehearse, phase.arity, phase.interleave, shuffle, split)
        if key not in self._teachings:
            for task in (*(phase.tasks or ()), *phase.rehearse):
                checks.one_of("task", task, self.env.tasks)
            phase = replace(phase, tasks=phase.tasks or self.env.tasks)
            watching, allowed = watched(self.env, phase), watched(self.env, phase, rehearsing=True)
            blocks = self._cued(watching, allowed) if self.env.cued else self._uncued(phase)
            blocks = [block[(block >= 0).any(1)] for block in blocks]
            lessons = np.concatenate(blocks)
            if not shuffle:  # the blocks take turns, each at a pace that spreads it over the whole epoch
                lessons = lessons[np.concatenate([np.arange(len(b)) / len(b) for b in blocks]).argsort(kind="stable")]
            own, strata = self._strata(lessons[:, 1], allowed & ~watching)
            views = tuple(np.unique(lessons[lessons >= 0] // len(self.env)).tolist())
            entries = np.column_stack([lessons, own]).astype(np.int32)
            offsets = np.array(views if split else (), np.int32) * len(self.env)
            if split:
                entries = np.full((max(len(self.env), len(views)), 3), -1, np.int32)
                entries[:, 0], strata = np.arange(len(entries)) % len(self.env), strata[:0]
            self._teachings[key] = Teaching(entries, strata, offsets, watching, allowed & ~watching)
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

    def _uncued(self, phase: Phase) -> list[np.ndarray]:
        if phase.arity is not None:
            raise InputError("arity needs a cued environment: this one answers every task at once")
        tasks, old = (tuple(t for t in self.env.tasks if t in named) for named in (phase.tasks or (), phase.rehearse))
        if phase.interleave:
            return [self._block(0, (task,), ()) for task in tasks] + [self._block(0, (), (task,)) for task in old]
        return [self._block(0, tasks, old)]

    def _cued(self, own: np.ndarray, allowed: np.ndarray) -> list[np.ndarray]:
        contexts = [(i, tasks) for i, tasks in enumerate(self.env.contexts) if allowed[i]]
        return [self._block(i, tasks, ()) if own[i] else self._block(i, (), tasks) for i, tasks in contexts]
