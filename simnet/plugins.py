"""Your own parts. Each decorator registers a function under its own name, for Python and for study files.

    from simnet import plugins

    @plugins.activation
    def softsign(x, ops):
        return x / (1 + ops.abs(x))

An activation, a loss, a rule and a regulariser are formulas: they are traced once, and compiled into the engines.
The others are ordinary Python. `simnet run mine.toml --plugin lab.py` runs such a file before it reads the study.
"""

import hashlib
import linecache
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import curricula
from curricula import InputError
from simnet.diagnostics.catalogue import diagnostic
from simnet.formulas import Ops
from simnet.learning.losses import loss
from simnet.learning.memory import Memory, Past, Patterns
from simnet.learning.optimisers import rule
from simnet.learning.remedy import Cued, regulariser
from simnet.learning.weight import Weight
from simnet.model.activations import activation
from simnet.model.measures import measure
from simnet.model.module import module
from simnet.runtime.registry import Code, Registry, located

__all__ = [
    "Cued",
    "Memory",
    "Ops",
    "Past",
    "Patterns",
    "Weight",
    "activation",
    "diagnostic",
    "environment",
    "fitness",
    "load",
    "loss",
    "measure",
    "module",
    "regulariser",
    "rule",
]

ENVIRONMENTS = Registry[Code]("environment")
FITNESSES = Registry[Code]("fitness")


def environment(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Register a function that returns an environment, for `name = "NAME"` in a study file. Its arguments are keys.

    If one of them is `rng`, each replication draws its own: see `curricula.Drawn`.

    >>> @environment
    ... def parity(bits: int = 4):
    ...     patterns = [[i >> bit & 1 for bit in range(bits)] for i in range(2**bits)]
    ...     return curricula.Environment(patterns, {"odd": [sum(each) % 2 for each in patterns]})
    """
    return ENVIRONMENTS.decorator(Code.of, function, options)


def fitness(function: Callable[..., Any] | None = None) -> Any:
    """Register `function(lives)` for evolution's `fitness`. From a DataFrame of lives, it gives each one's error.

    >>> @fitness
    ... def thrifty(lives):
    ...     return lives["sse"] + 0.01 * lives["connections"]
    """
    return FITNESSES.decorator(Code.of, function, {})


class Plugin(NamedTuple):
    """A plug-in file, as it was when it ran."""

    name: str
    content: bytes

    @property
    def digest(self) -> str:
        """A hash of its text, whatever its line endings."""
        return hashlib.sha256(self.content.replace(b"\r\n", b"\n")).hexdigest()[:24]


def load(path: str | os.PathLike[str]) -> Plugin:
    """Run the plug-in file at `path`. It is not imported, so the parts that it registers travel to Dask by value.

    >>> _ = Path("lab.py").write_text("from simnet import plugins")
    >>> load("lab.py").name
    'lab.py'
    """
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the plug-in {path}: {error.strerror}") from None
    linecache.checkcache(file := os.fspath(path))
    try:
        exec(compile(content, file, "exec"), {"__name__": "simnet_plugin", "__file__": file})
    except Exception as error:
        raise located(error, file) from error
    return Plugin(Path(path).name, content)


for _each in (
    curricula.what_where,
    curricula.cued_what_where,
    curricula.dimensions,
    curricula.teacher_pair,
    curricula.parity_magnitude,
    curricula.image_routing,
    curricula.split_mnist,
    curricula.permuted_mnist,
):
    environment(_each, name=_each.__name__.replace("_", "-"))
