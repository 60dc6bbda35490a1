"""Per-pattern backpropagation for many small networks at once, in vector lanes and threads."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from curricula import Environment
from simnet.engines.numba import kernels
from simnet.engines.numba.driver import drive
from simnet.engines.numba.layout import Layout, padded
from simnet.engines.numba.packing import Packing
from simnet.engines.numba.tables import LANE, Machine, Results, Scratch
from simnet.learning.cohort import Cohort, Outcome
from simnet.model.measures import MEASURES
from simnet.runtime import threads

_SHARES = 8
"""Each thread takes about this many shares of the networks, so that none is left waiting long at the end."""


def train(
    env: Environment, cohorts: Sequence[Cohort], workers: int, progress: Callable[[int], None] | None = None
) -> Outcome:
    packing = Packing(env, cohorts, workers)
    layout, plan, material = packing.layout, packing.plan, packing.material
    machine, count = _machine(layout), len(plan.networks)
    results = Results(
        packing.initial_weights(),
        np.zeros(count, bool),
        np.zeros(count, np.int64),
        np.empty((packing.n_records, 2), np.int32),
        np.empty(packing.n_records, np.int64),
        np.empty((packing.n_records, len(material.scores), len(MEASURES)), np.float32),
        np.empty((packing.n_snapshots, layout.shape.size), np.float32),
    )
    share = padded(-(-count // (workers * _SHARES)), layout.networks) if workers > 1 else count
    longest = int((plan.stages["end_entry"] - plan.stages["first_entry"]).max())
    strata = int((plan.stages["end_quota"] - plan.stages["first_quota"]).max())

    def work(start: int) -> None:
        scratch = _scratch(layout, max(longest, machine.stride), len(material.scores), strata)
        drive(machine, material, plan, results, scratch, start, min(start + share, count), threads.stop_flag())

    tick = (lambda: progress(int(np.count_nonzero(results.counts)))) if progress else None
    threads.in_parallel(work, range(0, count, share), workers, tick)
    return _outcome(plan.networks, results)


def _machine(layout: Layout) -> Machine:
    design = layout.design
    return Machine(
        kernels.address("learn", design),
        kernels.address("learn_held" if design.ewc else "learn", design),
        kernels.address("measure", design),
        layout.networks,
        max(1, min(256, 50_000_000 // layout.shape.size)),
        layout.places,
        np.array(design.sizes),
        design.controls,
        2 * layout.bound_stride,
        np.array(layout.activity),
        np.array(layout.noise if design.noise else [], np.int64),
        np.array(layout.totals),
        (
            layout.layers[0].start,
            *((layout.table_size, math.prod(layout.shape.blocks[0])) if design.sparse else (0, 0)),
        ),
        layout.end_of_weights,
    )


def _scratch(layout: Layout, lessons: int, scores: int, strata: int) -> Scratch:
    lanes, sizes, ewc = np.zeros(layout.networks, LANE), layout.design.sizes, layout.design.ewc
    lanes["network"] = -1
    return Scratch(
        layout.workspace(),
        lanes,
        np.zeros((layout.networks + 1, lessons), np.int32),
        np.zeros(16, np.int32),
        np.zeros((strata, 2), np.int64),
        np.zeros((layout.networks, scores, len(MEASURES))),
        np.zeros(layout.shape.size * ewc),
        np.zeros((3, max(sizes[1:-1]) * ewc, sizes[-1])),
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
