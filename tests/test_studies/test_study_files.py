import importlib.util
import itertools

import numpy as np
import pandas as pd
import pytest

import curricula
import simnet
import studies
from curricula import InputError
from studies import catalogue
from studies.report import canvas
from tests.samples import study

NEEDS_TORCH = (
    "experts",
    "multitask-readings",
    "multitask-classifier",
    "multitask-autoencoder",
    "mnist-curricula",
    "interference",
)
RATES = {"r": {"low": {"learning": {"rate": 0.1}}, "high": {"learning": {"rate": 0.9}}}}


def test_a_study_gives_what_python_gives(retina):
    results = studies.run(study(learning={"rate": [0.1, 0.4]}))
    assert list(results.factors) == ["architecture", "curriculum", "rate"] and len(results.final) == 8 * 8 * 2
    plan, where = (
        curricula.sequential(["what", "where"], [5, 7]),
        "architecture == 'split' and curriculum == 'in-turn' and rate == 0.1",
    )
    run = simnet.train(
        retina, simnet.modular(what=14, where=4), plan, rule=simnet.Backprop(0.1), replications=8, seed=3
    )
    assert np.array_equal(results.final.query(where)["sse"], run.final["sse"])
    assert np.array_equal(results.history.query(where)["mae"], run.history["mae"])
    curve = results.table("curves").query(f"{where} and measure == 'sse' and task == ''")
    totals = run.history.groupby(["epoch", "replication"])["sse"].sum().groupby("epoch")
    np.testing.assert_allclose(curve[["mean", "sd"]], totals.agg(["mean", "std"]), rtol=1e-4)


def test_curves_keep_finished_networks_in_the_mean():
    results = studies.run(study(curricula={"c": [{"tasks": "where", "until_sse": 1, "epochs": 50}]}))
    curves, phases = results.table("curves").query("task == 'where' and measure == 'sse'"), results.table("phases")
    assert (
        (curves["n"] == 8).all()
        and phases["epochs"].nunique() > 1
        and phases["reached"].equals((phases["sse"] <= 1).astype("boolean"))
    )
    np.testing.assert_allclose(curves.groupby("condition")["mean"].last(), phases.groupby("condition")["sse"].mean())


def test_any_setting_can_be_swept_or_set():
    plans = {"c": [{"tasks": [["what"], ["where"]], "epochs": {"from": 1, "to": 3}}]}
    read = studies.read(
        study(curricula=plans), set={"architectures.shared.hidden": [4, 5], "learning.loss": "cross-entropy"}
    )
    assert (
        list(read.factors) == ["architecture", "curriculum", "hidden", "tasks", "phase1_epochs"]
        and len(read.conditions) == 18
    )
    assert {each.job.cohort.rule.loss for each in read.conditions} == {"cross-entropy"}


@pytest.mark.parametrize(
    ("key", "right"),
    [("architecture.hidden", "architectures.shared.hidden"), ("curriculum.0.epochs", "curricula.together.0.epochs")],
)
def test_a_change_that_a_level_would_undo_is_refused(key, right):
    with pytest.raises(InputError, match=f"set {right}$"):
        studies.read(study(), set={key: 5})
    assert studies.read(study(), set={right: 5}).conditions[0].job.key != studies.read(study()).conditions[0].job.key


def test_factors_that_overlap_only_in_part_are_allowed():
    rules = {"default": {}, "paper": {"rate": 0.4}, "slow": {"rate": [0.1, 0.2]}}
    assert len(studies.read(study(learning={"rate": 0.4}, rules=rules)).conditions) == 16
    assert studies.read(study(factors={"sample": {"usual": {}, "large": {"replications": 50}}}), replications=2)
    with pytest.raises(InputError, match=r"set factors\.run\.again\.seed$"):
        studies.read(study(factors={"run": {"first": {}, "again": {"seed": 2}}}), seed=5)


def test_a_date_can_pick_rows(tmp_path):
    (tmp_path / "a.csv").write_text("day,x,y\n2020-01-01,0,1\n2020-01-01,1,0\n2020-01-02,1,1\n")
    lines = ['environment = { file = "a.csv", inputs = "x", tasks.y = { columns = "y", rows = { day = 2020-01-01 } } }']
    (tmp_path / "a.toml").write_text("\n".join([*lines, "architecture.hidden = 2", "curriculum = [{ epochs = 1 }]"]))
    assert len(studies.run(tmp_path / "a.toml").final) == 20


