import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_curve
from sklearn.svm import SVC

import curricula
import simnet
from curricula import Phase
from simnet import diagnostics as d
from simnet.diagnostics import case
from tests import reference
from tests.samples import random_environment

FIRST, SECOND = np.array([[1, 1], [-1, -1]])[None, :, :, None], np.array([[1, -1], [1, -1]])[None, :, :, None]
UNITS = np.array([3.0, 4.0])


@pytest.mark.parametrize(
    ("pattern", "leak", "fit"),
    [(FIRST, 0, 1), (FIRST + SECOND, 0.5, 1), (SECOND, 1, 1), (FIRST * SECOND, 0, 0), (2 * FIRST + SECOND, 0.2, 1)],
)
def test_crosstalk_and_fit_of_constructed_activity(pattern, leak, fit):
    assert d.crosstalk(pattern * UNITS + 7) == pytest.approx(leak) and d.crossed_fit(
        pattern * UNITS + 7
    ) == pytest.approx(fit)


def test_interaction_magnitude_and_variance_of_constructed_activity():
    here = (FIRST + SECOND) * UNITS
    assert d.interaction_magnitude(here, here + 3) == 0
    # Reversing the second feature moves its β = s·h/2 from 2u to -2u, a distance of 20. The first does not move.
    assert d.interaction_magnitude(here, (FIRST - SECOND) * UNITS) == pytest.approx(10)
    assert d.hidden_variance(here.reshape(4, 2)) == pytest.approx(50)
    assert np.isnan(d.crosstalk(np.ones((3, 2, 2, 1))))


def test_the_encoding_fit_matches_linear_regression():
    rng = np.random.default_rng(0)
    a, b, context = rng.integers(3, size=200), rng.integers(4, size=200), rng.integers(2, size=200)
    activity = rng.normal(size=(200, 5)) + np.outer(a * context + b, rng.normal(size=5))
    design, residual, total = np.hstack([np.eye(3)[a, 1:], np.eye(4)[b, 1:]]), 0, 0
    fit = d.encoding(activity, {"a": a, "b": b}, context)
    for c in (0, 1):
        x, y = design[context == c], activity[context == c]
        model = LinearRegression().fit(x, y)
        residual, total = residual + ((y - model.predict(x)) ** 2).sum(), total + ((y - y.mean(0)) ** 2).sum()
        np.testing.assert_allclose(fit.beta[c, "b"][1:] - fit.beta[c, "b"][0], model.coef_.T[2:], atol=1e-8)
    assert fit.r2 == pytest.approx(1 - residual / total)


@pytest.mark.parametrize("separation", [0.5, 1.5, -3, 12])
@pytest.mark.parametrize("balanced", [False, True])
def test_the_best_threshold_is_never_worse_than_an_svm_and_close_to_it(separation, balanced):
    rng = np.random.default_rng(1)
    on = rng.random(1000) < 0.3
    z = (rng.normal(size=1000) + separation * on)[:, None]
    wrong = SVC(kernel="linear", class_weight="balanced" if balanced else None).fit(z, on).predict(z) != on
    theirs = (wrong[on].mean() + wrong[~on].mean()) / 2 if balanced else wrong.mean()
    assert theirs - 0.02 <= d.signal_degradation(z, on[:, None], balanced) <= theirs + 1e-9


@given(
    st.lists(st.tuples(st.integers(0, 4), st.booleans()), min_size=2, max_size=20).filter(
        lambda r: len({on for _, on in r}) == 2
    )
)
def test_degradation_with_ties_matches_the_roc_curve(rows):
    z, on = np.array(rows).T
    false_alarms, hits, _ = roc_curve(on, z, drop_intermediate=False)
    assert d.signal_degradation(z[:, None], on[:, None], True) == pytest.approx(
        0.5 - np.abs(hits - false_alarms).max() / 2
    )


def test_forgetting_and_transfer_worked_by_hand_for_two_tasks():
    errors, taught = [[10, 12], [1, 9], [6, 2]], [[0, 0], [1, 0], [0, 1]]
    np.testing.assert_equal(d.forgetting(errors, taught), [5, np.nan])
    np.testing.assert_equal(d.backward_transfer(errors, taught), [-5, np.nan])
    np.testing.assert_equal(d.forward_transfer(errors, taught), [np.nan, 3])


