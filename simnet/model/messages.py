"""Backpropagation through dense networks in NumPy, with the weights held still."""

import itertools

import numpy as np

from simnet.formulas import NUMPY
from simnet.model.dense import Dense


class Messages:
    """A message to a weight is `delta * input`. Arrays are (network, pattern, unit), for one row of control units."""

    def __init__(
        self,
        model: Dense,
        flat: np.ndarray,
        stimuli: np.ndarray,
        control: np.ndarray,
        layers: list[np.ndarray] | None = None,
    ) -> None:
        """`layers` has the activity above the inputs, if that is known already."""
        if layers is None:
            hidden, _, outputs = model.activity(flat, stimuli, control[None])
            layers = [each[:, 0] for each in (*hidden, outputs)]
        self.model, self.matrices, self.outputs = model, model.shape.split(flat), layers[-1]
        self.inputs = []
        for index, below in enumerate([stimuli[None], *layers[:-1]]):
            others = stimuli[:, list(model.shape.entering(index))], control, np.ones(1, np.float32)
            beside = (np.broadcast_to(each, (*below.shape[:2], each.shape[-1])) for each in others)
            self.inputs.append(np.concatenate([below, *beside], axis=2))
        self.slopes = [
            model.activation.slope(NUMPY, activity=activity, x=x @ matrix if model.activation.needs_net else None)
            for activity, x, matrix in zip(layers[:-1], self.inputs, self.matrices)
        ]

    def deltas(self, top: np.ndarray, columns: slice) -> list[np.ndarray]:
        """Each layer's deltas, from those of some `columns` of the outputs."""
        deltas = [top]
        for index in range(len(self.matrices) - 1, 0, -1):
            weights = self.matrices[index][:, : self.model.sizes[index], columns]
            deltas.insert(0, deltas[0] @ weights.mT * self.slopes[index - 1])
            columns = slice(None)
        return deltas

    def fisher(self, taught: np.ndarray) -> np.ndarray:
        """(network, parameter): the Fisher information of `taught` (pattern, output) cells, summed over patterns."""
        model, outputs = self.model, self.outputs
        variance = model.output.variance(outputs) * taught
        squares = [np.zeros(each.shape, np.float32) for each in self.slopes]
        for start, stop in itertools.pairwise(model.groups or range(outputs.shape[2] + 1)):
            for k in start + np.flatnonzero(
                taught[:, start:stop].any(0)
            ):  # the columns of a root of the information about the outputs' net inputs
                root = np.sqrt(variance[..., k : k + 1])
                if model.groups:
                    chosen = np.arange(start, stop) == k
                    root = np.sqrt(outputs * taught)[..., k : k + 1] * (chosen - outputs[..., start:stop])
                for total, each in zip(squares, self.deltas(root, slice(start, stop))):
                    total += np.square(each, out=each)
        parts = [np.square(x).mT @ each for x, each in zip(self.inputs, [*squares, variance])]
        return np.hstack([each.reshape(len(each), -1) for each in parts])
