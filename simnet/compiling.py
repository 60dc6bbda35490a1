"""Numba compilation, with a disk cache that notices every edit."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba


@functools.cache
def _fingerprint() -> str:
    here = Path(__file__).parent
    sources = [here / "compiling.py", here / "streams.py", *sorted((here / "numba_engine").glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def cached(compiler: Callable[..., Any], function: Callable[..., Any], variant: str = "") -> Any:
    """Compile with `compiler(cache=...)`.

    Numba watches only a function's own file, so the cache entry's name carries a hash of all compiled sources.
    """
    function.__qualname__ += "_" + hashlib.sha256((_fingerprint() + variant).encode()).hexdigest()[:12]
    try:
        return compiler(cache=True)(function)
    except (RuntimeError, OSError):  # no folder is writable
        return compiler(cache=False)(function)


# These functions allocate nothing. Reference counts are off because threads would contend for them.
_njit = functools.partial(numba.njit, nogil=True, error_model="numpy", _nrt=False)


def entry(function: Callable[..., Any]) -> Any:
    """A compiled function that Python calls."""
    return cached(_njit, function)


def inner(function: Callable[..., Any]) -> Any:
    """A compiled function that only compiled code calls."""
    return _njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """The same, for one that runs every epoch: a call would copy hundreds of words of array descriptions."""
    return _njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)(function)
