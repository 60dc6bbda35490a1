"""The Numba engine and evolution, beside FANN and JAX."""

import operator
import random
import time

import numpy as np
from deap import base, tools

import curricula
import evolve
import simnet
from curricula import Phase
from simnet import Backprop
from simnet.engines import numba as numba_engine
from tests import lab
from tests.benchmarks import peers
from tests.benchmarks.timing import best, header, row, with_avx2
from tests.samples import random_environment

RETINA, NET = curricula.what_where(), simnet.nonmodular(18)


def made_up(patterns, inputs, widths, on=None):
    return random_environment(np.random.default_rng(0), patterns, inputs, widths, on)


def cases():
    """(name, environment, architecture, networks, phases, rule, record_every)."""
    plan, plain = [Phase(None, 300)], Backprop(0.4)
    yield "What/Where", RETINA, NET, 1024, plan, plain, None
    yield "What/Where, modular", RETINA, simnet.modular(what=14, where=4), 512, plan, plain, None
    yield "What/Where, measured every epoch", RETINA, NET, 512, plan, plain, 1
    yield "What/Where, one network", RETINA, NET, 1, plan, plain, None
    yield "What/Where, until SSE 1", RETINA, NET, 512, [Phase(None, 300, until_sse=1)], plain, None
    yield (
        "cued retina, 25-36-18",
        curricula.cued_what_where(),
        simnet.nonmodular(36),
        256,
        [Phase(None, 30)],
        plain,
        None,
    )
    for name, env, hidden, networks, epochs in [
        ("4-3-2, 8 patterns", made_up(8, 4, (1, 1)), [3], 512, 3000),
        ("20-16-10, 5,000 patterns", made_up(5000, 20, (5, 5)), [16], 256, 4),
        ("300-120-20, dense inputs", made_up(200, 300, (10, 10)), [120], 4, 20),
        ("784-100-10, a fifth of inputs on", made_up(500, 784, (5, 5), 0.2), [100], 4, 6),
    ]:
        yield name, env, simnet.nonmodular(hidden), networks, [Phase(None, epochs)], plain, None


