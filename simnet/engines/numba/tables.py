"""The plain arrays that pass between Python and the compiled driver."""

from typing import NamedTuple

import numpy as np

from simnet.learning.schedules import Lottery

_RANGES = (f"{end}_{name}" for name in ("entry", "quota", "offset", "task", "link", "cue") for end in ("first", "end"))
STAGE = np.dtype(
    [
        *((name, "i8") for name in ("epochs", "trials", "batch", "teaching", "states", *_RANGES)),
        ("adapts_to", "i8"),  # a measure
        ("worse", "i8"),  # its sign, or 0 for a stage that does not adapt
        ("sluggish", "f4"),
        ("most_sse", "f8"),
        ("least_accuracy", "f8"),  # negative for none
        *(
            (name, "?")
            for name in (
                "criterion",
                "shuffle",
                "resample",
                "restart",
                "consolidate",
                "remedied",
                "drop_last",
                "rehearses",
            )
        ),
    ],
    align=True,
)
NETWORK = np.dtype(
    [
        ("key", "u8"),
        *((name, "i8") for name in ("first_stage", "end_stage", "wiring", "record_every", "record", "snapshot")),
        ("record_trials", "i8"),
        ("trial", "i8"),  # where its trials are kept
        ("lessons", "i8"),  # the first of its own environment's
        ("clock", "i8"),
        ("last_epoch", "i8"),
        ("lifetime", "i8"),  # steps before a sparse layer's scale must be reset
    ]
)
LANE = np.dtype(
    [
        *((name, "i8") for name in ("network", "stage", "epoch", "done", "presented", "age", "records", "kept")),
        ("began", "i8"),  # the presentations before this stage
        ("drawn", "i8"),  # the lessons in its row of `epochs`
        ("trials", "i8"),  # those of them that it will be shown
        ("taken", "i8"),  # those of them that have gone into `order`
        ("position", "i8"),  # in `order`
        ("left", "i8"),  # slots there
        ("due", "i8"),  # the presentations at which its next record by trials falls
        ("task", "i8"),  # the last that was drawn in this stage, or -1
        ("last", "i8"),  # the lesson that it was last shown, or -1
        ("pause", "i8"),  # WAITING for Python as a stage ends, or SERVED
        ("choices", "i8"),  # those of its memory's patterns from which a trial draws, or 0
        ("memory", "i8"),  # its first pattern there
        ("paired", "i8"),  # whether its row of `firsts` holds
        *((name, "f8") for name in ("own_weight", "memory_weight", "cooling")),
    ]
)
RUNNING, WAITING, SERVED = range(3)


class Machine(NamedTuple):
    """The kernels' addresses, which are 0 for any not needed, and what the driver must know of their layout."""

    learn: int
    learn_plainly: int
    """For while no lane has a remedy in force. It gives the same bits."""
    measure: int
    inspect: int
    start: int
    end_of_phase: int
    networks: int
    batch: int
    """The slots of `order` that each step takes: those of a batch, and then perhaps as many from memory."""
    own_slots: int
    stride: int
    """The most lessons for one call of a kernel, which bounds the wait for Ctrl-C."""
    places: np.ndarray
    optimiser_planes: np.ndarray
    """The distances from a weight to its optimiser's state."""
    fisher: int
    """The distance from a weight to its Fisher information."""
    sizes: np.ndarray
    late: np.ndarray
    """(layer, input), for each late input."""
    controls: int
    control_column: int
    groups: np.ndarray
    """The boundaries of the softmaxes. Empty for other outputs."""
    bounded: bool
    """Whether outputs are probabilities."""
    activity: np.ndarray
    slopes: np.ndarray
    noise: np.ndarray
    """Empty without noise."""
    totals: np.ndarray
    table: tuple[int, int, int]
    """A sparse layer's start, size per network and count of parameters. It has no size if the layer is dense."""
    end_of_weights: int
    log: tuple[int, int]
    """Where the kernel leaves each slot's outputs, and the room that one takes, which is 0 if they are not kept."""


class Lessons(NamedTuple):
    """The patterns, as the kernels read them. Each draw of an environment has a block, and some lanes have room."""

    inputs: np.ndarray
    rows: np.ndarray
    patterns: np.ndarray
    """Each lesson's row of `inputs`."""
    probes: np.ndarray
    """The lessons that are measured."""
    scores: np.ndarray
    """(score, 5): first probe, end probe, first output, end output, and the count of answers that are judged."""
    nothing: int
    """The lesson that teaches nothing. Lanes' own lessons follow it, and their inputs end `inputs`."""


class Plan(NamedTuple):
    """What each network goes through."""

    networks: np.ndarray
    stages: np.ndarray
    settings: np.ndarray
    """(stage, setting)."""
    wirings: np.ndarray
    states: np.ndarray
    entries: np.ndarray
    quotas: np.ndarray
    offsets: np.ndarray
    odds: Lottery
    """Its `shares` lie beside the `entries`."""
    cues: np.ndarray
    watched: np.ndarray
    """(teaching, score)."""


class Results(NamedTuple):
    """What the driver writes."""

    weights: np.ndarray
    """The initial weights, until a network has finished."""
    diverged: np.ndarray
    counts: np.ndarray
    times: np.ndarray
    """(record, 2): phase and epoch, as floats."""
    presentations: np.ndarray
    values: np.ndarray
    snapshots: np.ndarray
    shown: np.ndarray
    responses: np.ndarray
    """With `shown`, each kept trial's lesson and outputs."""


class Scratch(NamedTuple):
    """One thread's own memory."""

    space: np.ndarray
    lanes: np.ndarray
    epochs: np.ndarray
    """(lane, trial): this epoch's lessons, with room to draw them."""
    order: np.ndarray
    """(lane + 1, slot): the next stretch of those, as the kernel reads it. Idle lanes read the last row."""
    own: int
    """The first lesson of this thread's room."""
    memory: np.ndarray
    """(pattern, value) for all the lanes. Pattern 0 teaches nothing."""
    firsts: np.ndarray
    """(lane, lesson), as in a `Recall`."""
    cursors: np.ndarray
    quotas: np.ndarray
    sums: np.ndarray
    fisher: np.ndarray
    jacobians: np.ndarray