def test_forgetting_and_transfer_worked_by_hand_for_three_tasks():
    errors, taught = [[10, 12, 8], [3, 13, 7], [1, 2, 5], [4, 1.5, 1]], np.vstack([[0, 0, 0], np.eye(3)])
    np.testing.assert_equal(d.forgetting(errors, taught), [3, -0.5, np.nan])
    np.testing.assert_equal(d.backward_transfer(errors, taught), [-1, 0.5, np.nan])
    np.testing.assert_equal(d.forward_transfer(errors, taught), [np.nan, -1, 3])
    assert d.savings([20, 10, 5, 2, 1, 0], [8, 0.5, 0]) == 0.75


def test_a_runs_forgetting_and_savings_follow_its_history(retina):
    run = simnet.train(retina, simnet.nonmodular(18), curricula.blocked(["what", "where"], [80, 10], 2), replications=2)
    found = simnet.diagnose(run).tasks.query("replication == 1 and task == 'what'").iloc[0]
    sse = run.history.query("replication == 1 and task == 'what'")["sse"].to_numpy()
    assert found["forgetting"] == pytest.approx(sse[180] - sse[[80, 90, 170]].min())
    assert found["savings"] == pytest.approx(d.savings(sse[:81], sse[90:171])) and found["savings"] > 0.5


def test_the_dependency_graph():
    assert d.predicted_capacity(list(itertools.product("ab", "xy"))) == 1
    assert d.predicted_capacity(["ax", "by", "cz"]) == 3
    assert d.predicted_capacity(["ax", "by", "cz", "ay"]) == 2
    assert d.shared_representations(np.array([[1, 2, 3], [2, 4, 6.1], [3, 1, 2]])) == [0, 0, 1]


def test_conflict_and_cosine_match_per_task_autograd():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(2)
    env = random_environment(rng, widths=(2, 3, 2), real=True)
    masks = [rng.random(shape) < 0.8 for shape in [(5, 6), (6, 4), (4, 7)]]
    run = simnet.train(env, simnet.masked(masks), [Phase(None, 2)], rule=simnet.Backprop(0.4, spread=1))
    layers = [(torch.tensor(w[0], requires_grad=True), torch.tensor(b[0], requires_grad=True)) for w, b in run.weights]

    def gradient(row, task):
        a = torch.tensor(env.inputs[row])
        for (w, b), mask in zip(layers, masks):
            a = torch.sigmoid(a @ (w * torch.tensor(mask)) + b)
        a, target = a[env.columns(task)], torch.tensor(env.targets[task][row])
        error = target - a if task == "t0" else torch.where(target > 0, (0.9 - a).relu(), (a - 0.1).relu())
        return torch.cat(
            [g.flatten() for g in torch.autograd.grad(error.square().sum() / 2, list(itertools.chain(*layers)))]
        )

    pairs = list(
        itertools.combinations([torch.stack([gradient(row, task) for row in range(7)]) for task in env.tasks], 2)
    )
    found = simnet.diagnose(run).networks.iloc[0]
    assert found["conflict"] == pytest.approx(
        sum((torch.minimum(a.abs(), b.abs()) * (a * b < 0)).sum().item() for a, b in pairs), rel=1e-4
    )
    assert found["cosine"] == pytest.approx(
        np.mean([torch.cosine_similarity(a.sum(0), b.sum(0), 0) for a, b in pairs]), abs=1e-5
    )


def test_conflict_is_zero_in_modules_early_when_simultaneous_and_lower_in_sequence(retina):
    def conflict(architecture, plan):
        run = simnet.train(retina, architecture, plan, replications=12)
        return simnet.diagnose(run, ["conflict"], along=True)

    together, net = curricula.simultaneous(), simnet.nonmodular(18)
    assert (conflict(simnet.modular(what=[9, 9], where=[4, 4]), together).history["conflict"] == 0).all()
    both = conflict(net, together)
    assert both.history.query("epoch > 0").groupby("epoch")["conflict"].mean().idxmax() <= 10
    for plan in (
        curricula.sequential(["what", "where"], [100, 200]),
        curricula.sequential(["where", "what"], [20, 280]),
    ):
        assert conflict(net, plan).networks["total_conflict"].mean() < 0.8 * both.networks["total_conflict"].mean()


def test_on_the_cued_retina_serial_training_doubles_crosstalk():
    env, rule = curricula.cued_what_where(), simnet.Backprop(0.2)
    runs = (
        simnet.train(env, simnet.nonmodular(36), [Phase(None, 200, arity=a)], rule=rule, replications=8) for a in (1, 2)
    )
    serial, parallel = (simnet.diagnose(run).summary()["mean"] for run in runs)
    assert serial["ct2"] >= 0.3 and parallel["ct2"] == pytest.approx(serial["ct2"] / 2, abs=0.05)
    assert (serial["capacity"], parallel["capacity"]) == (1, 2)


