"""Mixtures of experts, against autograd on the competitive loss as it is written down."""

import numpy as np
import pytest

import curricula
import simnet
from curricula import InputError, Phase
from tests.samples import random_environment

torch = pytest.importorskip("torch")


def by_autograd(env, layers, gate, competition, rate, steps):
    """Full batches of plain gradient descent. The experts have 3 hidden units, and none. Returns the answers too."""
    tensors = [[torch.tensor(each[0], dtype=torch.float64, requires_grad=True) for each in layer] for layer in layers]
    x = torch.tensor(np.tile(env.stimuli, (len(env.contexts), 1)), dtype=torch.float64)
    cue = torch.tensor(env.controls.repeat(len(env), axis=0), dtype=torch.float64)
    target = torch.tensor(np.concatenate([env.wanted(i) for i in range(len(env.contexts))]))

    def layer(index, below):
        return torch.sigmoid(torch.cat([below, cue], 1) @ tensors[index][0] + tensors[index][1])

    for step in range(steps + 1):
        answers = torch.stack([layer(1, layer(0, x)), layer(2, x)], 1)
        read = {"cue": cue, "input": x, "both": torch.cat([x, cue], 1)}[gate]
        shares = (read @ tensors[3][0] + (0 if gate == "cue" else tensors[3][1])).softmax(1)
        errors = 0.5 * (answers - target[:, None]).square().sum(2)
        loss = -(shares * torch.exp(-competition * errors)).sum(1).log().mean() / competition
        used = [each for pair in tensors for each in pair if each.numel()]
        for each, gradient in zip(used, torch.autograd.grad(loss, used)) if step < steps else ():
            each.data -= rate * gradient
    return tensors, (answers * shares[..., None]).sum(1).detach().numpy()


@pytest.mark.parametrize(("cued", "gate"), [(True, "cue"), (True, "input"), (True, "both"), (False, "input")])
def test_steps_follow_the_gradient_of_the_competitive_loss(cued, gate):
    env = curricula.dimensions(2, 1) if cued else random_environment(np.random.default_rng(0))
    rule = simnet.Backprop(2, 0, batch=len(env) * len(env.contexts), targets="plain", spread=1, scale=False)
    run = simnet.train(env, simnet.Experts([3, 0], gate=gate, competition=3), [Phase(None, 8)], rule=rule)
    expected, answers = by_autograd(env, run.at(epoch=0).weights, gate, 3, rate=2, steps=8)
    for ours, theirs in zip(run.weights, expected):
        for one, other in zip(ours, theirs):
            np.testing.assert_allclose(one[0], other.detach(), atol=2e-5)
    assert np.abs(run.weights[-1][0]).max() > 0.01
    ours = [run.networks.outputs(env.inputs, context=tasks if cued else None)[0] for tasks in env.contexts]
    np.testing.assert_allclose(np.concatenate(ours), answers, atol=2e-5)


def test_one_expert_is_a_plain_network(retina):
    rule, plan = simnet.Backprop(0.4, batch=9, l2=1e-4), curricula.forgetting(["what", "where"], 3)
    one, plain = (simnet.train(retina, net, plan, rule=rule) for net in (simnet.Experts([5]), simnet.nonmodular(5)))
    np.testing.assert_allclose(one.final["sse"], plain.final["sse"], rtol=1e-4)


def test_they_are_saved_extended_and_diagnosed(tmp_path):
    env, net = curricula.cued_what_where(), simnet.Experts([4, 0, 2], activation="tanh")
    options = {"rule": simnet.Adam(replay=20, batch=27, contexts="each"), "replications": 3}
    whole = simnet.train(env, net, [Phase("what>left", 2), Phase("where>left", 2)], **options)
    whole.save(tmp_path / "experts.npz")
    gates = simnet.load(tmp_path / "experts.npz").gates(env.inputs, context=["what>left"])
    assert gates.shape == (3, 81, 3) and np.allclose(gates.sum(2), 1) and np.ptp(gates) > 0
    parts = simnet.train(env, net, [Phase("what>left", 2)], **options).extend([Phase("where>left", 2)])
    assert parts.final.equals(whole.final)
    assert simnet.diagnose(whole).networks[["ct2", "sd", "vh"]].notna().all(axis=None)


def test_a_trials_response_is_the_mixtures(retina):
    rule = simnet.Backprop(0, batch=81, shuffle=False)
    run = simnet.train(retina, simnet.Experts([4, 0]), [Phase(None, 1)], rule=rule)
    np.testing.assert_allclose(np.reshape(run.responses, (81, 18)), run.networks.outputs(retina.inputs)[0], atol=1e-6)


def test_mistakes_are_named(retina):
    with pytest.raises(InputError, match="no cues"):
        simnet.train(retina, simnet.Experts([2, 2], gate="cue"), [Phase(None, 1)], rule=simnet.Adam())
    with pytest.raises(InputError, match="must list each one's hidden units"):
        simnet.Experts(3)
    with pytest.raises(InputError, match="have a gate"):
        simnet.train(retina, simnet.nonmodular(2), [Phase(None, 1)]).networks.gates(retina.inputs)
