"""What a lane is shown: an epoch's lessons, and from those a stretch at a time in the form that the kernel reads."""

from typing import Any

import numpy as np

from simnet.engines.numba.tables import Lessons, Machine, Plan, Results, Scratch
from simnet.learning import schedules
from simnet.learning.schedules import Lottery
from simnet.runtime import streams
from simnet.runtime.compiling import inlined, inner

STRETCH = 256
"""The most slots that are laid out at once, unless one batch has more."""

_lag = inlined(schedules.lag)


@inlined
def start_epoch(machine: Machine, plan: Plan, scratch: Scratch, i: int) -> None:
    """Draw the lane's next epoch."""
    lane, lessons, quotas = scratch.lanes[i], scratch.epochs[i], scratch.quotas
    network, stage = plan.networks[lane.network], plan.stages[lane.stage]
    epoch, first = network.clock + lane.epoch, np.int64(0)
    for layer in range(len(machine.noise)):
        counters = scratch.space.view(np.uint32)[machine.noise[layer] + i :: machine.networks]
        streams.fill_noise(network.key, network.clock, first, lane.presented, counters[: machine.sizes[layer + 1]])
        first += machine.sizes[layer + 1]
    entries = plan.entries[stage.first_entry : stage.end_entry]
    if stage.first_task < stage.end_task:
        count = _draw(plan, stage, lane, scratch.sums[i], lessons)
    else:
        for s in range(stage.end_quota - stage.first_quota):
            quotas[s, 0], quotas[s, 1] = plan.quotas[stage.first_quota + s, 0], plan.quotas[stage.first_quota + s, 1]
        sample = epoch if stage.resample else epoch - lane.done
        count = streams.fill_epoch(network.key, epoch, sample, entries, quotas, stage.shuffle, lessons)
    if stage.first_offset < stage.end_offset:
        offsets = plan.offsets[stage.first_offset : stage.end_offset]
        count = streams.share_out(lessons, count, stage.batch, offsets, len(entries) // count)
    shown = count - count % stage.batch if stage.drop_last and count > stage.batch else count
    lane.drawn, lane.trials, lane.taken = count, min(shown, stage.trials - (lane.presented - lane.began)), 0
    lane.epoch += 1
    lane.done += 1


@inner
def _draw(plan: Plan, stage: Any, lane: Any, sums: np.ndarray, lessons: np.ndarray) -> int:
    """Draw an epoch trial by trial, and return its count of lessons."""
    network, entries = plan.networks[lane.network], plan.entries[stage.first_entry : stage.end_entry]
    odds = Lottery(
        plan.odds.tasks[stage.first_task : stage.end_task],
        plan.odds.chain[stage.first_link : stage.end_link],
        plan.odds.shares[stage.first_entry : stage.end_entry],
    )
    count, epoch = len(entries), network.clock + lane.epoch
    if stage.worse:
        lane.task = schedules.worst(odds, sums, stage.adapts_to, stage.worse)
        count = odds.tasks[lane.task, 1] - odds.tasks[lane.task, 0]
    lane.task = schedules.fill_drawn(network.key, epoch, entries, odds, lane.task, count, stage.shuffle, lessons)
    return count


@inlined
def lay_out(machine: Machine, lessons: Lessons, plan: Plan, results: Results, scratch: Scratch, i: int) -> None:
    """The next stretch: whole batches of `machine.batch` slots, as far as the epoch's end or the next record."""
    lane, order = scratch.lanes[i], scratch.order[i]
    network, stage, epoch = plan.networks[lane.network], plan.stages[lane.stage], scratch.epochs[i, lane.taken :]
    count, slots = min(lane.trials - lane.taken, lane.due - lane.presented, STRETCH), machine.batch
    if slots == 1:
        for at in range(count):
            order[at] = epoch[at] + network.lessons
        lane.left = count
    else:
        batches = min((count + stage.batch - 1) // stage.batch, max(1, STRETCH // slots))
        count = min(batches * stage.batch, lane.trials - lane.taken)
        for batch in range(batches):
            own, given, size = (
                order[batch * slots :],
                epoch[batch * stage.batch :],
                min(stage.batch, count - batch * stage.batch),
            )
            for at in range(slots):
                own[at] = given[at] + network.lessons if at < size else lessons.nothing * (at < machine.own_slots)
            if lane.choices:
                trial, recalled = (network.clock << 31) + lane.presented + batch * stage.batch, own[machine.own_slots :]
                firsts = scratch.firsts[i, : lane.paired * scratch.firsts.shape[1]]
                streams.fill_recalled(network.key, trial, given[:size], lane.choices, firsts, recalled)
                for at in range(size):
                    recalled[at] += lane.memory
        lane.left = count + (batches - 1) * (slots - stage.batch)
    if machine.log[1]:
        for at in range(count):
            results.shown[network.trial + lane.presented + at] = epoch[at]
    if stage.sluggish:
        _make_sluggish(machine, lessons, plan.cues[stage.first_cue : stage.end_cue], stage.sluggish, scratch, i)
    lane.position, lane.last = 0, order[lane.left - 1]
    lane.taken += count
    lane.presented += count


@inner
def _make_sluggish(
    machine: Machine, lessons: Lessons, cues: np.ndarray, sluggish: float, scratch: Scratch, i: int
) -> None:
    """Put copies with lagging cues in the lessons' place. They take turns in a ring, so that the last one stays."""
    lane, order = scratch.lanes[i], scratch.order[i]
    room, before = max(STRETCH, machine.batch) + 1, lane.last
    first = scratch.own + i * room
    for at in range(lane.left):
        lesson = np.int64(order[at])
        if lesson != lessons.nothing and at % machine.batch < machine.own_slots:
            before = lesson if before < 0 else before
            own = before + 1 if first <= before and before < first + room - 1 else first
            _copy_lagging(machine, lessons, cues, sluggish, lesson, before, own)
            order[at] = own
            before = own


@inlined
def _copy_lagging(
    machine: Machine, lessons: Lessons, cues: np.ndarray, sluggish: float, lesson: int, before: int, own: int
) -> None:
    rows, inputs, pattern, earlier = lessons.rows, lessons.inputs, lessons.patterns[lesson], lessons.patterns[before]
    _copy(rows[lesson], rows[own])
    for c in range(machine.control_column, machine.control_column + machine.controls):
        rows[own, c] = _lag(rows[lesson, c], rows[before, c], sluggish)
    lessons.patterns[own] = pattern
    if len(cues):
        lessons.patterns[own] = len(inputs) - len(rows) + own
        stimulus = inputs[lessons.patterns[own]]
        _copy(inputs[pattern], stimulus)
        for c in range(len(cues)):
            stimulus[cues[c]] = _lag(inputs[pattern, cues[c]], inputs[earlier, cues[c]], sluggish)


@inlined
def _copy(source: np.ndarray, into: np.ndarray) -> None:
    for at in range(len(source)):
        into[at] = source[at]


@inner
def keep_responses(
    machine: Machine, lessons: Lessons, plan: Plan, results: Results, scratch: Scratch, i: int, slots: int
) -> None:
    """Copy the outputs that the last call of the kernel gave in the lane's first so many `slots`."""
    lane, (start, size) = scratch.lanes[i], machine.log
    for slot in range(slots):
        if scratch.order[i, lane.position + slot] != lessons.nothing and slot % machine.batch < machine.own_slots:
            response = results.responses[plan.networks[lane.network].trial + lane.kept]
            for output in range(len(response)):
                response[output] = scratch.space[start + slot * size + output * machine.networks + i]
            lane.kept += 1