def test_lesion_costs_match_networks_with_the_unit_cut_out():
    env, rule = random_environment(np.random.default_rng(3)), simnet.Backprop(0.4, spread=1)
    run = simnet.train(env, simnet.nonmodular(4, 3), [Phase(None, 20)], rule=rule)
    whole = [np.vstack([w[0], b[0]]) for w, b in run.weights]
    for (layer, unit), rows in simnet.diagnose(run).units.groupby(["layer", "unit"]):
        cut = [matrix.copy() for matrix in whole]
        cut[layer][unit] = 0
        expected = np.subtract(*(reference.measures(env, reference.Net(), each, "margin") for each in (cut, whole)))
        np.testing.assert_allclose(rows["lesion_cost"], expected[:, 0], atol=1e-5)


def test_selectivity_of_units_built_to_code_one_feature(retina):
    env = curricula.Environment(np.hstack(list(retina.targets.values())), retina.targets)
    lower = np.zeros((1, 18, 3))
    lower[0, [0, 9, 1, 10], [0, 1, 2, 2]] = 2  # What alone, Where alone, and both equally
    weights = [(lower, np.zeros((1, 3))), (np.ones((1, 3, 18)), np.zeros((1, 18)))]
    found = simnet.diagnose(simnet.train(env, simnet.nonmodular(3), [Phase(None, 0)], weights=weights))
    np.testing.assert_allclose(found.units["task_selectivity"], [1, 0, 0, 1, 0.5, 0.5], atol=1e-5)


def test_selectivity_and_specialisation_are_high_only_when_learned_tasks_have_their_own_units(retina):
    def scores(architecture, plan):
        found = simnet.diagnose(simnet.train(retina, architecture, plan, replications=12)).summary()["mean"]
        return found[["selectivity", "specialisation"]].to_numpy()

    net = simnet.nonmodular(18)
    assert (scores(net, [Phase(None, 0)]) < 0.01).all()
    assert (scores(net, curricula.forgetting(["what", "where"], [100, 200])) < 0.2).all()
    assert (scores(net, [Phase()]) < 0.8).all() and (scores(simnet.modular(what=14, where=4), [Phase()]) > 0.9).all()


def test_tasks_that_rest_on_the_same_units_are_not_separate(retina):
    env = curricula.Environment(retina.inputs, dict.fromkeys("ab", retina.targets["where"]))
    lower, (w, b) = simnet.train(env, simnet.nonmodular(6), [Phase(None, 100)]).weights
    twins = [lower, (np.tile(w[..., :9], 2), np.tile(b[:, :9], 2))]
    found = simnet.diagnose(simnet.train(env, simnet.nonmodular(6), [Phase(None, 0)], weights=twins)).networks
    assert found["sse"][0] < 1 and found[["selectivity", "specialisation"]].to_numpy().max() < 1e-5


def test_of_very_many_pairs_of_features_a_fixed_number_is_crossed():
    grid = np.array(list(itertools.product((0, 1), repeat=11)))
    env = curricula.Environment(grid, {f"t{i}": column for i, column in enumerate(grid.T)})
    assert len(case.Probe(env, 2).crossed) == case.MOST_PAIRS


def test_what_does_not_apply_is_absent_with_a_reason(retina):
    found = simnet.diagnose(simnet.train(retina, simnet.nonmodular(18), [Phase(None, 2)]))
    assert "contexts" in found.absent["mie"]
    assert set(found.absent) | (set(found.networks) & set(d.NAMES)) == set(d.NAMES) and not set(found.absent) & set(
        found.networks
    )
    single = simnet.train(
        random_environment(np.random.default_rng(0), widths=[1], real=True), simnet.nonmodular(2), [Phase(None, 1)]
    )
    assert {"conflict", "cosine", "ct2", "sd", "selectivity"} <= set(simnet.diagnose(single).absent)


def test_measuring_never_changes_training_and_a_replay_finds_the_same(retina):
    plan = curricula.sequential(["what", "where"], 4)
    runs = [
        simnet.train(retina, simnet.nonmodular(18), plan, replications=5, record_every=2, keep_weights=keep)
        for keep in (False, True)
    ]
    assert runs[0].history.equals(runs[1].history)
    replayed, kept = (simnet.diagnose(run, along=True) for run in runs)
    assert replayed.history.equals(kept.history)
    np.testing.assert_allclose(
        kept.history.query("epoch == 8")[["ct2", "conflict"]], kept.networks[["ct2", "conflict"]]
    )
