"""Numba compilation, with a cache in the user's cache folder that notices every edit and survives damage."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numba
import platformdirs
from numba.core import caching, ccallback, sigutils

import curricula


@functools.cache
def _fingerprint() -> str:
    """Numba watches only a function's own file, but compiled code takes constants and formulas from many."""
    packages = (Path(__file__).parent.parent, Path(curricula.__file__).parent)
    sources = [path for package in packages for path in sorted(package.rglob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


class _UserFolder(caching.UserWideCacheLocator):
    """Files beside the source would outlive an uninstall, and hide the next install."""

    def get_cache_path(self) -> str:
        root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("simnet-curricula")
        return os.path.join(root, "compiled", _fingerprint())


class _Cache(caching.FunctionCache):
    """An entry that cannot be read is compiled again, and one that cannot be written is done without."""

    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes: ClassVar = [_UserFolder]

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def cached(dispatcher: Any) -> Any:
    """Give the cache to a Numba function that has not been compiled yet."""
    with contextlib.suppress(RuntimeError):  # the folder is not writable
        dispatcher._cache = _Cache(dispatcher.__wrapped__)
    return dispatcher


def callback(function: Callable[..., Any], signature: Any, variant: str) -> Any:
    """Compile a function that is called by its address. `variant` tells apart closures of the same code."""
    function.__qualname__ += "_" + hashlib.sha256(variant.encode()).hexdigest()[:16]
    compiled = cached(ccallback.CFunc(function, sigutils.normalize_signature(signature), {}, {"_nrt": False}))
    compiled.compile()
    return compiled


# These functions allocate nothing. Reference counts are off because threads would contend for them.
_njit = functools.partial(numba.njit, nogil=True, error_model="numpy", _nrt=False)


def entry(function: Callable[..., Any]) -> Any:
    """A compiled function that Python calls."""
    return cached(_njit(function))


def inner(function: Callable[..., Any]) -> Any:
    """A compiled function that only compiled code calls."""
    return _njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """The same, for one that runs every epoch: a call would copy hundreds of words of array descriptions."""
    return _njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)(function)
