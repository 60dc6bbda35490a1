"""Takes networks through their stages. Each lane keeps its own time, and takes a new network when one finishes."""

from typing import Any

import numpy as np

from simnet.engines.numba import orders
from simnet.engines.numba.kernels import call
from simnet.engines.numba.layout import CHOSEN, COOLING, LEFT, MEMORY_WEIGHT, OWN_WEIGHT, SCALE, SETTINGS, STEP
from simnet.engines.numba.tables import RUNNING, SERVED, WAITING, Lessons, Machine, Plan, Results, Scratch
from simnet.engines.numba.vector import WIDTH
from simnet.learning.cohort import DIVERGED
from simnet.learning.criteria import meets
from simnet.model.base import ABSENT, PLASTIC
from simnet.runtime.compiling import entry, inlined, inner

_meets = inlined(meets)


@entry
def drive(
    machine: Machine,
    lessons: Lessons,
    plan: Plan,
    results: Results,
    scratch: Scratch,
    waiting: int,
    end: int,
    stop: np.ndarray,
) -> int:
    """Train the networks from `waiting` to `end`, and return -1, early if `stop` is set.

    If a lane needs Python, return the next network to be admitted, with which a later call goes on.
    """
    lanes, row = scratch.lanes, scratch.order.shape[1]
    arrays = (
        scratch.space,
        lessons.inputs,
        lessons.rows,
        lessons.patterns,
        scratch.order,
        scratch.cursors,
        scratch.memory,
    )
    while not stop[0]:
        active = due = False
        for i in range(len(lanes)):
            if lanes[i].network < 0 and waiting < end:
                _admit(machine, plan, results, scratch, i, waiting)
                waiting += 1
            if lanes[i].network >= 0:
                active = True
                due |= lanes[i].left == 0 and _needs_measures(plan, lanes[i])
        if not active:
            break
        if due:
            _measure(machine, lessons, plan, scratch, stop)
        steps, longest, remedied, rehearsing, paused = machine.stride, 0, False, False, False
        for i in range(len(lanes)):
            if lanes[i].network >= 0 and lanes[i].left == 0:
                ended = _has_ended(plan, lanes[i], scratch.sums[i])
                if lanes[i].pause == RUNNING and (ended or _is_recorded(plan, lanes[i])):
                    _record(machine, plan, results, scratch, i)
                if not ended or (_end_stage(machine, plan, results, scratch, i) and not _is_over(plan, lanes[i])):
                    if lanes[i].taken == lanes[i].trials:
                        orders.start_epoch(machine, plan, scratch, i)
                    orders.lay_out(machine, lessons, plan, results, scratch, i)
            if lanes[i].network >= 0:
                lifetime = plan.networks[lanes[i].network].lifetime
                if lanes[i].age == lifetime:
                    _reset_scale(machine, scratch, i)
                steps, longest = min(steps, lanes[i].left, lifetime - lanes[i].age), max(longest, lanes[i].left)
                remedied |= plan.stages[lanes[i].stage].remedied
                rehearsing, paused = rehearsing or lanes[i].choices > 0, paused or lanes[i].pause == WAITING
            elif waiting < end:
                steps = 0
        if paused:
            return waiting
        if not steps or not longest:
            continue
        if machine.batch > 1:  # whole batches, of which only a lane's last can be short
            steps = min(steps + -steps % machine.batch, longest)
        for i in range(len(lanes)):
            scratch.cursors[i] = i * row + lanes[i].position if lanes[i].network >= 0 else len(lanes) * row
            if machine.batch > 1:
                _set(machine, scratch, i, np.int64(LEFT), np.float64(lanes[i].left))
        scratch.cursors[len(lanes)] = rehearsing
        call(machine.learn if remedied else machine.learn_plainly, arrays, steps)
        for i in range(len(lanes)):
            taken = min(steps, lanes[i].left)
            if machine.log[1] and taken:
                orders.keep_responses(machine, lessons, plan, results, scratch, i, taken)
            lanes[i].position += taken
            lanes[i].left -= taken
            lanes[i].age += taken
    return -1


@inner
def _admit(machine: Machine, plan: Plan, results: Results, scratch: Scratch, i: int, network: int) -> None:
    lane = scratch.lanes[i]
    lane.network, lane.stage = network, plan.networks[network].first_stage
    lane.epoch = lane.presented = lane.left = lane.age = lane.records = lane.kept = lane.trials = lane.taken = 0
    lane.last, lane.due = -1, plan.networks[network].record_trials
    start, size, _ = machine.table
    for at in range(start + i * size, start + (i + 1) * size):
        scratch.space[at] = 0
    for at in range(start + machine.networks * size + i, machine.end_of_weights, machine.networks):
        scratch.space[at] = 0
    _set(machine, scratch, i, np.int64(SCALE), 1.0)
    _enter_stage(machine, plan, results, scratch, i)
    _hook(machine.start, machine, scratch, i)


