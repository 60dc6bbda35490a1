"""Interference in learning: the error messages that tasks send to the same weights, with the weights held still."""

from collections.abc import Sequence

import numpy as np

from simnet.diagnostics.activity import mean_of_known, ratio
from simnet.diagnostics.case import Absent, Case, Findings
from simnet.formulas import NUMPY
from simnet.model.dense import Dense
from simnet.model.messages import Messages
from simnet.runtime.compiling import entry

_NOT_DENSE = Absent("error messages are worked out for dense networks only")
_BLOCK = 256
Sender = tuple[np.ndarray, slice]
"""The patterns, as a mask, and the outputs that send error."""


class _Senders:
    """The messages that tasks send in one context. A weight of exactly 0 is an absent connection, and gets none."""

    def __init__(self, case: Case, model: Dense, context: int) -> None:
        layers, env = [layer[:, context] for layer in (*case.trained.hidden, case.trained.outputs)], case.env
        stimuli = env.shown(context, case.stimuli(False))
        self.messages = Messages(model, case.networks.parameters, stimuli, env.controls[context], layers)
        self.inputs, self.matrices, outputs = self.messages.inputs, self.messages.matrices, layers[-1]
        aim = outputs.clip(*model.output.limits(env, case.wanted(context, False), True, case.rule.targets))
        self.top = case.rule.loss.delta(NUMPY, model.output, outputs, aim)
        case.rule.loss.within_groups(self.top, outputs, model.groups)

    def deltas(self, sender: Sender) -> list[np.ndarray]:
        """Each layer's deltas from one sender. Those of the outputs are for its own columns only."""
        rows, columns = sender
        return self.messages.deltas(self.top[..., columns] * rows[:, None], columns)

    def gradient(self, sender: Sender) -> tuple[np.ndarray, np.ndarray]:
        """(network, weight), for the hidden layers and for the sender's own outputs."""
        matrices = [*self.matrices[:-1], self.matrices[-1][..., sender[1]]]
        parts = [x.mT @ delta * (w != 0) for x, delta, w in zip(self.inputs, self.deltas(sender), matrices)]
        *hidden, top = (part.reshape(len(part), -1).astype(np.float64) for part in parts)
        return np.hstack(hidden), top

    def conflict(self, senders: list[Sender]) -> np.ndarray:
        total = np.zeros(len(self.top))
        for x, deltas, weights in zip(self.inputs, zip(*(self.deltas(each)[:-1] for each in senders)), self.matrices):
            opposed = np.zeros(deltas[0].shape, np.float32)
            _add_opposed(np.stack(deltas, dtype=np.float32).reshape(len(deltas), -1), opposed.reshape(-1))
            total += (np.abs(x).mT @ opposed * (weights != 0)).sum((1, 2))
        return total


@entry
def _add_opposed(deltas: np.ndarray, total: np.ndarray) -> None:
    """For each pair of senders (sender, cell) whose signs differ in a cell, add the smaller size."""
    for start in range(0, len(total), _BLOCK):
        block = total[start : start + _BLOCK]
        for i in range(len(deltas)):
            for j in range(i):
                one, other = deltas[i, start:], deltas[j, start:]
                for c in range(len(block)):
                    block[c] += max(min(one[c], -other[c]), min(-one[c], other[c]), np.float32(0))


def _sender(case: Case, task: str) -> Sender:
    return case.env.items[task][: case.env.measured], case.env.columns(task)


def conflict(case: Case) -> Findings:
    """In a cued environment the senders are the response groups, since a silent group sends error too."""
    env, model = case.env, case.networks.model.dense
    if not model:
        return {"conflict": _NOT_DENSE}
    if env.cued:
        senders = [(env.complete[: env.measured], group) for group in env.groups.values()]
        contexts, meet = np.flatnonzero(case.taught).tolist(), len(senders) > 1
    else:
        senders = [_sender(case, task) for task, on in zip(env.tasks, case.taught) if on]
        contexts, meet = [0] * (len(senders) > 1), bool((np.sum(list(env.items.values()), axis=0) > 1).any())
    if not meet or (len(env.contexts) > 1 and not env.cued):
        return {"conflict": Absent("no pattern belongs to two tasks")}
    none = case.networks.parameters[:, 0].astype(float) * 0  # NaN for a network that diverged
    return {"conflict": np.abs(none + sum(_Senders(case, model, context).conflict(senders) for context in contexts))}


def cosine(case: Case) -> Findings:
    """Between two tasks' gradients over all their patterns, averaged over pairs. NaN if a task has no gradient."""
    env, model = case.env, case.networks.model.dense
    if not model or len(env.tasks) < 2:
        return {"cosine": Absent("there is only one task") if model else _NOT_DENSE}
    messages = {context: _Senders(case, model, context) for context in set(case.alone)}
    hidden, tops = zip(*(messages[context].gradient(_sender(case, t)) for context, t in zip(case.alone, env.tasks)))
    dots = _dots(hidden)
    for group in env.groups:  # tasks meet in the last layer only where they share outputs
        own = np.flatnonzero([env.group_of[task] == group for task in env.tasks])
        dots[:, own[:, None], own] += _dots([tops[i] for i in own]) if len(own) else 0
    i, j = np.triu_indices(len(env.tasks), 1)
    return {"cosine": mean_of_known(ratio(dots[:, i, j], np.sqrt(dots[:, i, i] * dots[:, j, j])))}


def _dots(gradients: Sequence[np.ndarray]) -> np.ndarray:
    stacked = np.stack(gradients, axis=1)
    return stacked @ stacked.mT
