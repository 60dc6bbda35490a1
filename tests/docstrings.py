"""Runs every docstring's examples: `python -m tests.docstrings`. They assume the usual imports."""

import contextlib
import doctest
import importlib
import importlib.util
import sys
import tempfile

import numpy as np
import pandas as pd

import curricula
import evolve
import simnet
import studies
from tests.processes import ROOT

PACKAGES = {each.__name__: each for each in (curricula, simnet, evolve, studies)}

if __name__ == "__main__":
    runner, has_torch = doctest.DocTestRunner(), importlib.util.find_spec("torch")
    files = [path for name in PACKAGES for path in sorted((ROOT / name).rglob("*.py")) if b">>>" in path.read_bytes()]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for path in files:
            module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
            for test in doctest.DocTestFinder().find(module, extraglobs={"np": np, "pd": pd, **PACKAGES}):
                if has_torch or "import torch" not in test.docstring:
                    runner.run(test)
    sys.exit(runner.failures or not runner.tries)