def drawn_cases():
    """Forty small descriptions, drawn from all the parts that JAX has here too. Each trains for about as long."""
    rng = np.random.default_rng(4)

    def pick(*options):
        return options[rng.integers(len(options))]

    def size(least, most):
        return round(np.exp(rng.uniform(np.log(least), np.log(most))))

    for _ in range(40):
        units, output = pick("logistic", "tanh", "relu", "elu", lab.softsign), pick("logistic", "linear", "softmax")
        loss = pick(*["squared", "smooth-l1", "cross-entropy"][: 2 + (output != "linear")])
        method, batch = pick("backprop", "backprop", "adam", "rmsprop"), pick(1, 1, 1, 4, 16, 32)
        remedy = pick({}, {}, {}, {"l2": 1e-4}, {"ewc": 0.1}, {"pcgrad": 1}, {"noise": 0.1})
        patterns, inputs, hidden = 32 * size(1, 8), size(4, 60), [size(4, 40) for _ in range(pick(1, 1, 2))]
        x = rng.random((patterns, inputs)) * (rng.random((patterns, inputs)) < pick(1, 0.2))
        classes = {f"t{i}": np.eye(n)[np.arange(patterns) % n] for i, n in enumerate(rng.integers(2, 10, 2))}
        env, options, every = curricula.Environment(x, classes), {"activation": units, "output": output}, pick(None, 1)
        halves, modular = [each // 2 for each in hidden], pick(False, False, True)
        net = simnet.modular(t0=halves, t1=halves, **options) if modular else simnet.nonmodular(hidden, **options)
        words = [f"{'-'.join(map(str, net.shape(env).sizes))}{' modular' * modular}", net.activation, output, loss]
        words += [method, f"batch {batch}", *remedy, *["measured every epoch"] * bool(every)]
        plan = [Phase(None, max(20, round(1e7 / (net.shape(env).size + 200) / patterns)))] * 2
        rule = simnet.rule(method, rate=0.003, batch=batch, loss=loss, **remedy)
        yield ", ".join(map(str, words)), env, net, 256, plan, rule, every


def ours(env, net, count, plan, rule, every):
    """Seconds a network, and the epochs that one took on average."""

    def train():
        return simnet.train(env, net, plan, rule=rule, replications=count, workers=1, record_every=every).final

    epochs = round(train()["epochs"].mean())
    return best(train, 3 if count > 4 else 20) / count, epochs


def beside_peers(chosen):
    """The peers train a full network, for as many epochs as ours took on average.

    FANN runs only per-pattern gradient descent, and its logistic network stands in for other units, outputs and losses.
    """
    header("Work", "Ours, ms", "With AVX2", "FANN", "JAX", "JAX with AVX2", "Times the fastest", "With AVX2")
    gains = []
    for name, env, net, count, plan, rule, every in chosen:
        (wide, epochs), (narrow, _) = (f(ours, env, net, count, plan, rule, every) for f in (operator.call, with_avx2))
        work = (epochs, min(count, 64), bool(every) or plan[0].until_sse is not None)
        beyond_fann = rule.remedies or rule.pcgrad or rule.batch > 1 or rule.method.name != "backprop"
        fann = np.nan if beyond_fann else peers.fann(env, net.hidden, *work)
        jax = [f(peers.jax, env, net, rule, *work) for f in (operator.call, with_avx2)]
        gains.append((np.nanmin([fann, *jax]) / wide, np.nanmin([fann, jax[1]]) / narrow))
        row(name, *(1e3 * each for each in (wide, narrow, fann, *jax)), *gains[-1])
    return np.array(gains)


def engine():
    beside_peers(cases())


def descriptions():
    gains = beside_peers(drawn_cases())
    print()
    header("Instructions", "Least", "Lower quartile", "Median", "Most", "Under the target")
    for name, own, target in zip(("The widest", "AVX2"), gains.T, (12, 8)):
        row(name, *np.quantile(own, [0, 0.25, 0.5, 1]), (own < target).sum())


def schedules():
    """The same count of trials on the retina, beside its plain, fixed form."""
    often, plain = 1 / np.arange(1, 82), {"interleave": True}
    log = list(zip(np.tile(RETINA.tasks, 500), np.random.default_rng(0).integers(81, size=1000)))

    def shuffled(rng):
        return curricula.Environment(RETINA.inputs[:, rng.permutation(25)], RETINA.targets)

    def seconds(env, net, fields, **options):
        plan = [Phase(trials=24_300, **fields)]
        return (
            best(lambda: simnet.train(env, net, plan, replications=256, workers=1, record_every=None, **options), 5)
            / 256
        )

    cued, teachers = curricula.cued_what_where(), curricula.Drawn(curricula.teacher_pair)
    student, fixed = simnet.nonmodular(20, output="linear"), curricula.teacher_pair(np.random.default_rng(0))
    header("Schedule", "ms a network", "Times the plain form")
    for name, work, usual in [
        ("A mixture", (RETINA, NET, {"tasks": {"what": 0.7, "where": 0.3}}), (RETINA, NET, plain)),
        ("A switch rate of 0.1", (RETINA, NET, {"switch": 0.1}), (RETINA, NET, plain)),
        ("Adaptive", (RETINA, NET, {"adaptive": True}), (RETINA, NET, plain)),
        ("An order of 1,000 trials", (RETINA, NET, {"order": log}), (RETINA, NET, plain)),
        ("Frequencies", (RETINA, NET, {"frequencies": often}), (RETINA, NET, {})),
        ("Loss weights", (RETINA, NET, {"loss_weights": often}), (RETINA, NET, {})),
        ("Sluggish control units", (cued, NET, {"sluggish": 0.5}), (cued, NET, {})),
        ("Two sluggish inputs", (fixed, student, {"sluggish": 0.5, "cues": [0, 1]}), (fixed, student, {})),
        ("A drawn retina", (shuffled, NET, {}), (RETINA, NET, {})),
        ("Drawn teachers", (teachers, student, {}), (fixed, student, {})),
    ]:
        row(name, 1e3 * (ours := seconds(*work)), ours / seconds(*usual))


def scaling():
    def train(count, epochs, workers=None):
        return simnet.train(RETINA, NET, [Phase(None, epochs)], replications=count, workers=workers, record_every=None)

    run = train(1000, 300)
    header("Ratio of times", "Measured")
    row("One thread over two", best(lambda: train(1024, 300, 1), 5) / best(lambda: train(1024, 300, 2), 5))
    row(
        "An epoch in 10,000 over an epoch in 300",
        best(lambda: train(24, 10_000, 1), 5) / best(lambda: train(800, 300, 1), 5),
    )
    row(
        "All diagnostics of 1,000 networks over their training",
        best(lambda: simnet.diagnose(run)) / best(lambda: train(1000, 300)),
    )


def deap_and_fann(generations, population=100):
    """The same search, written the usual way. FANN's networks are fully connected, and cost what masked ones would."""
    fitness, data = type("Fitness", (base.Fitness,), {"weights": (-1.0,)}), peers.fann_data(RETINA)
    individual = type("Individual", (list,), {})
    current = [individual(random.choices((1, 2, 3), k=18)) for _ in range(population)]
    for _ in range(generations):
        for each in current:
            each.fitness = fitness((peers.fann_life(data, [18], 100),))
        parents = tools.selBest(current, population // 5) * 5
        current = [tools.mutUniformInt(individual(each), 1, 3, 0.02)[0] for each in parents]


def evolution():
    inside, drive = [], numba_engine.drive

    def timed(*arguments):
        start = time.perf_counter()
        paused = drive(*arguments)
        inside.append(time.perf_counter() - start)
        return paused

    evolve.run(RETINA, evolve.Search(generations=1))
    numba_engine.drive = timed
    seconds = best(lambda: evolve.run(RETINA, evolve.Search(), replications=4, workers=1).final, 1)
    theirs = best(lambda: deap_and_fann(3), 2) / 300
    header("Ours, ms a life", "DEAP and FANN", "Times faster", "Share of time in the engine")
    row(seconds / 40, 1e3 * theirs, theirs * 40_000 / seconds, sum(inside) / seconds)
    print()
    header("Population", "ms a life, with champion and front")
    for population in (100, 1000, 10_000):
        search = evolve.Search(
            [evolve.Allocation(), evolve.Wiring()], population=population, generations=4, selection="nsga2"
        )

        def whole(search=search):
            result = evolve.run(RETINA, search, workers=1)
            return result.final, result.population

        row(population, 1e3 * best(whole, 1) / (population * (4 + 5) + 220))


evolution_avx2 = evolution
