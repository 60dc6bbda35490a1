"""Small inputs that several test files use."""

import gzip

import numpy as np
import pytest

import curricula
from curricula.environments import mnist

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()


def write_digits(folder, packed=True, count=960, side=8):
    """Each label is a fixed random picture, with noise."""
    rng = np.random.default_rng(0)
    pictures = rng.random((10, side, side)) < 0.3
    folder.mkdir(parents=True, exist_ok=True)
    arrays = []
    for size in (count, 200):
        labels = rng.integers(10, size=size)
        arrays += [pictures[labels] * rng.integers(128, 256, (size, side, side)), labels]
    for name, array in zip(mnist.CHECKSUMS, arrays):
        (folder / (name + ".gz" * packed)).write_bytes(gzip.compress(idx(array)) if packed else idx(array))
    return folder


def random_environment(rng, patterns=7, inputs=5, widths=(2, 3), on=None, real=False, **options):
    """Tasks `t0, t1, ...`. With `on`, that share of the inputs is not zero."""
    x = rng.uniform(-1, 1, (patterns, inputs)) * (1 if on is None else rng.random((patterns, inputs)) < on)
    targets = {f"t{i}": rng.random((patterns, width)) < 0.5 for i, width in enumerate(widths)}
    if real:
        targets["t0"] = rng.random((patterns, widths[0]))
    return curricula.Environment(x, targets, **options)


def study(**changes):
    return {
        "replications": 8,
        "seed": 3,
        "environment": {"name": "what-where"},
        "architectures": {"shared": {"hidden": 18}, "split": {"modules": {"what": 14, "where": 4}}},
        "curricula": {"together": [{"epochs": 12}], "in-turn": {"sequential": ["what", "where"], "epochs": [5, 7]}},
    } | changes


def with_plug_ins():
    """A study that uses the parts in lab.py."""
    return study(
        environment={"name": "parity", "bits": 4},
        architectures={"a": {"hidden": 5, "activation": "softsign"}},
        curricula={"c": [{"epochs": 3}, {"epochs": 3, "learning": {"tether": 0.1}}]},
        learning={"method": "rmsprop", "rate": 0.01, "decay": [0.5, 0.9], "loss": "log_cosh"},
        measures=["bias"],
        diagnostics=["liveliness"],
    )
