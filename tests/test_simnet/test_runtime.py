"""The cache of compiled code, and the settings that threads share."""

import os
import shutil
import subprocess
import sys
import threading

import threadpoolctl

from simnet.runtime import threads
from tests.processes import ROOT

DRAW = "from simnet.runtime import streams; print(streams.keys(0, range(1)), len(streams._fill_keys.stats.cache_hits))"


def test_compiled_code_is_kept_apart_from_the_source_and_survives_damage_and_edits(tmp_path):
    for package in ("curricula", "simnet"):
        shutil.copytree(ROOT / package, tmp_path / "site" / package, ignore=shutil.ignore_patterns("__pycache__"))
    environment = os.environ | {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": ""}

    def cached():
        line = [sys.executable, "-c", DRAW]
        return subprocess.check_output(line, cwd=tmp_path / "site", env=environment, text=True).split()[-1] == "1"

    assert [cached(), cached()] == [False, True] and not list(tmp_path.glob("site/**/*.nb?"))
    for pattern in ("*.nbi", "*.nbc"):
        next((tmp_path / "home").rglob(pattern)).write_bytes(b"")
        assert [cached(), cached()] == [False, True]
    with next((tmp_path / "site").rglob("measures.py")).open("a") as file:
        file.write("# an edit\n")
    assert not cached()


def test_two_threads_that_overlap_leave_blas_as_they_found_it():
    def counts():
        return [each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]

    entered, left = threading.Event(), threading.Event()

    def other():
        with threads.serial_libraries:
            entered.set()
            left.wait()

    before, thread = counts(), threading.Thread(target=other)
    with threads.serial_libraries:
        thread.start()
        entered.wait()
    during = counts()
    left.set()
    thread.join()
    assert 1 in during and counts() == before
