"""With no settings given, networks learn, and results say what was chosen for them."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import r2_score

import curricula
import simnet
from curricula import Environment, InputError, Phase
from simnet import Backprop
from simnet.learning.syllabus import Syllabus
from simnet.runtime import streams
from tests.samples import random_environment

NET = simnet.nonmodular(18)


def accuracy(x, y, hidden, epochs=60, **rule):
    env = Environment(x, {"kind": y.astype(str)})
    plan = [Phase(None, epochs)]
    run = simnet.train(env, simnet.nonmodular(hidden), plan, rule=Backprop(**rule), replications=4, record_every=None)
    return (run.outputs().argmax(2) == env.targets["kind"].argmax(1)).mean()


@pytest.mark.parametrize("hidden", [10, 300])
@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer], ids=["wine", "cancer"])
def test_tables_are_learned_in_any_units_as_well_as_at_the_best_rate(load, hidden):
    x, y = load(return_X_y=True)
    best = max(accuracy((x - x.mean(0)) / x.std(0), y, hidden, rate=rate) for rate in (0.003, 0.0125, 0.05, 0.2))
    for form in (x, x / 1e6, x * 1e4 - 7, (x - x.min(0)) / np.ptp(x, axis=0)):
        assert accuracy(form, y, hidden) >= best - 0.03


def test_the_retina_is_learned_at_any_width_and_the_papers_network_keeps_its_rate(retina):
    runs = [simnet.train(retina, simnet.nonmodular(h), [Phase()], replications=4) for h in (18, 100, 180)]
    assert runs[0].rule.rate == 0.4 and runs[0].scaling.empty
    for run in runs:
        assert (run.outputs(task="what").argmax(2) == retina.targets["what"].argmax(1)).mean() > 0.88


@pytest.mark.parametrize("rule", [{}, {"rate": 0.1}, {"loss": "cross-entropy"}, {"momentum": 0.99}], ids=str)
def test_old_or_young_from_age_in_years(rule):
    age = np.r_[18:45, 55:90].astype(float)
    assert accuracy(age, age > 50, 10, 100, **rule) == 1


def test_the_unit_of_a_real_target_makes_no_difference():
    x = np.linspace(-1, 1, 21)
    fits = []
    for unit in (0.001, 0.1, 1):
        wanted = (1 + 2 * x**2) * unit
        run = simnet.train(Environment(x, {"y": wanted}), simnet.nonmodular(8), [Phase(None, 1000)], record_every=None)
        fits.append(r2_score(wanted, run.outputs()[0, :, 0]))
    assert min(fits) > 0.97 and np.ptp(fits) < 1e-3


def test_the_unit_of_a_column_that_is_mostly_zero_makes_no_difference():
    rng = np.random.default_rng(0)
    x = rng.random((100, 2)) * (rng.random((100, 2)) < 0.3)
    run = simnet.train(Environment(x * [1, 1e-3], {"y": x[:, 1]}), simnet.nonmodular(8), [Phase(None, 200)])
    assert r2_score(x[:, 1], run.outputs()[0, :, 0]) > 0.95


def test_a_given_rate_and_inputs_of_a_fit_size_are_used_as_given_and_scaling_can_be_turned_off():
    frame = pd.DataFrame({"age": [20.0, 40, 60, 80], "dose": [0, 0.25, 0.5, 1], "treated": [0, 1, 0, 1]})
    env = Environment(frame, {"y": [0, 0, 1, 1]})

    def scaled(**rule):
        return simnet.train(env, NET, [Phase(None, 1)], rule=Backprop(**rule)).scaling

    assert [list(scaled(**each)["column"]) for each in ({}, {"rate": 0.4}, {"scale": False})] == [
        ["age", "dose"],
        ["age"],
        [],
    ]
    assert scaled().iloc[0][["offset", "span"]].tolist() == pytest.approx([50, 500**0.5])
    run = simnet.train(env, simnet.nonmodular(180), [Phase(None, 1)])
    assert "Rate 0.4, 0.04; 2 inputs scaled" in repr(run)
    assert np.array_equal(
        simnet.train(env, simnet.nonmodular(180), [Phase(None, 1)], rule=run.rule).outputs(), run.outputs()
    )


def test_weights_are_for_inputs_in_their_own_units_and_held_out_patterns_take_the_training_scale():
    x = np.random.default_rng(0).normal(50, 10, (12, 3))
    env = Environment(x[:8], {"y": x[:8, 0]}, test=Environment(x[8:], {"y": x[8:, 0]}))
    run = simnet.train(env, simnet.nonmodular(4), [Phase(None, 20)])
    (w, b), _ = run.weights
    np.testing.assert_allclose(run.hidden(x)[0], 1 / (1 + np.exp(-(x @ w[0] + b[0]))), atol=1e-5)
    error = (run.outputs(x[8:])[0, :, 0] - x[8:, 0]) / (np.ptp(x[:8, 0]) / 0.8)
    assert run.final["test_sse"][0] == pytest.approx((error**2).sum() / 2, rel=1e-3)


def test_networks_that_learn_nothing_are_counted(retina):
    # A constant answer leaves 81 × 9 outputs × 0.8² × (1/9 × 8/9) / 2 on each task.
    assert NET.output.constant_sse(retina, "margin") == pytest.approx([23.04, 23.04])
    stuck = simnet.train(retina, simnet.nonmodular(300), [Phase(None, 20)], rule=Backprop(0.8), replications=3)
    assert stuck.final["at_chance"].all() and "3 at chance" in repr(stuck)
    forgetful = simnet.train(retina, NET, curricula.forgetting(["what", "where"], [1, 30]), replications=3)
    assert not forgetful.final["at_chance"].any()


def shown(env, phase, key=0, shuffle=True):
    """The (tasks, pattern) of each presentation in an epoch."""
    syllabus = Syllabus(env)
    stage = syllabus.stages(NET, curricula.Curriculum([phase]), Backprop(0.1, shuffle=shuffle))[1]
    order = np.zeros(len(stage.teaching.entries), np.int32)
    count = streams.fill_epoch(np.uint64(key), 0, 0, stage.teaching.entries, stage.quotas.copy(), shuffle, order)
    return [(list(syllabus.views)[lesson // len(env)][1], lesson % len(env)) for lesson in order[:count]]


@pytest.mark.parametrize("interleave", [False, True])
def test_each_old_task_gets_its_share_of_rehearsal(interleave):
    rows = np.arange(110)
    items = {"t0": rows < 96, "t1": (rows >= 96) & (rows < 100), "t2": rows >= 100}
    env = random_environment(np.random.default_rng(0), 110, widths=(2, 2, 2), items=items)
    for key in range(50):
        rows = [
            row for _, row in shown(env, Phase("t2", 1, rehearse=["t0", "t1"], share=0.25, interleave=interleave), key)
        ]
        assert [items[task][rows].sum() for task in items] == [24, 1, 10]


def test_without_shuffling_interleaved_tasks_take_turns(retina):
    assert [tasks for tasks, _ in shown(retina, Phase(interleave=True), shuffle=False)] == [{"what"}, {"where"}] * 81
    cued = curricula.cued_what_where()
    assert [tasks for tasks, _ in shown(cued, Phase(arity=1), shuffle=False)] == [{task} for task in cued.tasks] * 81


def test_results_count_presentations(retina):
    plan = [
        Phase("what", 2),
        Phase(None, 3, interleave=True),
        Phase("where", 1, rehearse="what", share=0.5, interleave=True),
    ]
    run = simnet.train(retina, NET, plan)
    assert run.phases["presentations"].tolist() == [162, 486, 122] and set(run.final["presentations"]) == {770}
    assert run.history["presentations"].unique().tolist() == [0, 81, 162, 324, 486, 648, 770]


def test_added_units_are_fed_and_a_module_with_a_gap_is_refused(retina):
    run = simnet.train(retina, simnet.modular(what=[8, 8], where=[4, 4]), [Phase(None, 1), Phase(None, 1, add_units=4)])
    assert run.weights[1][0][0, :, 12:].all() and not run.weights[1][0][0, :8, 8:12].any()
    for net, lack in (
        (simnet.modular(what=[8, 8], where=[4, 4], shared=[0, 3]), "inputs"),
        (simnet.modular(what=[8, 0], where=4, shared=2), "outputs"),
    ):
        with pytest.raises(InputError, match=f"would have no {lack}"):
            simnet.train(retina, net, [Phase(None, 1)])
