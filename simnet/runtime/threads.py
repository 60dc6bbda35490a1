"""Work on threads that stop at once when interrupted."""

import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np
import psutil
import threadpoolctl

from curricula import checks

Item = TypeVar("Item")
Result = TypeVar("Result")
_stop: contextvars.ContextVar[np.ndarray] = contextvars.ContextVar("stop")


class Stopped(Exception):
    """Raised in a worker whose caller has given up."""


def resolve_workers(workers: int | None) -> int:
    """`None` takes the cores that this process may use."""
    if workers is not None:
        return checks.integer("workers", workers, 1, 4096)
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


class _SerialLibraries:
    """One core per worker for BLAS and PyTorch, which beats sharing small operations and keeps sums in one order.

    The libraries' settings belong to the whole process, so the last thread to leave restores them.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._restore = threading.Lock(), 0, contextlib.ExitStack()
        self._holds_torch = False

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                keeper = self._restore.enter_context(ThreadPoolExecutor(1))  # only the thread that sets may restore
                limit = keeper.submit(_libraries().limit, limits=1, user_api="blas").result()
                self._restore.callback(lambda: keeper.submit(limit.restore_original_limits).result())
            self._users += 1
            if not self._holds_torch and (torch := sys.modules.get("torch")):
                self._restore.callback(torch.set_num_threads, torch.get_num_threads())
                self._holds_torch = True

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore.close()
                self._holds_torch = False

    def start_worker(self) -> None:
        """PyTorch keeps a count for each thread, which it sets up when first asked."""
        with self._lock:
            if self._holds_torch and sys.modules["torch"].get_num_threads() > 1:
                sys.modules["torch"].set_num_threads(1)


serial_libraries = _SerialLibraries()
_libraries = functools.cache(threadpoolctl.ThreadpoolController)


def stop_flag() -> np.ndarray:
    """One integer, which compiled code polls and which is set when the outermost caller is interrupted."""
    return _stop.get(np.zeros(1, np.int64))


def check_stop() -> None:
    if stop_flag()[0]:
        raise Stopped


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int, tick: Callable[[], None] | None = None
) -> list[Result]:
    """`work` on every item. The caller only waits, so it hears Ctrl-C, and calls `tick` now and then.

    The pool ends with the call, which keeps a later fork safe.
    """
    flag = stop_flag()

    def guarded(item: Item) -> Result:
        _stop.set(flag)
        check_stop()
        result = work(item)
        check_stop()
        return result

    pool, futures = ThreadPoolExecutor(workers, initializer=serial_libraries.start_worker), []
    try:
        for item in items:
            futures.append(pool.submit(guarded, item))
        pending = set(futures)
        while pending:
            done, pending = wait(pending, 0.1, FIRST_EXCEPTION)
            errors = [error for future in done if (error := future.exception())]
            if real := [error for error in errors if not isinstance(error, Stopped)]:
                raise real[0]
            if tick:
                tick()
        pool.shutdown()
        return [future.result() for future in futures]
    except BaseException as error:
        if isinstance(error, Stopped | KeyboardInterrupt) or _stop.get(None) is None:
            flag[0] = 1
        pool.shutdown(wait=False, cancel_futures=True)
        wait([future for future in futures if future.running()], 0.4)  # a thread that is compiling cannot be hurried
        raise
