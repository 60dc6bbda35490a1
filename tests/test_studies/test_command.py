import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

import studies
from tests.processes import COMMAND, ROOT, simnet, start, units, wait_for, write
from tests.samples import study

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def test_from_a_new_file_to_a_comparison(tmp_path):
    assert "what-where" in simnet("list").stdout
    assert simnet("new", "mine.toml", "--from", "what-where", cwd=tmp_path).returncode == 0
    assert "already exists" in simnet("new", "mine.toml", cwd=tmp_path).stderr
    for seed in (1, 2):
        done = simnet("run", "mine.toml", "--replications", 6, "--seed", seed, "--set", "figures=[]", cwd=tmp_path)
        assert done.returncode == 0 and "60 networks to train; about" in done.stderr
        assert "Table 1" in done.stdout and "17.15" in done.stdout and "fit" in done.stdout
    (tmp_path / "results/mine/report.html").unlink()
    assert (
        simnet("report", "results/mine", cwd=tmp_path).returncode == 0
        and (tmp_path / "results/mine/report.html").exists()
    )
    compared = simnet("compare", "results/mine", "results/mine-2", "--out", "both.csv", cwd=tmp_path)
    assert "difference" in compared.stdout and (tmp_path / "both.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "what-were"], "did you mean 'what-where'"),
        (["run", "what-where", "--set", "learning.rate=fast"], "rate"),
        (["report", "."], "not a results folder"),
    ],
)
def test_an_error_is_one_line(tmp_path, arguments, words):
    done = simnet(*arguments, cwd=tmp_path)
    assert (
        done.returncode == 2 and words in done.stderr and done.stderr.count("\n") == 1 and not list(tmp_path.iterdir())
    )


def test_names_that_the_terminal_cannot_encode_are_spelled_out(tmp_path):
    path = write(tmp_path, study(architectures={"mały": {"hidden": 3}, "色": {"hidden": 4}}))
    done = simnet("run", path, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="cp1252")
    assert done.returncode == 0 and r"ma\u0142y" in done.stdout, done.stderr


def test_help_loads_no_heavy_library_and_the_first_study_needs_no_torch(tmp_path):
    light = "import sys, studies.cli; assert not {'numpy', 'numba', 'pandas'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", light]).returncode == 0
    (tmp_path / "torch.py").write_text("raise ImportError")  # the working folder comes first on the path
    without = [*COMMAND, "run"]
    assert subprocess.run([*without, write(tmp_path, study())], cwd=tmp_path).returncode == 0
    assert (
        ".[torch]"
        in subprocess.run([*without, "multitask-classifier"], cwd=tmp_path, capture_output=True, text=True).stderr
    )


LONG = study(
    replications=640, record_every=100, curricula={"c": [{"epochs": 1000}]}, figures=[{"kind": "spread", "title": "s"}]
)
EVOLVING = {
    "replications": 5,
    "environment": {"name": "what-where"},
    "architecture": {"hidden": 18},
    "curriculum": [{"epochs": 30}],
    "evolution": {"population": 40, "generations": 19, "crossover": 0.5},
    "figures": [{"kind": "spread", "title": "s"}],
}


@posix
@pytest.mark.parametrize(
    ("description", "table"), [(LONG, "final.csv"), (EVOLVING, "generations.csv")], ids=["training", "evolution"]
)
def test_twenty_kills_at_random_moments_change_nothing(tmp_path, description, table):
    path, out, rng = write(tmp_path, description), tmp_path / "killed", random.Random(0)
    studies.run(path, tmp_path / "whole", report=False)
    stamps = {}
    for kill in range(20):
        with start("run", path, "--out", out, "--workers", 1) as process:
            if kill % 5:  # mostly while it trains or writes, and now and then while it starts
                process.stderr.readline()
            if kill == 1:  # however slow the machine, some work is there to lose
                wait_for(lambda: units(out))
            time.sleep(rng.uniform(0, 0.6))
            process.kill()
        assert all(unit.stat().st_mtime_ns == stamps.setdefault(unit, unit.stat().st_mtime_ns) for unit in units(out))
        assert set(stamps) == units(out)
    assert stamps and simnet("run", path, "--out", out).returncode == 0
    for name in {"final.csv", table}:
        assert (out / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


@posix
def test_ctrl_c_ends_a_million_epoch_phase_and_keeps_what_was_finished(tmp_path):
    plans = {"short": [{"epochs": 400}], "endless": [{"epochs": 10**6}] * 100}
    path, out = write(tmp_path, study(curricula=plans, record_every=0)), tmp_path / "out"
    with start("run", path, "--out", out) as process:
        wait_for(lambda: units(out))
        second = simnet("run", path, "--out", out)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(30) == 130 and "resumes" in process.stderr.read()
        finally:
            process.kill()
    assert "busy" in second.stderr and units(out)


@posix
def test_a_write_that_fails_gives_a_clear_error_and_resumes_later(tmp_path):
    import resource

    path, out = write(tmp_path, study(replications=100)), tmp_path / "out"
    expected = studies.run(path).final
    done = simnet(
        "run", path, "--out", out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
    )
    assert done.returncode == 2 and "disk is full" in done.stderr and "Traceback" not in done.stderr
    assert studies.run(path, out, report=False).final.equals(expected)


@posix
def test_a_read_only_install_with_no_home(tmp_path):
    """A file where each cache folder would go makes it unwritable even for root."""
    for package in ("curricula", "simnet", "evolve", "studies"):
        shutil.copytree(ROOT / package, tmp_path / "site" / package, ignore=shutil.ignore_patterns("__pycache__"))
    for source in list(tmp_path.rglob("__init__.py")):
        (source.parent / "__pycache__").touch()
    (tmp_path / "nowhere").touch()
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path / "nowhere/home"),
        "PYTHONPATH": str(tmp_path / "site"),
    }
    done = simnet("run", write(tmp_path, study()), cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "results/study/report.html").exists() and not list(tmp_path.rglob("*.nbi"))
