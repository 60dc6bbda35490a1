"""Continual learning in a large network, beside a lean PyTorch loop and jitted JAX. All on one core."""

import functools
import itertools
import tempfile

import numpy as np

import curricula
import studies
from simnet import plugins
from tests.benchmarks.timing import best, header, row, with_avx2

STRENGTHS = {"none": {}, "ewc": {"ewc": 1e5}, "si": {"si": 10}, "replay": {"replay": 1000}}
STEPS = 200


@plugins.environment
def blobs():
    """Dense inputs, with no zeros to skip."""
    rng, y = np.random.default_rng(0), np.arange(30_000) % 10
    x = rng.normal(size=(30_000, 300)) + 0.2 * rng.normal(size=(10, 300))[y]
    test = curricula.Environment(x[:5000], {"y": np.eye(10)[y[:5000]]})
    return curricula.split(curricula.Environment(x[5000:], {"y": np.eye(10)[y[5000:]]}, test=test), scenario="class")


def torch_step(env, hidden, batch, method):
    """Seconds for one step. The penalty's state is made up, and the Fisher information is not charged for."""
    import torch

    torch.set_num_threads(1)
    x, y = torch.tensor(env.inputs), torch.tensor(env.wanted(0).argmax(1))
    layers = [torch.nn.Linear(*each) for each in itertools.pairwise([x.shape[1], *hidden, env.n_outputs])]
    weights = [each for layer in layers for each in layer.parameters()]
    adam = torch.optim.Adam(weights, 1e-3, fused=True)
    anchors, importance, path = ([each.detach().abs() / 1e3 for each in weights] for _ in range(3))

    def steps():
        for rows in torch.randint(len(x), (STEPS // 2, batch * (1 + (method == "replay")))):
            adam.zero_grad()
            last = functools.reduce(lambda a, layer: layer(a).relu_(), layers[:-1], x[rows])
            torch.nn.functional.cross_entropy(layers[-1](last), y[rows]).backward()
            with torch.no_grad():
                for w, anchor, own in zip(weights, anchors, importance if method in ("ewc", "si") else ()):
                    w.grad.addcmul_(w - anchor, own)
                before = [w.clone() for w in weights] if method == "si" else []
                adam.step()
                for was, w, own in zip(before, weights, path):
                    own.addcmul_(was.sub_(w), w.grad)

    return best(steps, 2) / (STEPS // 2)


def jax_step(env, hidden, batch, method):
    """Likewise, for the faster of a jitted step and a `scan` of them, with compile time left out."""
    import jax
    import jax.numpy as jnp

    x, y, tree = jnp.asarray(env.inputs), jnp.asarray(env.wanted(0)), jax.tree.map
    sizes, rng = [x.shape[1], *hidden, env.n_outputs], np.random.default_rng(0)
    start = [(jnp.asarray(rng.uniform(-1, 1, (a, b)) / a**0.5), jnp.zeros(b)) for a, b in itertools.pairwise(sizes)]
    held = (tree(lambda w: jnp.abs(w) / 1e3, start), start)

    def loss(weights, inputs, targets):
        last = functools.reduce(lambda a, layer: jax.nn.relu(a @ layer[0] + layer[1]), weights[:-1], inputs)
        return -(targets * jax.nn.log_softmax(last @ weights[-1][0] + weights[-1][1])).sum() / len(inputs)

    def step(state, rows, x, y, held):
        weights, mean, power, path, count = state
        slope, count = jax.grad(loss)(weights, x[rows], y[rows]), count + 1
        if method in ("ewc", "si"):
            slope = tree(lambda g, w, own, anchor: g + own * (w - anchor), slope, weights, *held)
        mean, power = (
            tree(lambda m, g: 0.9 * m + 0.1 * g, mean, slope),
            tree(lambda p, g: 0.999 * p + 0.001 * g * g, power, slope),
        )
        rate = 1e-3 * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        change = tree(lambda m, p: -rate * m / (jnp.sqrt(p) + 1e-8), mean, power)
        path = tree(lambda total, g, d: total - g * d, path, slope, change) if method == "si" else path
        return tree(jnp.add, weights, change), mean, power, path, count

    def fresh():
        return tree(jnp.copy, start), *(tree(jnp.zeros_like, start) for _ in range(3)), jnp.float32(0)

    order = rng.integers(len(x), size=(STEPS, batch * (1 + (method == "replay"))), dtype=np.int32)
    single = jax.jit(step, donate_argnums=0)
    whole = jax.jit(
        lambda state, order, *rest: jax.lax.scan(lambda s, rows: (step(s, rows, *rest), None), state, order)[0]
    )
    loops = (
        lambda: functools.reduce(lambda s, rows: single(s, rows, x, y, held), order, fresh()),
        lambda: whole(fresh(), order, x, y, held),
    )
    return min(best(lambda each=each: jax.block_until_ready(each()), 3) for each in loops) / STEPS


def continual():
    """Ours is all of `studies.run` for two networks, from reading the data to the report, over their steps."""
    plain = None
    header("Work", "Remedy", "Ours, ms a step", "PyTorch", "JAX", "Times the faster")
    for name, environment, hidden, batch, steps, methods in [
        (
            "Split MNIST, 784-400-400-10, batch 128",
            {"name": "split-mnist", "scenario": "class"},
            [400, 400],
            128,
            2000,
            STRENGTHS,
        ),
        (
            "Permuted MNIST, 1024-256-256-10, batch 64",
            {"name": "permuted-mnist", "tasks": 5},
            [256, 256],
            64,
            3000,
            ["none", "si"],
        ),
        ("Dense inputs, 300-500-200-10, batch 100", {"name": "blobs"}, [500, 200], 100, 2000, ["none", "replay"]),
    ]:
        for method in methods:

            def study(steps, environment=environment, hidden=hidden, batch=batch, method=method):
                rule = {"method": "adam", "rate": 0.001, "batch": batch, "loss": "cross-entropy", "restart": False}
                return {
                    "environment": environment,
                    "architecture": {"layers": hidden, "activation": "relu", "output": "softmax"},
                    "curriculum": [{"tasks": f"task{i + 1}", "trials": steps * batch} for i in range(5)],
                    "learning": rule | {"drop_last": True, "scale": False, **STRENGTHS[method]},
                    "replications": 2,
                    "record_every": 0,
                }

            env = (compiling := studies.read(study(1))).conditions[0].env
            studies.run(compiling, workers=1)
            work = (env, hidden, batch, method)
            peers = [torch_step(*work), with_avx2(jax_step, *work)]
            with tempfile.TemporaryDirectory() as folder:
                ours = best(functools.partial(studies.run, study(steps), folder, workers=1), 1) / (10 * steps)
            peers[1] = min(peers[1], jax_step(*work))
            if method != "none":  # the first task has no penalty and no buffer
                peers = [0.8 * each + 0.2 * (first if method != "si" else each) for each, first in zip(peers, plain)]
            plain = peers if method == "none" else plain
            row(name, method, 1e3 * ours, *(1e3 * each for each in peers), min(peers) / ours)
