"""Study files: running them, storing and judging their results, reports, and the command `simnet`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from studies.comparing import compare
    from studies.results import Results, load
    from studies.running import run
    from studies.study import Study, read

__all__ = ["Results", "Study", "compare", "load", "read", "run"]
_HOMES = {
    "Results": "results",
    "load": "results",
    "Study": "study",
    "read": "study",
    "run": "running",
    "compare": "comparing",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `simnet --help` need not wait for Numba and pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module 'studies' has no attribute {name!r}")
    return getattr(importlib.import_module(f"studies.{_HOMES[name]}"), name)
