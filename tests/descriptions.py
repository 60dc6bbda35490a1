"""Random descriptions, drawn from all the parts."""

import numpy as np

import curricula
import simnet
from curricula import Phase
from tests import lab  # noqa: F401

UNITS = ("logistic", "tanh", "relu", "elu", "linear", "softsign")


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def environment(rng, output, patterns, inputs):
    """Tasks `t0` and `t1`. A softmax gets classes. Other outputs also get real values, or 0s and 1s."""
    targets = {f"t{i}": np.eye(width)[np.arange(patterns) % width] for i, width in enumerate(rng.integers(2, 6, 2))}
    if output != "softmax":
        targets["t1"] = pick(
            rng, targets["t1"], rng.random((patterns, 3)), np.array([[1, 1], [0, 1], [0, 0]])[np.arange(patterns) % 3]
        )
    return curricula.Environment(
        rng.uniform(-1, 1, (patterns, inputs)) * (rng.random((patterns, inputs)) < pick(rng, 0.3, 1)), targets
    )


def draw(seed):
    """(environment, architecture, phases, rule), small enough for the twin."""
    rng = np.random.default_rng(seed)
    activation, output = UNITS[seed % 6], ("logistic", "linear", "softmax")[seed // 6 % 3]
    cued = rng.random() < 0.25
    env = curricula.dimensions(2, 2, 3) if cued else environment(rng, output, rng.integers(6, 40), rng.integers(4, 20))
    hidden = rng.integers(2, 20, rng.integers(1, 3))
    options = {
        "biases": pick(rng, True, True, False, "fixed", [0.1] * len(hidden) + [True]),
        "late_inputs": pick(rng, {}, {}, {2: [0, 2, 3]}),
    }
    net = simnet.nonmodular(hidden, activation=activation, output=output, **options)
    method = pick(rng, "backprop", "backprop", "adam", "adam", "rmsprop", "oja")
    losses = ["squared", "smooth-l1", "log_cosh", *["cross-entropy"] * 2 * (output != "linear")]
    settings = {
        "rate": 0.005 if method in ("adam", "rmsprop") else 0.02,
        "momentum": pick(rng, 0, 0.5, 0.9),
        "batch": 1 if method == "oja" else pick(rng, 1, 1, 2, 5, 16, 19, 1000),
        "loss": pick(rng, *losses),
        "targets": pick(rng, "margin", "exact", "plain"),
        "init": pick(rng, None, "fan-in", simnet.Normal(0.2, biases=0.1)),
        "contexts": pick(rng, "each", *["split", "all"] * (method != "oja")),
        "restart": pick(rng, False, True),
    } | ({"epsilon": 1e-3} if method == "adam" else {})  # lest rounding decide the sign of a step
    remedies = {"l2": 0.05, "ewc": 0.5, "tether": 0.1, "pcgrad": 1, "clip": 0.2 * (output != "linear"), "noise": 0.2}
    settings |= {name: strength for name, strength in remedies.items() if rng.random() < 0.3}
    later = {"loss": pick(rng, *losses), "rate": tuple(settings["rate"] * rng.uniform(0.5, 1, len(hidden) + 1))}
    plan = (
        [Phase(None, 1, arity=1), Phase(None, 1, learning=later)]
        if cued
        else [Phase("t0", 2), Phase(None, 2, learning=later)]
    )
    return env, net, plan, simnet.rule(method, **settings)


def surgery(env, net, plan, rule):
    """Each phase's (present, plastic), with fixed biases, and what a restart holds, worked out independently."""
    present, result = net.shape(env).split(net.wiring(env)), []
    for phase in [Phase(None, 0), *plan]:
        plastic = [mask.copy() for mask in present]
        for mask, kind in zip(plastic, net.biases * len(plastic)):
            mask[-1] &= kind == "learned"
        if rule.restart and rule.remedies and phase.tasks:
            plastic[-1][:, env.columns("t1")] = False
        result.append((present, plastic))
    return result
