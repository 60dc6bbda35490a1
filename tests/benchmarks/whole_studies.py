"""Each feature through Python, a study file and the command; then large studies and a cluster."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import evolve
import simnet
import studies
from studies.analysis.exports import Exports
from studies.report import write_report
from tests import processes
from tests.benchmarks.timing import best, header, row

BASE = {"environment": {"name": "what-where"}, "architecture": {"hidden": 18}, "curriculum": [{"epochs": 300}]}


def command(study, *arguments, **environment):
    """Seconds and peak GB of one `simnet run`, into a new folder."""
    with tempfile.TemporaryDirectory() as folder:
        source = study if isinstance(study, str) else processes.write(Path(folder), study)
        start = time.perf_counter()
        line = [*processes.COMMAND, "run", source, "--out", f"{folder}/out", *arguments]
        process = subprocess.Popen(
            line, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, line
        return time.perf_counter() - start, usage.ru_maxrss / 2**20


def in_python(study):
    (condition,) = studies.read(study).conditions
    if condition.job.search:
        return evolve.run(condition.env, condition.job.search, replications=condition.replications).final
    run = condition.train()
    return run.history, simnet.diagnose(run) if condition.job.diagnose else run.final


def features(folder):
    table = pd.DataFrame(np.random.default_rng(0).random((2000, 40)).round(3)).add_prefix("in")
    table.assign(kind=np.where(table["in0"] > table["in1"], "a", "b"), size=table["in2"]).to_csv(f"{folder}/items.csv")
    sheet = {"file": f"{folder}/items.csv", "inputs": "in*", "tasks": {"kind": "kind", "size": "size"}}
    turns = [
        {"tasks": ["what"], "epochs": 200, "until_sse": 0.5},
        {"tasks": ["where"], "rehearse": ["what"], "share": 0.1, "epochs": 100},
    ]
    yield "Plain training", {}, (20, 4000)
    yield "Criterion, rehearsal and EWC", {"curriculum": turns, "learning": {"ewc": 0.1}}, (20, 4000)
    remedies = {"clip": 0.01, "noise": 0.1, "pcgrad": 1, "loss": "cross-entropy", "rate": 0.1}
    yield "Clip, noise, PCGrad and cross-entropy", {"learning": remedies}, (20, 4000)
    surgery = {"epochs": 150, "freeze": {"indices": [0, 1]}, "lesion": {"indices": [2]}, "add_units": 3}
    yield "Freezing, a lesion and added units", {"curriculum": [{"epochs": 150}, surgery]}, (20, 4000)
    yield "A CSV file of 2,000 patterns", {"environment": sheet, "curriculum": [{"epochs": 10}]}, (20, 2000)
    yield (
        "Cues, with all diagnostics",
        {"environment": {"name": "cued-what-where"}, "curriculum": [{"epochs": 50}], "diagnostics": True},
        (20, 2000),
    )
    adam = {"environment": sheet, "curriculum": [{"epochs": 10}], "learning": {"method": "adam"}}
    yield "The CSV file with Adam", adam, (20, 400)
    mixed = [{"tasks": {"what": 0.7, "where": 0.3}, "switch": 0.1, "trials": 24_300}]
    yield "A switching mixture, with RSA", {"curriculum": mixed, "diagnostics": ["rsa"]}, (20, 2000)
    forgetting = [{"tasks": "what", "epochs": 100}, {"tasks": "where", "epochs": 200}]
    yield "Replay and SI", {"curriculum": forgetting, "learning": {"replay": 54, "si": 0.1}}, (20, 1000)
    yield "Evolution, 20 generations", {"curriculum": [{"epochs": 100}], "evolution": {"generations": 20}}, (1, 8)
    goals = {"a": {"generations": 5, "cost": 0.01}, "b": {"generations": 5, "fitness": "sse_what"}}
    search = {"generations": 20, "genes": {"wiring": {}, "loss": {}}, "goals": goals}
    yield (
        "Evolution of connections and loss, with goals",
        {"curriculum": [{"epochs": 100}], "evolution": search},
        (1, 8),
    )
    experts = {"architecture": {"experts": [20, 10, 0]}, "learning": {"method": "adam", "batch": 81}}
    yield "Experts", experts | {"record_every": 0}, (20, 400)


def interfaces():
    header("Feature", "Replications", "Python, s", "`studies.run`, s", "Command with report, s")
    with tempfile.TemporaryDirectory() as folder:
        for name, changes, sizes in features(folder):
            for size in sizes:
                study = BASE | changes | {"replications": size}
                row(
                    name,
                    size,
                    best(lambda s=study: in_python(s), 2),
                    best(lambda s=study: studies.run(s), 2),
                    command(study)[0],
                )


def fixed_costs():
    with tempfile.TemporaryDirectory() as folder:
        header("Task", "Seconds")
        row("`simnet --help`", best(lambda: processes.simnet("--help")))
        cold = command("what-where", NUMBA_CACHE_DIR=f"{folder}/cache")[0]
        warm, memory = min(command("what-where", NUMBA_CACHE_DIR=f"{folder}/cache") for _ in range(2))
        row(f"`simnet run what-where` ({memory:.2f} GB at its peak)", warm)
        row("Its first compile", cold - warm)
        shape = BASE | {"replications": 64, "architecture": {"layers": [41, 29]}}
        first, second = (command(shape, NUMBA_CACHE_DIR=f"{folder}/cache")[0] for _ in range(2))
        row("Compiling a new shape", first - second)
        studies.run("what-where", f"{folder}/default")
        row("Drawing its report", best(lambda: write_report(studies.load(f"{folder}/default"), Exports())))
        sweep = BASE | {
            "replications": 4,
            "learning": {
                "rate": {"from": 0.1, "to": 0.6, "steps": 40},
                "momentum": {"from": 0.5, "to": 0.9, "steps": 25},
            },
        }
        for name, study in (
            ("One condition of 4,000", BASE | {"replications": 4000}),
            ("1,000 conditions of 4", sweep),
        ):
            row(f"{name}: `studies.run`", best(lambda s=study: studies.run(s)))
            row(f"{name}: the command", min(command(study)[0] for _ in range(2)))


def large():
    header("Networks, recorded every epoch", "ms a network", "Peak GB")
    for count in (10_000, 100_000):
        seconds, memory = command(BASE | {"replications": count})
        row(f"{count:,}", 1e3 * seconds / count, memory)


def permuted():
    """One network, with SI, and 1,000 steps a task."""
    header("Tasks of Permuted MNIST", "Seconds", "Peak GB")
    for tasks in (2, 5, 10):
        study = {
            "environment": {"name": "permuted-mnist", "tasks": tasks},
            "architecture": {"layers": [400, 400], "activation": "relu", "output": "softmax"},
            "curriculum": [{"tasks": f"task{i + 1}", "trials": 128_000} for i in range(tasks)],
            "learning": {"method": "adam", "rate": 1e-3, "batch": 128, "loss": "cross-entropy", "si": 0.1},
            "replications": 1,
            "record_every": 0,
        }
        row(tasks, *min(command(study) for _ in range(1 + (tasks == 2))))  # the first run compiles


def cluster():
    import distributed

    study = BASE | {"replications": 20_000}
    line = [
        sys.executable,
        "-m",
        "dask",
        "worker",
        "--nthreads",
        "1",
        "--no-nanny",
        "--host",
        "127.0.0.1",
        "--no-dashboard",
    ]
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local:
        line += ["--dashboard-address", "127.0.0.1:0", local.scheduler_address]
        workers = [subprocess.Popen(line, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            with distributed.Client(local) as client:
                client.wait_for_workers(2, timeout=60)
                remote = best(lambda: studies.run(study, scheduler=client), 2)
        finally:
            for worker in workers:
                worker.kill()
    threads = best(lambda: studies.run(study, workers=2), 2)
    header("Two threads, s", "Two Dask workers, s", "Share of the threads' speed")
    row(threads, remote, threads / remote)
