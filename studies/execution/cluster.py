"""Chunks on `dask.distributed`. Descriptions go out and tables come back, so workers need no shared disk."""

import contextlib
import functools
import itertools
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from curricula import Environment, InputError
from simnet.runtime import devices, registry
from studies.execution.chunks import Chunk, Tables, execute

CONNECT_SECONDS = 10


def _identify() -> Callable[[], str]:
    """A local function travels by value, so it also runs on a worker whose package is old or missing."""

    def identity() -> str:
        import hashlib
        import importlib.metadata
        import importlib.util

        digest = hashlib.sha256()
        for package in ("curricula", "simnet", "evolve", "studies"):
            spec = importlib.util.find_spec(package)
            if spec is None or spec.origin is None:
                return "no simnet-curricula"
            for path in sorted(Path(spec.origin).parent.rglob("*.py"), key=Path.as_posix):
                digest.update(path.read_text(encoding="utf-8").encode())
        return f"simnet-curricula {importlib.metadata.version('simnet-curricula')} ({digest.hexdigest()[:8]})"

    return identity


def _check_version(theirs: str, ours: str) -> None:
    if theirs != ours:
        raise InputError(f"a worker has {theirs}, but this is {ours}: install the same version everywhere")


@contextlib.contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A client for an address, or the caller's own client, which stays open."""
    try:
        import distributed
    except ImportError:
        raise InputError(
            'a scheduler needs Dask, the extra "cluster": in the clone, run pip install ".[cluster]"'
        ) from None
    with contextlib.ExitStack() as stack:
        client = scheduler
        if isinstance(scheduler, str):
            try:
                client = stack.enter_context(
                    distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
                )
            except (OSError, ValueError) as error:
                cause = f"no answer in {CONNECT_SECONDS} s" if isinstance(error, OSError) else error
                raise InputError(
                    f"cannot reach a Dask scheduler at {scheduler} ({cause}): is it running there?"
                ) from None
        for theirs in client.run(_identify()).values():
            _check_version(theirs, _identify()())
        yield client


def threads_of(client: Any) -> int:
    return sum(client.nthreads().values())


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client, self.version = client, _identify()()
        self.environments: dict[Environment, Any] = {}

    def find(self, device: str | None) -> devices.Card | None:
        """As `devices.find`, but a GPU that every worker has. Each takes its own card, unless one is named."""
        found = self.client.run(devices.find, device, on_error="return")
        for worker, card in found.items():
            if isinstance(card, Exception):
                raise InputError(f"on the worker {worker}: {card}")
        if not all(found.values()) or not (found or device):
            return None
        names = ", ".join(sorted({card.name for card in found.values()})) or "GPUs"
        return devices.Card(device or "cuda", names, sum(card.lanes for card in found.values()))

    def _submit(self, env: Environment, chunk: Chunk) -> Any:
        if env not in self.environments:
            with warnings.catch_warnings():  # as a task, unlike scattered data, it outlives the worker that holds it
                warnings.filterwarnings("ignore", "Sending large graph")
                self.environments[env] = self.client.submit(_opened, _sealed(env), pure=False)
        return self.client.submit(_checked, self.version, self.environments[env], _sealed(chunk), pure=False)

    def run(self, chunks: list[tuple[Environment, Chunk]], finished: Callable[[Chunk, Tables], None]) -> None:
        """Few chunks are out at a time, so that results cannot pile up."""
        from distributed import KilledWorker, as_completed

        waiting, running, arriving = iter(chunks), dict[Any, Chunk](), as_completed(loop=self.client.loop)
        try:
            while True:
                for env, chunk in itertools.islice(waiting, max(0, 3 * threads_of(self.client) + 2 - len(running))):
                    future = self._submit(env, chunk)
                    running[future] = chunk
                    arriving.add(future)
                if not running:
                    return
                future = next(arriving)
                if future.status == "cancelled":
                    raise InputError("the scheduler went away. Finished work is kept: the same command resumes")
                finished(running.pop(future), future.result())
                future.release()
        except KilledWorker:
            raise InputError("one chunk of work killed several workers: give them more memory, then resume") from None
        finally:
            for future in running:
                future.release()


def _sealed(work: Chunk | Environment) -> bytes:
    """That and the user's parts, whose code goes by value, since a worker may lack the file that it came from.

    As bytes, Dask also cannot take it apart in search of tasks.
    """
    import cloudpickle

    parts, modules = registry.users_parts(), set()
    for _, part in parts:
        function = getattr(getattr(part, "code", None) or part, "function", None)
        name = getattr(function.func if isinstance(function, functools.partial) else function, "__module__", None) or ""
        module, standard = sys.modules.get(name), name.partition(".")[0] in sys.stdlib_module_names
        if module and not standard and "site-packages" not in str(getattr(module, "__file__", "")):
            modules.add(module)
    with contextlib.ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps((work, parts))


def _opened(sealed: bytes) -> Any:
    work, parts = pickle.loads(sealed)  # from the client, as every Dask task is
    registry.install(parts)
    return work


_verified: set[str] = set()


def _checked(version: str, env: Environment, sealed: bytes) -> Tables:
    if version not in _verified:  # this worker may have joined since the start
        _check_version(_identify()(), version)
        _verified.add(version)
    return execute(env, _opened(sealed))
