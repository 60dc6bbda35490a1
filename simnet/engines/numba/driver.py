"""Takes networks through their stages. Each lane keeps its own time, and takes a new network when one finishes."""

from typing import Any

import numpy as np

from simnet.engines.numba.fisher import consolidate, scale_penalty
from simnet.engines.numba.kernels import call
from simnet.engines.numba.layout import GAINS, MOMENTUM, RATE, SCALE
from simnet.engines.numba.tables import Lessons, Machine, Plan, Results, Scratch
from simnet.engines.numba.vector import WIDTH
from simnet.learning.cohort import DIVERGED
from simnet.learning.syllabus import ABSENT, PLASTIC
from simnet.runtime import streams
from simnet.runtime.compiling import entry, inlined, inner


@entry
def drive(
    machine: Machine,
    material: Lessons,
    plan: Plan,
    results: Results,
    scratch: Scratch,
    waiting: int,
    end: int,
    stop: np.ndarray,
) -> None:
    """Train the networks from `waiting` to `end`, or return early once `stop` is set."""
    lanes, row = scratch.lanes, scratch.order.shape[1]
    arrays = (scratch.space, material.inputs, material.lessons, material.patterns, scratch.order, scratch.cursors)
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
            return
        if due:
            _measure(machine, material, scratch, stop)
        steps = machine.stride
        for i in range(len(lanes)):
            if lanes[i].network >= 0 and lanes[i].left == 0:
                _between_epochs(machine, material, plan, results, scratch, i)
            if lanes[i].network >= 0:
                lifetime = plan.networks[lanes[i].network].lifetime
                if lanes[i].age == lifetime:
                    _reset_scale(machine, scratch, i)
                steps = min(steps, lanes[i].left, lifetime - lanes[i].age)
            elif waiting < end:
                steps = 0
        active = held = False
        for i in range(len(lanes)):
            scratch.cursors[i] = len(lanes) * row
            if lanes[i].network >= 0:
                active, scratch.cursors[i] = True, i * row + lanes[i].position
                held |= lanes[i].held > 0
                lanes[i].position += steps
                lanes[i].left -= steps
                lanes[i].age += steps
        if steps and active:
            call(machine.learn_held if held else machine.learn, arrays, steps)


@inner
def _admit(machine: Machine, plan: Plan, results: Results, scratch: Scratch, i: int, network: int) -> None:
    lane = scratch.lanes[i]
    lane.network, lane.stage = network, plan.networks[network].first_stage
    lane.epoch = lane.presented = lane.left = lane.age = lane.records = lane.held = 0
    start, size, _ = machine.table
    for at in range(start + i * size, start + (i + 1) * size):
        scratch.space[at] = 0
    for at in range(start + machine.networks * size + i, machine.end_of_weights, machine.networks):
        scratch.space[at] = 0
    _set(machine, scratch, i, np.int64(SCALE), 1.0)
    key, unit, counters = (
        streams.draw(plan.networks[network].key, streams.NOISE),
        plan.networks[network].clock << 26,  # beyond any count of units, so a later start draws other noise
        scratch.space.view(np.uint32),
    )
    for layer in range(len(machine.noise)):
        for j in range(machine.sizes[layer + 1]):
            counters[machine.noise[layer] + j * machine.networks + i] = streams.draw(key, unit)
            unit += 1
    _enter_stage(machine, plan, results, scratch, i)


@inner
def _enter_stage(machine: Machine, plan: Plan, results: Results, scratch: Scratch, i: int) -> None:
    lane, space = scratch.lanes[i], scratch.space
    network, stage = plan.networks[lane.network], plan.stages[lane.stage]
    lane.done = 0
    for which in range(len(stage.settings)):
        _set(machine, scratch, i, which, np.float64(stage.settings[which]))
    for layer in range(plan.gains.shape[1]):
        _set(machine, scratch, i, GAINS + layer, np.float64(plan.gains[lane.stage, layer]))
    fresh = lane.stage == network.first_stage
    previous = stage.states if fresh else plan.stages[lane.stage - 1].states
    if fresh or previous != stage.states:
        for p in range(len(machine.places)):
            state = plan.states[stage.states, p] if plan.wirings[network.wiring, p] else ABSENT
            place = machine.places[p]
            at = place.weight + place.lane * i
            born = fresh or plan.states[previous, p] == ABSENT
            if born or state != PLASTIC:
                space[at] = (
                    0 if state == ABSENT else results.weights[lane.network, p] if born else _weight(space, place, i)
                )
                space[at + (place.trace if place.trace else WIDTH)] = 0
            if place.mask:
                space[at + place.mask] = space[at + place.mask + place.trace] = state == PLASTIC


