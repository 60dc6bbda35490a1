"""Every part, freely combined, on both engines."""

import importlib.util

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import accuracy_score

import curricula
import simnet
from curricula import Environment, InputError, Phase
from simnet import Backprop, plugins
from simnet.formulas import NUMPY
from simnet.learning.losses import LOSSES
from simnet.learning.optimisers import OPTIMISERS
from simnet.learning.remedy import REMEDIES
from simnet.model.activations import ACTIVATIONS
from tests import descriptions
from tests.samples import random_environment
from tests.twin import check

ENGINES = [
    "numba",
    pytest.param("torch", marks=pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")),
]
NET = simnet.nonmodular(18)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("seed", range(36))
def test_random_combinations_follow_the_twin(seed, engine):
    description = descriptions.draw(seed)
    check(*description, descriptions.surgery(*description), count=2, engine=engine, device="cpu")


@pytest.mark.parametrize("activation", list(ACTIVATIONS.parts))
def test_ewc_in_batches_follows_the_twin_under_every_activation(activation):
    pytest.importorskip("torch")
    env, plan = random_environment(np.random.default_rng(0)), [Phase("t0", 2), Phase("t1", 2)]
    check(
        env,
        simnet.nonmodular(4, 3, activation=activation),
        plan,
        Backprop(0.05, batch=4, ewc=1),
        engine="torch",
        device="cpu",
    )


def every_part():
    """Each registered part by itself, with the setting that turns it on."""
    yield from ({"activation": name} for name in ACTIVATIONS.parts)
    yield from ({"loss": name} for name in LOSSES.parts)
    yield from ({"method": name} for name in OPTIMISERS.parts)
    yield from ({name: 0.5} for name in REMEDIES.parts)


@pytest.mark.parametrize("part", list(every_part()), ids=str)
def test_every_registered_part_acts_and_acts_alike_on_both_engines(part):
    pytest.importorskip("torch")
    env, plan = random_environment(np.random.default_rng(0)), [Phase("t0", 4), Phase("t1", 4)]

    def weights(engine, activation="logistic", **settings):
        net, rule = simnet.nonmodular(5, activation=activation), simnet.rule(rate=0.03, **settings)
        return simnet.train(env, net, plan, rule=rule, replications=2, engine=engine, device="cpu").outcome.weights

    np.testing.assert_allclose(weights("numba", **part), weights("torch", **part), atol=2e-4)
    usual = set(part.values()) <= {"logistic", "squared", "backprop"}
    assert np.array_equal(weights("numba", **part), weights("numba")) == usual


@pytest.mark.parametrize("seed", [1, 3, 12, 14, 16, 20])
def test_a_replication_has_the_same_bits_alone_and_in_a_crowd_that_keeps_other_time(seed):
    env, net, plan, rule = descriptions.draw(seed)
    tasks = env.tasks[:1]
    plan = [
        Phase(tasks, 9, until_sse=0.9 * simnet.train(env, net, [Phase(tasks, 0)], rule=rule).phases["sse"][0]),
        *plan,
    ]
    crowd = simnet.train(env, net, plan, rule=rule, replications=70)
    alone = simnet.train(env, net, plan, rule=rule, first=69)
    assert np.array_equal(alone.outcome.weights[0], crowd.outcome.weights[69])


def test_the_kernels_functions_and_their_slopes_match_numpy_and_scipy():
    @plugins.activation
    def medley(x, ops):
        return (
            ops.log(1 + x**2)
            + ops.tanh(x) * ops.cos(x)
            + ops.softplus(-x) ** 1.5
            + ops.sin(x) / 2**x
            + ops.clip(x, -1, 2)
        )

    def expected(x):
        return np.log1p(x**2) + np.tanh(x) * np.cos(x) + np.log1p(np.exp(-x)) ** 1.5 + np.sin(x) / 2**x + x.clip(-1, 2)

    x = np.linspace(-2.9, 2.9, 100)
    np.testing.assert_allclose(
        ACTIVATIONS["medley"].slope(NUMPY, x=x), (expected(x + 1e-6) - expected(x - 1e-6)) / 2e-6, atol=1e-5
    )
    unit = [(np.ones((1, 1, 1)), np.zeros((1, 1)))] * 2
    net = simnet.nonmodular(1, activation="medley", output="linear")
    run = simnet.train(Environment(x, {"y": expected(x)}), net, [Phase(None, 0)], rule=Backprop(0), weights=unit)
    assert run.final["mae"][0] < 1e-5
    del ACTIVATIONS.parts["medley"]


def test_tiny_weights_keep_their_digits_through_tanh():
    env, rule = Environment([[1.0]], {"y": [0.0]}), Backprop(0, init=simnet.Normal(1e-5, 1, biases=0))
    run = simnet.train(env, simnet.nonmodular(1, activation="tanh", output="linear"), [Phase(None, 0)], rule=rule)
    assert run.final["mae"][0] == pytest.approx(abs(run.weights[0][0].item() * run.weights[1][0].item()), rel=1e-5)


def test_initial_weights_and_biases_by_layer(retina):
    def start(init, **options):
        return simnet.train(
            retina, simnet.nonmodular(40, **options), [Phase(None, 0)], rule=Backprop(init=init), replications=20
        ).weights

    for (w, _), sd in zip(start(simnet.Normal(0.001, 0.1)), (0.001, 0.1)):
        assert stats.kstest(w.ravel(), "norm", (0, sd)).pvalue > 0.001
    (w, b), (v, c) = start(simnet.Uniform(0.5, 2, biases=1), biases=[False, True])
    assert stats.kstest(v.ravel(), "uniform", (-2, 4)).pvalue > 0.001 and np.abs(w).max() == pytest.approx(
        0.5, abs=0.01
    )
    assert not b.any() and (c == 1).all()
    trained = simnet.train(retina, simnet.nonmodular(9, biases=[-2, True]), [Phase(None, 3)]).weights
    assert (trained[0][1] == -2).all() and len(np.unique(trained[1][1])) == 18


def test_a_relation_enters_at_the_second_layer():
    frame = {
        "item": list("aabbcc"),
        "relation": ["is", "can"] * 3,
        "size": [10, 20, 30, 40, 50, 60.5],
        "y": list("pqrstu"),
    }
    env = curricula.read_patterns(pd.DataFrame(frame), inputs=["item", "relation", "size"], tasks={"y": "y"})
    run = simnet.train(env, simnet.nonmodular(4, 5, late_inputs={2: ["relation", "size"]}), [Phase(None, 30)])
    first, second = run.hidden(layer=1)[0], run.hidden(layer=2)[0]
    assert np.array_equal(first[0], first[1]) and not np.array_equal(second[0], second[1])
    w, b = run.weights[1]
    np.testing.assert_allclose(second, special.expit(np.hstack([first, env.inputs[:, 3:]]) @ w[0] + b[0]), atol=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
def test_accuracy_matches_scikit_learn_and_ends_a_phase(retina, engine):
    env = Environment(
        retina.inputs, {"where": retina.targets["where"], "edges": retina.inputs[:, :3], "sum": retina.inputs.mean(1)}
    )
    plan = [Phase(["where", "edges"], 50, until_accuracy=0.95)]
    run = simnet.train(env, NET, plan, replications=2, engine=engine, device="cpu")
    where, edges, real = run.final.query("replication == 1")["accuracy"]
    assert where == pytest.approx(
        accuracy_score(env.targets["where"].argmax(1), run.outputs(task="where")[1].argmax(1))
    )
    assert edges == pytest.approx(
        accuracy_score(env.targets["edges"].ravel(), run.outputs(task="edges")[1].ravel() > 0.5)
    )
    course = run.history.query("replication == 1").groupby("epoch")["accuracy"].mean()
    assert np.isnan(real) and course.iloc[-1] >= 0.95 > course.iloc[:-1].max() and run.phases["reached"].all()


def test_forgetting_in_accuracy_and_the_table_of_items(retina):
    run = simnet.train(retina, NET, curricula.forgetting(["what", "where"], 60), replications=2)
    what = run.ends.query("task == 'what'").pivot(index="replication", columns="phase", values="accuracy")
    np.testing.assert_allclose(simnet.diagnose(run).networks["accuracy_forgetting"], what[1] - what[2], atol=1e-6)
    items = run.items.query("task == 'where'")
    assert np.array_equal(items["output"], run.outputs(task="where").ravel())
    assert np.array_equal(items.query("replication == 1 and item == 5")["target"], retina.targets["where"][5])


@pytest.mark.parametrize("output", ["linear", "softmax"])
@pytest.mark.parametrize("activation", ["logistic", "tanh", "relu"])
def test_default_rates_suit_other_units(retina, activation, output):
    run = simnet.train(retina, simnet.nonmodular(40, activation=activation, output=output), [Phase()], replications=4)
    assert run.summary()["accuracy"]["where"] > 0.95 and not run.final["at_chance"].any()


@pytest.mark.parametrize(
    ("architecture", "rule", "words"),
    [
        ({"output": "linear"}, {"loss": "cross-entropy"}, "needs logistic or softmax"),
        ({"output": "softmax"}, {}, "sum to 1"),
        ({"output": "linear", "activation": "relu"}, {"clip": 0.1}, "clip needs units with bounds"),
        ({"activation": "rleu"}, {}, "did you mean 'relu'"),
        ({"bias": False}, {}, "did you mean 'biases'"),
        ({"biases": [True] * 3}, {}, "biases lists 3 layers"),
        ({"late_inputs": {2: [9]}}, {}, "at most 4"),
        ({}, {"init": simnet.Normal(1, 2, 3)}, "init lists 3 layers"),
        ({}, {"method": "oja", "batch": 2}, "needs batch = 1"),
        ({}, {"method": "oja", "etta": 2}, "did you mean 'eta'"),
    ],
)
def test_what_cannot_be_combined_is_named(architecture, rule, words):
    with pytest.raises(InputError, match=words):
        net = simnet.nonmodular(3, **architecture)
        simnet.train(random_environment(np.random.default_rng(0)), net, [Phase()], rule=simnet.rule(**rule))
