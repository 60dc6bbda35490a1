"""Study files: running them, storing and judging their results, reports, and the command `simnet`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from studies.analysis.comparing import compare
    from studies.execution.running import run
    from studies.report.results import Results, load
    from studies.spec.study import Study, read

__all__ = ["Results", "Study", "compare", "load", "read", "run"]
_HOMES = {
    "Results": "report.results",
    "load": "report.results",
    "Study": "spec.study",
    "read": "spec.study",
    "run": "execution.running",
    "compare": "analysis.comparing",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `simnet --help` need not wait for Numba and pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module 'studies' has no attribute {name!r}")
    return getattr(importlib.import_module(f"studies.{_HOMES[name]}"), name)
