import contextlib
import os
import shutil
import socket
import subprocess
import sys

import pytest

import studies
from curricula import InputError
from simnet import plugins
from studies import catalogue
from studies.execution import cluster
from tests.processes import ROOT, start, units, wait_for, write
from tests.samples import study, with_plug_ins

distributed = pytest.importorskip("distributed")


@pytest.fixture
def client():
    """A scheduler with no workers yet. Everything listens on loopback."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=0, **options) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@contextlib.contextmanager
def workers(client, count, folder, **environment):
    command = [sys.executable, "-m", "dask", "worker", client.scheduler.address, "--nthreads", "1", "--no-nanny"]
    command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    processes = [subprocess.Popen(command, cwd=folder, env=os.environ | environment) for _ in range(count)]
    try:
        client.wait_for_workers(count, timeout=120)
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_two_workers_give_the_local_result_even_if_one_is_killed(client, tmp_path):
    path, out = (
        write(tmp_path, study(replications=300, record_every=100, curricula={"c": [{"epochs": 1500}]})),
        tmp_path / "out",
    )
    studies.run(path, tmp_path / "local", report=False)
    evolving = study(replications=2, evolution={"population": 6, "generations": 3})
    with workers(client, 2, tmp_path) as (victim, _):
        assert studies.run(evolving, scheduler=client).final.equals(studies.run(evolving).final)
        own = {"study": with_plug_ins(), "plugins": ROOT / "tests" / "lab.py"}
        assert studies.run(**own, scheduler=client).networks.equals(studies.run(**own).networks)
        with start("run", path, "--out", out, "--scheduler", client.scheduler.address) as process:
            wait_for(lambda: units(out) or process.poll())
            victim.kill()
            assert len(units(out)) < len(units(tmp_path / "local"))
            assert process.wait(240) == 0, process.stderr.read()
    assert (out / "final.csv").read_bytes() == (tmp_path / "local/final.csv").read_bytes()


def test_workers_on_another_version_are_refused(client, tmp_path):
    shutil.copytree(ROOT / "evolve", tmp_path / "other/evolve")
    (tmp_path / "other/evolve/__init__.py").write_text("")
    with (
        workers(client, 1, tmp_path, PYTHONPATH=str(tmp_path / "other")),
        pytest.raises(InputError, match="same version"),
    ):
        studies.run(study(), scheduler=client)


def test_an_unreachable_scheduler(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
            studies.run(study(), tmp_path / "out", scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert not (tmp_path / "out").exists()


def test_every_built_in_plug_in_travels_to_a_worker_partial_functions_too(retina):
    pytest.importorskip("distributed")
    for study_file in catalogue.builtin().values():
        for path in catalogue.plugins_of(study_file):
            plugins.load(path)
    assert cluster._opened(cluster._sealed(retina)).digest == retina.digest
