"""What a remedy rehearses beside each batch, and what it may know of the past in choosing that."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from curricula import Environment, InputError, checks
from simnet.learning.stages import Stage
from simnet.learning.syllabus import Syllabus
from simnet.model.networks import Networks
from simnet.runtime import streams
from simnet.runtime.registry import blaming


class Patterns(NamedTuple):
    """Stimuli on the networks' scale, each with its control units and the range in which its outputs have no error.

    `stimuli`, `controls`, `low` and `high` have a row for each. An output that is not taught has infinite bounds.

    >>> Patterns(np.eye(2), np.zeros((2, 0)), low=np.eye(2), high=np.eye(2)).stimuli.shape
    (2, 2)
    """

    stimuli: np.ndarray
    controls: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Memory:
    """With each trial, one of the `patterns` is drawn. A step's loss is `own_weight·taught + weight·rehearsed`.

    If it is `paired`, the patterns are `past.answers()`, and each trial brings one that has its own stimulus.
    A `temperature` divides the outputs' net input on these patterns, and their loss is multiplied by its square.

    >>> @simnet.plugins.regulariser
    ... class Review:
    ...     def rehearse(self, past):
    ...         return Memory(past.examples({task: range(9) for task in past.tasks}), weight=past.strength)
    >>> plan, rule = curricula.forgetting(["what", "where"], 2), simnet.Backprop(Review=0.5)
    >>> run = simnet.train(curricula.what_where(), simnet.nonmodular(18), plan, rule=rule)
    """

    patterns: Patterns
    weight: float = 1.0
    own_weight: float = 1.0
    temperature: float = 1.0
    paired: bool = False


@dataclass(frozen=True)
class Past:
    """One network as a phase starts. It has `networks` (of one), its `env`, and the remedy's `strength`.

    >>> @simnet.plugins.regulariser
    ... class Dream:
    ...     def rehearse(self, past):
    ...         return Memory(past.answers(past.rng.random((20, past.env.n_inputs))), weight=past.strength)
    """

    networks: Networks
    strength: float
    seed: int
    """The network's own, the same in every phase. `rng` is new in each."""
    rng: np.random.Generator
    _syllabus: Syllabus
    _stage: Stage

    @property
    def env(self) -> Environment:
        """The network's environment."""
        return self._syllabus.env

    @property
    def tasks(self) -> list[str]:
        """Those that earlier phases taught, and this one does not."""
        return list(itertools.compress(self.env.tasks, self._stage.old[: len(self.env.tasks)]))

    @property
    def share(self) -> float:
        """The old tasks' share of all tasks so far: 1 − 1/k, as the kth is taught."""
        return len(self.tasks) / (len(self.tasks) + self._stage.taught[: len(self.env.tasks)].sum())

    def seen(self, task: str) -> np.ndarray:
        """Which rows the earlier phases could present for a task, as a mask."""
        env, mask = self.env, np.zeros(len(self.env), bool)
        own = [number for view, number in self._syllabus.views.items() if task in view.tasks]
        for views, rows in (np.divmod(each.lessons, len(env)) for each in set(self._stage.before)):
            mask[rows[np.isin(views, own)]] = True
        return mask & env.items[checks.one_of("task", task, env.tasks)]

    def examples(self, rows: dict[str, Any]) -> Patterns:
        """Some rows of each of some tasks, with their true targets."""
        env, output, parts = self.env, self.networks.model.output, []
        for task, own in rows.items():
            context, own = env.context_of(checks.one_of("task", task, env.tasks)), np.asarray(own, int)
            if len(lacking := own[~env.items[task][own]]):
                raise InputError(f"task {task!r} lacks the pattern in row {lacking[0]}")
            limits = output.limits(env, env.wanted(context, own), env.taught([task])[own], self._stage.rule.targets)
            parts.append((env.shown(context, env.stimuli[own]), env.controls[[context] * len(own)], *limits))
        return Patterns(*map(np.concatenate, zip(*parts)))

    def answers(self, stimuli: Any = None, temperature: float = 1.0) -> Patterns:
        """Stimuli, by default this phase's, with the network's own answers in the old tasks for targets.

        Where tasks have control units, each stimulus comes once for each old task.
        """
        env, model = self.env, self.networks.model
        stimuli = (
            self._syllabus.stimuli(self._stage.teaching.lessons)
            if stimuli is None
            else checks.matrix("stimuli", stimuli)
        )
        if stimuli.shape[1] != env.n_inputs:
            raise InputError(f"stimuli have {stimuli.shape[1]} inputs, but the network takes {env.n_inputs}")
        variants = [[task] for task in self.tasks] if env.controls.shape[1] else [self.tasks]
        controls, taught = (
            env.controls[[env.context_of(each[0]) for each in variants]],
            np.zeros((len(variants), env.n_outputs), bool),
        )
        for row, tasks in zip(taught, variants):
            for task in tasks:
                row[slice(None) if env.cued and not model.output.grouped else env.columns(task)] = True
        blocks = np.array_split(stimuli, -(-len(stimuli) * len(variants) // 4096))
        outputs = np.concatenate(
            [self.networks.activity(each, controls).outputs[0].swapaxes(0, 1) for each in blocks if len(each)]
        )
        soft = model.output.softened(outputs, temperature, model.groups)
        low, high = (np.where(taught, soft, np.float32(edge)).reshape(-1, env.n_outputs) for edge in (-np.inf, np.inf))
        stimuli = stimuli.repeat(len(variants), axis=0) if len(variants) > 1 else stimuli
        return Patterns(stimuli, np.tile(controls, (len(outputs), 1)), low, high)

    @property
    def groups(self) -> int:
        """The count of response groups that one of its `answers` teaches."""
        return 1 if self.env.controls.shape[1] else len({self.env.group_of[task] for task in self.tasks})


class Recall(NamedTuple):
    """A checked memory, as the engines take it."""

    memory: Memory
    choices: int
    """A trial draws one of so many patterns."""
    firsts: np.ndarray
    """For each lesson, the first of those. It is empty if that is always 0."""


def recall(networks: Networks, syllabus: Syllabus, stage: Stage, key: np.uint64, epoch: int) -> Recall:
    """Ask the stage's remedy what one network, which has lived so many epochs, will rehearse."""
    remedy, rule = stage.rule.rehearsal, stage.rule
    assert remedy and remedy.rehearse
    rng = np.random.default_rng([int(key), streams.MEMORY, epoch])
    past = Past(networks, rule.setting(remedy.name, 0), int(key), rng, syllabus, stage)
    lessons, env = stage.teaching.lessons, syllabus.env
    with blaming(remedy.rehearse.function), np.errstate(all="ignore"):
        memory = remedy.rehearse.function(past, **remedy.arguments(remedy.rehearse, rule.setting))
        checks.kinds("simnet.plugins.Memory", result=(memory, Memory))
        count, shapes = len(memory.patterns[0]), [np.shape(each) for each in memory.patterns]
        if shapes != [(count, size) for size in (env.n_inputs, env.controls.shape[1], env.n_outputs, env.n_outputs)]:
            raise InputError(f"the memory's patterns have the shapes {shapes}, which do not suit this environment")
        if memory.paired and count % len(lessons):
            raise InputError("a paired memory needs the patterns of past.answers()")
        for name, least in (("weight", 0), ("own_weight", 0), ("temperature", 1e-3)):
            checks.number(name, getattr(memory, name), least)
    if not count:
        return Recall(replace(memory, weight=0, own_weight=1), 0, np.zeros(0, np.int32))
    firsts = np.zeros((lessons.max() + 1) * memory.paired, np.int32)
    if memory.paired:
        firsts[lessons] = np.arange(len(lessons)) * (count // len(lessons))
    return Recall(memory, count // len(lessons) if memory.paired else count, firsts)
