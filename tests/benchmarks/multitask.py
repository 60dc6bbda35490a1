"""The MNIST studies beside a plain PyTorch loop, which trains only and takes no diagnostics."""

import ctypes
import subprocess
import sys
import time
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import studies
from simnet.diagnostics import performance, table
from simnet.engines.torch import learner, training
from simnet.model.stacks import convolution, pooling
from simnet.model.stacks.resident import Resident
from simnet.runtime import threads
from tests.benchmarks import plain_torch
from tests.benchmarks.timing import best, header, row
from tests.benchmarks.whole_studies import command

STUDIES = {"multitask-classifier": plain_torch.Classifier, "multitask-autoencoder": plain_torch.Autoencoder}
ON_A_CPU = {"multitask-classifier": 10, "multitask-autoencoder": 1}
"""Replications."""
FINAL_ONLY = {"recorded": 0}


def plain(name, device):
    """Seconds for all the study's steps, from a hundred steps of one network of each size."""
    conditions = studies.read(name).conditions
    env, sizes = conditions[0].env, {each.factors["size"] for each in conditions}
    step = {size: min(plain_torch.seconds(env, STUDIES[name](int(size)), device) for _ in range(2)) for size in sizes}
    return sum(
        each.replications * sum(each.job.cohort.most_trials(env)) / 96 * step[each.factors["size"]]
        for each in conditions
    )


def mnist():
    """Both studies through the command, with their diagnostics and reports."""
    header("Study", "Networks", "Ours, s", "Plain loop, s", "Times faster", "Peak GB")
    # Ours first: a child starts with its parent's peak of memory.
    for name, (seconds, memory) in {
        name: command(name, "--device", "cpu", "--replications", str(count), "--set", "recorded=0")
        for name, count in ON_A_CPU.items()
    }.items():
        theirs = plain(name, "cpu") * ON_A_CPU[name] / 20
        row(name, 8 * ON_A_CPU[name], seconds, theirs, theirs / seconds, memory)


class Clocked(TorchDispatchMode):
    """Adds up the time inside PyTorch's kernels."""

    seconds = 0.0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        start = time.perf_counter()
        result = function(*arguments, **options or {})
        self.seconds += time.perf_counter() - start
        return result


def host_seconds(name):
    """What a run on a GPU would leave to the host, on one thread: all but the steps and PyTorch's kernels."""
    networks, libc = training._Training._networks, ctypes.CDLL(None)
    libc.mallopt(-4, 0), libc.mallopt(-1, -1)  # keep freed memory, as a GPU's allocator does, lest unmapping count
    with (
        mock.patch.object(threads, "in_parallel", lambda work, items, *_: [work(each) for each in items]),
        mock.patch.object(learner.Learner, "step", lambda *_, **__: None),
        mock.patch.object(convolution, "pooled_product", pooling.plain),
        mock.patch.object(training._Training, "_networks", lambda self: Resident.of(networks(self), "cpu")),
        mock.patch.object(table._Examiner, "_stays_on_device", lambda _, each: each in performance.ON_ANY_DEVICE),
        mock.patch("simnet.engines.torch.stack_size", lambda *_: 20),
        mock.patch.object(convolution, "CACHED", 10**9),
        Clocked() as kernels,
    ):
        return best(lambda: studies.run(name, device="cpu", workers=1, set=FINAL_ONLY), 1) - kernels.seconds


def gpu():
    """The tests that need a card, and then the timings. Without one, the host's share."""
    if not torch.cuda.is_available():
        print("No GPU here, so only the host's share was measured.\n")
        header("Study", "Host, s")
        for name in STUDIES:
            row(name, host_seconds(name))
        return
    files = ["tests/test_simnet/test_gpu.py", "tests/test_simnet/test_torch_engine.py"]
    failed = subprocess.call([sys.executable, "-m", "pytest", "-q", "-n", "4", "-m", "cuda", *files])
    header("Study", "Card", "Ours, s", "Plain loop, s", "Times faster")
    for name in STUDIES:
        ours, theirs = best(lambda name=name: studies.run(name, device="cuda", set=FINAL_ONLY), 1), plain(name, "cuda")
        row(name, torch.cuda.get_device_name(), ours, theirs, theirs / ours)
    ours = best(lambda: studies.run("split-mnist", replications=20, device="cuda"), 1)
    row("split-mnist, 20 seeds", torch.cuda.get_device_name(), ours, "", "")
    sys.exit(failed)
