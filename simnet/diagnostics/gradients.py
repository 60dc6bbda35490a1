"""Interference in learning: the error messages that tasks send to the same weights, with the weights held still."""

import itertools

import numpy as np

from simnet.bodies import Dense
from simnet.diagnostics.activity import mean_of_known, ratio
from simnet.diagnostics.case import Absent, Case, Findings

_NOT_DENSE = Absent("error messages are worked out for dense networks only")


class _Messages:
    """A message to a weight is `delta * input`. A weight of exactly 0 is an absent connection, and gets none."""

    def __init__(self, case: Case, body: Dense, context: int) -> None:
        self.body, self.matrices = body, body.shape.split(case.networks.parameters)
        self.layers = [layer[:, context] for layer in (*case.trained.hidden, case.trained.outputs)]
        outputs, stimuli = self.layers[-1], case.stimuli(False)[None]
        aim = case.wanted(context, False) if case.rule.loss == "smooth-l1" else outputs.clip(*case.limits(context))
        self.top = (aim - outputs) * (1 if case.rule.loss == "cross-entropy" else outputs * (1 - outputs))
        constant = np.append(case.env.controls[context], np.float32(1))
        self.inputs = [
            np.concatenate([below, np.broadcast_to(constant, (*below.shape[:2], len(constant)))], axis=2)
            for below in (stimuli, *self.layers[:-1])
        ]

    def deltas(self, cells: np.ndarray) -> list[np.ndarray]:
        """Each layer's deltas, when only these (pattern, output) cells send error."""
        deltas = [self.top * cells]
        for layer in range(len(self.matrices) - 1, 0, -1):
            weights = self.matrices[layer][:, : self.body.sizes[layer]]
            deltas.insert(0, deltas[0] @ weights.mT * self.body.slope(layer, self.layers[layer - 1]))
        return deltas

    def gradient(self, cells: np.ndarray) -> np.ndarray:
        parts = [x.mT @ delta * (w != 0) for x, delta, w in zip(self.inputs, self.deltas(cells), self.matrices)]
        return np.hstack([part.reshape(len(part), -1) for part in parts]).astype(np.float64)

    def conflict(self, senders: list[np.ndarray]) -> np.ndarray:
        total = np.zeros(len(self.top))
        for ones, others in itertools.combinations([self.deltas(cells)[:-1] for cells in senders], 2):
            for x, one, other, weights in zip(self.inputs, ones, others, self.matrices):
                smaller = np.maximum(np.minimum(one, -other), np.minimum(-one, other)).clip(min=0)
                total += (np.abs(x).mT @ smaller * (weights != 0)).sum((1, 2))
        return total


def conflict(case: Case) -> Findings:
    """In a cued environment the senders are the response groups, since a silent group sends error too."""
    env, body = case.env, case.networks.body
    if not isinstance(body, Dense):
        return {"conflict": _NOT_DENSE}
    if env.cued:
        outputs = np.arange(env.n_outputs)
        senders = [(outputs >= group.start) & (outputs < group.stop) for group in env.groups.values()]
        contexts, meet = np.flatnonzero(case.taught).tolist(), len(senders) > 1
    else:
        senders = [env.taught([task])[: env.measured] for task, on in zip(env.tasks, case.taught) if on]
        contexts, meet = [0] * (len(senders) > 1), bool((np.sum(list(env.items.values()), axis=0) > 1).any())
    if not meet:
        return {"conflict": Absent("no pattern belongs to two tasks")}
    none = case.networks.parameters[:, 0].astype(float) * 0  # NaN for a network that diverged
    return {"conflict": np.abs(none + sum(_Messages(case, body, context).conflict(senders) for context in contexts))}


def cosine(case: Case) -> Findings:
    """Between two tasks' gradients over all their patterns, averaged over pairs. NaN if a task has no gradient."""
    env, body = case.env, case.networks.body
    if not isinstance(body, Dense) or len(env.tasks) < 2:
        return {"cosine": Absent("there is only one task") if isinstance(body, Dense) else _NOT_DENSE}
    messages = {context: _Messages(case, body, context) for context in set(case.alone)}
    cells = [env.taught([task])[: env.measured] for task in env.tasks]
    gradients = np.stack([messages[context].gradient(own) for context, own in zip(case.alone, cells)], axis=1)
    dots = gradients @ gradients.mT
    i, j = np.triu_indices(len(env.tasks), 1)
    return {"cosine": mean_of_known(ratio(dots[:, i, j], np.sqrt(dots[:, i, i] * dots[:, j, j])))}
