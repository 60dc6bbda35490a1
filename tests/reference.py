"""A slow, plain twin of the engines in float64. It shares no arithmetic with them, and redraws their random numbers."""

import collections
import dataclasses
import itertools

import numpy as np

MASK = 2**64 - 1


def draw(key, index):
    z = (int(key) + (index + 1) * 0x9E3779B97F4A7C15) & MASK
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
    return z ^ z >> 31


def below(key, index, limit):
    return (draw(key, index) >> 32) * limit >> 32


def initial(key, blocks, spread):
    values = (((draw(draw(key, 0), i) >> 32) / 2**31 - 1) * spread for i in itertools.count())
    return [np.fromiter(values, float, rows * columns).reshape(rows, columns) for rows, columns in blocks]


def noise(key, unit, step):
    x = (draw(draw(key, 3), unit) + step * 0x9E3779B9) % 2**32
    x = (x ^ x >> 16) * 0x7FEB352D % 2**32
    x = (x ^ x >> 15) * 0x846CA68B % 2**32
    return ((x >> 9) / 2**23 - 0.5) * 12**0.5


def logistic(x):
    return 1 / (1 + np.exp(-x))


UNITS = {  # the function, its slope from the net input and the (clipped) activity, and its range
    "logistic": (logistic, lambda x, a: a * (1 - a), (0, 1)),
    "tanh": (np.tanh, lambda x, a: 1 - a**2, (-1, 1)),
    "relu": (lambda x: x * (x > 0), lambda x, a: 1.0 * (x > 0), None),
    "elu": (lambda x: np.where(x > 0, x, np.exp(x) - 1), lambda x, a: np.where(x > 0, 1, np.exp(x)), None),
    "linear": (lambda x: x, lambda x, a: np.ones_like(x), None),
    "softsign": (lambda x: x / (1 + np.abs(x)), lambda x, a: (1 + np.abs(x)) ** -2, None),
}
SIGNALS = {  # minus the loss's slope, from the error
    "squared": lambda e: e,
    "smooth-l1": lambda e: np.clip(e, -1, 1) / len(e),
    "log_cosh": np.tanh,
}


@dataclasses.dataclass
class Net:
    activation: str = "logistic"
    output: str = "logistic"
    groups: tuple = ()
    late: tuple = ()
    clip: float = 0.0


@dataclasses.dataclass
class Pass:
    inputs: list
    """Each layer's, with late inputs, controls and bias."""
    activities: list
    slopes: list


def forward(net, weights, stimulus, control, jitter=None):
    done, x = Pass([], [], []), stimulus
    for i, matrix in enumerate(weights):
        done.inputs.append(np.concatenate([x, stimulus[list(net.late[i])] if net.late else [], control, [1.0]]))
        z, kind = done.inputs[-1] @ matrix + (jitter[i] if jitter else 0), net.activation
        kind = kind if i < len(weights) - 1 else net.output
        function, slope, bounds = UNITS["logistic" if kind == "softmax" else kind]
        x = (
            np.concatenate([np.exp(z[c]) / np.exp(z[c]).sum() for c in net.groups])
            if kind == "softmax"
            else function(z)
        )
        if bounds:
            margin = net.clip * (bounds[1] - bounds[0])
            x = np.clip(x, bounds[0] + margin, bounds[1] - margin)
        done.activities.append(x)
        done.slopes.append(slope(z, x))
    return done


def error(net, a, target, binary, targets):
    if net.output != "logistic" or targets == "plain":
        return target - a
    if targets == "exact":
        return np.where(binary, 0.1 + 0.8 * target, target) - a
    return np.where(binary, np.where(target == 1, np.maximum(0, 0.9 - a), np.minimum(0, 0.1 - a)), target - a)


def output_delta(net, done, errors, loss):
    if loss == "cross-entropy":
        return errors
    signal, a = SIGNALS[loss](errors), done.activities[-1]
    if net.output != "softmax":
        return signal * done.slopes[-1]
    return np.concatenate([(np.diag(a[c]) - np.outer(a[c], a[c])) @ signal[c] for c in net.groups])


def messages(weights, done, delta):
    """What each weight is told, given the outputs' deltas."""
    result = []
    for i in reversed(range(len(weights))):
        result.insert(0, np.outer(done.inputs[i], delta))
        if i:
            delta = weights[i][: len(done.slopes[i - 1])] @ delta * done.slopes[i - 1]
    return result


def dot(one, other):
    return sum(np.sum(a * b) for a, b in zip(one, other))


def pcgrad(gradients, strength):
    total = []
    for i, own in enumerate(gradients):
        projected = own
        for other in gradients[:i] + gradients[i + 1 :]:
            if dot(projected, other) < 0:
                factor = dot(projected, other) / dot(other, other)
                projected = [a - factor * b for a, b in zip(projected, other)]
        total.append([a + strength * (b - a) for a, b in zip(own, projected)])
    return [sum(layer) for layer in zip(*total)]


