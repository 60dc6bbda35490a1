"""The same per-pattern training in FANN and in JAX. Each function returns seconds per network, on one core."""

import ctypes
import ctypes.util
import functools
import itertools
import time

import numpy as np

from simnet.model.outputs import OUTPUTS

bounds = OUTPUTS["logistic"].limits


@functools.cache
def _fann():
    path = ctypes.util.find_library("floatfann")
    if path is None:
        raise SystemExit("FANN is missing: install Debian's libfann-dev")
    lib, pointer, real, whole = ctypes.CDLL(path), ctypes.c_void_p, ctypes.c_float, ctypes.c_uint
    for name, result, arguments in [
        ("create_standard_array", pointer, [whole, pointer]),
        ("create_train_from_callback", pointer, [whole, whole, whole, pointer]),
        ("set_training_algorithm", None, [pointer, whole]),
        ("set_train_error_function", None, [pointer, whole]),
        ("set_activation_function_hidden", None, [pointer, whole]),
        ("set_activation_function_output", None, [pointer, whole]),
        ("set_learning_rate", None, [pointer, real]),
        ("set_learning_momentum", None, [pointer, real]),
        ("randomize_weights", None, [pointer, real, real]),
        ("shuffle_train_data", None, [pointer]),
        ("train_epoch", real, [pointer, pointer]),
        ("test_data", real, [pointer, pointer]),
        ("destroy", None, [pointer]),
    ]:
        function = getattr(lib, "fann_" + name)
        function.restype, function.argtypes = result, arguments
    return lib


def patterns(env):
    """Every pattern in every context, with the controls as further inputs, as the peers need them."""
    x = [np.hstack([env.inputs, np.tile(control, (len(env), 1))]) for control in env.controls]
    return np.vstack(x), np.vstack([env.wanted(context) for context in range(len(env.contexts))])


def fann_data(env):
    x, wanted = patterns(env)
    y = bounds(env, wanted, True, "exact")[0]

    @ctypes.CFUNCTYPE(None, ctypes.c_uint, ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p, ctypes.c_void_p)
    def fill(row, n_in, n_out, inputs, outputs):
        ctypes.memmove(inputs, x[row].ctypes.data, 4 * n_in)
        ctypes.memmove(outputs, y[row].ctypes.data, 4 * n_out)

    return _fann().fann_create_train_from_callback(len(x), x.shape[1], y.shape[1], fill), x.shape[1], y.shape[1]


def fann_life(data, hidden, epochs, every_epoch=False):
    """Train one network: incremental, linear error function, shuffled. Return its mean squared error."""
    lib, (table, n_in, n_out) = _fann(), data
    sizes = np.array([n_in, *hidden, n_out], np.uint32)
    net = lib.fann_create_standard_array(len(sizes), sizes.ctypes.data)
    lib.fann_set_training_algorithm(net, 0)  # FANN_TRAIN_INCREMENTAL
    lib.fann_set_train_error_function(net, 0)  # FANN_ERRORFUNC_LINEAR
    lib.fann_set_activation_function_hidden(net, 3)  # FANN_SIGMOID, whose default steepness gives the logistic
    lib.fann_set_activation_function_output(net, 3)
    lib.fann_set_learning_rate(net, 0.4)
    lib.fann_set_learning_momentum(net, 0.9)
    lib.fann_randomize_weights(net, -0.3, 0.3)
    for _ in range(epochs):
        lib.fann_shuffle_train_data(table)
        lib.fann_train_epoch(net, table)
        if every_epoch:
            lib.fann_test_data(net, table)
    error = lib.fann_test_data(net, table)
    lib.fann_destroy(net)
    return error


def fann(env, hidden, epochs, networks, every_epoch=False):
    """FANN trains one network after another, so a second's worth of them gives its rate."""
    data, start, done = fann_data(env), time.perf_counter(), 0
    while done < networks and (done < 3 or time.perf_counter() - start < 1):
        fann_life(data, hidden, epochs, every_epoch)
        done += 1
    return (time.perf_counter() - start) / done


