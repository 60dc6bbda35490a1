"""Parts, plug-ins, phases' ends and partial runs, through study files."""

import shutil

import numpy as np
import pandas as pd
import pytest

import curricula
import simnet
import studies
from curricula import InputError
from tests import processes
from tests.samples import study, with_plug_ins

LAB = processes.ROOT / "tests" / "lab.py"


def test_a_study_file_takes_the_keys_that_python_does(retina):
    architecture = {
        "hidden": 7,
        "activation": "relu",
        "output": "linear",
        "biases": [[0.1, True]],
        "late_inputs": {"2": [0, 1]},
    }
    learning = {"rate": 0.01, "momentum": 0, "batch": 8, "l2": 0.001, "init": {"normal": [0.1, 0.2], "biases": 0}}
    own = {"architectures": {"a": architecture}, "curricula": {"c": [{"epochs": 5}]}, "learning": learning}
    results = studies.run(study(**own, keep_networks=True, items=True))
    net = simnet.nonmodular(7, activation="relu", output="linear", biases=[0.1, True], late_inputs={2: [0, 1]})
    rule = simnet.Backprop(0.01, 0, batch=8, l2=0.001, init=simnet.Normal(0.1, 0.2, biases=0))
    run = simnet.train(retina, net, [curricula.Phase(None, 5)], rule=rule, replications=8, seed=3)
    assert np.array_equal(results.final["accuracy"], run.final["accuracy"])
    assert np.array_equal(results.trained().outputs(retina.inputs), run.outputs())
    assert np.array_equal(results.table("items")["output"], run.items["output"])


def test_the_command_runs_a_plug_in_only_when_asked_and_keys_the_work_by_it(tmp_path):
    shutil.copy(LAB, tmp_path)
    path, out = processes.write(tmp_path, with_plug_ins()), tmp_path / "out"
    assert "unknown activation 'softsign'" in processes.simnet("run", path, "--out", out).stderr
    done = processes.simnet("run", path, "--out", out, "--plugin", tmp_path / "lab.py")
    assert done.returncode == 0, done.stderr
    assert {"bias", "liveliness"} <= set(pd.read_csv(out / "networks.csv")) and "bias" in studies.load(out).history
    (kept,) = out.glob("plugins/*/lab.py")
    kept.write_text("raise SystemExit(9)")
    assert processes.simnet("report", out).returncode == processes.simnet("compare", out, out).returncode == 0
    assert "none runs unasked" in processes.simnet("run", out).stderr
    (tmp_path / "lab.py").write_text(LAB.read_text().replace("outputs - targets", "targets - outputs"))
    assert "different study" in processes.simnet("run", path, "--out", out, "--plugin", tmp_path / "lab.py").stderr


def test_an_a_b_a_study_can_ask_what_happened_during_b(tmp_path):
    plan = [{"tasks": task, "epochs": 30} for task in ("where", "what", "where")]
    asked = {"measure": "accuracy", "task": "where"}
    claims = [
        {"phase": 2, "below": {"phase": 1}, **asked},
        {"each": "phase", "at_least": 0.9, **asked},
        {"phase": 1, "measure": "ct2", "at_most": 1},
    ]
    shown = {"measures": "accuracy", "task": "where", "title": "t"}
    described = study(
        curricula={"aba": plan},
        architectures={"shared": {"hidden": 10}},
        record_every=0,
        diagnostics={"names": [], "along": ["ct2"]},
        claims=[{"text": "c", **each} for each in claims],
        tables=[{"by": "phase", **shown}],
        figures=[{"kind": "line", "x": "phase", **shown}, {"kind": "spread", "phase": 2, **shown}],
    )
    results = studies.run(described, tmp_path)
    history = results.history.query("task == 'where' and phase == 2")
    assert results.claims["verdict"].tolist() == ["holds", "holds in part (2 of 4)", "holds"]
    assert results.claims["ours"][0] == pytest.approx(history["accuracy"].mean())
    assert "Not " not in (tmp_path / "report.html").read_text("utf-8")


def test_only_runs_part_of_a_study_and_a_later_run_adds_the_rest(tmp_path):
    path, out = processes.write(tmp_path, study(learning={"rate": [0.1, 0.4]})), tmp_path / "out"
    done = processes.simnet("run", path, "--out", out, "--only", "architecture=split", "--only", "rate=0.4")
    assert "16 networks to train" in done.stderr and "6 of the 8 conditions have not been run" in done.stdout
    assert len(studies.run(path, out, only={"rate": 0.1, "curriculum": ["together"]}, report=False).networks) == 32
    rest = studies.run(path, out, report=False)
    assert rest.provenance["trained"] == 32 and rest.final.equals(studies.run(path).final)
    with pytest.raises(InputError, match="did you mean 'split'"):
        studies.run(path, only={"architecture": "spilt"})


