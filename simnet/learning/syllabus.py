"""A curriculum worked out against an environment and an architecture, in the form that both engines follow."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from curricula import Curriculum, Environment, InputError, Phase, checks
from simnet.learning import schedules
from simnet.learning.rules import Rule
from simnet.learning.stages import NOT_DRAWN, Stage, Teaching, View
from simnet.model.architecture import Architecture
from simnet.model.base import ABSENT, FROZEN, PLASTIC, BaseArchitecture

_BEFORE_LEARNING = Phase(None, 0)


def _check_remedies(phases: list[Phase], rules: list[Rule]) -> None:
    """`rules[0]` is the rule itself, which may have a remedy for curricula that do need one."""
    for hook in ("rehearse", "cue_weights"):
        if len(both := {each.name for rule in rules for each in rule.remedies if getattr(each, hook)}) > 1:
            raise InputError(f"{' and '.join(sorted(both))} cannot be joined: a run takes one remedy of their kind")
    first, *later = [rule.remedies for phase, rule in zip(phases, rules) if phase.epochs] or [()]
    for remedy in (each for each in first if each.looks_back):
        if not any(remedy in each for each in later) and (later or remedy not in rules[0].remedies):
            advice = "set it in the phases that must not forget"
            raise InputError(f"{remedy} in the first phase alone protects nothing: {advice}")


def watched(env: Environment, phase: Phase, rehearsing: bool = False) -> np.ndarray:
    """Which of the environment's scores are a phase's own, or also those that it is `rehearsing`."""
    own = {*(phase.tasks or env.tasks), *(phase.rehearse if rehearsing else ())}
    if phase.order is not None:
        scores = schedules.listed(env, phase)[0]
        shown, named = np.isin(np.arange(len(env.scores())), scores), watched(env, Phase(phase.tasks))
        if (shown & ~named).any():
            raise InputError(f"order teaches {env.scores()[(shown & ~named).argmax()].name!r}, which tasks leaves out")
        return named if scores.min() < 0 else shown
    if not env.cued:
        return np.array([task in own for task in env.tasks])
    arity = 1 if phase.interleave or phase.draws_tasks else phase.arity or len(env.tasks)
    return np.array([len(tasks) <= arity and own.issuperset(tasks) for tasks in env.contexts])


class Syllabus:
    """Resolves curricula for one environment. Draws of one environment share their numbering of `views`."""

    def __init__(self, env: Environment, views: dict[View, int] | None = None) -> None:
        self.env, self.views = env, {} if views is None else views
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
        stages, earlier, before = list[Stage](), np.array(False), tuple[Teaching, ...]()
        for phase, own, states in zip(phases, rules, full.states(self.env, phases)):
            teaching = self.teaching(phase, own.shuffle, own.contexts)
            states = self._with_fixed_cues(full, states, rule) if rule.cueing else states
            stage = Stage(phase, own, teaching, states, len(stages) < last, earlier, before)
            earlier, before = earlier | stage.taught, (*before, teaching) if phase.epochs else before
            self._check_measures(phase)
            self.cues(phase)
            holds = own.restart and own.remedies and phase.epochs and not self.env.cued
            stages.append(replace(stage, states=self._reached(full.dense, stage)) if holds and full.dense else stage)
        for remedy in {each.rule.rehearsal for each in stages if each.phase.epochs} - {None, rule.rehearsal}:
            if not any(each.rehearses for each in stages):
                raise InputError(f"{remedy} has nothing to rehearse: its phases teach all that earlier ones taught")
        return stages

    def _with_fixed_cues(self, architecture: BaseArchitecture, states: np.ndarray | None, rule: Rule) -> np.ndarray:
        if not architecture.dense:
            raise InputError(f"{rule.cueing} needs a dense architecture")
        shape = architecture.dense.shape(self.env)
        states = np.full(shape.size, PLASTIC, np.uint8) if states is None else states.copy()
        for rows in shape.cue_rows(states)[: -1 if self.env.cued else None]:
            rows[rows == PLASTIC] = FROZEN
        return states

    def stimuli(self, lessons: np.ndarray) -> np.ndarray:
        """Those that some lessons, in rising order, show."""
        views, rows = np.divmod(lessons, len(self.env))
        own = [(view.context, rows[views == number]) for view, number in self.views.items() if number in views]
        parts = [self.env.shown(context, self.env.stimuli[each]) for context, each in own]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _check_measures(self, phase: Phase) -> None:
        field = "until_accuracy" if phase.until_accuracy is not None else "adaptive" * (phase.adaptive == "accuracy")
        for task in phase.tasks or self.env.tasks if field else ():
            if not self.env.binary[self.env.columns(task)].all():
                raise InputError(f"{field} needs classes or 0/1 targets, and those of {task!r} are real")

    def cues(self, phase: Phase) -> tuple[int, ...]:
        """The inputs that lag in a sluggish phase. Control units always do."""
        if phase.sluggish and not (phase.cues or self.env.cued):
            raise InputError("sluggish needs a cued environment, or cues to name the inputs that lag")
        return self.env.input_units("cues", phase.cues)

    def view(self, context: int, tasks: Iterable[str], phase: Phase) -> int:
        """Its number."""
        return self.views.setdefault(View(context, frozenset(tasks), phase.loss_weights), len(self.views))

    def taught(self, lessons: np.ndarray) -> np.ndarray:
        """(lesson, score): what each one teaches."""
        env, (views, rows) = self.env, np.divmod(lessons, len(self.env))
        if env.cued:
            return (np.array([view.context for view in self.views])[:, None] == np.arange(len(env.contexts)))[views]
        named = np.array([[task in view.tasks for task in env.tasks] for view in self.views])
        return named[views] & np.stack([env.items[task][rows] for task in env.tasks], axis=1)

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

    def teaching(self, phase: Phase, shuffle: bool = True, contexts: str = "each") -> Teaching:
        """What each of a phase's epochs presents. A schedule takes the place of the rule's `contexts`."""
        schedule = (phase.mixture, phase.switch, phase.adaptive or None, phase.order, phase.frequencies)
        if not self.env.cued or phase.sluggish or any(each is not None for each in schedule):
            contexts = "each"
        if contexts != "each" and phase.share < 1:
            raise InputError(f'with contexts = "{contexts}", batches are split evenly among them, so share must be 1')
        key = (
            phase.tasks,
            phase.rehearse,
            phase.arity,
            phase.interleave,
            shuffle,
            contexts,
            phase.loss_weights,
            schedule,
        )
        if key not in self._teachings:
            for task in (*(phase.tasks or ()), *phase.rehearse):
                checks.one_of("task", task, self.env.tasks)
            View(0, frozenset(), phase.loss_weights).weights(self.env)
            self._teachings[key] = (
                self._listed(phase) if phase.order is not None else self._dealt(phase, shuffle, contexts)
            )
        return self._teachings[key]

    def _listed(self, phase: Phase) -> Teaching:
        env, (scores, rows), own = self.env, schedules.listed(self.env, phase), watched(self.env, phase)
        entries = np.full((len(rows), 3), -1, np.int32)
        for score in np.unique(scores).tolist():
            tasks = env.contexts[score] if env.cued else (phase.tasks or env.tasks) if score < 0 else [env.tasks[score]]
            shown = rows[scores == score]
            if score < 0 and len(tasks) > 1 and len(env.contexts) > 1:
                raise InputError("these tasks are performed apart, so each trial of an order needs its task")
            if len(lacking := shown[~np.any([env.items[task][shown] for task in tasks], axis=0)]):
                raise InputError(f"order has item {lacking[0]} for {'+'.join(tasks)!r}, which lacks that pattern")
            entries[scores == score, 0] = (
                self.view(score if env.cued else env.context_of(next(iter(tasks))), tasks, phase) * len(env) + shown
            )
        return Teaching(entries, np.zeros((0, len(own)), bool), np.zeros(0, np.int32), own, own & False)

    def _dealt(self, phase: Phase, shuffle: bool, contexts: str) -> Teaching:
        env, own, allowed = self.env, watched(self.env, phase), watched(self.env, phase, rehearsing=True)
        often = np.ones(len(env)) if phase.frequencies is None else env.per_pattern("frequencies", phase.frequencies)
        blocks = self._cued(phase, own, allowed) if env.cued else self._uncued(phase, own, allowed)
        shown = [(block >= 0).any(1) & (often > 0) for block in blocks]
        if not all(each.any() for each in shown):
            raise InputError("frequencies are 0 for all the patterns of a task that the phase teaches")
        lessons = np.concatenate([block[rows] for block, rows in zip(blocks, shown)])
        frequencies, odds = [often[rows] for rows in shown], NOT_DRAWN
        if phase.draws_tasks:
            names, given = [each.name for each in env.scores()], dict(zip(phase.tasks or (), phase.mixture or ()))
            mixture = np.array([given.get(names[score], 1 / own.sum()) for score in np.flatnonzero(own)])
            odds = schedules.lottery(phase, frequencies, np.flatnonzero(own).tolist(), mixture)
        elif np.ptp(np.concatenate(frequencies)):
            if phase.rehearse:
                raise InputError("rehearse cannot be joined with unequal frequencies: give the old tasks low ones")
            odds = schedules.lottery(phase, [np.concatenate(frequencies)], [0], np.ones(1))
        elif not shuffle:  # the blocks take turns, each at a pace that spreads it over the whole epoch
            paces = np.concatenate([np.arange(len(each)) / len(each) for each in frequencies])
            lessons = lessons[paces.argsort(kind="stable")]
        stratum, strata = self._strata(lessons[:, 1], allowed & ~own)
        entries, offsets = np.column_stack([lessons, stratum]).astype(np.int32), np.zeros(0, np.int32)
        if contexts != "each":
            offsets = np.unique(lessons[lessons >= 0] // len(env)).astype(np.int32) * len(env)
            count, copies = (len(env), len(offsets)) if contexts == "all" else (max(len(env), len(offsets)), 1)
            entries, strata = np.full((count * copies, 3), -1, np.int32), strata[:0]
            entries[:count, 0] = np.arange(count) % len(env)
        return Teaching(entries, strata, offsets, own, allowed & ~own, odds)

    def _strata(self, lessons: np.ndarray, rehearsed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each rehearsable lesson's stratum, and the scores that each stratum rehearses."""
        own, strata = np.full(len(lessons), -1), np.zeros((0, len(rehearsed)), bool)
        if rehearsed.any():
            strata, codes = np.unique(self.taught(lessons[lessons >= 0]) & rehearsed, axis=0, return_inverse=True)
            own[lessons >= 0] = codes.ravel()
        return own, strata

    def _block(self, phase: Phase, context: int, usual: tuple[str, ...], extra: tuple[str, ...]) -> np.ndarray:
        block = np.full((len(self.env), 2), -1)
        for column, (having, taught) in enumerate([(usual, usual), (extra, usual + extra)]):
            if having:
                rows = np.flatnonzero(np.any([self.env.items[task] for task in having], axis=0))
                block[rows, column] = self.view(context, taught, phase) * len(self.env) + rows
        return block

    def _uncued(self, phase: Phase, own: np.ndarray, allowed: np.ndarray) -> list[np.ndarray]:
        if phase.arity is not None:
            raise InputError("arity needs a cued environment: this one answers every task at once")
        tasks, old = (tuple(itertools.compress(self.env.tasks, each)) for each in (own, allowed & ~own))
        if phase.interleave or phase.draws_tasks or len(self.env.contexts) > 1:
            parts = [(task, (task,), ()) for task in tasks] + [(task, (), (task,)) for task in old]
            return [self._block(phase, self.env.context_of(task), usual, extra) for task, usual, extra in parts]
        return [self._block(phase, 0, tasks, old)]

    def _cued(self, phase: Phase, own: np.ndarray, allowed: np.ndarray) -> list[np.ndarray]:
        contexts = [(i, tasks) for i, tasks in enumerate(self.env.contexts) if allowed[i]]
        return [self._block(phase, i, *((tasks, ()) if own[i] else ((), tasks))) for i, tasks in contexts]
