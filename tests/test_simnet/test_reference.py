"""The reference is what the engines are held to, so it is checked first."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import curricula
import simnet
from tests import descriptions, reference
from tests.twin import net_of


@pytest.mark.parametrize("seed", range(36))
def test_the_twin_learns_as_autograd_and_pytorchs_optimisers_do(seed):
    torch = pytest.importorskip("torch")
    F, rng = torch.nn.functional, np.random.default_rng(seed)
    activation, output = descriptions.UNITS[seed % 6], ("logistic", "linear", "softmax")[seed // 6 % 3]
    env = descriptions.environment(rng, output, 11, 5)
    net = simnet.nonmodular(4, 3, activation=activation, output=output, late_inputs={2: [1]})
    loss = descriptions.pick(rng, "squared", "smooth-l1", "log_cosh", *["cross-entropy"] * 2 * (output != "linear"))
    settings = {
        "loss": loss,
        "targets": "plain",
        "batch": 4,
        "l2": 0.01,
        "shuffle": False,
        "init": None,
        "scale": False,
    }
    rule, plan = simnet.rule("adam" if seed < 18 else "backprop", rate=0.05, **settings), [curricula.Phase(None, 2)]
    run = simnet.train(env, net, [curricula.Phase(None, 0)], rule=rule)
    masks = net.shape(env).split(net.wiring(env))
    weights, _ = reference.train(run.env, net_of(run), masks, plan, rule, 7)

    matrices = [
        torch.tensor(each * mask, requires_grad=True)
        for each, mask in zip(reference.initial(7, net.shape(env).blocks, 0.3), masks)
    ]
    optimiser = (
        torch.optim.Adam(matrices, 0.05, weight_decay=0.01)
        if seed < 18
        else torch.optim.SGD(matrices, 0.05, 0.9, weight_decay=0.01)
    )
    unit = {"logistic": torch.sigmoid, "linear": lambda x: x}.get(activation) or getattr(F, activation)
    for rows in np.split(np.arange(11), [4, 8]) * 2:
        x, target = (torch.tensor(each[rows]).double() for each in (env.inputs, run.env.wanted(0)))
        z = x
        for i, (matrix, mask) in enumerate(zip(matrices, masks)):
            z = torch.cat([unit(z) if i else z, x[:, [1] if i == 1 else []], torch.ones(len(x), 1)], 1) @ (
                matrix * torch.tensor(mask)
            )
        a = (
            torch.cat([z[:, c].softmax(1) for c in env.groups.values()], 1)
            if output == "softmax"
            else z.sigmoid()
            if output == "logistic"
            else z
        )
        if loss == "cross-entropy" and output == "softmax":
            total = -(target * a.log()).sum()
        elif loss == "log_cosh":
            total = (a - target).cosh().log().sum()
        else:
            function, share = {
                "squared": (F.mse_loss, 1 / 2),
                "smooth-l1": (F.smooth_l1_loss, 1 / env.n_outputs),
                "cross-entropy": (F.binary_cross_entropy, 1),
            }[loss]
            total = share * function(a, target, reduction="sum")
        optimiser.zero_grad()
        (total / len(rows)).backward()
        optimiser.step()
    for ours, theirs in zip(weights, matrices):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-7)


@pytest.mark.parametrize("targets", ["margin", "exact"])
def test_messages_are_minus_the_numerical_gradient(targets):
    rng, net = np.random.default_rng(0), reference.Net()
    shapes = [(6, 4), (7, 3), (6, 5)]
    flat, x, control = rng.normal(size=sum(a * b for a, b in shapes)), rng.normal(size=3), [1.0, 0.0]
    target, binary = np.array([1, 0, 1, 0, 0.3]), np.array([True, True, True, True, False])

    def unpack(values):
        return [part.reshape(shape) for part, shape in zip(np.split(values, [24, 45]), shapes)]

    def errors(values):
        return reference.error(
            net, reference.forward(net, unpack(values), x, control).activities[-1], target, binary, targets
        )

    done = reference.forward(net, unpack(flat), x, control)
    told = reference.messages(unpack(flat), done, reference.output_delta(net, done, errors(flat), "squared"))
    slope = approx_fprime(flat, lambda values: (errors(values) ** 2).sum() / 2)
    np.testing.assert_allclose(np.concatenate([m.ravel() for m in told]), -slope, atol=1e-6)


def test_pcgrad_on_a_case_worked_by_hand():
    # (1, 0) loses its part along (-1, 1) and becomes (0.5, 0.5). (-1, 1) loses its part along (1, 0).
    (total,) = reference.pcgrad([[np.array([1.0, 0.0])], [np.array([-1.0, 1.0])]], 1)
    np.testing.assert_allclose(total, [0.5, 1.5])


def test_the_generator_is_splitmix64():
    assert [reference.draw(0, i) for i in range(2)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
