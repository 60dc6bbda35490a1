"""Many small dense networks at once, in vector lanes and threads."""

import contextlib
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from curricula import Environment
from simnet.engines import costs
from simnet.engines.numba import kernels
from simnet.engines.numba.driver import drive
from simnet.engines.numba.layout import MOST_STEPS, Layout, padded
from simnet.engines.numba.lessons import lessons
from simnet.engines.numba.orders import STRETCH
from simnet.engines.numba.packing import Packing, arrangement, formula_of
from simnet.engines.numba.pauses import Pauses
from simnet.engines.numba.tables import LANE, Machine, Plan, Results, Scratch
from simnet.learning.cohort import Cohort, Outcome, Trials
from simnet.learning.syllabus import Syllabus
from simnet.model.measures import MEASURES
from simnet.runtime import threads

_SHARES = 8
"""Each thread takes about this many shares of the networks, so that none is left waiting long at the end."""
_MOST_DRAWN, _DRAWN_BYTES = 64, 2**26
_WORK = 200_000_000
"""The most weights × patterns for one call of a kernel."""
_MATRIX_FISHER = 20_000
"""From so many weights, the Fisher information is found faster by matrix products."""


def refusal(cohort: Cohort, device: str | None) -> str | None:
    """Why this engine cannot train the cohort, if it cannot."""
    if not cohort.full.dense or cohort.full.dense.control_biases:
        return "the Numba engine runs dense architectures, without control_biases: use engine 'torch'"
    if device not in (None, "cpu"):
        return "the Numba engine runs on the CPU: leave out device, or use engine 'torch'"
    if cohort.record_every and cohort.record_every % 1:
        return f"record_every must be whole epochs on the Numba engine, not {cohort.record_every}"
    return None


def batch_key(env: Environment, cohort: Cohort) -> Hashable:
    """Cohorts of one model for which this is equal share a kernel."""
    return (
        arrangement(env, cohort),
        formula_of(cohort),
        cohort.rehearsal,
        cohort.rule.contexts,
        bool(cohort.record_trials),
    )


def draw_key(env: Environment, cohort: Cohort) -> Hashable:
    """Draws of one environment for which this is equal can train side by side."""
    parts = [env.split(held_out) for held_out in env.splits]
    return b"".join(mask.tobytes() for part in parts for mask in (part.scored, *part.items.values()))


def draws_at_once(env: Environment, cohort: Cohort, device: str, share: int) -> int:
    """The most networks in environments of their own that one call should take, of a worker's `share`."""
    return min(
        share,
        costs.networks_at_once(env, cohort),
        _MOST_DRAWN,
        _DRAWN_BYTES // (costs.bytes_per_draw(env) + 12 * sum(env.split(each).inputs.size for each in env.splits)),
    )


def seconds_per_network(env: Environment, cohort: Cohort) -> float:
    """On one core of a current processor, if every phase runs to its cap."""
    phases = zip(cohort.curriculum, cohort.most_epochs(env))
    checked = sum(epochs for phase, epochs in phases if phase.has_criterion or phase.adaptive)
    scores = (score for held_out in env.splits for score in env.scores(held_out))
    probes = sum({(score.context, score.rows.tobytes()): len(score.rows) for score in scores}.values())
    passes = (
        cohort.rough_trials(env) * (1 + bool(cohort.rehearsal)) + 0.4 * max(cohort.most_records(env), checked) * probes
    )
    return (4e-4 if env.source else 2e-5) + passes * arrangement(env, cohort).cycles / 3e9


