import functools
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from tests.processes import WITHOUT_AVX512

_pool = functools.cache(lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))


def with_avx2(timing, *work):
    """The same timing in a process whose Numba and JAX have no AVX-512. JAX is often faster so."""
    with mock.patch.dict(os.environ, WITHOUT_AVX512, XLA_FLAGS="--xla_cpu_max_isa=AVX2"):
        return _pool().submit(timing, *work).result()


def best(call, repeats=3):
    """The least of several wall-clock times, in seconds. Other programs only ever add to one."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")