def test_epochs_of_a_one_phase_shorthand_are_swept():
    read = studies.read(study(curricula={"c": {"simultaneous": ["what"], "epochs": [1, 2]}}))
    assert [each.job.cohort.curriculum.epochs for each in read.conditions] == [1, 2, 1, 2]


def test_a_report_follows_its_study_file(tmp_path):
    odd = [{"task": "who"}, {"where": {"architecture": {"at_least": 1}}}]
    odd += [{"where": {"status": "diverged"}}, {"where": {"architecture": ["splitt", "shared"]}}]
    figure = {"kind": "spread", "title": "old"}
    first = study(claims=[{"text": "c", "at_most": 1, **each} for each in odd], figures=[figure])
    assert studies.run(first, tmp_path).claims["verdict"].tolist() == ["not judged"] * 4
    (tmp_path / "figures/01-mine.png").touch()
    for _ in range(2):
        studies.run(study(figures=[figure | {"title": "new"}], description="Saved as figures/01-mine.png"), tmp_path)
    assert not (tmp_path / "claims.csv").exists()
    assert {path.stem for path in tmp_path.glob("figures/*")} == {"01-mine", "01-new"}


def test_a_crowded_figure_keeps_its_factors_crossed():
    table = pd.DataFrame(itertools.product("ab", "cd", "efg", range(50)), columns=list("wxyz"))
    for most in (1, 5, 8, 24):
        with pytest.warns(canvas.Thinned, match="levels of"):
            shown = pd.concat(part for _, part in canvas.split(table, list(table), most))
        assert most // 2 <= len(shown) == shown.nunique().prod() <= most


def test_what_a_notebook_shows_is_short():
    read = studies.read("module-sizes")
    run = read.conditions[-1].train(replications=1)
    assert all(len(repr(each)) < 200 for each in (read, read.conditions[0], run.networks, run.cohort.curriculum))
    assert "what=14, where=4, shared=2" in repr(simnet.modular(what=14, where=4, shared=2))


def test_a_peak_is_not_taken_from_networks_that_were_not_followed():
    some, every = (
        studies.run(study(curricula={"c": [{"epochs": 60}]}, **each)).networks for each in ({"recorded": 3}, {})
    )
    followed = some["replication"] < 3
    assert some["peak_mistaken"].equals(every["peak_mistaken"].where(followed))


def test_a_study_shows_and_stores_the_rates_and_scales_that_were_chosen(tmp_path):
    (tmp_path / "a.csv").write_text("age,old\n20,0\n40,0\n60,1\n80,1\n")
    environment = {"file": tmp_path / "a.csv", "inputs": "age", "tasks": {"old": "old"}}
    rules = {"default": {}, "still": {"rate": 0, "scale": False}}
    own = {"environment": environment, "architecture": {"hidden": 36}, "curriculum": [{"epochs": 80}], "rules": rules}
    results = studies.run(own | {"figures": [{"kind": "error-signal", "title": "t"}]}, tmp_path / "out")
    chosen = pd.read_csv(tmp_path / "out/learning.csv")[["rates", "rate_chosen", "columns_scaled"]]
    assert chosen.to_numpy().tolist() == [["0.4, 0.2", True, 1], ["0", False, 0]]
    assert pd.read_csv(tmp_path / "out/scaling.csv")[["column", "offset"]].to_numpy().tolist() == [["age", 50]]
    unlearned = (results.networks["sse"] >= 4 * 0.4**2 / 2).sum()  # a constant 0.5 misses 0.1 and 0.9 by 0.4
    assert unlearned > 10
    assert results.summary()[["presentations", "at_chance"]].to_numpy().tolist() == [[320, 0], [320, unlearned]]
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert f"{unlearned} are at chance" in page and "0.4, 0.2" in page


def test_twin_conditions_are_trained_once_and_reported_twice():
    results = studies.run(study(architectures={"a": {"hidden": 5}, "b": {"layers": [5]}}))
    one, other = (results.final.query("architecture == @name")["sse"].to_numpy() for name in "ab")
    assert results.provenance["trained"] == 16 and len(one) == 32 and np.array_equal(one, other)