def train(
    env: Environment,
    cohorts: Sequence[Cohort],
    workers: int,
    device: str,
    progress: Callable[[int], None] | None,
    draws: Sequence[Environment] = (),
) -> Outcome:
    """Cohorts with one `batch_key`, side by side. Or one cohort, with `draws` of one `draw_key` for its networks."""
    packing = Packing(env, cohorts, workers, draws)
    layout, plan, count = packing.layout, packing.plan, len(packing.plan.networks)
    room = layout.networks * (max(STRETCH, layout.design.slots) + 1) * bool(plan.stages["sluggish"].any())
    shown = lessons(draws or [env], packing.views, layout, cohorts[0].rule.targets, room * workers)
    plan.networks["lessons"] = np.arange(count) * (shown.nothing // count) if draws else 0
    machine, rooms = _machine(layout, plan), [shown.nothing + 1 + room * worker for worker in range(workers)]
    results = Results(
        np.concatenate([cohort.initial_weights(env) for cohort in cohorts]),
        np.zeros(count, bool),
        np.zeros(count, np.int64),
        np.empty((packing.n_records, 2)),
        np.empty(packing.n_records, np.int64),
        np.empty((packing.n_records, len(shown.scores), len(MEASURES)), np.float32),
        np.empty((packing.n_snapshots, layout.shape.size), np.float32),
        np.empty(packing.n_trials, np.int32),
        np.empty((packing.n_trials, env.n_outputs), np.float32),
    )
    share = padded(-(-count // (workers * _SHARES)), layout.networks) if workers > 1 else count

    pauses = functools.cache(lambda: Pauses(packing, machine, shown))

    def work(start: int) -> None:
        scratch = _scratch(layout, machine, plan, len(shown.scores), rooms.pop())
        end = min(start + share, count)
        while (start := drive(machine, shown, plan, results, scratch, start, end, threads.stop_flag())) >= 0:
            scratch = pauses().serve(scratch)
        rooms.append(scratch.own)

    tick = (lambda: progress(int(np.count_nonzero(results.counts)))) if progress else None
    with threads.serial_libraries if layout.design.rehearses or machine.fisher else contextlib.nullcontext():
        threads.in_parallel(work, range(0, count, share), workers, tick)
    outcome = _outcome(plan.networks, results, any(cohort.record_trials for cohort in cohorts))
    if not layout.design.logged:
        return outcome
    kept = _ranges(plan.networks["trial"], outcome.presentations[outcome.last])
    syllabus = Syllabus(draws[0] if draws else env, packing.views)
    return replace(outcome, trials=Trials.of(syllabus, results.shown[kept], results.responses[kept]))


def _machine(layout: Layout, plan: Plan) -> Machine:
    design, shape, update = layout.design, layout.shape, layout.design.update
    fisher = "fisher" in layout.planes
    in_place = shape.size < _MATRIX_FISHER and not design.permuted
    remedied = plan.stages["remedied"][plan.stages["epochs"] > 0]
    needed = {
        "learn": remedied.any(),
        "learn_plainly": not remedied.all(),
        "measure": True,
        "inspect": fisher and in_place,
    }
    needed |= {name: bool(update and getattr(update, name).results) for name in ("start", "end_of_phase")}
    sparse = (layout.table_size, math.prod(shape.blocks[0])) if design.sparse else (0, 0)
    boundaries = [0, *(stop for _, stop in design.groups)] if design.output.grouped else []
    return Machine(
        **{name: kernels.address(name, design) if used else 0 for name, used in needed.items()},  # type: ignore[arg-type]
        networks=layout.networks,
        batch=design.slots,
        own_slots=design.batch,
        stride=max(1, min(MOST_STEPS, _WORK // shape.size)),
        places=layout.places,
        optimiser_planes=np.array([*map(layout.plane, update.optimiser_state if update else ["velocity"])], np.int64),
        fisher=layout.plane("fisher") if fisher else 0,
        sizes=np.array(shape.sizes),
        late=np.array([(layer, unit) for layer, units in enumerate(shape.late) for unit in units], np.int64).reshape(
            -1, 2
        ),
        controls=shape.controls,
        control_column=2 * layout.bound_stride,
        groups=np.array(boundaries, np.int64),
        bounded=design.output.activation.bounds is not None,
        activity=np.array(layout.activity),
        slopes=np.array(layout.delta),
        noise=np.array(layout.noise if design.noise else [], np.int64),
        totals=np.array(layout.totals),
        table=(layout.layers[0].start, *sparse),
        end_of_weights=layout.end_of_weights,
        log=(layout.log, layout.log_size),
    )


def _scratch(layout: Layout, machine: Machine, plan: Plan, scores: int, own: int) -> Scratch:
    lanes, sizes, stages = np.zeros(layout.networks, LANE), layout.shape.sizes, plan.stages
    lanes["network"], fisher = -1, bool(machine.inspect)
    entries, tasks = (stages[f"end_{name}"] - stages[f"first_{name}"] for name in ("entry", "task"))
    return Scratch(
        layout.workspace(),
        lanes,
        np.zeros((layout.networks, int((entries * (1 + (tasks > 0)) + tasks + stages["batch"]).max())), np.int32),
        np.zeros((layout.networks + 1, max(STRETCH, MOST_STEPS) + machine.batch), np.int32),
        own,
        _nothing(layout),
        np.zeros((layout.networks, 0), np.int32),
        np.zeros(1 + layout.networks, np.int32),
        np.zeros((int((stages["end_quota"] - stages["first_quota"]).max()), 2), np.int64),
        np.zeros((layout.networks, scores, len(MEASURES))),
        np.zeros(layout.shape.size * fisher),
        np.zeros((3, max(sizes[1:-1]) * fisher, sizes[-1])),
    )


def _nothing(layout: Layout) -> np.ndarray:
    """A memory of the one pattern that teaches nothing."""
    row = np.zeros((1, layout.memory_stride), np.float32)
    row[0, : 2 * layout.bound_stride] = np.repeat([-np.inf, np.inf], layout.bound_stride)
    row[0, 2 * layout.bound_stride + layout.shape.controls :][: int(layout.design.weighted)] = 1
    return row


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So many numbers from each start, one lot after another."""
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


def _outcome(networks: np.ndarray, results: Results, within_epochs: bool) -> Outcome:
    network, records = np.repeat(np.arange(len(networks)), results.counts), _ranges(networks["record"], results.counts)
    phase, epoch = results.times.take(records, axis=0).T
    keeps = networks["snapshot"] >= 0
    snapshots = results.snapshots[_ranges(networks["snapshot"], results.counts * keeps)]
    times = (
        phase.astype(np.int32),
        epoch.astype(float if within_epochs else np.int32),
        results.presentations.take(records),
    )
    values, kept = results.values.take(records, axis=0), np.flatnonzero(keeps[network])
    return Outcome(results.weights, results.diverged, network, *times, values, kept, snapshots)