@inlined
def _is_recorded(plan: Plan, lane: Any) -> bool:
    every = plan.networks[lane.network].record_every
    return lane.done == plan.stages[lane.stage].epochs or (every > 0 and lane.epoch % every == 0)


@inlined
def _needs_measures(plan: Plan, lane: Any) -> bool:
    return _is_recorded(plan, lane) or plan.stages[lane.stage].until >= 0


@inner
def _measure(machine: Machine, material: Lessons, scratch: Scratch, stop: np.ndarray) -> None:
    """Fill `scratch.sums` for every lane. Neighbouring scores on the same probes share one pass."""
    scores, sums, space, totals = material.scores, scratch.sums, scratch.space, machine.totals
    arrays = (space, material.inputs, material.lessons, material.patterns, material.probes, scratch.cursors)
    flat = sums.reshape(-1)
    for at in range(len(flat)):
        flat[at] = 0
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
                    squares = sizes = largest = mistaken = 0.0
                    for output in range(scores[s, 2], scores[s, 3]):
                        at = output * machine.networks + i
                        squares += space[totals[0] + at]
                        sizes += space[totals[1] + at]
                        largest = max(largest, space[totals[2] + at])
                        mistaken += space[totals[3] + at]
                    sums[i, s, 0] += squares / 2
                    sums[i, s, 1] += sizes / cells
                    sums[i, s, 2] = max(sums[i, s, 2], largest)
                    sums[i, s, 3] += mistaken
        first = end


@inlined
def _between_epochs(
    machine: Machine, material: Lessons, plan: Plan, results: Results, scratch: Scratch, i: int
) -> None:
    lane = scratch.lanes[i]
    network, stage = plan.networks[lane.network], plan.stages[lane.stage]
    ended = lane.done == stage.epochs
    if stage.until >= 0:
        total = 0.0
        for s in range(material.watched.shape[1]):
            total += np.float32(scratch.sums[i, s, 0]) * material.watched[stage.teaching, s]
        ended |= total <= stage.until
    if ended or _is_recorded(plan, lane):
        _record(machine, plan, results, scratch, i)
    if ended:
        sound = True
        for p in range(len(machine.places)):
            sound &= abs(_weight(scratch.space, machine.places[p], i)) < DIVERGED
        if not sound or lane.stage + 1 == network.end_stage:
            _copy_weights(machine, scratch, i, results.weights[lane.network])
            results.diverged[lane.network], results.counts[lane.network] = not sound, lane.records
            lane.network = -1
            for which in (RATE, MOMENTUM):
                _set(machine, scratch, i, which, 0.0)
            return
        if stage.consolidate and lane.done:
            consolidate(machine, material, scratch, i, lane.position)
            lane.held = 1
        lane.stage += 1
        _enter_stage(machine, plan, results, scratch, i)
        if lane.held:
            scale_penalty(machine, scratch, i)
        stage = plan.stages[lane.stage]
    if lane.done < stage.epochs:
        epoch, quotas = network.clock + lane.epoch, scratch.quotas
        sample = epoch if stage.resample else epoch - lane.done
        for s in range(stage.end_quota - stage.first_quota):
            quotas[s, 0], quotas[s, 1] = plan.quotas[stage.first_quota + s, 0], plan.quotas[stage.first_quota + s, 1]
        entries = material.entries[stage.first_entry : stage.end_entry]
        lane.left = streams.fill_epoch(network.key, epoch, sample, entries, quotas, stage.shuffle, scratch.order[i])
        lane.presented += lane.left
        lane.position = 0
        lane.epoch += 1
        lane.done += 1


@inner
def _record(machine: Machine, plan: Plan, results: Results, scratch: Scratch, i: int) -> None:
    lane = scratch.lanes[i]
    network = plan.networks[lane.network]
    record = network.record + lane.records
    results.times[record, 0], results.times[record, 1] = lane.stage - network.first_stage, lane.epoch
    results.presentations[record] = lane.presented
    for s in range(results.values.shape[1]):
        for measure in range(results.values.shape[2]):
            results.values[record, s, measure] = scratch.sums[i, s, measure]
    if network.snapshot >= 0:
        _copy_weights(machine, scratch, i, results.snapshots[network.snapshot + lane.records])
    lane.records += 1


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