def jax(env, net, rule, epochs, networks, every_epoch=False):
    """`vmap` over `scan`, compile time left out, at the best of several counts of networks at once.

    EWC pays for its penalty, on made-up Fisher information. PCGrad projects two tasks. Clip and noise are left out.
    """
    import jax
    import jax.numpy as jnp

    x, wanted = patterns(env)
    x, low, high = map(jnp.asarray, (x, *bounds(env, wanted, True, "margin")))
    sizes, method, batches = [x.shape[1], *net.hidden, low.shape[1]], rule.method.name, max(1, len(x) // rule.batch)
    functions = {"logistic": jax.nn.sigmoid, "linear": lambda z: z}
    functions["softmax"] = lambda z: jnp.hstack([jax.nn.softmax(z[..., each]) for each in env.groups.values()])
    units, outputs = (
        functions.get(name) or getattr(jax.nn, name) for name in map(_as_jax, (net.activation, net.output))
    )

    def loss(params, rows, columns=slice(None)):
        a = x[rows]
        for w, b in params[:-1]:
            a = units(a @ w + b)
        z = a @ params[-1][0] + params[-1][1]
        a = outputs(z)
        error = (jax.lax.stop_gradient(jnp.clip(a, low[rows], high[rows])) - a)[..., columns]
        if rule.loss.name == "cross-entropy":  # the same gradient, without the logarithms
            return -jnp.sum(jax.lax.stop_gradient(error) * z[..., columns]) / rule.batch
        return 0.5 * jnp.sum(error**2) / rule.batch

    def dot(one, other):
        return sum(jax.tree.leaves(jax.tree.map(jnp.vdot, one, other)))

    def gradient(params, rows, fisher, anchor):
        if rule.pcgrad:
            a, b = (jax.grad(loss)(params, rows, columns) for columns in env.groups.values())
            clash = jnp.minimum(dot(a, b), 0)
            for_a, for_b = (1 - clash / (dot(each, each) + 1e-30) for each in (a, b))
            return jax.tree.map(lambda p, q: for_a * p + for_b * q, a, b)
        plain = jax.grad(loss)(params, rows)
        if rule.ewc:
            return jax.tree.map(lambda g, w, f, c: g + f * (w - c), plain, params, fisher, anchor)
        return jax.tree.map(lambda g, w: g + rule.l2 * w, plain, params) if rule.l2 else plain

    def step(state, rows):
        params, mean, power, count, *memory = state
        slope, count = gradient(params, rows, *memory), count + 1
        if method == "backprop":
            change = mean = jax.tree.map(lambda v, g: 0.9 * v - rule.rate * g, mean, slope)
        else:
            power = jax.tree.map(lambda p, g: 0.999 * p + 0.001 * g * g, power, slope)
            mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, slope) if method == "adam" else mean
            rate = rule.rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count) if method == "adam" else rule.rate
            change = jax.tree.map(
                lambda m, p: -rate * m / (jnp.sqrt(p) + 1e-8), mean if method == "adam" else slope, power
            )
        return (jax.tree.map(jnp.add, params, change), mean, power, count, *memory), None

    def epoch(state, key):
        order = jax.random.permutation(key, len(x))
        state, _ = jax.lax.scan(
            step, state, order[: batches * rule.batch].reshape(batches, -1) if rule.batch > 1 else order
        )
        return state, loss(state[0], slice(None)) if every_epoch else None

    def life(key):
        uniform = functools.partial(jax.random.uniform, key, minval=-0.3, maxval=0.3)
        params = [(uniform((a, b)), uniform((b,))) for a, b in itertools.pairwise(sizes)]
        zeros, fisher = jax.tree.map(jnp.zeros_like, params), jax.tree.map(lambda w: w**2 / 100, params)
        start = (params, zeros, zeros, 0.0, fisher, params)
        (params, *_), curve = jax.lax.scan(epoch, start, jax.random.split(key, epochs))
        return loss(params, slice(None)), curve

    best = np.inf
    for batch in sorted({1, min(networks, 16), min(networks, 64)}):
        keys = jax.random.split(jax.random.key(0), batch)
        compiled = jax.jit(jax.vmap(life)).lower(keys).compile()
        start = time.perf_counter()
        jax.block_until_ready(compiled(keys))
        best = min(best, (time.perf_counter() - start) / batch)
    return best


def _as_jax(part):
    return part.name.replace("softsign", "soft_sign")
