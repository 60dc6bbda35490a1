"""The plain arrays that pass between Python and the compiled driver."""

from typing import NamedTuple

import numpy as np

from simnet.engines.numba.layout import SETTINGS

STAGE = np.dtype(
    [
        ("settings", "f4", len(SETTINGS)),
        ("epochs", "i8"),
        ("until", "f8"),  # negative for no criterion
        ("first_entry", "i8"),
        ("end_entry", "i8"),
        ("first_quota", "i8"),
        ("end_quota", "i8"),
        ("teaching", "i8"),
        ("states", "i8"),
        ("shuffle", "?"),
        ("resample", "?"),
        ("consolidate", "?"),
    ],
    align=True,
)
NETWORK = np.dtype(
    [
        ("key", "u8"),
        *((name, "i8") for name in ("first_stage", "end_stage", "wiring", "record_every", "record", "snapshot")),
        ("clock", "i8"),
        ("lifetime", "i8"),  # steps before a sparse layer's scale must be reset
    ]
)
LANE = np.dtype(
    [
        (name, "i8")
        for name in ("network", "stage", "epoch", "done", "presented", "position", "left", "age", "records", "held")
    ]
)


class Machine(NamedTuple):
    """The kernels, and what the driver must know of their layout."""

    learn: int
    learn_held: int
    """The same with EWC's penalty, for when a network has consolidated."""
    measure: int
    networks: int
    stride: int
    """The most lessons for one call of a kernel, which bounds the wait for Ctrl-C."""
    places: np.ndarray
    sizes: np.ndarray
    controls: int
    control_column: int
    activity: np.ndarray
    noise: np.ndarray
    """Empty without noise."""
    totals: np.ndarray
    table: tuple[int, int, int]
    """A sparse layer's start, size per network and count of parameters. It has no size if the layer is dense."""
    end_of_weights: int


class Lessons(NamedTuple):
    inputs: np.ndarray
    lessons: np.ndarray
    patterns: np.ndarray
    """Each lesson's row of `inputs`."""
    entries: np.ndarray
    probes: np.ndarray
    """The lessons that are measured."""
    scores: np.ndarray
    """(score, 4): first probe, end probe, first output, end output."""
    watched: np.ndarray
    """(teaching, score)."""


class Plan(NamedTuple):
    networks: np.ndarray
    stages: np.ndarray
    wirings: np.ndarray
    states: np.ndarray
    quotas: np.ndarray
    gains: np.ndarray
    """(stage, layer): a layer's rate as a share of the stage's highest."""


class Results(NamedTuple):
    weights: np.ndarray
    """The initial weights, until a network has finished."""
    diverged: np.ndarray
    counts: np.ndarray
    times: np.ndarray
    """(record, 2): phase and epoch."""
    presentations: np.ndarray
    values: np.ndarray
    snapshots: np.ndarray


class Scratch(NamedTuple):
    """One thread's own memory."""

    space: np.ndarray
    lanes: np.ndarray
    order: np.ndarray
    """(lane + 1, lesson). Idle lanes read the last row."""
    cursors: np.ndarray
    quotas: np.ndarray
    sums: np.ndarray
    fisher: np.ndarray
    jacobians: np.ndarray