@inner
def _hook(kernel: int, machine: Machine, scratch: Scratch, i: int) -> None:
    """Run a kernel that sets one lane's state, if there is one."""
    if kernel:
        _set(machine, scratch, i, np.int64(CHOSEN), 1.0)
        space = scratch.space
        call(kernel, (space, space, space, space, space, space, space), np.int64(0))
        _set(machine, scratch, i, np.int64(CHOSEN), 0.0)


@inner
def _enter_stage(machine: Machine, plan: Plan, results: Results, scratch: Scratch, i: int) -> None:
    lane, space = scratch.lanes[i], scratch.space
    network, stage = plan.networks[lane.network], plan.stages[lane.stage]
    lane.done, lane.began, lane.task = 0, lane.presented, -1
    for which in range(plan.settings.shape[1]):
        _set(machine, scratch, i, SETTINGS + which, np.float64(plan.settings[lane.stage, which]))
    if not stage.rehearses:
        lane.choices, lane.own_weight, lane.memory_weight, lane.cooling = 0, 1.0, 0.0, 1.0
    _set(machine, scratch, i, np.int64(OWN_WEIGHT), lane.own_weight)
    _set(machine, scratch, i, np.int64(MEMORY_WEIGHT), lane.memory_weight)
    _set(machine, scratch, i, np.int64(COOLING), lane.cooling)
    fresh = lane.stage == network.first_stage
    previous = stage.states if fresh else plan.stages[lane.stage - 1].states
    if fresh or stage.restart:
        _set(machine, scratch, i, np.int64(STEP), 0.0)
    if fresh or stage.restart or previous != stage.states:
        for p in range(len(machine.places)):
            state = plan.states[stage.states, p] if plan.wirings[network.wiring, p] else ABSENT
            place = machine.places[p]
            at = place.weight + place.lane * i
            born = fresh or plan.states[previous, p] == ABSENT
            if born or stage.restart or state != PLASTIC:
                space[at] = (
                    0 if state == ABSENT else results.weights[lane.network, p] if born else _weight(space, place, i)
                )
                for plane in machine.optimiser_planes:
                    space[at + (place.trace if place.trace else plane)] = 0
            if place.mask:
                space[at + place.mask] = space[at + place.mask + place.trace] = state == PLASTIC


@inlined
def _is_over(plan: Plan, lane: Any) -> bool:
    """Whether, at an epoch's end, its stage has run its length."""
    stage = plan.stages[lane.stage]
    return lane.done == stage.epochs or lane.presented - lane.began == stage.trials


@inlined
def _is_recorded(plan: Plan, lane: Any) -> bool:
    network = plan.networks[lane.network]
    regular = network.record_every > 0 and lane.epoch % network.record_every == 0
    whole = regular or _is_over(plan, lane) or lane.epoch == network.last_epoch
    return lane.presented >= lane.due or (whole and lane.taken == lane.trials)


@inlined
def _needs_measures(plan: Plan, lane: Any) -> bool:
    stage = plan.stages[lane.stage]
    watched = lane.taken == lane.trials and (stage.criterion or stage.worse != 0)
    return lane.pause == RUNNING and (watched or _is_recorded(plan, lane))


@inner
def _measure(machine: Machine, lessons: Lessons, plan: Plan, scratch: Scratch, stop: np.ndarray) -> None:
    """Fill `scratch.sums` for every lane. Neighbouring scores on the same probes share one pass."""
    scores, sums, space, totals = lessons.scores, scratch.sums, scratch.space, machine.totals
    arrays = (space, lessons.inputs, lessons.rows, lessons.patterns, lessons.probes, scratch.cursors, space)
    flat = sums.reshape(-1)
    for at in range(len(flat)):
        flat[at] = 0
    for i in range(machine.networks):
        scratch.cursors[1 + i] = plan.networks[max(scratch.lanes[i].network, 0)].lessons
    first = 0
    while first < len(scores):
        end = first + 1
        while end < len(scores) and scores[end, 0] == scores[first, 0]:
            end += 1
        for start in range(scores[first, 0], scores[first, 1], machine.stride):
            if stop[0]:
                return
            scratch.cursors[0] = start
            call(machine.measure, arrays, min(machine.stride, scores[first, 1] - start))
            for s in range(first, end):
                cells = (scores[s, 1] - scores[s, 0]) * (scores[s, 3] - scores[s, 2])
                for i in range(machine.networks):
                    squares = sizes = largest = mistaken = right = 0.0
                    for output in range(scores[s, 2], scores[s, 3]):
                        at = output * machine.networks + i
                        squares += space[totals[0] + at]
                        sizes += space[totals[1] + at]
                        largest = max(largest, space[totals[2] + at])
                        mistaken += space[totals[3] + at]
                        right += space[totals[4] + at]
                    sums[i, s, 0] += squares / 2
                    sums[i, s, 1] += sizes / cells
                    sums[i, s, 2] = max(sums[i, s, 2], largest)
                    sums[i, s, 3] += mistaken
                    sums[i, s, 4] += right / scores[s, 4]
        first = end


