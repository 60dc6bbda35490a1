"""Many small dense networks at once, in vector lanes and threads."""

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from curricula import Environment
from simnet.engines.numba import kernels
from simnet.engines.numba.driver import drive
from simnet.engines.numba.layout import Layout, padded
from simnet.engines.numba.lessons import lessons
from simnet.engines.numba.packing import Packing, arrangement, formula_of
from simnet.engines.numba.tables import LANE, Machine, Plan, Results, Scratch
from simnet.learning.cohort import Cohort, Outcome
from simnet.model.measures import MEASURES
from simnet.runtime import threads

_SHARES = 8
"""Each thread takes about this many shares of the networks, so that none is left waiting long at the end."""


def refusal(cohort: Cohort, device: str | None) -> str | None:
    """Why this engine cannot train the cohort, if it cannot."""
    if not cohort.full.dense or cohort.full.dense.control_biases:
        return "the Numba engine runs dense architectures, without control_biases: use engine 'torch'"
    if device == "cuda":
        return "the Numba engine runs on the CPU: leave out device, or use engine 'torch'"
    if cohort.record_every and cohort.record_every % 1:
        return f"record_every must be whole epochs on the Numba engine, not {cohort.record_every}"
    return None


def batch_key(env: Environment, cohort: Cohort) -> Hashable:
    """Cohorts of one model for which this is equal share a kernel."""
    return arrangement(env, cohort), formula_of(cohort), cohort.rule.contexts


def seconds_per_network(env: Environment, cohort: Cohort) -> float:
    """On one core of a current processor, if every phase runs to its cap."""
    checked = sum(phase.epochs for phase in cohort.curriculum if phase.has_criterion)
    learning = cohort.curriculum.epochs * (len(env.contexts) if cohort.rule.contexts == "each" else 1)
    passes = learning + 0.4 * max(cohort.max_records, checked) * len(env.contexts)
    return 2e-5 + passes * len(env) * arrangement(env, cohort).cycles / 3e9


def train(
    env: Environment,
    cohorts: Sequence[Cohort],
    workers: int,
    device: str | None,
    progress: Callable[[int], None] | None,
) -> Outcome:
    """Cohorts with one `batch_key`, side by side."""
    packing = Packing(env, cohorts, workers)
    layout, plan = packing.layout, packing.plan
    shown, machine, count = (
        lessons(packing.syllabus, layout, cohorts[0].rule.targets),
        _machine(layout, plan),
        len(plan.networks),
    )
    results = Results(
        np.concatenate([cohort.initial_weights(cohort.model(env)) for cohort in cohorts]),
        np.zeros(count, bool),
        np.zeros(count, np.int64),
        np.empty((packing.n_records, 2), np.int32),
        np.empty(packing.n_records, np.int64),
        np.empty((packing.n_records, len(shown.scores), len(MEASURES)), np.float32),
        np.empty((packing.n_snapshots, layout.shape.size), np.float32),
    )
    share = padded(-(-count // (workers * _SHARES)), layout.networks) if workers > 1 else count

    def work(start: int) -> None:
        scratch = _scratch(layout, machine, plan, len(shown.scores))
        drive(machine, shown, plan, results, scratch, start, min(start + share, count), threads.stop_flag())

    tick = (lambda: progress(int(np.count_nonzero(results.counts)))) if progress else None
    threads.in_parallel(work, range(0, count, share), workers, tick)
    return _outcome(plan.networks, results)


def _machine(layout: Layout, plan: Plan) -> Machine:
    design, shape, update = layout.design, layout.shape, layout.design.update
    fisher = "fisher" in layout.planes
    remedied = plan.stages["remedied"][plan.stages["epochs"] > 0]
    needed = {"learn": remedied.any(), "learn_plainly": not remedied.all(), "measure": True, "inspect": fisher}
    needed |= {name: bool(update and getattr(update, name).results) for name in ("start", "end_of_phase")}
    sparse = (layout.table_size, math.prod(shape.blocks[0])) if design.sparse else (0, 0)
    boundaries = [0, *(stop for _, stop in design.groups)] if design.output.grouped else []
    return Machine(
        **{name: kernels.address(name, design) if used else 0 for name, used in needed.items()},  # type: ignore[arg-type]
        networks=layout.networks,
        batch=design.batch,
        stride=max(1, min(256, 50_000_000 // shape.size)),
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
    )


def _scratch(layout: Layout, machine: Machine, plan: Plan, scores: int) -> Scratch:
    lanes, sizes, stages = np.zeros(layout.networks, LANE), layout.shape.sizes, plan.stages
    lanes["network"], fisher = -1, bool(machine.inspect)
    batches = -((stages["first_entry"] - stages["end_entry"]) // stages["batch"])
    slots = max(int(batches.max()) * machine.batch, machine.stride + machine.batch)
    return Scratch(
        layout.workspace(),
        lanes,
        np.zeros((layout.networks + 1, slots), np.int32),
        np.zeros(16, np.int32),
        np.zeros((int((stages["end_quota"] - stages["first_quota"]).max()), 2), np.int64),
        np.zeros((layout.networks, scores, len(MEASURES))),
        np.zeros(layout.shape.size * fisher),
        np.zeros((3, max(sizes[1:-1]) * fisher, sizes[-1])),
    )


def _outcome(networks: np.ndarray, results: Results) -> Outcome:
    network = np.repeat(np.arange(len(networks)), results.counts)
    within = np.arange(len(network)) - (np.cumsum(results.counts) - results.counts)[network]
    records = networks["record"][network] + within
    phase, epoch = results.times.take(records, axis=0).T
    kept = np.flatnonzero(networks["snapshot"][network] >= 0)
    snapshots = results.snapshots[networks["snapshot"][network[kept]] + within[kept]]
    values = results.values.take(records, axis=0)
    times = (phase, epoch, results.presentations.take(records))
    return Outcome(results.weights, results.diverged, network, *times, values, kept, snapshots)
