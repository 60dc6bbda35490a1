"""Random numbers as pure functions of a network's key, so that nothing depends on what runs beside it."""

import math

import numpy as np

from curricula import checks
from simnet.runtime.compiling import entry, inner

WEIGHTS, ORDER, REHEARSAL, NOISE, TASKS, MEMORY, CUES = range(7)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
NOISE_STEP = 0x9E3779B9
NOISE_HASH = ((16, 0x7FEB352D), (15, 0x846CA68B))
"""A counter is xored with itself, shifted right, and multiplied: twice."""


@inner
def draw(key: np.uint64, index: int) -> np.uint64:
    """Number `index` of the SplitMix64 sequence that starts at `key`."""
    z = key + np.uint64(index + 1) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inner
def below(key: np.uint64, index: int, limit: int) -> np.int64:
    """That draw, as a whole number under `limit`."""
    return np.int64(((draw(key, index) >> _HALF) * np.uint64(limit)) >> _HALF)


@inner
def uniform(key: np.uint64, index: int) -> float:
    """That draw, from 0 up to 1."""
    return np.int64(draw(key, index) >> _HALF) * 2.0**-32


@entry
def _fill_keys(root: np.uint64, indices: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(indices)):
        out[i] = draw(root, indices[i])


def keys(seed: int, indices: np.ndarray | range, *branch: int) -> np.ndarray:
    """One key per replication index. `branch` picks an independent family under the same seed."""
    root = np.random.SeedSequence(checks.integer("seed", seed, 0, 2**128), spawn_key=branch).generate_state(
        1, np.uint64
    )
    out = np.empty(len(indices), np.uint64)
    _fill_keys(root[0], np.array(indices, np.int64), out)
    return out


@entry
def fill_uniform(keys: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    """Initial weights (network, parameter), each uniform within ± its bound."""
    for n in range(len(keys)):
        key = draw(keys[n], WEIGHTS)
        for i in range(out.shape[1]):
            out[n, i] = (np.int64(draw(key, i) >> _HALF) * 2.0**-31 - 1.0) * bounds[i]


@entry
def fill_normal(keys: np.ndarray, deviations: np.ndarray, out: np.ndarray) -> None:
    """The same, each normal with its own SD, by Box and Muller's method on the two halves of a draw."""
    for n in range(len(keys)):
        key = draw(keys[n], WEIGHTS)
        for i in range(out.shape[1]):
            bits = draw(key, i)
            radius = math.sqrt(-2 * math.log((np.int64(bits >> _HALF) + 0.5) * 2.0**-32))
            out[n, i] = radius * math.cos(2 * math.pi * np.int64(np.uint32(bits)) * 2.0**-32) * deviations[i]


@entry
def fill_noise(key: np.uint64, clock: int, first: int, presented: int, out: np.ndarray) -> None:
    """The counters of some units, from the `first`, after so many presentations. Noise is a counter's hash."""
    own = draw(key, NOISE)
    for j in range(len(out)):  # the shift is beyond any count of units, so a later clock gives other noise
        out[j] = draw(own, (clock << 26) + first + j) + np.uint64(presented) * np.uint64(NOISE_STEP)


@entry
def fill_epoch(
    key: np.uint64, epoch: int, sample: int, entries: np.ndarray, quotas: np.ndarray, shuffle: bool, out: np.ndarray
) -> int:
    """Write one epoch's lessons to `out`, and return how many there are.

    An entry is (usual lesson, lesson if rehearsed, stratum), where -1 is none. A stratum's quota is (entries to
    rehearse, entries that it has), and is used up here. The number `sample` decides which are rehearsed.
    """
    choice, order, count = draw(draw(key, REHEARSAL), sample), draw(draw(key, ORDER), epoch), np.uint32(0)
    for i in range(len(entries)):  # Fisher and Yates's places, drawn in a loop of their own, which is vectorised
        out[i] = below(order, i, i + 1) if shuffle else i
    for i in range(len(entries)):
        lesson, stratum = entries[i, 0], entries[i, 2]
        if stratum >= 0:
            if below(choice, i, quotas[stratum, 1]) < quotas[stratum, 0]:  # selection sampling
                lesson = entries[i, 1]
                quotas[stratum, 0] -= 1
            quotas[stratum, 1] -= 1
        if lesson >= 0:
            place = np.uint32(out[count])  # an unsigned index needs no check for wrapping round
            out[count] = out[place]
            out[place] = lesson
            count += np.uint32(1)
    return np.int64(count)  # type: ignore[return-value]


@entry
def fill_recalled(
    key: np.uint64, trial: int, lessons: np.ndarray, choices: int, firsts: np.ndarray, out: np.ndarray
) -> None:
    """For each lesson from a network's `trial` on, the pattern of its memory that is rehearsed beside it."""
    own = draw(key, MEMORY)
    for i in range(len(lessons)):
        out[i] = below(own, trial + i, choices) + (firsts[lessons[i]] if len(firsts) else 0)


@entry
def share_out(order: np.ndarray, count: int, batch: int, offsets: np.ndarray, copies: int) -> int:
    """Split each batch of patterns evenly among views, whose first lessons are `offsets`. Returns the new count.

    A batch has so many `copies` of each of its patterns. The epoch's first patterns fill up its last batch.
    """
    fresh = batch // copies
    filled = count + -count % fresh
    for i in range(count, filled):
        order[i] = order[i % count]
    for i in range(filled * copies - 1, -1, -1):
        order[i] = order[i // batch * fresh + i % fresh] + offsets[i % batch // (batch // len(offsets))]
    return filled * copies