def test_exclusion_takes_the_networks_that_share_initial_weights():
    limit = studies.run(study()).networks.query("architecture == 'split' and curriculum == 'in-turn'")["sse"].median()
    results = studies.run(study(exclude={"measure": "sse", "at_least": limit, "across": "curriculum"}))
    networks, curves = results.networks, results.raw("curves").query("task == '' and measure == 'sse' and epoch == 12")
    np.testing.assert_allclose(curves[["n", "mean"]], results.summary().query("n > 0")[["n", "mean"]], rtol=1e-5)
    groups = networks.groupby(["architecture", "replication"])
    assert networks["excluded"].equals(groups["sse"].transform("max") >= limit) and 0 < networks["excluded"].mean() < 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"replicatons": 3}, "did you mean 'replications'"),
        ({"learning": {"momentun": 0.5}}, "learning: unknown key 'momentun': did you mean 'momentum'"),
        ({"architectures": {"a": {"hiden": 3}}}, "architecture a.*did you mean 'hidden'"),
        ({"architectures": {"a": {"hidden": -3}}}, "hidden must be"),
        ({"curricula": {"c": [{"tasks": ["were"]}]}}, "curriculum c.*did you mean 'where'"),
        ({"curricula": {"c": [{"epoch": 3}]}}, "phase 1.*did you mean 'epochs'"),
        ({"curricula": {"c": {"sequental": ["what"]}}}, "did you mean 'sequential'"),
        ({"environment": {"name": "what_where"}}, "did you mean 'what-where'"),
        ({"environment": {"file": "gone.csv", "inputs": "a", "tasks": {"t": "b"}}}, r"cannot read gone\.csv"),
        ({"diagnostics": ["conflcit"]}, "did you mean 'conflict'"),
        ({"figures": [{"kind": "curves", "title": "t", "panel": "a"}]}, "did you mean 'panels'"),
        ({"evolution": {"genes": {"alocation": {}}}}, "did you mean 'allocation'"),
        ({"evolution": {"fitness": "see"}}, "did you mean 'sse'"),
        ({"exclude": {"measure": "ct2", "at_least": 1}}, "exclude"),
        ({"learning": {"rate": {"from": 0, "to": 999}, "noise": {"from": 0, "to": 999}}}, "limit is 100,000"),
        ({"exclude": {"measure": "test_sse", "at_least": 1}}, "exclude"),
        ({"exclude": {"measure": "sse", "at_least": 1, "across": "architectur"}}, "did you mean 'architecture'"),
        ({"factors": {"sse": {"a": {}}}}, "taken"),
        ({"evolution": {"genes": {"schedule": {}}}, "curricula": {"c": [{"until_sse": 1}]}}, "Schedule"),
        ({"rules": {"a": {"rate": 0.2}, "b": {"rate": 0.6}}, "factors": RATES}, "rule makes no difference"),
        ({"factors": {"f": {"a": {"curriculum": [{"epochs": 1}]}}}}, "curriculum makes no difference"),
        ({"learning": {"rate": [0.2, 0.5]}, "factors": RATES}, "learning.rate is swept, but"),
        ({"factors": RATES, "curricula": {"c": [{"learning": {"rate": 0.2}}]}}, "r makes no difference"),
        ({"factors": RATES, "evolution": {"genes": {"learning": {}}}}, "r makes no difference"),
        ({"evolution": {"tournament": [2, 4]}}, "tournament makes no difference"),
        ({"evolution": {"selection": "nsga2", "elite": [0, 2]}}, "elite makes no difference"),
        ({"evolution": {"genes": {"schedule": {}}}}, "curriculum makes no difference"),
        ({"evolution": {"genes": {"learning": {}}}, "curricula": {"c": [{"learning": {"rate": 1}}]}}, "cannot evolve"),
        ({"rules": {"a": {"rate": [0.1, 0.2]}}, "factors": RATES}, "learning.rate is swept, but"),
        ({"figures": [{"kind": "heatmap", "title": "t", "x": "rate", "y": "rate"}]}, "one thing twice"),
        ({"evolution": {}, "engine": "torch"}, "Numba engine"),
        ({"diagnostics": {"early": 50}}, "after the last epoch"),
        ({"diagnostics": {"along": ["forgetting"]}}, "whole run"),
        ({"curricula": {"c": [{"resample": True}]}}, "need rehearse"),
        ({"claims": [{"text": "c", "same_as": {}, "ratio": 2}]}, "ratio needs"),
        ({"claims": [{"text": "c", "measure": "mistakes", "at_most": 1}]}, "claim 'c'.*did you mean 'mistaken'"),
        ({"claims": [{"text": "c", "rises_with": "ct2"}]}, "add it to diagnostics"),
        ({"claims": [{"text": "c", "at_most": 1, "margin": 2}]}, "margin needs"),
        ({"claims": [{"text": "c", "measure": "test_sse", "at_most": 1}]}, "unknown measure 'test_sse'"),
        ({"tables": [{"title": "t", "measures": "SSE"}]}, "did you mean 'sse'"),
        ({"curricula": {"c": {"forgetting": {"what": 0.7, "where": 0.3}, "epochs": 5}}}, "would be ignored"),
        ({"figures": [{"kind": "curves", "title": "t", "under": 1}]}, "takes no under"),
        ({"figures": [{"kind": "heatmap", "title": "t", "x": "rate"}]}, "needs y"),
        ({"figures": [{"kind": "curve", "title": "t"}]}, "did you mean 'curves'"),
        ({"tables": [{"title": "t", "published": [{"SSE": 1}]}]}, "none of the table's measures"),
        ({"tables": [{"title": "t", "published": [{"sse": "n/a"}]}]}, "must be a mean"),
        ({"tables": [{"title": "t", "significant": [{"sse": 0.03}]}]}, "true or false"),
        ({"replications": 10**9}, "memory.*replications"),
        ({"curricula": {"c": [{"epochs": 2 * 10**9}]}}, "memory.*record_every"),
    ],
)
def test_mistakes_are_caught_before_anything_is_written(changes, words, tmp_path):
    with pytest.raises(InputError, match=words):
        studies.run(study(**changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


SMALLER = {
    "long-training": {"curriculum.0.epochs": 40},
    "module-sizes": {"curriculum.0.epochs": 2},
    "when-modules-win": {"architecture.hidden": [9, 18], "learning.rate": [0.2, 0.4]},
    "sharing": {"environment.overlap": [0, 1], "curriculum.0.epochs": 10},
    "split-mnist": {
        "factors.method": {
            "none": {},
            "er": {"learning": {"replay": 20}},
            **{name: {} for name in ("separate", "xdg", "ewc", "si", "lwf", "agem", "joint")},
        },
        "cells": [{"where": {"method": ["separate", "xdg", "joint", "agem"], "scenario": "domain"}, "leave_out": True}],
        "architecture.hidden": 8,
        **{f"curriculum.{i}.trials": 32 for i in range(5)},
    },
    "experts": {
        "curricula.together.0.epochs": 2,
        **{f"curricula.{name}.epochs": 2 for name in ("what-then-where", "where-then-what")},
    },
    "what-where-readings": {"factors.experiment.long.curriculum.0.epochs": 20, "learning.rate": [0.2, 0.4]},
    "multitask-readings": {"exclude.at_least": 9, "cells.0.architecture.hidden": 3, "cells.1.architecture.hidden": 4},
    "new-knowledge": {"record_every": 50},
    "parallel-capacity": {"curriculum.0.epochs": 3},
    "multitask-autoencoder": {"exclude.at_least": 9},
    "multitask-classifier": {"exclude.at_least": 9},
}


@pytest.mark.parametrize("name", catalogue.builtin())
def test_every_built_in_study_runs_and_fills_its_report(name, digits, tmp_path, monkeypatch):
    if name in NEEDS_TORCH and not importlib.util.find_spec("torch"):
        with pytest.raises(InputError, match=r"\[torch\]"):  # before any download
            studies.read(name)
        return
    monkeypatch.setenv("SIMNET_MNIST_DIR", str(digits))
    evolves = name.startswith("evolve")
    changes = {"evolution.generations": 3, "evolution.population": 8} if evolves else SMALLER.get(name)
    results = studies.run(name, tmp_path, replications=2 if evolves else 5, set=changes)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Not drawn" not in page and "Not shown" not in page and 'src="http' not in page
    assert (
        len(list(tmp_path.glob("figures/*.png"))) == len(list(tmp_path.glob("figures/*.svg"))) == page.count("<img") > 0
    )
    unjudged = pd.read_csv(tmp_path / "claims.csv").query("verdict == 'not judged'")
    assert not unjudged["detail"].astype(str).str.contains("unknown|no factor").any()
    columns = {
        "what-where": "architecture curriculum replication task sse aae mae mistaken status",
        "multitask-classifier": "size l2 arity excluded mie loss_2task sd ct2 ct1 vh",
        "cued-what-where": "architecture arity excluded mie loss_2task sd ct2 ct1 vh",
    }
    assert set(columns.get(name, "sse").split()) <= set(pd.read_csv(tmp_path / "final.csv")) == set(results.final)
