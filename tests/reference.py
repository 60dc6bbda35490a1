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


def forward(weights, x, control, clip=0.0, jitter=None):
    """Each layer's input, with controls and bias, and the outputs."""
    inputs = []
    for i, matrix in enumerate(weights):
        inputs.append(np.concatenate([x, control, [1.0]]))
        x = np.clip(1 / (1 + np.exp(-(inputs[-1] @ matrix + (jitter[i] if jitter else 0)))), clip, 1 - clip)
    return inputs, x


def error(a, target, binary, reading):
    if reading == "exact":
        return np.where(binary, 0.1 + 0.8 * target, target) - a
    return np.where(binary, np.where(target == 1, np.maximum(0, 0.9 - a), np.minimum(0, 0.1 - a)), target - a)


def messages(weights, inputs, delta):
    """What each weight is told, given the outputs' deltas."""
    result = []
    for matrix, x, lower in zip(weights[::-1], inputs[::-1], [*weights[-2::-1], None]):
        result.insert(0, np.outer(x, delta))
        if lower is not None:
            h = x[: lower.shape[1]]
            delta = matrix[: len(h)] @ delta * h * (1 - h)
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


def target_of(env, context, row, tasks):
    """The target, and which outputs are taught."""
    target, taught = np.zeros(env.n_outputs), np.full(env.n_outputs, env.cued)
    for task in context if env.cued else (task for task in tasks if env.items[task][row]):
        values, start = env.targets[task][row], env.columns(task).start
        target[start : start + len(values)], taught[env.columns(task)] = values, True
    return (target - env.target_scale.offset) / env.target_scale.span, taught


def control_of(env, context):
    return [float(task in context) for task in env.tasks] if env.cued else []


def measures(env, weights, rule):
    rows = []
    for tasks in env.contexts if env.cued else [(task,) for task in env.tasks]:
        errors = []
        for row in np.flatnonzero(env.items[tasks[0]]):
            target, taught = target_of(env, tasks, row, tasks)
            a = forward(weights, env.stimuli[row], control_of(env, tasks), rule.clip)[1]
            errors += list(np.abs(error(a, target, env.binary, rule.targets))[taught])
        errors = np.array(errors)
        rows.append([(errors**2).sum() / 2, errors.mean(), errors.max(), (errors > 0.899).sum()])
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
    for i in range(1, len(shown) * shuffle):
        j = below(draw(draw(key, 1), epoch), i, i + 1)
        shown[i], shown[j] = shown[j], shown[i]
    return shown


def fisher(env, weights, shown, clip):
    total = [np.zeros_like(matrix) for matrix in weights]
    for context, row, tasks in shown:
        inputs, a = forward(weights, env.stimuli[row], control_of(env, context), clip)
        for k in np.flatnonzero(target_of(env, context, row, tasks)[1]):
            for layer, slope in zip(total, messages(weights, inputs, np.eye(len(a))[k])):
                layer += a[k] * (1 - a[k]) * slope**2 / len(shown)
    return total


def train(env, masks, curriculum, base, key, surgery=None):
    """The weights, and the measures before learning and after each epoch.

    `masks` has one matrix per layer, with rows for controls and bias. `surgery[p]` is phase p's (present, plastic).
    """
    start = initial(key, [mask.shape for mask in masks], base.spread)
    present = surgery[0][0] if surgery else masks
    weights = [matrix * mask for matrix, mask in zip(start, present)]
    velocity = [np.zeros_like(matrix) for matrix in weights]
    history, penalties, epoch, step = [measures(env, weights, base)], [], 0, 0
    for number, phase in enumerate(curriculum, 1):
        rule, first = dataclasses.replace(base, **dict(phase.learning)), epoch
        before, (present, plastic) = present, surgery[number] if surgery else (masks, masks)
        weights = [np.where(was, w, s) * now for w, s, was, now in zip(weights, start, before, present)]
        for _ in range(phase.epochs):
            shown = lessons(env, phase, key, epoch, epoch if phase.resample else first, rule.shuffle)
            for context, row, tasks in shown:
                step, units = step + 1, itertools.count()
                jitter = rule.noise and [
                    np.array([rule.noise * noise(key, next(units), step) for _ in matrix.T]) for matrix in weights
                ]
                inputs, a = forward(weights, env.stimuli[row], control_of(env, context), rule.clip, jitter)
                target, taught = target_of(env, context, row, tasks)
                delta = error(a, target, env.binary, rule.targets) * taught
                delta *= a * (1 - a) if rule.loss == "squared" else 1
                by_group = []
                for columns in env.groups.values():
                    own = np.zeros_like(delta)
                    own[columns] = delta[columns]
                    by_group.append([told * free for told, free in zip(messages(weights, inputs, own), plastic)])
                for i, told in enumerate(pcgrad(by_group, rule.pcgrad)):
                    told = told + rule.ewc * sum(f[i] * (anchor[i] - weights[i]) for f, anchor in penalties)
                    velocity[i] = (
                        rule.momentum * velocity[i] + np.broadcast_to(rule.rate, len(weights))[i] * told
                    ) * plastic[i]
                    weights[i] = weights[i] + velocity[i]
            epoch += 1
            history.append(measures(env, weights, rule))
            own_tasks = [task in (phase.tasks or env.tasks) for task in env.tasks]
            if phase.until_sse is not None and history[-1][own_tasks, 0].sum() <= phase.until_sse:
                break
        if phase.epochs:
            penalties.append((fisher(env, weights, shown, rule.clip), list(weights)))
    return weights, np.array(history)