def test_an_evolution_study_is_extended_by_generations(tmp_path):
    def evolved(generations, folder=None):
        own = {"architectures": {"a": {"hidden": 6}}, "curricula": {"c": [{"epochs": 2}]}, "replications": 5}
        return studies.run(study(**own, evolution={"population": 6, "generations": generations}), folder, report=False)

    evolved(4, tmp_path)
    for generations, new in ((7, 3), (5, 0)):
        longer, whole = evolved(generations, tmp_path), evolved(generations)
        assert longer.provenance["trained"] == 5 * 6 * new
        assert all(longer.table(name).equals(whole.table(name)) for name in whole.names)


def test_a_built_in_study_is_copied_with_its_plug_in_and_resumes_without_naming_it(tmp_path):
    done = processes.simnet("new", tmp_path / "mine.toml", "--from", "blocked-interleaved")
    command = [*done.stdout.partition("simnet ")[2].split(), "--only", "model=plain", "--replications", "2"]
    assert processes.simnet(*command, "--out", tmp_path / "out").returncode == 0
    assert len(studies.run(tmp_path / "out", tmp_path / "out", report=False).networks) == 20
    assert "mine.py already exists" in processes.simnet("new", tmp_path / "mine.txt", "--from", "sharing").stderr


def test_schedules_cells_and_a_log_in_a_study_file(tmp_path, retina):
    (tmp_path / "log.csv").write_text("who,task,item\n1,what,5\n2,where,6\n2,what,80\n")
    plan = [
        {"tasks": {"what": [1, 3], "where": 1}, "trials": 100},
        {"order": {"file": "log.csv", "rows": {"who": 2}}, "epochs": 10},
    ]
    cells = [{"where": {"architecture": "split"}, "learning": {"rate": 0.1}}]
    figures = [{"kind": kind, "title": kind} for kind in ("curves", "distances", "scaling", "dendrogram")]
    asked = {"names": ["rsa"], "distances": True}
    path = processes.write(
        tmp_path, study(curricula={"c": plan}, record_trials=30, cells=cells, figures=figures, diagnostics=asked)
    )
    results = studies.run(path, tmp_path / "out")
    own = studies.read(path).conditions[-1].train()
    assert own.rule.rate == 0.1 and own.curriculum.phases[0].mixture == (0.75, 0.25)
    curve = results.table("trial_curves").query("condition == 3 and task == 'what' and measure == 'sse'")
    means = own.history.query("task == 'what'").groupby("presentations")["sse"].mean()
    assert curve["presentations"].tolist() == means.index.tolist() == [0, 30, 60, 90, 100, 120]
    np.testing.assert_allclose(curve["mean"], means, rtol=1e-6)
    kept = results.table("distances").query("condition == 3 and phase == 2 and replication == 1")
    np.testing.assert_allclose(
        kept["distance"], simnet.diagnostics.distances(own.hidden()[1])[np.triu_indices(81, 1)], atol=1e-5
    )
    assert "Not drawn" not in (tmp_path / "out" / "report.html").read_text("utf-8")
    (tmp_path / "log.csv").unlink()
    assert studies.run(tmp_path / "out", tmp_path / "out").provenance["trained"] == 0
    with pytest.raises(InputError, match=r"cells\.0\.learning\.rate"):
        studies.read(tmp_path / "out", set={"learning.rate": 0.2})


def test_the_version():
    assert processes.simnet("--version").stdout.startswith("simnet-curricula 0.")


@pytest.mark.parametrize("series", [{"split": {"tasks": 3, "scenario": ["task", "class"]}}, {"permute": {"tasks": 3}}])
def test_a_users_table_becomes_a_series_of_tasks(tmp_path, series):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(0, 200, (6, 12))[np.arange(120) % 6] + rng.normal(0, 30, (120, 12))).add_prefix(
        "ms"
    )
    table.assign(word=list("abcdef") * 20, part=["train"] * 90 + ["test"] * 30).to_csv(
        tmp_path / "words.csv", index=False
    )
    environment = {"file": "words.csv", "inputs": "ms*", "tasks": {"word": "word"}, "test": {"part": "test"}, **series}
    plan = {"forgetting": ["task1", "task2", "task3"], "epochs": 40}
    own = {"architectures": {"a": {"hidden": 30}}, "curricula": {"c": plan}, "learning": {"replay": [0, 36]}}
    results = studies.run(processes.write(tmp_path, study(environment=environment, **own)), tmp_path / "out")
    levels = {"scenario": "class"} if "split" in series else {}
    plain, replayed = (results.accuracies(replay=each, **levels) for each in (0, 36))
    assert plain.loc["chance", "task1"] == pytest.approx(1 / 6) and plain.loc[1, "task1"] > 0.9
    assert replayed.loc[3, "average"] > max(0.95, plain.loc[3, "average"])
    assert len(list(tmp_path.glob("out/figures/*accuracy-after*.png"))) == 1
