"""Going on from earlier networks, and asking them about new patterns."""

import numpy as np
import pandas as pd
import pytest

import curricula
import simnet
from curricula import Environment, InputError, Phase, Units
from simnet import Backprop

NET, STILL = simnet.nonmodular(18), Backprop(0)


@pytest.mark.parametrize("engine", ["numba", "torch"])
def test_a_later_call_draws_the_orders_that_one_call_would(retina, tmp_path, engine):
    if engine == "torch":
        pytest.importorskip("torch")
    options = {"rule": Backprop(0.4, momentum=0), "engine": engine, "device": "cpu"}
    first, whole = (simnet.train(retina, NET, [Phase(None, n)], replications=2, **options) for n in (2, 4))
    first.save(tmp_path / "a.npz")
    for start in (first, first.weights, simnet.load(tmp_path / "a.npz")):
        second = simnet.train(retina, NET, [Phase(None, 2)], weights=start, **options)
        assert np.array_equal(second.outcome.weights, whole.outcome.weights)


@pytest.mark.parametrize("form", [lambda weights: weights, list], ids=["weights", "plain arrays"])
def test_a_hundred_calls_learn_as_one_does(retina, form):
    run, whole = (simnet.train(retina, NET, [Phase(None, n)], replications=100, record_every=None) for n in (1, 100))
    for _ in range(99):
        run = simnet.train(retina, NET, [Phase(None, 1)], weights=form(run.weights), record_every=None)
    assert run.summary()["sse"].sum() == pytest.approx(whole.summary()["sse"].sum(), abs=0.4)


def test_a_later_call_draws_fresh_noise():
    env, rule = Environment([[1.0]], {"y": [0.5]}), Backprop(0.1, 0, noise=1)
    runs = [simnet.train(env, NET, [Phase(None, n)], rule=STILL) for n in (1, 2)]  # the same weights, at two ages
    one, other = (simnet.train(env, NET, [Phase(None, 1)], rule=rule, weights=run.weights) for run in runs)
    assert np.array_equal(runs[0].outputs(), runs[1].outputs()) and not np.array_equal(one.outputs(), other.outputs())


def test_ewc_that_would_protect_nothing_is_refused(retina):
    first = simnet.train(retina, NET, [Phase("what", 5)])
    with pytest.raises(InputError, match="ewc cannot protect"):
        simnet.train(retina, NET, [Phase("where", 5)], rule=Backprop(ewc=1), weights=first.weights)
    with pytest.raises(InputError, match="first phase alone"):
        simnet.train(retina, NET, [Phase("what", 5, learning={"ewc": 1}), Phase("where", 5)])


def test_other_patterns_get_the_same_answers_whatever_their_range():
    x = np.linspace(10, 30, 21)
    run = simnet.train(Environment(x, {"y": x**2}), NET, [Phase(None, 50)])
    part = Environment(x[:8], {"y": x[:8] ** 2})
    again = simnet.train(part, NET, [Phase(None, 1)], rule=STILL, weights=run.weights)
    assert np.array_equal(again.outputs(), run.outputs(x[:8, None]))
    edited = run.weights
    edited[1] = (edited[1][0] * 0, edited[1][1] * 0)
    np.testing.assert_allclose(simnet.train(part, NET, [Phase(None, 0)], weights=edited).outputs(), 500, rtol=1e-5)
    plain = simnet.train(run.env, NET, [Phase(None, 0)], weights=list(run.weights))
    np.testing.assert_allclose(plain.outputs(), run.outputs(), rtol=1e-5)
    with pytest.raises(InputError, match="another range of targets"):
        simnet.train(Environment(x, {"y": x**3}), NET, [Phase(None, 1)], weights=run.weights)


def test_networks_whose_units_would_mean_something_else_are_refused(retina):
    run = simnet.train(retina, NET, [Phase(None, 1)], rule=Backprop(clip=0.1))
    with pytest.raises(InputError, match=r"clip = 0\.1"):
        simnet.train(retina, NET, [Phase(None, 1)], weights=run.weights)
    with pytest.raises(InputError, match="connections that this architecture lacks"):
        simnet.train(retina, simnet.modular(what=14, where=4), [Phase(None, 1)], rule=run.rule, weights=run.weights)
    swapped = Environment(retina.inputs, dict(reversed(retina.targets.items())))
    with pytest.raises(InputError, match="outputs of 'where'"):
        simnet.train(swapped, NET, [Phase(None, 1)], rule=run.rule, weights=run.weights)


def test_a_lesion_lasts_through_later_calls(retina):
    run = simnet.train(retina, NET, [Phase(None, 1, lesion=Units(1, [2]))])
    for _ in range(2):
        run = simnet.train(retina, NET, [Phase(None, 2)], weights=run.weights)
        assert not run.hidden()[..., 2].any() and run.hidden()[..., 3].all()


def test_a_frames_columns_are_taken_by_name(tmp_path):
    frame = pd.DataFrame({"a": [0.0, 5, 9], "b": [1.0, 0, 4], "colour": ["Red", "Blue", "Red"], "y": [0, 1, 1]})
    read = curricula.read_patterns(frame, inputs=["a", "b", "colour"], tasks={"y": "y"})
    for env in (Environment(frame[["a", "b"]], {"y": frame["y"]}), read):
        (run := simnet.train(env, NET, [Phase(None, 9)])).save(tmp_path / "a.npz")
        assert np.array_equal(simnet.load(tmp_path / "a.npz").outputs(frame.iloc[:, ::-1]), run.outputs())
        np.testing.assert_allclose(run.outputs(frame.iloc[1, ::-1]), run.outputs()[:, 1:2], rtol=1e-5)
        with pytest.raises(InputError, match="no column 'a'"):
            run.outputs(frame[["b", "y"]])
    with pytest.raises(InputError, match="'green'"):
        run.outputs(frame.assign(colour="green"))


@pytest.mark.parametrize("engine", ["numba", "torch"])
def test_an_extended_run_and_a_run_at_an_earlier_time_have_the_bits_of_single_calls(retina, engine):
    if engine == "torch":
        pytest.importorskip("torch")
    first, later = (
        Phase("where", 9, until_sse=6),
        Phase("what", 3, learning={"ewc": 1, "loss": "cross-entropy"}, add_units=2),
    )

    def train(*phases):
        return simnet.train(retina, NET, phases, replications=3, first=2, engine=engine, device="cpu")

    whole = train(first, later)
    extended = train(first).extend([later])
    assert extended.history.equals(whole.history) and np.array_equal(extended.outcome.weights, whole.outcome.weights)
    for moment, rows in (({"epoch": 0}, "epoch == 0"), ({"epoch": 4}, "epoch <= 4"), ({"phase": 1}, "phase <= 1")):
        then = whole.at(**moment)
        assert then.history.equals(whole.history.query(rows).reset_index(drop=True))
        np.testing.assert_allclose(
            then.networks.measure(retina, "margin")[..., 0].ravel(), then.final["sse"], rtol=1e-4
        )
        assert len(simnet.diagnose(then).networks) == 3
    assert whole.at(phase=1).extend(later).history.equals(whole.history)
