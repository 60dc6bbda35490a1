"""Which trials an epoch has, where they are drawn one by one or listed. Both engines run these."""

from typing import Any, NamedTuple

import numpy as np

from curricula import Environment, InputError, Phase, checks
from curricula.orders import Trial
from simnet.runtime import streams
from simnet.runtime.compiling import entry


class Lottery(NamedTuple):
    """How trials are drawn: first each one's task, and then that task's patterns. It is empty where none are."""

    tasks: np.ndarray = np.zeros((0, 3), np.int64)
    """(task, 3): its first entry, its end entry and its score."""
    chain: np.ndarray = np.zeros(0)
    """Flat (last task, next task), cumulative. One more row is for a phase's first trial."""
    shares: np.ndarray = np.zeros(0)
    """Each entry's share of its task's trials, cumulative."""


def lottery(phase: Phase, frequencies: list[np.ndarray], scores: list[int], mixture: np.ndarray) -> Lottery:
    """For tasks whose entries follow one another, with these `frequencies`, and whose shares are the `mixture`."""
    ends = np.cumsum([0, *map(len, frequencies)])
    redraws = 0.0 if phase.adaptive else 1.0 if phase.switch is None else _redraws(phase.switch, mixture)
    chain = np.vstack([(1 - redraws) * np.eye(len(mixture)) + redraws * mixture, mixture]).cumsum(1)
    chain[:, -1] = 2  # lest rounding leave a sliver past the last task
    shares = np.concatenate([np.r_[each.cumsum()[:-1] / each.sum(), 2] for each in frequencies])
    return Lottery(np.column_stack([ends[:-1], ends[1:], scores]), chain.ravel(), shares)


def _redraws(switch: float, mixture: np.ndarray) -> float:
    """A task that is drawn afresh on this share of trials keeps to the mixture, and switches as asked."""
    unlike = 1 - np.square(mixture).sum()
    if len(mixture) < 2:
        raise InputError("switch needs at least two tasks")
    if switch > (most := unlike / (1 - mixture.min())) + 1e-9:
        raise InputError(f"switch can be at most {most:.3g} with this mixture, not {switch:g}")
    return switch / unlike


@entry
def fill_drawn(
    key: np.uint64, epoch: int, entries: np.ndarray, odds: Any, task: int, count: int, shuffle: bool, room: np.ndarray
) -> int:
    """Write `count` lessons to the start of `room`, and return the last one's task. `task` is that before, or -1.

    A task's patterns are drawn by systematic sampling, so each is shown as near its expected count as can be.
    `room` needs twice `count`, and one more place for each task.
    """
    tasks = len(odds.tasks)
    deck, cursors = room[count:], room[2 * count :]
    task, choice = task if task >= 0 else tasks, streams.draw(streams.draw(key, streams.TASKS), epoch)
    for each in range(tasks):
        cursors[each] = 0
    for i in range(count):
        chance, row, task = streams.uniform(choice, i), task * tasks, 0
        for each in range(tasks - 1):
            task += chance >= odds.chain[row + each]
        room[i] = task
        cursors[task] += 1
    order, start = streams.draw(streams.draw(key, streams.ORDER), epoch), 0
    for each in range(tasks):
        trials, at, offset = cursors[each], odds.tasks[each, 0], streams.uniform(choice, count + each)
        for i in range(trials):
            while odds.shares[at] * trials <= i + offset:
                at += 1
            place = start + (streams.below(order, start + i, i + 1) if shuffle else i)
            deck[start + i] = deck[place]
            deck[place] = entries[at, 0]
        cursors[each] = start
        start += trials
    for i in range(count):
        own = room[i]
        room[i] = deck[cursors[own]]
        cursors[own] += 1
    return task


@entry
def worst(odds: Any, values: np.ndarray, measure: int, sign: int) -> int:
    """The first task that has the most of a measure times `sign`, from values (score, measure)."""
    chosen = 0
    for task in range(1, len(odds.tasks)):
        ours, best = values[odds.tasks[task, 2], measure], values[odds.tasks[chosen, 2], measure]
        chosen = task if sign * np.float32(ours) > sign * np.float32(best) else chosen
    return chosen


def lag(cue: Any, before: Any, sluggish: Any) -> Any:
    """A sluggish cue, from the true one and the last trial's. The Numba engine compiles this too."""
    return cue + sluggish * (before - cue)


def listed(env: Environment, phase: Phase) -> tuple[np.ndarray, np.ndarray]:
    """For each trial of a phase's `order`, its score, or -1 for all the phase's tasks, and its pattern."""
    named = isinstance(phase.order, str)
    trials: tuple[Trial, ...] = env.orders[checks.one_of("order", phase.order, env.orders)] if named else phase.order
    tasks, items = zip(*trials)
    scores: dict[Any, int] = {score.name: i for i, score in enumerate(env.scores())} | ({} if env.cued else {None: -1})
    if env.cued and None in tasks:
        raise InputError("in a cued environment, each trial of an order needs its task")
    rows: dict[Any, int] = {}
    for item in set(items):
        if isinstance(item, str):
            names = env.attributes.get("name", np.zeros(0, str)).tolist()
            rows[item] = names.index(checks.one_of("item in order", item, names))
        elif (rows.setdefault(item, item)) >= len(env):
            raise InputError(f"order has item {item}, but the {len(env)} patterns are counted from 0: see `first`")
    codes = {task: scores[checks.one_of("task in order", task, scores)] for task in set(tasks)}
    return np.array([codes[task] for task in tasks]), np.array([rows[item] for item in items])