def target_of(env, context, row, tasks, output="logistic"):
    """The target, and which outputs are taught."""
    target, taught = np.zeros(env.n_outputs), np.full(env.n_outputs, env.cued and output != "softmax")
    for task in context if env.cued else (task for task in tasks if env.items[task][row]):
        values, start = env.targets[task][row], env.columns(task).start
        target[start : start + len(values)], taught[env.columns(task)] = values, True
    return (target - env.target_scale.offset) / env.target_scale.span, taught


def control_of(env, context):
    return [float(task in context) for task in env.tasks] if env.cued else []


def right_answers(env, task, a, target):
    a, target, all_targets = a[env.columns(task)], target[env.columns(task)], env.targets[task][env.items[task]]
    if not np.isin(all_targets, (0, 1)).all():
        return []
    if len(a) > 1 and (all_targets.sum(1) == 1).all():
        return [a[target.argmax()] > np.delete(a, target.argmax()).max()]
    return list(np.where(target == 1, a > 0.5, a < 0.5))


def measures(env, net, weights, targets):
    rows = []
    for tasks in env.contexts if env.cued else [(task,) for task in env.tasks]:
        errors, right = [], []
        for row in np.flatnonzero(env.items[tasks[0]]):
            target, taught = target_of(env, tasks, row, tasks, net.output)
            a = forward(net, weights, env.stimuli[row], control_of(env, tasks)).activities[-1]
            own = np.abs(error(net, a, target, env.binary, targets.replace("plain", "margin"))) * taught
            errors += list(own if env.cued else own[taught])
            right += [each for task in tasks for each in right_answers(env, task, a, target)]
        errors = np.array(errors)
        accuracy = np.mean(right) if right else np.nan
        rows.append([(errors**2).sum() / 2, errors.mean(), errors.max(), (errors > 0.899).sum(), accuracy])
    return np.array(rows)


def lessons(env, phase, key, epoch, sample, shuffle):
    """(context, row, tasks) in the order of presentation."""
    own = [task for task in env.tasks if task in (phase.tasks or env.tasks)]
    old = [task for task in env.tasks if task in phase.rehearse]
    if env.cued:
        allowed = [c for c in env.contexts if len(c) <= (phase.arity or 99) and set(c) <= {*own, *old}]
        blocks = [(c, c, ()) if set(c) <= set(own) else (c, (), c) for c in allowed]
    elif phase.interleave:
        blocks = [((), [task], []) for task in own] + [((), [], [task]) for task in old]
    else:
        blocks = [((), own, old)]
    entries, paces = [], []
    for context, usual, extra in blocks:
        own = [
            (context, row, [t for t in usual if env.items[t][row]], [t for t in extra if env.items[t][row]])
            for row in range(len(env))
        ]
        own = [entry for entry in own if entry[2] or entry[3]]
        entries, paces = entries + own, paces + [i / len(own) for i in range(len(own))]
    if not shuffle:
        entries = [entries[i] for i in np.argsort(paces, kind="stable")]
    # Right for old tasks whose items are the same or wholly apart.
    candidates = collections.Counter(tuple(entry[3]) for entry in entries)
    wanted, shown = {old: max(int(phase.share * n + 0.5), phase.share > 0) for old, n in candidates.items()}, []
    for i, (context, row, tasks, extra) in enumerate(entries):
        if extra:
            if below(draw(draw(key, 2), sample), i, candidates[tuple(extra)]) < wanted[tuple(extra)]:
                tasks, wanted[tuple(extra)] = tasks + extra, wanted[tuple(extra)] - 1
            candidates[tuple(extra)] -= 1
        shown += [(context, row, tasks)] * bool(tasks)
    return shuffled(shown, key, epoch, shuffle)


def shuffled(shown, key, epoch, shuffle):
    for i in range(1, len(shown) * shuffle):
        j = below(draw(draw(key, 1), epoch), i, i + 1)
        shown[i], shown[j] = shown[j], shown[i]
    return shown


