"""The command, in real processes."""

import subprocess
import sys
import time
from pathlib import Path

import tomlkit

ROOT = Path(__file__).parent.parent
WITHOUT_AVX512 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
COMMAND = [sys.executable, "-c", "from studies.cli import main; main()"]


def write(folder, study):
    (folder / "study.toml").write_text(tomlkit.dumps(study), encoding="utf-8")
    return folder / "study.toml"


def simnet(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def start(*arguments):
    return subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.002)


def units(folder):
    return set(folder.glob("units/*.npz"))
