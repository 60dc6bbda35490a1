import numpy as np
import pytest

import curricula
import simnet
from curricula import Phase
from simnet.diagnostics import NAMES
from simnet.runtime import streams
from tests import reference
from tests.samples import DEVICES

torch = pytest.importorskip("torch")
from simnet.engines.torch import learner  # noqa: E402
from simnet.model.stacks import pooling  # noqa: E402
from tests.benchmarks import plain_torch  # noqa: E402

ELU = simnet.nonmodular([6] * 4, activation="elu", control_biases=True)


def train_plainly(env, model, key, l2, contexts):
    """An ordinary loop in float64, on the batches that the engine's key gives."""
    order = [
        row
        for _, row, _ in reference.lessons(
            curricula.Environment(env.inputs, {"t": env.inputs}), Phase(), key, 0, 0, True
        )
    ]
    optimiser = torch.optim.Adam([p for p in model.double().parameters() if p.requires_grad], lr=0.01, weight_decay=l2)
    shown = np.repeat(np.arange(contexts), 96 // contexts)
    for rows in np.resize(order, (-(-len(order) // 96), 96)):
        target = np.array([reference.target_of(env, env.contexts[c], row, ())[0] for c, row in zip(shown, rows)])
        outputs = model(torch.tensor(env.inputs[rows]).double(), torch.tensor(env.controls[shown]).double())
        optimiser.zero_grad()
        torch.nn.functional.smooth_l1_loss(outputs, torch.tensor(target)).backward()
        optimiser.step()
    return model


def assert_same_answers(run, k, model, env):
    for context, control in zip(env.contexts, env.controls):
        expected = model(torch.tensor(env.test.inputs[:9]).double(), torch.tensor(control).double().expand(9, -1))
        np.testing.assert_allclose(run.outputs(env.test.inputs[:9], context=context)[k], expected.detach(), atol=3e-4)


def fill(module, weights, biases):
    module.weight.data, module.bias.data = torch.tensor(weights.copy()), torch.tensor(biases.copy())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("arity", "l2"), [(1, 5e-4), (2, 0)])
def test_stacked_classifiers_match_plain_modules_trained_alone(digits, device, arity, l2):
    env, rule = curricula.parity_magnitude(folder=digits), simnet.Adam(l2=l2)
    start = simnet.train(env, ELU, [Phase(None, 0)], rule=rule, replications=3, device=device)
    run = simnet.train(env, ELU, [Phase(None, 1, arity=arity)], rule=rule, weights=start.weights, device=device)
    for k, key in enumerate(streams.keys(0, range(3))):
        model = plain_torch.Classifier(6, env.n_inputs)
        for layer, control, (w, b) in zip(model.layers, model.controls, start.weights):
            fill(layer, w[k, :-4].T, b[k])
            fill(control, w[k, -4:].T, b[k] * 0)
        assert_same_answers(run, k, train_plainly(env, model, key, l2, 2 + 2 * arity), env)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("stack", "cached"), [(1, 5000), (2, 10**9)])
def test_autoencoders_match_plain_convolutions_trained_alone(digits, monkeypatch, device, stack, cached):
    monkeypatch.setattr(simnet.engines.torch, "stack_size", lambda *_: stack)
    monkeypatch.setattr(learner, "CACHED", cached)
    env, net, rule = curricula.image_routing(folder=digits), simnet.Autoencoder(3), simnet.Adam(l2=1e-5)
    start = simnet.train(env, net, [Phase(None, 0)], rule=rule, replications=2, device=device)
    run = simnet.train(env, net, [Phase(None, 1)], rule=rule, replications=2, device=device)
    for k, key in enumerate(streams.keys(0, range(2))):
        model, layers = plain_torch.Autoencoder(3, side=8), [(w[k], b[k]) for w, b in start.weights]
        for i, conv in enumerate(model.first):
            fill(conv, *(each[3 * i : 3 * i + 3] for each in layers[0]))
        for module, layer in zip((model.second, model.third, model.fourth), layers[1:]):
            fill(module, *layer)
        # The control maps of the last two layers list their pixels by their place within 2×2 blocks.
        orders = [np.arange(48), np.arange(16), np.arange(48).reshape(3, 2, 2, 2, 2).transpose(0, 3, 1, 4, 2)]
        orders.append(np.arange(128).reshape(2, 2, 2, 2, 2, 2, 2).transpose(0, 5, 3, 1, 6, 4, 2))
        for control, (w, b), order in zip(model.controls, layers[4:], orders):
            fill(control, w.T[order.ravel()], b[order.ravel()])
        assert_same_answers(run, k, train_plainly(env, model, key, 1e-5, 6), env)


def test_the_fused_pool_matches_the_plain_one_that_a_gpu_runs():
    generator = torch.Generator().manual_seed(0)
    kernels, patches, sent = (
        torch.randn(shape, generator=generator) for shape in [(2, 3, 3, 3), (2, 16, 700), (2, 3, 700)]
    )
    fused, plain = (pool(kernels.requires_grad_(), patches) for pool in (pooling.pooled_product, pooling.plain))
    torch.testing.assert_close(fused, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, kernels, sent) for each in (fused, plain)), atol=1e-4, rtol=1e-4
    )