def batches(env, phase, rule, key, epoch, sample):
    if not (env.cued and rule.contexts != "each"):
        shown = lessons(env, phase, key, epoch, sample, rule.shuffle)
        return [shown[i : i + rule.batch] for i in range(0, len(shown), rule.batch)]
    contexts = list(dict.fromkeys(context for context, _, _ in lessons(env, phase, key, epoch, sample, False)))
    if rule.contexts == "all":
        rows = shuffled(list(range(len(env))), key, epoch, rule.shuffle)
        each = max(1, min(rule.batch // len(contexts), len(rows)))
        rows = np.resize(rows, (-(-len(rows) // each), each))
        return [[(context, row, context) for context in contexts for row in own] for own in rows]
    rows = shuffled([i % len(env) for i in range(max(len(env), len(contexts)))], key, epoch, rule.shuffle)
    each = max(1, min(rule.batch, len(rows)) // len(contexts))
    rows = np.resize(rows, (-(-len(rows) // (each * len(contexts))), each * len(contexts)))
    return [[(contexts[i // each], row, contexts[i // each]) for i, row in enumerate(own)] for own in rows]


def fisher(env, net, weights, shown):
    """The expected square of the log-likelihood's slope, over the answers that the network itself would give."""
    total = [np.zeros_like(matrix) for matrix in weights]
    for context, row, tasks in shown:
        done = forward(net, weights, env.stimuli[row], control_of(env, context))
        a, unit = done.activities[-1], np.eye(env.n_outputs)
        for k in np.flatnonzero(target_of(env, context, row, tasks, net.output)[1]):
            chance, delta = a[k] * (1 - a[k]) if net.output == "logistic" else 1, unit[k]
            if net.output == "softmax":
                chance, delta = a[k], unit[k] - a * next(unit[c].sum(0) for c in net.groups if c.start <= k < c.stop)
            for layer, slope in zip(total, messages(weights, done, delta)):
                layer += chance * slope**2 / len(shown)
    return total


def told(env, net, weights, plastic, lesson, rule, jitter=None):
    """Minus the gradient on one pattern, and the pass that gave it."""
    context, row, tasks = lesson
    done = forward(net, weights, env.stimuli[row], control_of(env, context), jitter)
    target, taught = target_of(env, context, row, tasks, net.output)
    delta = output_delta(
        net, done, error(net, done.activities[-1], target, env.binary, rule.targets) * taught, rule.loss
    )
    by_group = []
    for columns in env.groups.values():
        own = np.zeros_like(delta)
        own[columns] = delta[columns]
        by_group.append([each * free for each, free in zip(messages(weights, done, own), plastic)])
    return pcgrad(by_group, rule.pcgrad), done


def change(rule, rate, w, gradient, state, steps, pre, post):
    """`oja` and `rmsprop` are those of tests/lab.py."""
    own = dict(rule.others)
    if rule.method == "adam":
        state[0] = rule.momentum * state[0] + (1 - rule.momentum) * gradient
        state[1] = 0.999 * state[1] + 0.001 * gradient**2
        return (
            -rate
            * state[0]
            / (1 - rule.momentum**steps)
            / (np.sqrt(state[1] / (1 - 0.999**steps)) + own.get("epsilon", 1e-8))
        )
    if rule.method == "rmsprop":
        state[0] = own.get("decay", 0.9) * state[0] + (1 - own.get("decay", 0.9)) * gradient**2
        return -rate * gradient / (np.sqrt(state[0]) + 1e-3)
    if rule.method == "oja":
        return -rate * gradient + own.get("eta", 0.01) * post * (pre[:, None] - post * w)
    state[0] = rule.momentum * state[0] - rate * gradient
    return state[0].copy()


def train(env, net, masks, curriculum, base, key, surgery=None, start=None):
    """The weights, and the measures before learning and after each epoch.

    `masks` has one matrix per layer, with rows for controls and bias. `surgery[p]` is phase p's (present, plastic).
    """
    start = start or initial(key, [mask.shape for mask in masks], base.spread)
    present = surgery[0][0] if surgery else masks
    weights = [matrix * mask for matrix, mask in zip(start, present)]
    first_weights, states = list(weights), [np.zeros((2, *matrix.shape)) for matrix in weights]
    history, penalties, epoch, presented, steps = [measures(env, net, weights, base.targets)], [], 0, 0, 0
    for number, phase in enumerate(curriculum, 1):
        rule, first = base.changed(**dict(phase.learning)), epoch
        before, (present, plastic) = present, surgery[number] if surgery else (masks, masks)
        weights = [np.where(was, w, s) * now for w, s, was, now in zip(weights, start, before, present)]
        if rule.restart:
            states, steps = [0 * each for each in states], 0
        for _ in range(phase.epochs):
            shown = batches(env, phase, rule, key, epoch, epoch if phase.resample else first)
            for batch in shown:
                gradients, steps = [0] * len(weights), steps + 1
                for lesson in batch:
                    presented, units = presented + 1, itertools.count()
                    jitter = rule.noise and [
                        np.array([rule.noise * noise(key, next(units), presented) for _ in each.T]) for each in weights
                    ]
                    own, done = told(env, net, weights, plastic, lesson, rule, jitter)
                    gradients = [total - each / len(batch) for total, each in zip(gradients, own)]
                for i, (w, rate) in enumerate(zip(weights, np.broadcast_to(rule.rate, len(weights)))):
                    gradient = gradients[i] + rule.l2 * w + dict(rule.others).get("tether", 0) * (w - first_weights[i])
                    gradient += rule.ewc * sum(f[i] * (w - anchor[i]) for f, anchor in penalties)
                    moved = change(rule, rate, w, gradient, states[i], steps, done.inputs[i], done.activities[i])
                    weights[i], states[i] = w + moved * plastic[i], states[i] * plastic[i]
            epoch += 1
            history.append(measures(env, net, weights, rule.targets))
            sse, *_, accuracy = history[-1][
                [task in (phase.tasks or env.tasks) for task in env.tasks] if phase.has_criterion else []
            ].T
            met = (phase.until_sse is None or sse.sum() <= phase.until_sse) and (
                phase.until_accuracy is None or accuracy.mean() >= phase.until_accuracy
            )
            if phase.has_criterion and met:
                break
        if phase.epochs:
            penalties.append((fisher(env, net, weights, list(itertools.chain(*shown))), list(weights)))
    return weights, np.array(history)
