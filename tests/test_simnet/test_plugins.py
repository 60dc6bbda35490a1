"""A user's own parts, from Python."""

import numpy as np
import pytest

import curricula
import evolve
import simnet
from curricula import Environment, InputError, Phase
from simnet import plugins
from simnet.model.activations import ACTIVATIONS
from tests import lab

NET = simnet.nonmodular(18)


def test_a_measure_is_taken_at_every_record_and_a_diagnostic_on_request(retina):
    run = simnet.train(retina, NET, [Phase(None, 4)], replications=3, measures=[lab.bias])
    for epoch in (2, 4):
        expected = (run.at(epoch=epoch).outputs(task="where") - retina.targets["where"]).mean((1, 2))
        np.testing.assert_allclose(
            run.history.query("task == 'where' and epoch == @epoch")["bias"], expected, atol=1e-6
        )
    found = simnet.diagnose(run, ["liveliness"], along=True)
    np.testing.assert_allclose(found.networks["liveliness"], run.hidden().mean((1, 2)), rtol=1e-5)
    assert found.history["liveliness"].notna().sum() == 15 and "liveliness" not in simnet.diagnose(run).networks


def test_evolution_takes_any_parts_and_any_fitness(retina):
    options = {"curriculum": [Phase(None, 3)], "population": 20, "generations": 12}
    net, rule = (
        simnet.nonmodular(8, activation="softsign", output="softmax"),
        simnet.Adam(loss="cross-entropy", batch=9),
    )
    course = evolve.run(retina, evolve.Search(architecture=net, rule=rule, fitness="accuracy", **options))
    assert (
        course.final["fitness"][0] == pytest.approx(1 - course.final["accuracy"][0])
        and course.final["accuracy"][0] > 0.3
    )
    thrifty = evolve.run(retina, evolve.Search(fitness="thrifty", **options)).generations["units_shared"]
    assert thrifty.iloc[-1] < thrifty.iloc[0] / 2


def test_a_remedy_can_move_weights_after_a_step_and_have_settings(retina):
    @plugins.regulariser(name="capped")
    class Capped:
        def after_step(self, w, ops, cap=1.0):
            w.value = ops.where(w.strength > 0, ops.clip(w.value, -cap, cap), w.value)

    run = simnet.train(retina, NET, [Phase(None, 9)], rule=simnet.Backprop(capped=1, cap=0.5))
    assert np.abs(run.outcome.weights).max() == 0.5


def test_saved_networks_keep_a_users_activation_without_its_code(retina, tmp_path, monkeypatch):
    run = simnet.train(
        retina, simnet.nonmodular(5, activation=lab.softsign, output="softmax", late_inputs={2: 3}), [Phase(None, 2)]
    )
    run.save(tmp_path / "a.npz")
    monkeypatch.delitem(ACTIVATIONS.parts, "softsign")
    loaded = simnet.load(tmp_path / "a.npz")
    assert np.array_equal(loaded.outputs(retina.inputs), run.outputs()) and loaded.model == run.networks.model


def test_a_part_that_is_redefined_leaves_earlier_runs_alone_and_is_compiled_afresh(retina):
    runs = []
    for gain in (1.0, 2.0):

        @plugins.activation
        def changing(x, ops, gain=gain):
            return ops.tanh(gain * x)

        runs.append(simnet.train(retina, simnet.nonmodular(3, activation="changing"), [Phase(None, 0)]))
    del ACTIVATIONS.parts["changing"]
    for run in runs:
        np.testing.assert_allclose(run.networks.measure(retina, "margin")[0, :, 0], run.final["sse"], rtol=1e-5)
    assert not runs[0].final.equals(runs[1].final)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def broken(:", "line 2: "),
        ("import nothing_of_the_kind", "line 2: ModuleNotFoundError"),
        ("@plugins.activation\ndef f(x, ops):\n    return x if x > 0 else 0", "line 4: a formula cannot use if"),
        ("@plugins.activation\ndef f(x, ops):\n    return ops.erf(x)", "line 4: AttributeError"),
        ("@plugins.activation\ndef f(x, ops):\n    x + 1", "line 2: .*not on None"),
        ("@plugins.activation\ndef relu(x, ops):\n    return x", "line 2: the name 'relu' is built in"),
        ("@plugins.rule\ndef f(w, ops):\n    w.trace = 1\n    return w.trace", "line 4: .*declare it in state"),
        ("@plugins.rule\ndef f(w, ops):\n    return w.gradeint", "line 4: .*did you mean 'gradient'"),
    ],
)
def test_a_broken_plug_in_names_its_file_and_line(tmp_path, source, words):
    (tmp_path / "mine.py").write_text(f"from simnet import plugins\n{source}\n")
    with pytest.raises(InputError, match=rf"^\S*mine\.py, {words}"):
        plugins.load(tmp_path / "mine.py")


