"""All timings: `python -m tests.benchmarks [SECTION...]`. Each section runs in a process of its own."""

import importlib
import os
import platform
import subprocess
import sys

from tests.processes import WITHOUT_AVX512

SECTIONS = {
    "engine": "small_networks",
    "descriptions": "small_networks",
    "schedules": "small_networks",
    "scaling": "small_networks",
    "evolution": "small_networks",
    "evolution_avx2": "small_networks",
    "interfaces": "whole_studies",
    "fixed_costs": "whole_studies",
    "large": "whole_studies",
    "permuted": "whole_studies",
    "cluster": "whole_studies",
    "continual": "continual",
    "mnist": "multitask",
    "gpu": "multitask",
    "defaults": "rightness",
    "verdicts": "rightness",
    "reading": "rightness",
}
ONE_CORE = ("engine", "descriptions", "schedules", "evolution", "continual")

chosen = sys.argv[1:] or list(SECTIONS)
if not set(chosen) <= set(SECTIONS):
    sys.exit(f"sections are: {', '.join(SECTIONS)}")
if len(chosen) > 1:
    sys.exit(max(subprocess.call([sys.executable, "-m", "tests.benchmarks", name]) for name in chosen))
if chosen[0].removesuffix("_avx2") in ONE_CORE:  # before any library starts its threads
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
if chosen[0].endswith("avx2"):
    os.environ.update(WITHOUT_AVX512, XLA_FLAGS="--xla_cpu_max_isa=AVX2")

from numba.core.registry import cpu_target  # noqa: E402

_, processor, features = cpu_target.target_context.codegen().magic_tuple()
widest = next((name for name in ("avx512f", "avx2", "neon") if f"+{name}" in features), "basic vectors")
print(
    f"\n## {chosen[0]}: {platform.machine()} {processor}, {widest}, {len(os.sched_getaffinity(0))} cores\n", flush=True
)
getattr(importlib.import_module(f"tests.benchmarks.{SECTIONS[chosen[0]]}"), chosen[0])()