def test_initial_weights_have_the_ranges_of_pytorchs_layers(digits):
    env, model = curricula.image_routing(folder=digits), plain_torch.Autoencoder(30, side=8)
    ours = simnet.train(env, simnet.Autoencoder(30), [Phase(None, 0)], rule=simnet.Adam(), device="cpu").weights
    for (w, _), module in zip(ours, (model.first[0], model.second, model.third, model.fourth, *model.controls)):
        assert np.abs(w).max() == pytest.approx(module.weight.abs().max().item(), rel=0.15)


def test_the_same_weights_give_the_same_diagnostics_through_either_engine():
    env, net, plan = curricula.dimensions(2, 2), simnet.nonmodular(8), [Phase(None, 3, arity=1)]
    runs = [simnet.train(env, net, plan, replications=2, engine=engine, device="cpu") for engine in ("numba", "torch")]
    one, other = (simnet.diagnose(run).networks.drop(columns="status") for run in runs)
    assert list(one) == list(other) and len(set(one) & set(NAMES)) > 10
    np.testing.assert_allclose(one.to_numpy(float), other.to_numpy(float), rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_an_untaught_module_stands_still_even_under_l2(digits, device):
    env, net = (
        curricula.parity_magnitude(False, folder=digits),
        simnet.modular(parity=[4, 3], magnitude=[4, 3], activation="elu"),
    )
    run = simnet.train(
        env,
        net,
        curricula.forgetting(["parity", "magnitude"], 8),
        rule=simnet.Adam(l2=1e-3),
        replications=2,
        engine="torch",
        device=device,
    )
    found = simnet.diagnose(run)
    assert (found.tasks.query("task == 'parity'")["forgetting"] == 0).all() and (found.networks["conflict"] == 0).all()
    assert not run.weights[1][0][:, :4, 3:].any()
    assert (run.final["sse"] < run.history.query("epoch == 0")["sse"].to_numpy() / 2).all()


def test_recording_changes_neither_training_nor_torchs_state(digits):
    env, before = curricula.parity_magnitude(folder=digits), (torch.get_rng_state(), torch.get_num_threads())
    runs = [
        simnet.train(env, ELU, [Phase(None, 2)], rule=simnet.Adam(), record_every=every, device="cpu")
        for every in (None, 0.25)
    ]
    assert np.array_equal(runs[0].outcome.weights, runs[1].outcome.weights)
    assert simnet.diagnose(runs[1], ["ct2"], along=True).history["epoch"].tolist() == [i / 4 for i in range(9)]
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == torch.get_num_threads()


def test_divergence_and_saving(digits, tmp_path):
    env = curricula.image_routing(folder=digits)
    run = simnet.train(env, simnet.Autoencoder(2), [Phase(None, 1)], rule=simnet.Adam(), device="cpu")
    run.save(tmp_path / "a.npz")
    np.testing.assert_allclose(
        simnet.load(tmp_path / "a.npz").outputs(env.inputs[:3], "first>left"),
        run.outputs(env.inputs[:3], "first>left"),
        atol=1e-5,
    )
    assert "conflict" in simnet.diagnose(run).absent
    wild = simnet.train(env, simnet.Autoencoder(2), [Phase(None, 1)] * 2, rule=simnet.Adam(1e9), device="cpu")
    assert (wild.final["status"] == "diverged").all() and wild.final["sse"].isna().all()


@pytest.mark.parametrize("device", DEVICES)
def test_on_real_digits_serial_training_gives_more_crosstalk(real_mnist, device):
    env, net = curricula.parity_magnitude(), simnet.nonmodular([100] * 4, activation="elu", control_biases=True)
    runs = (
        simnet.train(env, net, [Phase(None, 1, arity=a)], rule=simnet.Adam(l2=5e-4), replications=2, device=device)
        for a in (1, 2)
    )
    serial, parallel = (simnet.diagnose(run, ["ct2", "sd", "loss_2task", "mie"]).summary()["mean"] for run in runs)
    assert len(env) == 48_128
    assert (
        all(serial[name] > 1.5 * parallel[name] for name in ("ct2", "sd", "loss_2task"))
        and serial["mie"] < parallel["mie"] / 2
    )