@inlined
def _has_ended(plan: Plan, lane: Any, sums: np.ndarray) -> bool:
    """Whether, between two stretches, its stage is at an end."""
    stage = plan.stages[lane.stage]
    if lane.taken < lane.trials:
        return False
    stopped = lane.epoch == plan.networks[lane.network].last_epoch
    return stopped or lane.pause == SERVED or _is_over(plan, lane) or (stage.criterion and _reached(plan, stage, sums))


@inner
def _end_stage(machine: Machine, plan: Plan, results: Results, scratch: Scratch, i: int) -> bool:
    """Finish the network, or wait for Python, or else enter the next stage and return true."""
    lane = scratch.lanes[i]
    network, stage, sound = plan.networks[lane.network], plan.stages[lane.stage], True
    for p in range(len(machine.places)):
        sound &= abs(_weight(scratch.space, machine.places[p], i)) < DIVERGED
    if lane.epoch == network.last_epoch or not sound or lane.stage + 1 == network.end_stage:
        _copy_weights(machine, scratch, i, results.weights[lane.network])
        results.diverged[lane.network], results.counts[lane.network] = not sound, lane.records
        lane.network = -1
        for which in (SETTINGS, SETTINGS + 1):  # the fused step's rate and momentum
            _set(machine, scratch, i, which, 0.0)
        return False
    consolidates = stage.consolidate and lane.done > 0
    in_python = plan.stages[lane.stage + 1].rehearses or (consolidates and machine.fisher != 0)
    lane.pause = WAITING if in_python and lane.pause == RUNNING else RUNNING
    if lane.pause == WAITING:
        return False
    if consolidates:
        _hook(machine.end_of_phase, machine, scratch, i)
    lane.stage += 1
    _enter_stage(machine, plan, results, scratch, i)
    return True


@inlined
def _reached(plan: Plan, stage: Any, sums: np.ndarray) -> bool:
    sse = accuracy = count = 0.0
    for s in range(plan.watched.shape[1]):
        if plan.watched[stage.teaching, s]:
            sse, accuracy, count = (
                sse + float(np.float32(sums[s, 0])),
                accuracy + float(np.float32(sums[s, 4])),
                count + 1,
            )
    return _meets(sse, accuracy / count, stage.most_sse, stage.least_accuracy)


@inner
def _record(machine: Machine, plan: Plan, results: Results, scratch: Scratch, i: int) -> None:
    lane = scratch.lanes[i]
    network = plan.networks[lane.network]
    record = network.record + lane.records
    results.times[record, 0] = lane.stage - network.first_stage
    results.times[record, 1] = lane.epoch - (lane.trials - lane.taken) / max(lane.trials, 1)
    results.presentations[record] = lane.presented
    for s in range(results.values.shape[1]):
        for measure in range(results.values.shape[2]):
            results.values[record, s, measure] = scratch.sums[i, s, measure]
    if network.snapshot >= 0:
        _copy_weights(machine, scratch, i, results.snapshots[network.snapshot + lane.records])
    lane.records += 1
    if lane.presented >= lane.due:
        lane.due = (lane.presented // network.record_trials + 1) * network.record_trials


@inner
def _copy_weights(machine: Machine, scratch: Scratch, i: int, out: np.ndarray) -> None:
    for p in range(len(out)):
        out[p] = _weight(scratch.space, machine.places[p], i)


@inner
def _weight(space: np.ndarray, place: Any, i: int) -> float:
    at = place.weight + place.lane * i
    return space[at] - space[SCALE * WIDTH + i] * space[at + place.trace] if place.trace else space[at]


@inner
def _set(machine: Machine, scratch: Scratch, i: int, which: int, value: float) -> None:
    for at in range(i, WIDTH, machine.networks):
        scratch.space[which * WIDTH + at] = value


@inner
def _reset_scale(machine: Machine, scratch: Scratch, i: int) -> None:
    """Move a sparse layer's scale into its traces, before either leaves the range of a float."""
    space, scale, columns = scratch.space, scratch.space[SCALE * WIDTH + i], machine.sizes[1]
    for first in range(0, machine.table[2], columns):
        place = machine.places[first]
        traces = space[place.weight + place.lane * i + place.trace :]
        for j in range(columns):
            traces[j] = (traces[j] if abs(traces[j]) > np.float32(1e-10) else np.float32(0)) * scale
    scratch.lanes[i].age = 0
    _set(machine, scratch, i, np.int64(SCALE), 1.0)
