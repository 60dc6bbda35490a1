"""A step as a CUDA graph. Launching its kernels one by one would take most of the time."""

import contextlib
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from simnet.runtime import lanes

_WARM_UP = 2
"""Steps that run normally first, so that the libraries and the optimiser have set up."""
_AHEAD = 32
"""The most steps that are queued, so that an interruption is soon obeyed."""


def serve(device: torch.device) -> bool:
    """Whether the device has graphs."""
    return device.type == "cuda"


class Graph:
    """The kernels that some work launches on this thread's stream. They are recorded, and not run."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._graph, self._stream, self._replays = torch.cuda.CUDAGraph(), torch.cuda.current_stream(), 0
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            work()

    def replay(self) -> None:
        """Run them, on what their tensors hold now."""
        self._graph.replay()
        self._replays += 1
        if not self._replays % _AHEAD:
            self._stream.synchronize()

    def close(self) -> None:
        """Give back its memory."""
        self._stream.synchronize()
        with lanes.exclusive:
            del self._graph


@contextlib.contextmanager
def replayed(step: Callable[..., None]) -> Iterator[Callable[..., None]]:
    """The same step, which takes tensors by name. Batches of the first one's shapes go through a graph."""
    graph, held, calls = None, dict[str, Tensor](), 0

    def replaying(**batch: Tensor) -> None:
        nonlocal graph, calls
        if not held:
            held.update({name: each.clone() for name, each in batch.items()})
        alike = all(each.shape == held[name].shape for name, each in batch.items())
        calls += alike
        if not alike or calls <= _WARM_UP:
            return step(**batch)
        for name, each in batch.items():
            held[name].copy_(each)
        if graph is None:
            with lanes.exclusive:
                graph = Graph(lambda: step(**held))
        graph.replay()

    try:
        yield replaying
    finally:
        if graph:
            graph.close()
