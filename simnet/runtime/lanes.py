"""A thread's turn at PyTorch: in full precision, and on a GPU with a stream of its own.

A small stack leaves most of a card idle, and so does the host's work between its steps. So several share the card.
"""

import contextlib
import queue
import threading
from collections.abc import Iterator
from typing import Any

import torch

from simnet.runtime import devices

exclusive = threading.RLock()
"""Held to capture a CUDA graph, or to use PyTorch's global generator, which a capture also takes over."""

_lock, _thread = threading.Lock(), threading.local()
_free: dict[str, queue.LifoQueue[torch.cuda.Stream]] = {}


class _FullPrecision:
    """No TF32 and no bfloat16. The settings belong to the whole process, so the last thread to leave restores them."""

    def __init__(self) -> None:
        self._users, self._restore = 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        backends: Any = torch.backends
        cudnn, cpu = backends.cudnn, backends.mkldnn
        with _lock:
            self._users += 1
            # From the general to the particular, so that a setting that only inherits is left to do so.
            for each in (backends, cudnn, backends.cuda.matmul, cudnn.conv, cudnn.rnn, cpu.matmul, cpu.conv, cpu.rnn):
                if each.fp32_precision != "ieee":
                    self._restore.callback(setattr, each, "fp32_precision", each.fp32_precision)
                    each.fp32_precision = "ieee"

    def __exit__(self, *_: object) -> None:
        with _lock:
            self._users -= 1
            if not self._users:
                self._restore.close()


_full_precision = _FullPrecision()


@contextlib.contextmanager
def using(device: torch.device) -> Iterator[None]:
    """Around all work on a device. It waits while a GPU's lanes are all taken."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_full_precision)
        for kind in ("cpu", "cuda"):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        if device.type == "cuda" and not getattr(_thread, "has_lane", False):
            stack.enter_context(_lane(device))
        yield


@contextlib.contextmanager
def _lane(device: torch.device) -> Iterator[None]:
    with _lock:
        if (name := str(device)) not in _free:
            _free[name] = queue.LifoQueue()
            for _ in range(devices.at_once(name, 2**30)):
                _free[name].put(torch.cuda.Stream(device))
    stream, _thread.has_lane = _free[name].get(), True
    try:
        # Backward passes would otherwise queue for one thread, and share its scratch space inside their graphs.
        with torch.cuda.device(device), torch.cuda.stream(stream), torch.autograd.set_multithreading_enabled(False):
            yield
        stream.synchronize()
    finally:
        _thread.has_lane = False
        _free[name].put(stream)