def test_a_measure_that_fails_in_a_run_names_its_file_and_line(retina):
    @plugins.measure
    def shapeless(outputs, targets):
        return outputs

    with pytest.raises(InputError, match=r"test_plugins\.py, line \d+: shapeless must return one number"):
        simnet.train(retina, NET, [Phase(None, 1)], measures="shapeless")


def test_a_module_learns_as_the_dense_network_that_it_copies(retina):
    nn = pytest.importorskip("torch").nn

    def make(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, 7), nn.Tanh(), nn.Linear(7, outputs))

    plan, rule = curricula.sequential(["what", "where"], 2), simnet.Adam(batch=16, loss="cross-entropy")
    start = simnet.train(
        retina, simnet.Module(make, "softmax"), [Phase(None, 0)], rule=rule, replications=2, device="cpu"
    )
    own = simnet.train(retina, simnet.Module(make, "softmax"), plan, rule=rule, replications=2, device="cpu")
    net, weights = simnet.nonmodular(7, activation="tanh", output="softmax"), start.weights
    twin = simnet.train(retina, net, [Phase(None, 0)], rule=rule, replications=2).weights
    twin[:] = [(w.mT, b) for w, b in weights]
    dense = simnet.train(retina, net, plan, rule=rule, weights=twin)
    np.testing.assert_allclose(own.outputs(), dense.outputs(), atol=1e-4)
    ours, theirs = (
        simnet.diagnose(each).networks[["accuracy", "r2", "vh", "ct2", "forward_transfer"]] for each in (own, dense)
    )
    np.testing.assert_allclose(ours, theirs, rtol=2e-3)


def test_a_recurrent_module_learns_sequences_and_can_be_saved(tmp_path):
    pytest.importorskip("torch")
    sequences = np.random.default_rng(0).choice([0.0, 1.0], (64, 5, 2))
    env = Environment(sequences, {"first": sequences[:, 0, 0], "last": sequences[:, -1, 1]})
    rule = simnet.Adam(0.05, batch=32, loss="cross-entropy")
    run = simnet.train(
        env, simnet.Module("recurrent", hidden=8), [Phase(None, 200, until_accuracy=1)], rule=rule, device="cpu"
    )
    run.save(tmp_path / "a.npz")
    assert run.phases["reached"].all() and run.hidden().shape == (1, 64, 8)
    assert np.array_equal(simnet.load(tmp_path / "a.npz").outputs(sequences), run.outputs())


def test_a_module_with_dropout_and_batch_norm_depends_on_its_replication_alone():
    torch = pytest.importorskip("torch")
    nn, before = torch.nn, torch.get_rng_state()
    net = simnet.Module(
        lambda i, o: nn.Sequential(nn.Linear(i, 6), nn.BatchNorm1d(6), nn.Dropout(0.3), nn.Linear(6, o))
    )
    options = {"rule": simnet.Backprop(0.1, batch=27, l2=0.1), "device": "cpu"}
    crowd = simnet.train(curricula.cued_what_where(), net, [Phase(None, 2)], replications=4, **options)
    alone = simnet.train(curricula.cued_what_where(), net, [Phase(None, 2)], first=3, **options)
    assert np.array_equal(crowd.outcome.weights[3], alone.outcome.weights[0]) and torch.equal(
        before, torch.get_rng_state()
    )
    assert crowd.weights[-2][0].all()  # the running means have moved
